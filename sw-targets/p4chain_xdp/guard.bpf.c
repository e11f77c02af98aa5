// Gives the host's own traffic to the kernel, drops what the chains surely deny, and sends the
// rest to the cores. In doubt it leaves a frame to them. guard.py fills the maps.
#include "classifier.h"
#include "presence.h"

enum { NO_PORT = 255, COUNT_SHARDS = 8 };
enum { UNSURE, LOCAL, DENY };   // a row's action
enum { FOREIGN = 1, CLAIMED };  // an address of the kernel: whether the chain file has it too

struct port {
  __u8 mac[6];
  __u8 index;
  __u8 is_routed;
  __u8 is_native;  // the interface has the port's addresses, so it needs no stand-in
};

struct row {
  __u16 action;
  __u16 monitor;  // that would drop a blocked source, counted from 1
};

struct tally {
  __u64 packets, bytes;
};

struct source {
  __u32 monitor, family;
  union address address;
};

MAP(ports);   // by VLAN, with 0 for none
MAP(hosts);   // by place
MAP(routes);  // by place
MAP(rows);
MAP(tallies);  // by row, then denied and blocked, then shard
MAP(presence);
MAP(blocked);  // by source: until when, on the monotonic clock

static __always_inline int to_cores(struct xdp_md* context, struct tag tag) {
  if (tag.type != 0) {
    if (bpf_xdp_adjust_head(context, -VLAN_SIZE) != 0) {
      return XDP_DROP;
    }
    __u32* words = (__u32*)start_of(context);
    if ((const __u8*)(words + 4) > end_of(context)) {
      return XDP_DROP;
    }
    words[0] = words[1];
    words[1] = words[2];
    words[2] = words[3];
    ((__u16*)words)[6] = tag.type;
    ((__u16*)words)[7] = bpf_htons(tag.control);
  }
  return (int)bpf_redirect_map(&sockets, context->rx_queue_index, XDP_DROP);
}

static __always_inline __u8 host_kind(__u8 family, const union address* address) {
  const struct place place = place_of(family, address);
  const __u8* kind = bpf_map_lookup_elem(&hosts, &place);
  return kind ? *kind : 0;
}

// Whether the kernel is sure not to route it onward, past the chains.
static __always_inline bool ends_at_host(bool is_group, const struct key* key) {
  const bool is_link_local = key->family == IPV6 && word_at(key->dst.bytes) >> 6 == 0xFE80 >> 6;
  return is_group || is_link_local || host_kind(key->family, &key->dst) != 0;
}

// Also what resolves such an address.
static __always_inline bool is_foreign(const __u8* ip, const __u8* end, __u16 type,
                                       const struct key* key) {
  union address sought = key->dst;
  __u8 family = key->family;
  if (type == TYPE_ARP && ip + 28 <= end) {
    family = IPV4;
    sought.words[0] = *(const __u32*)(ip + 24);
  } else if (family == IPV6 && key->icmp_type == 135 && ip + IPV6_SIZE + 24 <= end) {
    __builtin_memcpy(&sought, ip + IPV6_SIZE + 8, 16);
  }
  return family != OTHER && host_kind(family, &sought) == FOREIGN;
}

static __always_inline bool may_have_session(const struct presence* shared, const struct key* key) {
  const __u64 seed = presence_seed(shared->seed, key->protocol, bpf_ntohs(key->src_port),
                                   bpf_ntohs(key->dst_port));
  const __u64 place =
      presence_place(seed, bpf_be64_to_cpu(key->src.halves[0]), bpf_be64_to_cpu(key->src.halves[1]),
                     bpf_be64_to_cpu(key->dst.halves[0]), bpf_be64_to_cpu(key->dst.halves[1]));
  const volatile struct presence* changing = shared;
  const __u64 turn = changing->turn;
  return changing->counts[place] != 0 || turn % 2 != 0 || changing->turn != turn;
}

static __always_inline bool is_blocked(__u16 monitor, const struct key* key) {
  const struct source source = {.monitor = monitor, .family = key->family, .address = key->src};
  const __u64* until = monitor != 0 ? bpf_map_lookup_elem(&blocked, &source) : 0;
  return until && *until > bpf_ktime_get_ns();
}

