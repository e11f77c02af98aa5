// Runs the entries of flow_table.h. A hook's program names its `context_t` before it includes this,
// and defines the three functions that are only declared here.
#pragma once

#include "packet.h"

enum verdict { TO_HOST, TO_CORES, DISCARD, FORWARD };
enum { NO_ENTRY = -1, MOST_EXTENSIONS = 8 };
enum { LEAST_ACK_LAG = 66000 };  // as in tcp_sender.hpp
// An entry is busy for a few dozen instructions, unless its CPU is taken away meanwhile.
enum { MOST_GATE_TRIES = 1 << 16 };

struct exit {
  __u32 interface;  // 0 if this hook cannot send by the port
  __u16 vlan;
  __u16 has_queues;  // see host/queues.py
};

MAP(flows);  // its one value is the table
MAP(exits);  // by port

static __always_inline bool load_bytes(context_t* context, __u32 offset, void* to, __u32 size);
// Of a UDP packet: whether it may carry another, whose checksum or cutting is still to be done.
static __always_inline bool may_be_tunnel(context_t* context, const struct key* key,
                                          const struct packet* packet);
static __always_inline enum verdict forward(context_t* context, const struct key* key,
                                            struct packet* packet, const struct action* action);

static __always_inline struct flow_table* flow_table(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&flows, &first);
}

// The compiler makes an OR of the sum, and Linux 6.1's verifier then loses its bounds.
static __always_inline __u64 bounded_place(__u32 number) {
  __u64 place = flow_place(KERNEL_FLOW_SESSIONS, number);
  barrier_var(place);
  return place & ((2 * KERNEL_FLOW_SESSIONS) - 1);
}

// Of a size that is not 0. Linux 6.1's verifier learns nothing from a comparison with 0.
static __always_inline __u64 bounded_size(__u32 size, __u64 most) {
  __u64 last = size - 1;
  barrier_var(last);
  last = last < most - 1 ? last : most - 1;
  barrier_var(last);
  return last + 1;
}

static __always_inline struct flow_entry* entry_at(struct flow_table* table, __u32 number) {
  return flow_entry_at(table, KERNEL_FLOW_SESSIONS, 0) + bounded_place(number);
}

static __always_inline struct flow_wide* wide_at(struct flow_table* table, __u32 number) {
  return flow_wide_at(table, KERNEL_FLOW_SESSIONS, 0) + bounded_place(number);
}

static __always_inline struct flow_key packed(const struct key* key) {
  const bool is_ipv4 = key->family == IPV4;
  return (struct flow_key){
      .addresses = is_ipv4 ? key->src.words[0] | (__u64)key->dst.words[0] << 32 : 0,
      .rest = *(const __u32*)&key->src_port | (__u64)key->protocol << 32 | (__u64)key->port << 40 |
              (__u64)(is_ipv4 ? FLOW_KEY_IPV4 : FLOW_KEY_IPV6) << 56};
}

static __always_inline bool is_entry_of(struct flow_table* table, __u32 number,
                                        const struct key* key) {
  const struct flow_entry* entry = entry_at(table, number);
  const struct flow_key sought = packed(key);
  __u64 difference = (entry->key.addresses ^ sought.addresses) | (entry->key.rest ^ sought.rest);
  if (key->family == IPV6) {
    const __u64* wide = wide_at(table, number)->arriving;
    difference |= (wide[0] ^ key->src.halves[0]) | (wide[1] ^ key->src.halves[1]) |
                  (wide[2] ^ key->dst.halves[0]) | (wide[3] ^ key->dst.halves[1]);
  }
  return difference == 0 && entry->kind == FLOW_IN_KERNEL;
}

__noinline int find_entry(const struct key* key) {
  struct flow_table* table = flow_table();
  if (!table || !key || (key->protocol != TCP && key->protocol != UDP)) {
    return NO_ENTRY;
  }
  __u64 seed = table->seed;
  if (key->family == IPV6) {
    seed = flow_mix(flow_mix(seed, key->src.halves[0]), key->src.halves[1]);
    seed = flow_mix(flow_mix(seed, key->dst.halves[0]), key->dst.halves[1]);
  }
  const __u32 hash = flow_hash(seed, packed(key));
  const volatile __u32* places = flow_bucket_at(table, KERNEL_FLOW_SESSIONS, hash)->places;
  for (__u32 next = 0; next < sizeof(struct flow_bucket) / sizeof *places; ++next) {
    const __u32 place = places[next];
    const __u32 number = (place & 0xFFFFFF) - 1;
    if (place != 0 && (place ^ hash) >> 24 == 0 && is_entry_of(table, number, key)) {
      return (int)number;
    }
  }
  return NO_ENTRY;
}

// The gate

struct attempt {
  __u32* gate;
  __u32 digest;
  __u32 found;
};

