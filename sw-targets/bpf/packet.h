// A plain packet, as the frames that it stands for on a wire, and how it is rewritten.
#pragma once

#include "flow_table.h"
#include "frame.h"

enum { FIN = 1, SYN = 2, RST = 4, ACK = 16 };
enum { LONGEST_FRAME = 65000 - VLAN_SIZE };  // the cores may drop a longer one as `oversize`

struct packet {
  __u32 network;       // where its IP header starts
  __u32 size;          // from there on
  __u32 segment_size;  // 0 unless the kernel has yet to cut it
  // Of those frames, without the port's tag.
  __u32 segments, bytes, longest;
  __u32 transport, payload_start, payload_size;
  __u32 last_start;  // of the last segment's part of the payload
  __u32 seq, ack;
  __u16 window, identification;
  __u16 checksum;  // TCP's or UDP's, in network order
  bool is_from_veth, may_be_routed, needs_owner;
};

// What a flow entry does, copied so that its gate can open again.
struct action {
  __u64 addresses[4];
  __u32 ports;
  __u16 address_gain, transport_gain;
  __u8 macs[12];
  __u32 interface;
  __u16 vlan;
  bool rewrites, is_routed, has_queues;
};

static __always_inline __u32 at_most(__u32 value, __u32 most) {
  return value < most ? value : most;
}

// Gives false for a packet that only a core can count.
static __always_inline bool measure(const __u8* ip, const __u8* end, const struct key* key,
                                    struct packet* packet) {
  const __u32 ip_header = key->family == IPV4 ? IPV4_SIZE : IPV6_SIZE;
  const __u8* header = ip + ip_header;
  __u32 headers = ip_header;
  if (key->protocol == TCP && header + 20 <= end) {
    headers += (header[12] >> 4) * 4;
    packet->seq = bpf_ntohl(*(const __u32*)(header + 4));
    packet->ack = bpf_ntohl(*(const __u32*)(header + 8));
    packet->window = word_at(header + 14);
    packet->checksum = *(const __u16*)(header + 16);
  } else if (key->protocol == UDP && header + 8 <= end) {
    headers += 8;
    packet->checksum = *(const __u16*)(header + 6);
  }
  if (ip + IPV4_SIZE <= end) {
    packet->identification = word_at(ip + 4);
  }
  packet->transport = packet->network + ip_header;
  packet->payload_start = packet->network + headers;
  packet->payload_size = key->ip_size - headers;
  packet->segments = 1;
  packet->bytes = packet->longest = ETHERNET_SIZE + packet->size;
  if (packet->segment_size != 0 && packet->payload_size > packet->segment_size) {
    const __u32 more = (packet->payload_size - 1) / packet->segment_size;
    packet->segments += more;
    packet->last_start = more * packet->segment_size;
    packet->longest = ETHERNET_SIZE + headers + packet->segment_size;
    packet->bytes = (packet->segments * (ETHERNET_SIZE + headers)) + packet->payload_size;
  }
  return packet->size <= 0xFFFF && packet->longest <= LONGEST_FRAME;
}

static __always_inline __u32 checksum_place(const struct key* key, const struct packet* packet) {
  return packet->transport + (key->protocol == TCP ? 16 : 6);
}

static __always_inline __u32 transport_size(const struct packet* packet) {
  return packet->payload_start - packet->transport + packet->payload_size;
}

// Whether the checksum holds just what Linux leaves in it for the card.
static __always_inline bool looks_unfinished(const struct key* key, const struct packet* packet) {
  __u64 sum = (__u64)(key->protocol + transport_size(packet)) << 8;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    sum += (__u64)key->src.words[word] + key->dst.words[word];
  }
  return packet->checksum == fold(sum);
}

static __always_inline __u16 adjusted(__u16 checksum, __u32 gain) {
  return ~fold((__u16)~checksum + gain);
}

// All but the transport's checksum and the VLAN tag.
static __always_inline void rewrite(__u8* frame, const __u8* end, const struct key* key,
                                    const struct packet* packet, const struct action* action) {
  __u8* ip = frame + (packet->network & 31);
  if (action->is_routed && frame + ETHERNET_SIZE <= end) {
    __builtin_memcpy(__builtin_assume_aligned(frame, 4), action->macs, sizeof action->macs);
  }
  if (key->family == IPV4 && ip + IPV4_SIZE + 4 <= end) {
    __u16* checksum = (__u16*)(ip + 10);
    if (action->rewrites) {
      *(__u64*)(ip + 12) = action->addresses[0];
      *(__u32*)(ip + IPV4_SIZE) = action->ports;
      *checksum = adjusted(*checksum, action->address_gain);
    }
    if (action->is_routed) {
      --ip[8];
      *checksum = adjusted(*checksum, bpf_htons(0xFEFF));
    }
  } else if (ip + IPV6_SIZE + 4 <= end) {
    if (action->rewrites) {
      __builtin_memcpy((__u64*)(ip + 8), action->addresses, sizeof action->addresses);
      *(__u32*)(ip + IPV6_SIZE) = action->ports;
    }
    ip[7] -= action->is_routed;
  }
}

// Of a finished one. In UDP, 0 means that there is none.
static __always_inline void store_checksum(__u8* frame, const __u8* end, const struct key* key,
                                           const struct packet* packet,
                                           const struct action* action) {
  __u16 checksum = packet->checksum;
  if (action->rewrites && (checksum != 0 || key->protocol == TCP)) {
    checksum = adjusted(checksum, action->transport_gain);
    checksum = checksum == 0 && key->protocol == UDP ? 0xFFFF : checksum;
  }
  __u8* field = frame + (checksum_place(key, packet) & 127);
  if (field + 2 <= end) {
    *(__u16*)field = checksum;
  }
}
