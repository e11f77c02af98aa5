#include "io/tunnel.hpp"

#include <algorithm>

namespace p4chain {

uint32_t link_header_size(const Packet& packet) {
  uint32_t size = ETHERNET_SIZE;
  while (size + VLAN_SIZE <= packet.size && is_vlan_type(load<2>(packet.data + size - 2))) {
    size += VLAN_SIZE;
  }
  return size;
}

std::optional<IpView> IpView::of(const Packet& packet) {
  const uint32_t network = link_header_size(packet);
  const uint8_t* ip = packet.data + network;
  const uint64_t type = network + 20 <= packet.size ? load<2>(ip - 2) : 0;
  const uint8_t family = type == TYPE_IPV4 ? FAMILY_IPV4 : FAMILY_IPV6;
  if (type != TYPE_IPV4 && (type != TYPE_IPV6 || network + 40 > packet.size)) {
    return std::nullopt;
  }
  const bool is_ipv4 = family == FAMILY_IPV4;
  if (!is_ipv4 && ip[6] == ICMP6 && ip[7] == 255 && network + 40 < packet.size && ip[40] >= 133 &&
      ip[40] <= 137) {
    return std::nullopt;
  }
  const auto size = static_cast<uint32_t>(is_ipv4 ? load<2>(ip + 2) : 40 + load<2>(ip + 4));
  return IpView{.family = family,
                .src = Address::read(family, ip + (is_ipv4 ? 12 : 8)),
                .dst = Address::read(family, ip + (is_ipv4 ? 16 : 24)),
                .network = network,
                .end = std::min(network + size, packet.size)};
}

}  // namespace p4chain
