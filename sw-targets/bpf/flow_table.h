// The table of flow entries in shared memory. A session's owner writes them, and the kernel or the
// core that receives a packet runs them. It is C to the kernel's programs and C++ to the cores.
#pragma once

#include <linux/types.h>

// NOLINTBEGIN(modernize-avoid-c-arrays, modernize-avoid-c-style-cast, performance-enum-size)

// The kernel's table has room for this many sessions. The cores' own can have any power of two.
enum { KERNEL_FLOW_SESSIONS = 1 << 16, MOST_FLOW_SESSIONS = 1 << 22, FLOW_HOPS = 1 << 15 };

// An entry's `gate` keeps its packets in order, and is its lock.
//
// The kernel turns OPEN into BUSY with compare-and-swap, compares the key again, and runs the
// entry. It then stores OPEN. If the packet needs the owner, it stores the packet's `flow_digest`
// instead, and the entry is held. While it is held, each packet replaces the digest with its own,
// by compare-and-swap, and goes to the owner too. The owner opens the gate once it has sent the
// packet with that digest, and so all before it. GATE_HELD is a digest that no packet has.
enum { GATE_FREE, GATE_OPEN, GATE_BUSY, GATE_HELD };

enum flow_kind {
  FLOW_IN_KERNEL,
  FLOW_ON_CORES,
  FLOW_PREDICTED,  // its owner runs it with header prediction
  FLOW_TO_OWNER,   // it only spares its packets the pipeline
};

enum { FLOW_REWRITES = 1, FLOW_CHECKS_WINDOW = 2, FLOW_IS_HALF_OPEN = 4 };

// As PackedFlow has it. All header fields keep their byte order.
struct flow_key {
  __u64 addresses;  // source and destination of IPv4, and 0 for IPv6
  __u64 rest;       // both ports | protocol << 32 | ingress port << 40 | family << 56
};

enum { FLOW_KEY_IPV4 = 1, FLOW_KEY_IPV6 = 0x82 };

// One direction of a session: whole TCP or UDP packets, with no VLAN tag but their port's.
struct flow_entry {
  __u32 gate;
  __u32 packets;  // these only rise, and may wrap. `bytes` are of frames without the port's tag
  __u64 bytes;
  struct flow_key key;
  __u64 addresses;  // as the packets leave
  __u32 ports;
  // What the rewrite adds to the ones' complement sums, in the packet's byte order.
  __u16 address_gain;
  __u16 transport_gain;
  __u32 last_seen;  // its hop's `second` at the latest packet
  __u16 hop;
  __u16 counters;  // the number of their set
  __u32 session;   // the owner's number for it
  __u8 bucket;
  __u8 runner;  // the only core that runs it, which therefore needs no lock for each packet
  __u8 kind;
  __u8 flags;
};

// Of an IPv6 entry: source and destination.
struct flow_wide {
  __u64 arriving[4];
  __u64 leaving[4];
};

// As TcpSender has it. An entry with FLOW_CHECKS_WINDOW runs a segment that has only ACK of FIN,
// SYN, RST and ACK, and fits WITHIN, and it advances its own sender. One that is FLOW_IS_HALF_OPEN
// runs only the SYN that ends at its sender's `end`.
struct flow_sender {
  __u32 start, end, ack, edge, widest_window;
  __u8 scale, has_acked, is_loose;
  __u8 unused;
  // The kernel then drops what meets the held gate, for UDP too, so that a queue can drain.
  __u8 sheds;
  __u8 unused_too[7];
};

// Where many entries of one owner lead. Only the first two fields change while an entry uses it.
struct flow_hop {
  // On the monotonic clock, so that a frozen data plane forwards nothing. The owner ends all of its
  // entries at once by storing 0.
  __u64 valid_until;
  __u32 second;
  __u16 mtu;
  __u8 egress;
  __u8 is_routed;  // then the TTL falls, and the frame gets these addresses
  __u8 macs[12];
  __u8 unused[4];
};

// Each place is 0, or the top byte of a hash above 24 bits that hold an entry's number plus 1.
struct flow_bucket {
  __u32 places[8];
};

struct flow_table {
  __u64 seed;
  __u64 shed;  // the packets that the kernel has dropped for `sheds`
  __u64 unused[6];
  struct flow_hop hops[FLOW_HOPS];
  // The arrays of the functions below follow.
};

// An entry's number is twice its session's place, plus its direction. Each direction has its own
// half of an array, so that flows without replies lie close together.
static inline __u64 flow_place(__u32 sessions, __u32 number) {
  return ((number >> 1U) & (sessions - 1)) + ((__u64)(number & 1U) * sessions);
}

static inline struct flow_entry* flow_entry_at(struct flow_table* table, __u32 sessions,
                                               __u32 number) {
  return (struct flow_entry*)(table + 1) + flow_place(sessions, number);
}

static inline struct flow_wide* flow_wide_at(struct flow_table* table, __u32 sessions,
                                             __u32 number) {
  return (struct flow_wide*)(table + 1) + (2ULL * sessions) + flow_place(sessions, number);
}

// Its peer has the number `number ^ 1`.
static inline struct flow_sender* flow_sender_at(struct flow_table* table, __u32 sessions,
                                                 __u32 number) {
  return (struct flow_sender*)(table + 1) + (8ULL * sessions) + (number & ((2 * sessions) - 1));
}

static inline struct flow_bucket* flow_bucket_at(struct flow_table* table, __u32 sessions,
                                                 __u32 hash) {
  return (struct flow_bucket*)(table + 1) + (10ULL * sessions) + (hash & ((sessions / 2) - 1));
}

static inline __u64 flow_table_bytes(__u32 sessions) {
  return sizeof(struct flow_table) + (sizeof(struct flow_bucket) * (21ULL * sessions / 2));
}

static inline __u64 flow_mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
  return hash ^ (hash >> 32U);
}

// For IPv6, the seed is first mixed with the four words of the addresses.
static inline __u32 flow_hash(__u64 seed, struct flow_key key) {
  return (__u32)flow_mix(flow_mix(seed, key.addresses), key.rest);
}

// A packet's digest starts with this. `numbers` are TCP's end << 32 | acknowledgement, or the size
// of UDP's payload. UDP has no `window`, and IPv6 no `identification`.
static inline __u64 flow_digest_start(__u64 numbers, __u16 window, __u16 identification) {
  return flow_mix(flow_mix(0, numbers), (__u32)window << 16U | identification);
}

// It goes on with TCP's options or UDP's payload, in pieces that are filled up with zeros.
struct flow_piece {
  __u64 words[4];
};

static inline __u64 flow_digest_add(__u64 hash, const struct flow_piece* piece) {
  hash = flow_mix(flow_mix(hash, piece->words[0]), piece->words[1]);
  return flow_mix(flow_mix(hash, piece->words[2]), piece->words[3]);
}

static inline __u32 flow_digest(__u64 hash) { return (__u32)hash | 4U; }

// NOLINTEND(modernize-avoid-c-arrays, modernize-avoid-c-style-cast, performance-enum-size)
