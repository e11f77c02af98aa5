// What every program needs to read a frame.
#pragma once

// clang-format off
#include <linux/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
// clang-format on
#include <stdbool.h>

// The loader makes each map itself, with its real kind and size.
#define MAP(name)                     \
  struct {                            \
    __uint(type, BPF_MAP_TYPE_ARRAY); \
  } name SEC(".maps")

enum { OTHER, IPV4, IPV6 };
enum { TYPE_IPV4 = 0x0800, TYPE_ARP = 0x0806, TYPE_VLAN = 0x8100, TYPE_IPV6 = 0x86DD };
enum { TYPE_SERVICE_VLAN = 0x88A8 };
enum { ICMP = 1, TCP = 6, UDP = 17, FRAGMENT = 44, ICMP6 = 58, SCTP = 132 };
enum { ETHERNET_SIZE = 14, VLAN_SIZE = 4, IPV4_SIZE = 20, IPV6_SIZE = 40 };

union address {
  __u8 bytes[16];
  __u32 words[4];
  __u64 halves[2];
};

// classifier.py has the same layout. All is in network order.
struct key {
  __u8 port, to, family, protocol;
  __u16 src_port, dst_port;
  __u8 tcp_flags, icmp_type, icmp_code, tos, ttl, ip_flags;
  __u16 ip_size;  // in host order, and no rule tests it
  union address src, dst;
};

struct place {
  __u32 prefix_length;  // of what follows
  __u32 family;
  union address address;
};

static __always_inline struct place place_of(__u8 family, const union address* address) {
  return (struct place){.prefix_length = 160, .family = family, .address = *address};
}

static __always_inline __u16 word_at(const __u8* bytes) { return bpf_ntohs(*(const __u16*)bytes); }

static __always_inline bool is_same_mac(const __u8* one, const __u8* other) {
  return *(const __u32*)one == *(const __u32*)other &&
         *(const __u16*)(one + 4) == *(const __u16*)(other + 4);
}

// From 1 to 0xFFFF, as in packet/checksum.hpp. A sum may be in either byte order.
static __always_inline __u16 fold(__u64 sum) {
  sum = (sum & 0xFFFFFFFF) + (sum >> 32) + 0xFFFF;
  sum = (sum & 0xFFFF) + (sum >> 16);
  sum = (sum & 0xFFFF) + (sum >> 16);
  return (sum & 0xFFFF) + (sum >> 16);
}

static __always_inline bool has_sound_checksum(const __u8* ip, const __u8* end) {
  const __u32* words = (const __u32*)ip;
  return ip + IPV4_SIZE <= end &&
         fold((__u64)words[0] + words[1] + words[2] + words[3] + words[4]) == 0xFFFF;
}

static __always_inline bool is_extension(__u8 protocol) {
  return protocol == 0 || protocol == 43 || protocol == FRAGMENT || protocol == 60;
}

static __always_inline bool read_icmp(const __u8* header, struct key* key) {
  const __u8 type = header[0];
  key->icmp_type = type;
  key->icmp_code = header[1];
  const __u16 id = *(const __u16*)(header + 4);
  key->src_port = type == (key->family == IPV4 ? 8 : 128) ? id : 0;
  key->dst_port = type == (key->family == IPV4 ? 0 : 129) ? id : 0;
  return key->family == IPV4 ? type == 0 || type == 8 : type == 128 || type == 129;
}

static __always_inline bool read_transport(const __u8* header, const __u8* end, int size,
                                           struct key* key) {
  const __u8 protocol = key->protocol;
  const bool is_icmp = protocol == (key->family == IPV4 ? ICMP : ICMP6);
  if (protocol != TCP && protocol != UDP && protocol != SCTP && !is_icmp) {
    return key->family == IPV4 || !is_extension(protocol);
  }
  if (size < 8 || header + 8 > end) {
    return false;
  }
  if (is_icmp) {
    return read_icmp(header, key);
  }
  key->src_port = *(const __u16*)header;
  key->dst_port = *(const __u16*)(header + 2);
  if (protocol != TCP) {
    return protocol == SCTP || (word_at(header + 4) >= 8 && word_at(header + 4) <= size);
  }
  if (header + 20 > end) {
    return false;
  }
  key->tcp_flags = header[13];
  return header[12] >= 0x50 && (header[12] >> 4) * 4 <= size;
}

// Fills in as much of a zeroed key as it can. Gives whether the packet is plain: whole, sound, with
// no option or extension header, and no ICMP but an echo. Of its `size`, only the headers need lie
// before `end`.
static __always_inline bool read_ip(const __u8* ip, const __u8* end, int size, __u16 type,
                                    struct key* key) {
  if (type == TYPE_IPV4 && ip + IPV4_SIZE <= end) {
    key->family = IPV4;
    key->tos = ip[1];
    key->ip_size = word_at(ip + 2);
    key->ip_flags = ip[6];
    key->ttl = ip[8];
    key->protocol = ip[9];
    key->src.words[0] = *(const __u32*)(ip + 12);
    key->dst.words[0] = *(const __u32*)(ip + 16);
    return ip[0] == 0x45 && (word_at(ip + 6) & 0x3FFF) == 0 && key->ip_size >= IPV4_SIZE &&
           key->ip_size <= size &&
           read_transport(ip + IPV4_SIZE, end, key->ip_size - IPV4_SIZE, key);
  }
  if (type == TYPE_IPV6 && ip + IPV6_SIZE <= end) {
    const int payload = word_at(ip + 4);
    key->family = IPV6;
    key->tos = word_at(ip) >> 4;
    key->ip_size = payload + IPV6_SIZE;
    key->protocol = ip[6];
    key->ttl = ip[7];
    __builtin_memcpy(&key->src, ip + 8, 16);
    __builtin_memcpy(&key->dst, ip + 24, 16);
    return ip[0] >> 4 == 6 && payload + IPV6_SIZE <= size &&
           read_transport(ip + IPV6_SIZE, end, payload, key);
  }
  return false;
}

struct tag {
  __u16 type;  // in network order; 0 for none
  __u16 control;
};

// Of either kind of context.
#define START_OF(context) ((__u8*)(long)(context)->data)    // NOLINT(performance-no-int-to-ptr)
#define END_OF(context) ((__u8*)(long)(context)->data_end)  // NOLINT(performance-no-int-to-ptr)
