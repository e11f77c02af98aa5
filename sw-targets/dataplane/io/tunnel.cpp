#include "io/tunnel.hpp"

#include <algorithm>

#include "packet/checksum.hpp"

namespace p4chain {
namespace {

constexpr uint8_t NEXT_IPV4 = 4;
constexpr uint8_t NEXT_IPV6 = 41;
constexpr uint8_t OUTER_TTL = 64;
constexpr uint32_t TRAILER_SIZE = 2;
constexpr uint32_t LEAST_MTU = 68;
constexpr uint8_t NO_NEXT_HEADER = 59;
// The association's identity, which hosts that lack its keys cannot know, and the number.
constexpr uint32_t SKIP_REQUEST_SIZE = 12;

uint32_t ip_header_size(uint8_t family) { return family == FAMILY_IPV4 ? 20 : 40; }

struct TunnelIpHeader {
  uint8_t family;
  Address src;
  Address dst;
  uint64_t protocol;
  uint64_t ttl;
  uint64_t payload_size;
  uint64_t tos = 0;
  uint64_t id = 0;
  uint64_t flags = 0;

  // With the Ethernet type before it.
  void write(uint8_t* ip) const {
    store<2>(ip - 2, family == FAMILY_IPV4 ? TYPE_IPV4 : TYPE_IPV6);
    if (family == FAMILY_IPV6) {
      store<8>(ip, 6ULL << 60U | tos << 52U | payload_size << 16U | protocol << 8U | ttl);
      src.write(FAMILY_IPV6, ip + 8);
      dst.write(FAMILY_IPV6, ip + 24);
      return;
    }
    store<4>(ip, 0x45U << 24U | tos << 16U | (20 + payload_size));
    store<2>(ip + 4, id);
    store<2>(ip + 6, flags);
    store<2>(ip + 8, ttl << 8U | protocol);
    src.write(FAMILY_IPV4, ip + 12);
    dst.write(FAMILY_IPV4, ip + 16);
    fill_ipv4_checksum(ip);
  }
};

uint32_t link_header_size(const Packet& packet) {
  uint32_t size = ETHERNET_SIZE;
  while (size + VLAN_SIZE <= packet.size && is_vlan_type(load<2>(packet.data + size - 2))) {
    size += VLAN_SIZE;
  }
  return size;
}

// It copies the DSCP and "don't fragment", and does not claim ECN (RFC 6040, section 4.1).
TunnelIpHeader outer_header(const Tunnel& tunnel, const uint8_t* inner, size_t size,
                            uint64_t number) {
  const bool is_ipv4 = inner[0] >> 4U == 4;
  return {.family = tunnel.family,
          .src = tunnel.local,
          .dst = tunnel.peer,
          .protocol = elements::ESP,
          .ttl = OUTER_TTL,
          .payload_size = size,
          .tos = (is_ipv4 ? inner[1] : load<2>(inner) >> 4U) & 0xFCU,
          .id = number,
          .flags = is_ipv4 ? load<2>(inner + 6) & DONT_FRAGMENT : 0};
}

}  // namespace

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

bool Tunnel::covers(uint8_t inner_family, const Address& near, const Address& far) const {
  return std::ranges::any_of(selectors, [&](const Selector& own) {
    return own.family == inner_family && own.near[0] <= near && near <= own.near[1] &&
           own.far[0] <= far && far <= own.far[1];
  });
}

uint32_t Tunnel::inner_mtu(uint32_t mtu) const {
  const uint32_t added = ip_header_size(family) + elements::ESP_HEADER_BYTES +
                         elements::icv_bytes(out.association->suite);
  return std::max(LEAST_MTU + TRAILER_SIZE, elements::beyond(mtu, added) & ~3U) - TRAILER_SIZE;
}

std::optional<Packet> Tunnel::seal(const Packet& packet, const IpView& ip, const Buffers& buffers,
                                   unsigned core, bool is_live, Drop& fault) const {
  Association& association = *out.association;
  const uint64_t number = association.numbers->next(is_live);
  const uint32_t size = ip.end - ip.network;
  const uint32_t padding = (TRAILER_SIZE - size) & 3U;
  const uint32_t esp_start = ip.network + ip_header_size(family);
  const uint32_t esp_size = elements::ESP_HEADER_BYTES + size + padding + TRAILER_SIZE +
                            elements::icv_bytes(association.suite);
  const bool is_exhausted = number == 0 || (has_window && number > UINT32_MAX);
  std::optional<Packet> sealed =
      is_exhausted ? std::nullopt : buffers.blank(esp_start + esp_size, packet);
  if (!sealed) {
    fault = is_exhausted ? Drop::ipsec_exhausted : Drop::queue_full;
    return sealed;
  }
  std::copy_n(packet.data, ip.network, sealed->data);
  outer_header(*this, packet.data + ip.network, esp_size, number).write(sealed->data + ip.network);
  uint8_t* esp = sealed->data + esp_start;
  store<4>(esp, association.spi);
  store<4>(esp + 4, number);
  store<8>(esp + 8, (is_live ? association.random_iv() : 0) + number);
  uint8_t* trailer = std::copy_n(packet.data + ip.network, size, esp + elements::ESP_HEADER_BYTES);
  store<3>(trailer, 0x010203);
  store<2>(trailer + padding, padding << 8U | (ip.family == FAMILY_IPV4 ? NEXT_IPV4 : NEXT_IPV6));
  association.encrypt(core, {esp, esp_size});
  return sealed;
}

Drop Tunnel::open(Packet& packet, const Headers& headers, Association& association, unsigned core,
                  bool is_live) const {
  const std::span esp(packet.data + headers.transport, headers.end - headers.transport);
  const uint32_t around = elements::ESP_HEADER_BYTES + elements::icv_bytes(association.suite);
  if (esp.size() < around + TRAILER_SIZE) {
    return Drop::ipsec_invalid;
  }
  if (const Drop fault = association.decrypt(core, esp, has_window, is_live); fault != Drop::none) {
    return fault;
  }
  const std::span text = esp.subspan(elements::ESP_HEADER_BYTES, esp.size() - around);
  const uint32_t trailer = text[text.size() - 2] + TRAILER_SIZE;
  if (trailer > text.size() || (text.back() != NEXT_IPV4 && text.back() != NEXT_IPV6)) {
    return Drop::ipsec_invalid;
  }
  const uint16_t type = text.back() == NEXT_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
  memmove(text.data() - headers.network, packet.data, headers.network);
  store<2>(text.data() - 2, type);
  packet.data = text.data() - headers.network;
  packet.size = headers.network + static_cast<uint32_t>(text.size()) - trailer;
  return Drop::none;
}

std::optional<Packet> Tunnel::skip_request(const Packet& refused, const Association& inbound,
                                           uint64_t number, const Buffers& buffers) const {
  const Selector& selector = selectors.front();
  const uint32_t network = link_header_size(refused);
  const uint32_t payload = network + ip_header_size(selector.family);
  std::optional<Packet> request = buffers.blank(payload + SKIP_REQUEST_SIZE, refused);
  if (request) {
    std::copy_n(refused.data, network, request->data);
    std::swap_ranges(request->data, request->data + 6, request->data + 6);
    TunnelIpHeader{.family = selector.family,
                   .src = selector.near[0],
                   .dst = selector.far[0],
                   .protocol = NO_NEXT_HEADER,
                   .ttl = 1,
                   .payload_size = SKIP_REQUEST_SIZE}
        .write(request->data + network);
    store<8>(request->data + payload, inbound.identity);
    store<4>(request->data + payload + 8, number);
  }
  return request;
}

bool Tunnel::take_skip_request(const Packet& packet, const Headers& headers) const {
  const uint8_t* payload = packet.data + headers.transport;
  if (headers.flow.protocol != NO_NEXT_HEADER ||
      headers.transport + SKIP_REQUEST_SIZE != headers.end ||
      load<8>(payload) != out.association->identity) {
    return false;
  }
  out.association->numbers->advance_to(load<4>(payload + 8));
  return true;
}

}  // namespace p4chain
