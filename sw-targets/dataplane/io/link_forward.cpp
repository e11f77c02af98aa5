// Sending a packet on.
#include <algorithm>
#include <utility>

#include "io/link.hpp"

namespace p4chain {
namespace {

uint32_t ttl_offset(uint8_t family) { return family == FAMILY_IPV4 ? 8 : 7; }

// Of the first of these IPv4 options, which is not their end.
size_t option_size(std::span<const uint8_t> options) {
  return options[0] == 1 ? 1 : std::clamp<size_t>(options[1], 2, options.size());
}

// It would take the packet beyond the destination that the rules have judged (RFC 7126).
bool has_source_route(std::span<const uint8_t> options) {
  constexpr uint8_t LOOSE = 131;
  constexpr uint8_t STRICT = 137;
  for (; options.size() > 1 && options[0] != 0; options = options.subspan(option_size(options))) {
    if (options[0] == LOOSE || options[0] == STRICT) {
      return true;
    }
  }
  return false;
}

// Only options with their top bit set belong in later fragments (RFC 791).
void blank_uncopied_options(std::span<uint8_t> options) {
  while (options.size() > 1 && options[0] != 0) {
    const size_t size = option_size(options);
    if ((options[0] & 0x80U) == 0) {
      std::ranges::fill(options.first(size), 1);
    }
    options = options.subspan(size);
  }
}

// In a replay a next hop's MAC address is 02:00 and the end of its IP address.
uint64_t made_up_mac(const Neighbour& hop) {
  const uint64_t tail = hop.family == FAMILY_IPV4 ? hop.address.high >> 32U : hop.address.low;
  return 0x0200'0000'0000ULL | (tail & 0xFFFF'FFFFU);
}

Drop why_unresolved(const Port& port) { return port.is_up ? Drop::no_neighbour : Drop::link_down; }

}  // namespace

Drop Link::check_route(const Packet& packet, const Headers& headers, const Neighbour& destination,
                       const Ends& ends, uint32_t mtu) {
  Drop fault = has_bad_header_checksum(packet, headers) ? Drop::bad_checksum : Drop::none;
  // A destination that this could stop never enters the cache.
  if (fault == Drop::none && cached_hop(destination).destination != destination) {
    fault = check_host_policy(packet, headers, ends);
  }
  return fault == Drop::none ? check_routable(packet, headers, mtu) : fault;
}

void Link::forward_with_care(const Packet& packet, const Headers& headers, uint8_t egress,
                             const Ends& ends, const Headers* quote) {
  const Port& port = topology_.ports[egress];
  const uint8_t family = headers.flow.family;
  const Tunnel* tunnel = nullptr;
  if (port.has_tunnel && IpView::of(packet)) [[unlikely]] {
    const Ends outer = quote != nullptr ? outer_ends(headers.flow, *quote, ends) : ends;
    tunnel = topology_.tunnel_for(egress, family, outer);
  }
  uint32_t mtu = tunnel != nullptr ? tunnel->inner_mtu(port.mtu) : port.mtu;
  if (headers.end - headers.network > mtu && Buffers::left_to_card(packet) != 0) {
    mtu = MAX_FRAME;
  }
  const bool is_too_big = headers.end - headers.network > mtu;
  const Neighbour destination{.port = egress, .family = family, .address = ends.dst};
  Drop fault = is_too_big ? Drop::too_big : Drop::none;
  if (port.routed()) {
    fault = check_route(packet, headers, destination, ends, mtu);
  }
  if (fault == Drop::kernel) {
    give_to_kernel(packet, headers.flow);
    return;
  }
  if (fault != Drop::none) {
    output_.drop(packet, fault);
    return;
  }
  const auto translate = [&] {
    if (quote != nullptr) {
      rewrite_error(packet.data, headers, *quote, ends);
    } else {
      rewrite(packet.data, headers, ends);
    }
  };
  if (!port.routed()) {
    translate();
    output_.send(packet, egress);
    return;
  }
  NextHop hop = next_hop(
      tunnel != nullptr
          ? Neighbour{.port = egress, .family = tunnel->path.family, .address = tunnel->path.peer}
          : destination,
      packet.time);
  if (!hop.mac && may_be_answered(packet.data, headers)) [[unlikely]] {
    hop.notice = {.port = headers.flow.port,
                  .frame = error_frame(packet, headers, HOST_UNREACHABLE)};
  }
  translate();
  uint8_t* ip = packet.data + headers.network;
  --ip[ttl_offset(family)];
  if (family == FAMILY_IPV4) {
    adjust_checksum(ip + 10, gain(0x100, 0));
  }
  Packet untagged = packet;
  untagged.data = ip - ETHERNET_SIZE;
  untagged.size -= headers.network - ETHERNET_SIZE;
  store<6>(untagged.data + 6, port.mac);
  if (is_too_big) {
    send_fragments(untagged, hop, mtu);
  } else {
    send_to(untagged, hop);
  }
}

Drop Link::check_host_policy(const Packet& packet, const Headers& headers, const Ends& ends) {
  if (topology_.is_own(headers.flow.family, ends.dst)) {
    return Drop::kernel;
  }
  switch (topology_.host.judge(headers.flow, ends)) {
    case HostPolicy::Verdict::forward:
      return Drop::none;
    case HostPolicy::Verdict::local:
      return Drop::kernel;
    case HostPolicy::Verdict::ipsec:
      return Drop::ipsec_policy;
    case HostPolicy::Verdict::unreachable:
      send_error(packet, headers, {.ipv4 = HOST_UNREACHABLE.ipv4, .ipv6 = NO_ROUTE.ipv6});
      break;
    case HostPolicy::Verdict::prohibit:
      send_error(packet, headers, PROHIBITED);
      break;
    case HostPolicy::Verdict::blackhole:
      break;
  }
  return Drop::discard_route;
}

Drop Link::check_routable(const Packet& packet, const Headers& headers, uint32_t mtu) {
  const Flow& flow = headers.flow;
  const uint8_t* ip = packet.data + headers.network;
  // RFC 1812 5.3.4: what came as a link-layer broadcast or multicast goes no further.
  if ((packet.data[0] & 1U) != 0) {
    return Drop::martian;
  }
  if (!flow.is_ip() || LINK_LOCAL.holds(flow.family, flow.src) ||
      (flow.family == FAMILY_IPV4 && has_source_route({ip + 20, ((ip[0] & 15U) * 4U) - 20}))) {
    return Drop::not_routable;
  }
  if (ip[ttl_offset(flow.family)] <= 1) {
    send_error(packet, headers, TIME_EXCEEDED);
    return Drop::ttl_exceeded;
  }
  if (headers.end - headers.network > mtu &&
      (flow.family == FAMILY_IPV6 || (load<2>(ip + 6) & DONT_FRAGMENT) != 0)) {
    send_error(packet, headers, TOO_BIG, mtu);
    return Drop::too_big;
  }
  return Drop::none;
}

void Link::send_fragments(const Packet& packet, NextHop& hop, uint32_t mtu) {
  const uint8_t* ip = packet.data + ETHERNET_SIZE;
  const uint32_t header_size = (ip[0] & 15U) * 4U;
  const std::span payload(ip + header_size, load<2>(ip + 2) - header_size);
  const uint32_t step = (mtu - header_size) / 8 * 8;
  Bytes frame(packet.data, packet.data + ETHERNET_SIZE + header_size);
  for (size_t start = 0; start < payload.size(); start += step) {
    const auto piece = payload.subspan(start, std::min<size_t>(step, payload.size() - start));
    frame.resize(ETHERNET_SIZE + header_size);
    frame.insert(frame.end(), piece.begin(), piece.end());
    uint8_t* header = &frame[ETHERNET_SIZE];
    store<2>(header + 2, header_size + piece.size());
    store<2>(header + 6, (load<2>(ip + 6) + (start / 8)) |
                             (start + step < payload.size() ? MORE_FRAGMENTS : 0U));
    fill_ipv4_checksum(header);
    if (const auto fragment = commons_.buffers.copy_of(frame, packet)) {
      send_to(*fragment, hop);
    } else {
      output_.count_drop(packet.position, Drop::queue_full);
    }
    blank_uncopied_options({header + 20, header_size - 20});
  }
  Buffers::release(packet);
}

std::optional<Neighbour> Link::neighbour_for(const Flow& arriving, uint8_t egress,
                                             const Ends& leaving) const {
  const uint8_t family = arriving.family;
  if (!topology_.ports[egress].routed()) {
    return Neighbour{.port = egress, .family = FAMILY_OTHER, .address = {}};
  }
  if (LINK_LOCAL.holds(family, arriving.src) || topology_.is_own(family, leaving.dst) ||
      topology_.host.judge(arriving, leaving) != HostPolicy::Verdict::forward) {
    return std::nullopt;
  }
  return Neighbour{
      .port = egress, .family = family, .address = topology_.next_hop(egress, family, leaving.dst)};
}

std::optional<uint64_t> Link::mac_of(const Neighbour& neighbour, uint64_t now) {
  if (!commons_.is_live) {
    if (topology_.uplink) {  // so that the switch is told of it
      commons_.neighbours.learn(neighbour, made_up_mac(neighbour), true, now);
    }
    return made_up_mac(neighbour);
  }
  const auto [mac, should_ask] = commons_.neighbours.find(neighbour, now);
  if (should_ask) {
    ask_for(neighbour, now);
  }
  return mac;
}

void Link::confirm_neighbours(uint64_t now) {
  for (const Neighbours::Known& known : commons_.neighbours.known()) {
    mac_of(known.neighbour, now);
  }
}

Link::NextHop Link::next_hop(const Neighbour& destination, uint64_t now) {
  CachedHop& cached = cached_hop(destination);
  if (cached.serves(destination, now)) {
    return {.neighbour = destination, .mac = cached.mac};
  }
  Neighbour hop = destination;
  hop.address = topology_.next_hop(hop.port, hop.family, hop.address);
  CachedHop& latest = latest_hops_[hop.port];
  if (!latest.serves(hop, now)) {
    const std::optional<uint64_t> mac = mac_of(hop, now);
    if (!mac) {
      return {.neighbour = hop, .mac = std::nullopt};
    }
    latest = {.destination = hop, .mac = *mac, .valid_until = now + SECOND};
  }
  if (!topology_.host.covers(destination.family, destination.address)) {
    cached = latest;
    cached.destination = destination;
  }
  return {.neighbour = hop, .mac = latest.mac};
}

void Link::send_to(const Packet& packet, NextHop& hop) {
  // A copy would lose what is left to the card, and TCP sends it again.
  if (!hop.mac && Buffers::left_to_card(packet) == 0 &&
      commons_.neighbours.hold(hop.neighbour, {packet.data, packet.data + packet.size},
                               std::exchange(hop.notice, {}), hop.mac)) {
    Buffers::release(packet);
  } else if (hop.mac) {
    store<6>(packet.data, *hop.mac);
    output_.send(packet, hop.neighbour.port);
  } else {
    output_.drop(packet, why_unresolved(topology_.ports[hop.neighbour.port]));
  }
}

void Link::ask_for(const Neighbour& neighbour, uint64_t now) {
  const Port& port = topology_.ports[neighbour.port];
  if (const auto source = port.address_for(neighbour.family, neighbour.address);
      source && port.is_up) {
    Packet cause{};
    cause.time = now;
    send_copy(neighbour_request(neighbour.family, neighbour.address, *source, port.mac), cause,
              neighbour.port, EventKind::made);
  }
}

void Link::tend_neighbours(uint64_t now) {
  const Neighbours::Chores chores = commons_.neighbours.tick(now);
  for (const Neighbour& neighbour : chores.ask_again) {
    ask_for(neighbour, now);
  }
  for (const auto& [port, frames] : chores.frames_given_up) {
    output_.counters().dropped[static_cast<size_t>(why_unresolved(topology_.ports[port]))] +=
        frames;
  }
  Packet cause{};
  cause.time = now;
  for (const auto& [port, frame] : chores.notices) {
    if (commons_.errors.take(now)) {
      send_copy(frame, cause, port, EventKind::made);
    }
  }
  for (const auto& [port, family, address] : commons_.announcer.due(topology_)) {
    send_copy(announcement(family, address, topology_.ports[port].mac), cause, port,
              EventKind::made);
  }
}

}  // namespace p4chain
