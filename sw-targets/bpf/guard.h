// Gives the host's own traffic to the kernel, drops what the chains surely deny, and sends the
// rest to the cores, unless a flow entry says where it goes. In doubt it leaves a frame to them.
// It is the same at both hooks; see flow_entries.h. guard.py fills the maps.
#pragma once

#include "classifier.h"
#include "flow_entries.h"
#include "presence.h"

enum { NO_PORT = 255, COUNT_SHARDS = 8, VLAN_PRESENT = 0x1000 };
enum { UNSURE, DENY };  // a row's action
enum { ARP_REQUEST = 1, SOLICITATION = 135, ADVERTISEMENT = 136 };
// What an entry of `hosts` is about; see host/traffic.py.
enum { DESTINATION, TARGET, TUNNEL_SOURCE };

struct port {
  __u8 mac[6];
  __u8 index;
  __u8 is_routed;
  __u8 has_host;
  __u8 has_tunnel;
  __u8 is_veth;
  __u8 is_present;
};

struct host_key {
  __u32 prefix_length;  // of what follows
  __u8 kind, family, port, unused;
  union address address;
  __u8 protocol, dst_port[2];
} __attribute__((packed));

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
MAP(hosts);   // by host_key
MAP(routes);  // by place
MAP(rows);
MAP(tallies);  // by row, then denied and blocked, then shard
MAP(presence);
MAP(blocked);  // by source: until when, on the monotonic clock

static __always_inline const struct port* port_of(__u32 vlan) {
  const struct port* port = bpf_map_lookup_elem(&ports, &vlan);
  return port && port->is_present ? port : 0;
}

static __always_inline bool is_listed(__u8 kind, __u8 family, const union address* address,
                                      __u8 port) {
  const struct host_key sought = {
      .prefix_length = 160, .kind = kind, .family = family, .port = port, .address = *address};
  return bpf_map_lookup_elem(&hosts, &sought) != 0;
}

// ARP and neighbour discovery. The cores need the answers too, and hand them on.
static __always_inline bool asks_for_host(const __u8* ip, const __u8* end, __u16 type,
                                          const struct key* key) {
  union address target = {};
  if (type == TYPE_ARP && ip + 28 <= end && word_at(ip + 6) == ARP_REQUEST) {
    target.words[0] = *(const __u32*)(ip + 24);
    return is_listed(TARGET, IPV4, &target, 0);
  }
  if (key->icmp_type == SOLICITATION && ip + IPV6_SIZE + 24 <= end) {
    __builtin_memcpy(&target, ip + IPV6_SIZE + 8, 16);
    return is_listed(TARGET, IPV6, &target, 0);
  }
  return false;
}

