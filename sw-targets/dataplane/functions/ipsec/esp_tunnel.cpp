#include "functions/ipsec/esp_tunnel.hpp"

#include <algorithm>

#include "base/random.hpp"
#include "io/element_orders.hpp"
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

// It copies the DSCP and "don't fragment", and does not claim ECN (RFC 6040, section 4.1).
TunnelIpHeader outer_header(const Tunnel::Path& tunnel, const uint8_t* inner, size_t size,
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

bool EspTunnel::covers(uint8_t family, const Address& near, const Address& far) const {
  return std::ranges::any_of(selectors, [&](const Selector& own) {
    return own.family == family && own.near[0] <= near && near <= own.near[1] &&
           own.far[0] <= far && far <= own.far[1];
  });
}

uint32_t EspTunnel::inner_mtu(uint32_t mtu) const {
  const uint32_t added = ip_header_size(path.family) + elements::ESP_HEADER_BYTES +
                         elements::icv_bytes(out.association->suite);
  return std::max(LEAST_MTU + TRAILER_SIZE, elements::beyond(mtu, added) & ~3U) - TRAILER_SIZE;
}

std::optional<Packet> EspTunnel::seal(const Packet& packet, const IpView& ip,
                                      const Buffers& buffers, unsigned core, bool is_live,
                                      Drop& fault) const {
  Association& association = *out.association;
  const uint64_t number = association.numbers->next(is_live);
  const uint32_t size = ip.end - ip.network;
  const uint32_t padding = (TRAILER_SIZE - size) & 3U;
  const uint32_t esp_start = ip.network + ip_header_size(path.family);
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
  outer_header(path, packet.data + ip.network, esp_size, number).write(sealed->data + ip.network);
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

std::optional<uint16_t> EspTunnel::inbound_for(const Packet& packet, const Headers& headers) const {
  const bool has_spi =
      !headers.is_fragment() && headers.transport + 4 <= headers.end &&
      (headers.flow.family == FAMILY_IPV4 || headers.transport == headers.network + 40);
  const auto found = std::ranges::find_if(in, [&](const Direction& own) {
    return has_spi && own.association->spi == load<4>(packet.data + headers.transport);
  });
  return found != in.end() ? std::optional(found->name) : std::nullopt;
}

Drop EspTunnel::open(Packet& packet, const Headers& headers, uint16_t inbound, unsigned core,
                     bool is_live) const {
  Association& association = association_of(inbound);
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

std::optional<Packet> EspTunnel::answer(const Packet& refused, uint16_t inbound, Drop fault,
                                        const Buffers& buffers) const {
  const Association& association = association_of(inbound);
  const std::optional<uint64_t> number = fault == Drop::ipsec_replay
                                             ? association.numbers->number_to_pass(refused.time)
                                             : std::nullopt;
  if (!number) {
    return std::nullopt;
  }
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
    store<8>(request->data + payload, association.identity);
    store<4>(request->data + payload + 8, *number);
  }
  return request;
}

bool EspTunnel::take_answer(const Packet& packet, const Headers& headers) const {
  const uint8_t* payload = packet.data + headers.transport;
  if (headers.flow.protocol != NO_NEXT_HEADER ||
      headers.transport + SKIP_REQUEST_SIZE != headers.end ||
      load<8>(payload) != out.association->identity) {
    return false;
  }
  out.association->numbers->advance_to(load<4>(payload + 8));
  return true;
}

// The first IV counts only if the elements have lost the association, and must then be a new one.
void EspTunnel::program(ElementOrders& orders, uint16_t vlan, bool is_live) const {
  const auto associate = [&](const Direction& direction) {
    const bool is_out = &direction == &out;
    const Association& association = *direction.association;
    const uint16_t element = is_out ? elements::SEALER : elements::OPENER;
    orders.add(element, elements::STAGE_KEYS, 0, association.keys);
    orders.add(element, elements::ASSOCIATE, 0,
               elements::Association{.identity = association.identity,
                                     .first_iv = is_live ? random_number() : 0,
                                     .src = address_for_elements(is_out ? path.local : path.peer),
                                     .dst = address_for_elements(is_out ? path.peer : path.local),
                                     .spi = association.spi,
                                     .name = direction.name,
                                     .mark = static_cast<uint16_t>(path.port + 1),
                                     .vlan = vlan,
                                     .family = path.family,
                                     .suite = association.suite,
                                     .has_window = has_window,
                                     .needs_lease = is_live});
    if (is_live) {
      elements::Lease lease = association.numbers->lend();
      lease.core_mac = orders.core_mac();
      orders.add(element, elements::LEASE, 0, lease);
    }
  };
  associate(out);
  std::ranges::for_each(in, associate);
}

// It may answer a lease.
void EspTunnel::take_report(const elements::Report& report) const {
  const auto note = [&](const Direction& direction) {
    if (direction.association->identity == report.cookie) {
      direction.association->numbers->advance_to(report.bytes[0]);
    }
  };
  note(out);
  std::ranges::for_each(in, note);
}

}  // namespace p4chain