static long try_gate(__u32 tries, struct attempt* attempt) {
  const __u32 found = *(volatile __u32*)attempt->gate;
  const __u32 wanted = found == GATE_OPEN ? GATE_BUSY : attempt->digest;
  if (found == GATE_BUSY ||
      (found != GATE_FREE && __sync_val_compare_and_swap(attempt->gate, found, wanted) != found)) {
    return 0;
  }
  attempt->found = found;
  return 1;
}

// Gives true if the gate was open, and is now ours. A held one gets the digest.
static __always_inline bool enter(struct flow_entry* entry, __u32 digest) {
  struct attempt attempt = {.gate = &entry->gate, .digest = digest, .found = GATE_BUSY};
  bpf_loop(MOST_GATE_TRIES, try_gate, &attempt, 0);
  return attempt.found == GATE_OPEN;
}

// x86 keeps stores in order.
static __always_inline void leave(struct flow_entry* entry, __u32 gate) {
  barrier();
  *(volatile __u32*)&entry->gate = gate;
}

static __always_inline __u32 end_of_segment(const struct key* key, const struct packet* packet) {
  return packet->seq + packet->payload_size + (key->tcp_flags & FIN) +
         ((key->tcp_flags & SYN) >> 1);
}

struct reading {
  context_t* context;
  __u64 hash;
  __u32 start, size;
};

static long add_piece(__u32 number, struct reading* reading) {
  struct flow_piece piece = {};
  const __u32 done = number * sizeof piece;
  load_bytes(reading->context, reading->start + done, &piece,
             bounded_size(reading->size - done, sizeof piece));
  reading->hash = flow_digest_add(reading->hash, &piece);
  return 0;
}

// Of a large segment, it is that of the last one.
__noinline __u32 digest_of(context_t* context, const struct key* key, const struct packet* packet) {
  if (!key || !packet) {
    return GATE_HELD;
  }
  const bool is_tcp = key->protocol == TCP;
  const __u32 start = is_tcp ? packet->transport + 20 : packet->payload_start + packet->last_start;
  const __u32 size = packet->payload_start + (is_tcp ? 0 : packet->payload_size) - start;
  const __u64 numbers = is_tcp ? (__u64)end_of_segment(key, packet) << 32 | packet->ack : size;
  const __u16 identification =
      key->family == IPV4 ? packet->identification + packet->segments - 1 : 0;
  struct reading reading = {.context = context,
                            .hash = flow_digest_start(numbers, packet->window, identification),
                            .start = start,
                            .size = size};
  bpf_loop((size + sizeof(struct flow_piece) - 1) / sizeof(struct flow_piece), add_piece, &reading,
           0);
  return flow_digest(reading.hash);
}

static __always_inline bool find_ports(context_t* context, struct key* key, __u32 offset) {
  __u8 header[8] __attribute__((aligned(4)));
  if (key->family == IPV6) {
    offset += IPV6_SIZE;
  } else if (load_bytes(context, offset, header, sizeof header) &&
             (word_at(header + 6) & 0x1FFF) == 0) {
    offset += (header[0] & 15) * 4;
  } else {
    return false;
  }
  for (int count = 0; count < MOST_EXTENSIONS && key->family == IPV6 && is_extension(key->protocol);
       ++count) {
    const bool is_fragment = key->protocol == FRAGMENT;
    if (!load_bytes(context, offset, header, sizeof header) ||
        (is_fragment && (word_at(header + 2) & 0xFFF8) != 0)) {
      return false;
    }
    offset += is_fragment ? 8 : (header[1] + 1) * 8;
    key->protocol = header[0];
  }
  return load_bytes(context, offset, &key->src_port, 4);
}

// For a packet that is not plain, so that no later one of its flow overtakes it.
__noinline int hold_entry_of(context_t* context, struct key* key, __u32 network) {
  struct flow_table* table = flow_table();
  const int number = key && find_ports(context, key, network) ? find_entry(key) : NO_ENTRY;
  if (table && number != NO_ENTRY) {
    struct flow_entry* entry = entry_at(table, number);
    if (enter(entry, GATE_HELD)) {
      leave(entry, GATE_HELD);
    }
  }
  return 0;
}

// TCP's windows, as in tcp_sender.hpp

static __always_inline bool is_before(__u32 one, __u32 other) { return (int)(one - other) < 0; }

static __always_inline __u32 later_of(__u32 one, __u32 other) {
  return is_before(one, other) ? other : one;
}

// If the first and the last segment are within the window, all are.
static __always_inline bool is_within(const struct flow_sender* own, const struct flow_sender* peer,
                                      const struct packet* packet) {
  const __u32 first_end =
      packet->seq + (packet->segments == 1 ? packet->payload_size : packet->segment_size);
  const __u32 lag = own->widest_window > LEAST_ACK_LAG ? own->widest_window : LEAST_ACK_LAG;
  return !is_before(peer->end, packet->ack) && !is_before(packet->ack, peer->end - lag) &&
         !is_before(first_end, own->end - peer->widest_window) &&
         !is_before(peer->edge, packet->seq) &&
         !is_before(peer->edge, packet->seq + packet->last_start);
}