// host/diversion.py makes the same choice for a packet socket.
static __always_inline bool is_for_host(const struct port* port, const __u8* frame, const __u8* ip,
                                        const __u8* end, __u16 type, const struct key* key,
                                        bool is_plain) {
  const bool is_group = (frame[0] & 1) != 0;
  // At tc, nftables gives the cores a copy of what a wire carries for a group. XDP cannot.
  if (is_group ? !port->is_routed && CAN_SHARE : is_same_mac(frame, port->mac) != port->is_routed) {
    return true;
  }
  if (type == TYPE_ARP || (key->family == IPV6 &&
                           (key->icmp_type == SOLICITATION || key->icmp_type == ADVERTISEMENT))) {
    return asks_for_host(ip, end, type, key);
  }
  if (!port->is_routed || key->family == OTHER) {
    return port->is_routed && type != TYPE_IPV4 && type != TYPE_IPV6;
  }
  if (port->has_tunnel && is_listed(TUNNEL_SOURCE, key->family, &key->src, port->index)) {
    return false;
  }
  // An echo's ports hold its identifier, so its type takes their place.
  const __u16 service =
      key->protocol == TCP || key->protocol == UDP ? key->dst_port : bpf_htons(key->icmp_type);
  struct host_key sought = {.prefix_length = is_plain ? 184 : 160,
                            .kind = DESTINATION,
                            .family = key->family,
                            .address = key->dst,
                            .protocol = key->protocol};
  __builtin_memcpy(sought.dst_port, &service, sizeof service);
  return bpf_map_lookup_elem(&hosts, &sought) != 0;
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

__noinline enum verdict judge(union scratch* own, __u32 packets, __u32 bytes) {
  const __u32 first = 0;
  const struct presence* shared = bpf_map_lookup_elem(&presence, &first);
  const int number = first_row(own);
  const struct row* row = number != NO_ROW ? bpf_map_lookup_elem(&rows, &number) : 0;
  if (!own || !shared || !row) {
    return TO_CORES;
  }
  const struct key* key = &own->key;
  const bool blocks = is_blocked(row->monitor, key);
  if ((!blocks && (row->action != DENY || may_have_session(shared, key))) ||
      (shared->quiet_until != 0 && shared->quiet_until > bpf_ktime_get_ns())) {
    return TO_CORES;
  }
  const __u32 place =
      (((number * 2) + blocks) * COUNT_SHARDS) + (bpf_get_smp_processor_id() % COUNT_SHARDS);
  struct tally* tally = bpf_map_lookup_elem(&tallies, &place);
  if (tally) {
    __sync_fetch_and_add(&tally->packets, packets);
    __sync_fetch_and_add(&tally->bytes, bytes);
  }
  return DISCARD;
}

static __always_inline __u8 route_of(const struct port* port, const struct key* key) {
  const struct place place = place_of(key->family, &key->dst);
  const __u8* to = port->is_routed ? bpf_map_lookup_elem(&routes, &place) : 0;
  return to ? *to : NO_PORT;
}

// `tag` is the one beside the frame, and `segment_size` is 0 unless it stands for several.
static __always_inline enum verdict choose(context_t* context, struct tag tag, __u32 size,
                                           __u32 segment_size) {
  const __u8* frame = START_OF(context);
  const __u8* end = END_OF(context);
  union scratch* own = zeroed_scratch();
  if (!own || frame + ETHERNET_SIZE + VLAN_SIZE > end) {
    return TO_CORES;
  }
  struct packet packet = {.network = ETHERNET_SIZE, .segment_size = segment_size};
  const __u8* ip = frame + ETHERNET_SIZE;  // Linux 6.1 loses the bounds of `packet.network`
  __u16 type = word_at(frame + 12);
  if (tag.type == 0 && (type == TYPE_VLAN || type == TYPE_SERVICE_VLAN)) {
    tag = (struct tag){.type = bpf_htons(type), .control = word_at(frame + 14)};
    type = word_at(frame + 16);
    packet.network += VLAN_SIZE;
    ip += VLAN_SIZE;
    barrier_var(ip);
  }
  const __u32 vlan = tag.type == 0 ? 0 : VLAN_PRESENT | (tag.control & 0xFFF);
  const struct port* own_port = port_of(vlan);
  const struct port* port = own_port ? own_port : port_of(0);
  // A wire carries any tag. VLAN 0 only carries a priority.
  const bool is_foreign = !own_port && vlan != VLAN_PRESENT;
  if (!port || (is_foreign && port->is_routed)) {
    return TO_HOST;
  }
  struct key* key = &own->key;
  packet.size = size - packet.network;
  const bool is_plain = read_ip(ip, end, (int)packet.size, type, key);
  if (port->has_host && is_for_host(port, frame, ip, end, type, key, is_plain)) {
    return TO_HOST;
  }
  const bool is_group = (frame[0] & 1) != 0;
  if (is_foreign || key->family == OTHER ||
      (port->is_routed && !is_group && !is_same_mac(frame, port->mac))) {
    return TO_CORES;
  }
  key->port = port->index;
  if (!own_port || !is_plain || !measure(ip, end, key, &packet)) {
    hold_entry_of(context, key, packet.network);
    return TO_CORES;
  }
  packet.is_from_veth = port->is_veth;
  packet.may_be_routed =
      !is_group && key->ttl > 1 && (key->family == IPV6 || has_sound_checksum(ip, end));
  const int number = find_entry(key);
  if (number != NO_ENTRY) {
    return run_entry(context, number, key, &packet);
  }
  // The segments of a large one differ in their TCP flags.
  if (segment_size != 0 && (key->protocol != UDP || may_be_tunnel(context, key, &packet))) {
    return TO_CORES;
  }
  key->to = route_of(port, key);
  return judge(own, packet.segments, packet.bytes);
}
