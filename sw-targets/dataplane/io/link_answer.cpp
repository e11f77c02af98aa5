// Answering a packet.
#include <algorithm>

#include "io/link.hpp"

namespace p4chain {
namespace {

constexpr uint32_t DISCOVERY_SIZE = 24;

bool is_arp(const Packet& packet, const Headers& headers) {
  return headers.flow.family == FAMILY_ARP &&
         load<6>(packet.data + headers.network) == ARP_OVER_ETHERNET;
}

// The address that a neighbour solicitation or advertisement from this link is about.
std::optional<Address> discovery_target(const Packet& packet, const Headers& headers,
                                        uint8_t type) {
  const Flow& flow = headers.flow;
  if (flow.family != FAMILY_IPV6 || flow.protocol != ICMP6 || flow.icmp_type != type ||
      packet.data[headers.network + 7] != 255 || headers.transport + DISCOVERY_SIZE > headers.end) {
    return std::nullopt;
  }
  return Address::read(FAMILY_IPV6, packet.data + headers.transport + 8);
}

// From the message's link-layer address option, or else from the frame.
uint64_t advertised_mac(const Packet& packet, const Headers& headers) {
  for (uint32_t at = headers.transport + DISCOVERY_SIZE;
       at + 8 <= headers.end && packet.data[at + 1] != 0; at += 8U * packet.data[at + 1]) {
    if (packet.data[at] == 1 || packet.data[at] == 2) {
      return load<6>(packet.data + at + 2);
    }
  }
  return load<6>(packet.data + 6);
}

}  // namespace

void Link::deliver_locally(const Packet& packet, const Headers& headers) {
  if (has_bad_header_checksum(packet, headers)) {
    output_.drop(packet, Drop::bad_checksum);
    return;
  }
  const bool is_plain = !headers.is_fragment() && (packet.data[6] & 1U) == 0;
  const std::optional<Bytes> body = is_plain ? local_answer(packet, headers) : std::nullopt;
  if (is_plain && commons_.is_live && learn_neighbour(packet, headers, body.has_value()) &&
      topology_.uplink) {
    const PeerHead head{.purpose = Purpose::neighbour, .port = headers.flow.port};
    for (const Uplink::Server& peer : topology_.uplink->servers) {
      if (peer.switch_port != topology_.own_server()) {
        std::ignore = output_.send_to_server(peer.switch_port, head, bytes_of(packet), packet);
      }
    }
  }
  if (body) {
    answer(packet, headers, *body);
    output_.answered(packet);
  } else {
    give_to_kernel(packet, headers.flow);
  }
}

// The kernel would route onward what is sent to an address that only a function has.
void Link::give_to_kernel(const Packet& packet, const Flow& flow) {
  if (topology_.host.is_known() && flow.is_ip() && topology_.is_own(flow.family, flow.dst) &&
      !topology_.host.is_local(flow.family, flow.dst)) {
    output_.drop(packet, Drop::kernel);
  } else {
    output_.to_kernel(packet, flow.port);
  }
}

void Link::learn_from_peer(const Packet& packet, uint8_t port) {
  if (Headers headers; parse_any_frame(packet.data, packet.size, headers) == Drop::none) {
    headers.flow.port = port;
    learn_neighbour(packet, headers, local_answer(packet, headers).has_value());
  }
}

std::optional<Bytes> Link::local_answer(const Packet& packet, const Headers& headers) const {
  const Flow& flow = headers.flow;
  const Port& port = topology_.ports[flow.port];
  const auto answers_for = [&](uint8_t family, const Address& address) {
    return topology_.is_own(family, address) && port.holds(family, address);
  };
  if (is_arp(packet, headers) && load<2>(packet.data + headers.network + 6) == ARP_REQUEST &&
      answers_for(FAMILY_IPV4, flow.dst)) {
    return arp_reply(packet.data, headers, port.mac);
  }
  // The host's firewall judges pings for the addresses that its kernel has.
  if (flow.is_icmp() && flow.icmp_type == (flow.family == FAMILY_IPV4 ? 8 : 128) &&
      topology_.is_own(flow.family, flow.dst) && !topology_.host.is_local(flow.family, flow.dst) &&
      may_be_answered(packet.data, headers)) {
    return echo_reply(packet.data, headers);
  }
  const auto target = discovery_target(packet, headers, NEIGHBOUR_SOLICITATION);
  if (target && answers_for(FAMILY_IPV6, *target)) {
    return neighbour_advertisement(headers, *target, port.mac);
  }
  return std::nullopt;
}

bool Link::learn_neighbour(const Packet& packet, const Headers& headers, bool asked_for_us) {
  Neighbour neighbour{
      .port = headers.flow.port, .family = FAMILY_IPV6, .address = headers.flow.src};
  uint64_t mac = 0;
  if (is_arp(packet, headers)) {
    neighbour.family = FAMILY_IPV4;
    mac = load<6>(packet.data + headers.network + 8);
  } else if (const auto target = discovery_target(packet, headers, NEIGHBOUR_ADVERTISEMENT)) {
    neighbour.address = *target;
    mac = advertised_mac(packet, headers);
  } else if (discovery_target(packet, headers, NEIGHBOUR_SOLICITATION)) {
    mac = advertised_mac(packet, headers);
  }
  if (mac == 0 || (mac >> 40U) % 2 != 0 || neighbour.address == Address{}) {
    return false;
  }
  for (Bytes& frame : commons_.neighbours.learn(neighbour, mac, asked_for_us, packet.time)) {
    store<6>(frame.data(), mac);
    send_copy(frame, packet, neighbour.port, EventKind::sent);
  }
  return true;
}

void Link::reject(const Packet& packet, const Headers& headers, const IcmpError* error) {
  if (error != nullptr || headers.flow.protocol != TCP) {
    send_error(packet, headers, error != nullptr ? *error : PORT_UNREACHABLE);
  } else if (may_be_answered(packet.data, headers) && (headers.tcp_flags & RST) == 0) {
    answer(packet, headers, tcp_reset(packet.data, headers));
  }
}

void Link::report_no_route(const Packet& packet, const Headers& headers) {
  const Flow& flow = headers.flow;
  if (topology_.ports[flow.port].address_for(flow.family, flow.src)) {
    send_error(packet, headers, NO_ROUTE);
  }
}

void Link::send_error(const Packet& packet, const Headers& headers, IcmpError error, uint32_t mtu) {
  if (may_be_answered(packet.data, headers) && commons_.errors.take(packet.time)) {
    send_copy(error_frame(packet, headers, error, mtu), packet, headers.flow.port, EventKind::made);
  }
}

Bytes Link::error_frame(const Packet& packet, const Headers& headers, IcmpError error,
                        uint32_t mtu) const {
  const Flow& flow = headers.flow;
  const Address source =
      topology_.ports[flow.port].address_for(flow.family, flow.src).value_or(flow.dst);
  return answer_frame(packet, headers, icmp_error(packet.data, headers, source, error, mtu));
}

Bytes Link::answer_frame(const Packet& packet, const Headers& headers, const Bytes& body) const {
  const Port& port = topology_.ports[headers.flow.port];
  const bool is_probe = headers.flow.is_ip() && headers.flow.src == Address{};
  Bytes frame(packet.data, packet.data + headers.network);
  store<6>(frame.data(), is_probe ? ALL_NODES_MAC : load<6>(packet.data + 6));
  store<6>(&frame[6], port.routed() ? port.mac : load<6>(packet.data));
  frame.insert(frame.end(), body.begin(), body.end());
  return frame;
}

void Link::answer(const Packet& packet, const Headers& headers, const Bytes& body) {
  send_copy(answer_frame(packet, headers, body), packet, headers.flow.port, EventKind::made);
}

void Link::send_copy(std::span<const uint8_t> frame, const Packet& cause, uint8_t port,
                     EventKind kind) {
  if (const auto packet = commons_.buffers.copy_of(frame, cause)) {
    output_.send(*packet, port, kind);
  } else {
    output_.count_drop(cause.position, Drop::queue_full);
  }
}

}  // namespace p4chain