static __always_inline void advance(struct flow_sender* own, const struct packet* packet) {
  const __u32 window = packet->window == 0 ? 1 : (__u32)packet->window << (own->scale & 31);
  const __u32 end = packet->seq + packet->payload_size;
  own->end = own->is_loose ? end : later_of(own->end, end);
  own->ack = own->is_loose || !own->has_acked ? packet->ack : later_of(own->ack, packet->ack);
  own->edge = later_of(own->edge, packet->ack + window);
  own->widest_window = own->widest_window > window ? own->widest_window : window;
  own->has_acked = true;
}

// Gives whether the entry may run the segment.
__noinline int track(__u32 number, __u32 flags, const struct key* key,
                     const struct packet* packet) {
  struct flow_table* table = flow_table();
  if (!table || !key || !packet) {
    return false;
  }
  struct flow_sender* own = flow_sender_at(table, KERNEL_FLOW_SESSIONS, number);
  const __u8 kind = key->tcp_flags & (FIN | SYN | RST | ACK);
  if (flags & FLOW_IS_HALF_OPEN) {
    return kind == SYN && packet->segments == 1 && end_of_segment(key, packet) == own->end;
  }
  if (kind != ACK) {
    return false;
  }
  if (!own->is_loose &&
      !is_within(own, flow_sender_at(table, KERNEL_FLOW_SESSIONS, number ^ 1), packet)) {
    return false;
  }
  advance(own, packet);
  return true;
}

// Running

// With the gate ours. Gives false, and changes nothing, if the packet needs the owner.
__noinline int take(__u32 number, const struct key* key, const struct packet* packet,
                    struct action* action) {
  struct flow_table* table = flow_table();
  if (!table || !key || !packet || !action) {
    return false;
  }
  struct flow_entry* entry = entry_at(table, number);
  const struct flow_hop* hop = &table->hops[entry->hop & (FLOW_HOPS - 1)];
  const __u32 egress = hop->egress;
  const struct exit* exit = bpf_map_lookup_elem(&exits, &egress);
  if (!exit || packet->needs_owner) {
    return false;
  }
  action->interface = exit->interface;
  if (action->interface == 0 || hop->valid_until <= bpf_ktime_get_coarse_ns() ||
      packet->longest > ETHERNET_SIZE + hop->mtu || (hop->is_routed && !packet->may_be_routed) ||
      (key->protocol == TCP && !track(number, entry->flags, key, packet))) {
    return false;
  }
  entry->packets += packet->segments;
  entry->bytes += packet->bytes;
  entry->last_seen = hop->second;
  action->addresses[0] = entry->addresses;
  if (key->family == IPV6 && (entry->flags & FLOW_REWRITES)) {
    __builtin_memcpy(action->addresses, wide_at(table, number)->leaving, sizeof action->addresses);
  }
  action->ports = entry->ports;
  action->address_gain = entry->address_gain;
  action->transport_gain = entry->transport_gain;
  action->rewrites = (entry->flags & FLOW_REWRITES) != 0;
  action->is_routed = hop->is_routed;
  action->vlan = exit->vlan;
  action->has_queues = exit->has_queues;
  __builtin_memcpy(action->macs, hop->macs, sizeof action->macs);
  return true;
}

__noinline int sheds(__u32 number, __u32 packets) {
  struct flow_table* table = flow_table();
  if (!table || *(volatile __u32*)&entry_at(table, number)->gate < GATE_HELD ||
      !flow_sender_at(table, KERNEL_FLOW_SESSIONS, number)->sheds) {
    return false;
  }
  __sync_fetch_and_add(&table->shed, packets);
  return true;
}

static __always_inline enum verdict run_entry(context_t* context, __u32 number,
                                              const struct key* key, struct packet* packet) {
  struct flow_table* table = flow_table();
  if (!table) {
    return TO_CORES;
  }
  packet->needs_owner = key->protocol == UDP && may_be_tunnel(context, key, packet);
  struct flow_entry* entry = entry_at(table, number);
  if (__sync_val_compare_and_swap(&entry->gate, GATE_OPEN, GATE_BUSY) != GATE_OPEN) {
    if (sheds(number, packet->segments)) {
      return DISCARD;
    }
    if (!enter(entry, digest_of(context, key, packet))) {
      return TO_CORES;
    }
  }
  if (!is_entry_of(table, number, key)) {
    leave(entry, GATE_OPEN);
    return TO_CORES;
  }
  struct action action = {};
  if (!take(number, key, packet, &action)) {
    leave(entry, digest_of(context, key, packet));
    return TO_CORES;
  }
  leave(entry, GATE_OPEN);
  return forward(context, key, packet, &action);
}
