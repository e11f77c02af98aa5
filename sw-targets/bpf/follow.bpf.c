// Sends the pipeline the frames that Linux would surely forward with no other effect, drops those
// that it would surely drop, and leaves all others to it. fast_path.py fills the maps.
#include "classifier.h"
#include "xdp.h"

enum { KERNEL, ACCEPT, DROP };  // a row's action
enum { COUNT_SHARDS = 8, USE_MARKS = 1 << 16 };
enum { NO_LINK = 254, SPECIAL = 255 };

// A link is what routes and rules name: an interface, or the bridge that it is in.
// Each flag has a bit for each family.
struct port {
  __u8 mac[6];  // the link's
  __u8 number;
  __u8 link;
  __u8 routes;
  __u8 bridges;
  __u8 filters_bridged;
  __u8 needs_way_back;
  __u8 needs_same_way_back;
};

struct way {
  __u16 mtu;   // 0 if it is the kernel's
  __u16 mark;  // of its neighbour, or of the station itself
  __u8 to;     // a route's link, or a station's port
};

struct station {
  __u8 mac[6];
  __u8 bridge;
  __u8 zero;
};

struct control {
  __u64 valid_until;  // on the coarse monotonic clock, so that a hung process loses no packets
  __u64 unused[7];
  __u64 counts[COUNT_SHARDS][8];  // by action
  __u8 is_used[USE_MARKS];        // the kernel no longer sees that, and must be told
};

MAP(ports);  // by interface index
MAP(routes);
MAP(stations);
MAP(rows);
MAP(control);

static __always_inline const struct way* route_of(const struct port* port, const struct key* key) {
  const struct place destination = place_of(key->family, &key->dst);
  const struct way* way = bpf_map_lookup_elem(&routes, &destination);
  // Back out by the same link, the sender may be owed a redirect.
  if (!way || !(port->routes & key->family) || way->to == port->link || key->ttl <= 1 ||
      key->ip_size > way->mtu) {
    return 0;
  }
  const struct place source = place_of(key->family, &key->src);
  const struct way* back = bpf_map_lookup_elem(&routes, &source);
  if (port->needs_same_way_back & key->family) {
    return back && back->to == port->link ? way : 0;
  }
  if (port->needs_way_back & key->family) {
    return back && back->to < NO_LINK ? way : 0;
  }
  return !back || back->to != SPECIAL ? way : 0;
}

static __always_inline const struct way* station_at(const __u8* mac, const struct port* port) {
  struct station station = {.bridge = port->link};
  __builtin_memcpy(station.mac, mac, 6);
  return bpf_map_lookup_elem(&stations, &station);
}

static __always_inline void mark_used(struct control* shared, const struct way* way) {
  if (!shared->is_used[way->mark]) {
    shared->is_used[way->mark] = 1;
  }
}

static __always_inline int action_for(const union scratch* own) {
  const int number = first_row(own);
  const __u8* action = number != NO_ROW ? bpf_map_lookup_elem(&rows, &number) : 0;
  return action ? *action : KERNEL;
}

static __always_inline int choose(struct xdp_md* context, struct control* shared) {
  const __u8* frame = START_OF(context);
  const __u8* end = END_OF(context);
  const __u32 interface = context->ingress_ifindex;
  const struct port* port = bpf_map_lookup_elem(&ports, &interface);
  union scratch* own = zeroed_scratch();
  if (!port || !own || frame + ETHERNET_SIZE > end) {
    return KERNEL;
  }
  struct key* key = &own->key;
  const __u8* ip = frame + ETHERNET_SIZE;
  if (!read_ip(ip, end, (int)(end - ip), word_at(frame + 12), key) ||
      (key->family == IPV4 && !has_sound_checksum(ip, end))) {
    return KERNEL;
  }
  if (port->bridges) {
    const struct way* sender = station_at(frame + 6, port);
    if (!sender || sender->to != port->number) {
      return KERNEL;  // which has yet to learn of it
    }
    mark_used(shared, sender);
  }
  const bool is_routed = is_same_mac(frame, port->mac);
  const struct way* way = is_routed ? route_of(port, key) : station_at(frame, port);
  if (!way || (!is_routed && (!(port->bridges & key->family) || way->to == port->number ||
                              end - ip > way->mtu))) {
    return KERNEL;
  }
  if (!is_routed && !(port->filters_bridged & key->family)) {
    return ACCEPT;
  }
  key->port = port->link;
  key->to = is_routed ? way->to : port->link;
  key->ttl -= is_routed;  // as FORWARD sees it
  const int padding = (int)(end - ip) - key->ip_size;
  const int action = action_for(own);
  if (action == ACCEPT && is_routed) {
    mark_used(shared, way);
  }
  return action == ACCEPT && padding != 0 && bpf_xdp_adjust_tail(context, -padding) != 0 ? KERNEL
                                                                                         : action;
}

SEC("xdp")
int follow(struct xdp_md* context) {
  const __u32 first = 0;
  struct control* shared = bpf_map_lookup_elem(&control, &first);
  if (!shared) {
    return XDP_PASS;
  }
  const bool may_choose =
      bpf_ktime_get_coarse_ns() < shared->valid_until && hidden_tag(context).type == 0;
  const int action = may_choose ? choose(context, shared) : KERNEL;
  __sync_fetch_and_add(&shared->counts[bpf_get_smp_processor_id() % COUNT_SHARDS][action & 3], 1);
  if (action == ACCEPT) {
    return (int)bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS);
  }
  return action == DROP ? XDP_DROP : XDP_PASS;
}