// `size` is without the port's own tag, as the pipeline counts.
__noinline int judge(union scratch* own, __u32 size, bool is_native, bool is_group) {
  const __u32 first = 0;
  const struct presence* shared = bpf_map_lookup_elem(&presence, &first);
  const int number = first_row(own);
  const struct row* row = number != NO_ROW ? bpf_map_lookup_elem(&rows, &number) : 0;
  if (!own || !shared || !row) {
    return XDP_REDIRECT;
  }
  const struct key* key = &own->key;
  if (row->action == LOCAL) {
    const bool passes = is_native && ends_at_host(is_group, key) && !may_have_session(shared, key);
    return passes ? XDP_PASS : XDP_REDIRECT;
  }
  const bool blocks = is_blocked(row->monitor, key);
  if ((!blocks && (row->action != DENY || may_have_session(shared, key))) ||
      (shared->quiet_until != 0 && shared->quiet_until > bpf_ktime_get_ns())) {
    return XDP_REDIRECT;
  }
  const __u32 place =
      (((number * 2) + blocks) * COUNT_SHARDS) + (bpf_get_smp_processor_id() % COUNT_SHARDS);
  struct tally* tally = bpf_map_lookup_elem(&tallies, &place);
  if (tally) {
    __sync_fetch_and_add(&tally->packets, 1);
    __sync_fetch_and_add(&tally->bytes, size);
  }
  return XDP_DROP;
}

static __always_inline int choose(struct xdp_md* context, struct tag tag) {
  const __u8* frame = start_of(context);
  const __u8* end = end_of(context);
  union scratch* own = zeroed_scratch();
  if (!own || frame + ETHERNET_SIZE + VLAN_SIZE > end) {
    return XDP_REDIRECT;
  }
  const __u8* ip = frame + ETHERNET_SIZE;
  __u16 type = word_at(frame + 12);
  if (tag.type == 0 && type == TYPE_VLAN) {
    tag = (struct tag){.type = bpf_htons(TYPE_VLAN), .control = word_at(ip)};
    type = word_at(ip + 2);
    ip += VLAN_SIZE;
  }
  const __u32 vlan = tag.type == 0 ? 0 : 0x1000 | (tag.control & 0xFFF);
  const struct port* port = bpf_map_lookup_elem(&ports, &vlan);
  struct key* key = &own->key;
  const bool is_plain = read_ip(ip, end, type, key);
  if (!port) {
    return XDP_REDIRECT;
  }
  const bool is_group = (frame[0] & 1) != 0;
  const bool is_for_us = is_group || is_same_mac(frame, port->mac);
  if (vlan == 0 && is_for_us && is_foreign(ip, end, type, key)) {
    return XDP_PASS;
  }
  if (!is_plain || (port->is_routed && !is_for_us)) {
    return XDP_REDIRECT;
  }
  const struct place place = place_of(key->family, &key->dst);
  const __u8* to = port->is_routed ? bpf_map_lookup_elem(&routes, &place) : 0;
  key->port = port->index;
  key->to = to ? *to : NO_PORT;
  return judge(own, end - ip + ETHERNET_SIZE, port->is_native, is_group);
}

SEC("xdp")
int guard(struct xdp_md* context) {
  const struct tag tag = hidden_tag(context);
  const int verdict = choose(context, tag);
  return verdict == XDP_REDIRECT ? to_cores(context, tag) : verdict;
}

// On the TAP device by which the cores give a native port's packets to the kernel.
SEC("xdp")
int to_host(struct xdp_md* context) {
  const __u8* frame = start_of(context);
  struct key key = {};
  if (frame + ETHERNET_SIZE > end_of(context)) {
    return XDP_DROP;
  }
  const __u16 type = word_at(frame + 12);
  const bool is_group = (frame[0] & 1) != 0;
  read_ip(frame + ETHERNET_SIZE, end_of(context), type, &key);
  return type == TYPE_ARP || (key.family != OTHER && ends_at_host(is_group, &key)) ? XDP_PASS
                                                                                   : XDP_DROP;
}
