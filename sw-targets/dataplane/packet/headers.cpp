#include "packet/headers.hpp"

#include <algorithm>

namespace p4chain {
namespace {

constexpr uint8_t ROUTING = 43;
constexpr uint8_t FRAGMENT = 44;
constexpr uint32_t MAX_EXTENSION_SIZE = 256;
constexpr uint32_t ARP_SIZE = 28;

constexpr bool is_option_header(uint8_t type) { return type == 0 || type == ROUTING || type == 60; }

// A quote is cut short on purpose, so its lengths are not held against it.
class IpParser {
 public:
  IpParser(const uint8_t* data, Headers& headers, bool is_quote)
      : data_(data), headers_(headers), flow_(headers.flow), is_quote_(is_quote) {}

  Drop parse() {
    const Drop fault = flow_.family == FAMILY_IPV4 ? ipv4() : ipv6();
    return fault != Drop::none || headers_.fragment_offset != 0 ? fault : transport();
  }

 private:
  [[nodiscard]] bool lacks(uint64_t end) const { return end > headers_.end; }

  bool end_at(uint64_t end) {
    const bool fits = !lacks(end);
    if (fits && !is_quote_) {
      headers_.end = static_cast<uint32_t>(end);
    }
    return fits || is_quote_;
  }

  Drop ipv4() {
    if (lacks(headers_.network + 20)) {
      return Drop::truncated;
    }
    const uint8_t* ip = data_ + headers_.network;
    const uint32_t header_size = (ip[0] & 15U) * 4U;
    if (ip[0] >> 4U != 4 || header_size < 20 || load<2>(ip + 2) < header_size) {
      return Drop::bad_ip_header;
    }
    headers_.transport = headers_.fragment_start = headers_.network + header_size;
    if (!end_at(headers_.network + load<2>(ip + 2)) || lacks(headers_.transport)) {
      return Drop::truncated;
    }
    flow_.protocol = ip[9];
    flow_.src = Address::read(FAMILY_IPV4, ip + 12);
    flow_.dst = Address::read(FAMILY_IPV4, ip + 16);
    headers_.fragment_id = static_cast<uint32_t>(load<2>(ip + 4));
    headers_.fragment_offset = static_cast<uint16_t>(load<2>(ip + 6) << 3U);
    headers_.more_fragments = (load<2>(ip + 6) & MORE_FRAGMENTS) != 0;
    return Drop::none;
  }

  Drop ipv6() {
    headers_.transport = headers_.network + 40;
    if (lacks(headers_.transport)) {
      return Drop::truncated;
    }
    const uint8_t* ip = data_ + headers_.network;
    if (ip[0] >> 4U != 6) {
      return Drop::bad_ip_header;
    }
    if (!end_at(headers_.transport + load<2>(ip + 4))) {
      return Drop::truncated;
    }
    flow_.protocol = ip[6];
    flow_.src = Address::read(FAMILY_IPV6, ip + 8);
    flow_.dst = Address::read(FAMILY_IPV6, ip + 24);
    // The pipeline has room for three option headers, a fragment header, and one more.
    for (const bool wants_fragment : {false, false, false, true, false}) {
      if (wants_fragment ? flow_.protocol == FRAGMENT : is_option_header(flow_.protocol)) {
        const Drop fault = extension();
        if (fault != Drop::none || headers_.fragment_offset != 0) {
          return fault;
        }
      }
    }
    const bool has_more = flow_.protocol == FRAGMENT || is_option_header(flow_.protocol);
    return has_more ? Drop::extension_headers : Drop::none;
  }

  Drop extension() {
    if (lacks(headers_.transport + 8)) {
      return Drop::truncated;
    }
    const uint8_t* header = data_ + headers_.transport;
    const uint8_t type = flow_.protocol;
    const uint32_t size = type == FRAGMENT ? 8 : 8 + (8U * header[1]);
    if (size > MAX_EXTENSION_SIZE) {
      return Drop::extension_headers;
    }
    headers_.transport += size;
    flow_.protocol = header[0];
    headers_.is_rerouted = headers_.is_rerouted || (type == ROUTING && header[3] != 0);
    if (type == FRAGMENT) {
      headers_.fragment_offset = static_cast<uint16_t>(load<2>(header + 2) & 0xFFF8U);
      headers_.more_fragments = (header[3] & 1U) != 0;
      headers_.fragment_id = static_cast<uint32_t>(load<4>(header + 4));
      headers_.fragment_start = headers_.transport;
    }
    return lacks(headers_.transport) ? Drop::truncated : Drop::none;
  }

  Drop transport() {
    const uint8_t protocol = flow_.protocol;
    headers_.transport_header_end = headers_.transport;
    if (protocol != TCP && protocol != UDP && protocol != SCTP && !flow_.is_icmp()) {
      return Drop::none;
    }
    const bool is_whole_tcp = protocol == TCP && !is_quote_;
    headers_.transport_header_end += is_whole_tcp ? 20 : 8;
    if (lacks(headers_.transport_header_end)) {
      return Drop::truncated;
    }
    const uint8_t* header = data_ + headers_.transport;
    if (flow_.is_icmp()) {
      icmp(header);
      return Drop::none;
    }
    flow_.src_port = static_cast<uint16_t>(load<2>(header));
    flow_.dst_port = static_cast<uint16_t>(load<2>(header + 2));
    if (is_whole_tcp) {
      return tcp(header);
    }
    const uint64_t length = load<2>(header + 4);
    const bool is_wrong =
        length < 8 || (lacks(headers_.transport + length) && !headers_.is_fragment());
    return protocol == UDP && !is_quote_ && is_wrong ? Drop::bad_transport_header : Drop::none;
  }

  Drop tcp(const uint8_t* header) {
    const uint32_t size = (header[12] >> 4U) * 4U;
    headers_.tcp_flags = header[13];
    headers_.transport_header_end = headers_.transport + std::max(20U, size);
    if (lacks(headers_.transport_header_end)) {
      return Drop::truncated;
    }
    return size < 20 ? Drop::bad_transport_header : Drop::none;
  }

  void icmp(const uint8_t* header) {
    flow_.icmp_type = header[0];
    const auto id = static_cast<uint16_t>(load<2>(header + 4));
    flow_.src_port = is_icmp_query(flow_.family, header[0]) ? id : 0;
    flow_.dst_port = is_icmp_answer(flow_.family, header[0]) ? id : 0;
  }

  const uint8_t* data_;
  Headers& headers_;
  Flow& flow_;
  bool is_quote_;
};

uint16_t vlan_at(const uint8_t* data, const Headers& headers, uint32_t offset) {
  return offset < headers.network
             ? static_cast<uint16_t>((load<2>(data + offset) & 0xFFFU) | VLAN_PRESENT)
             : 0;
}

}  // namespace

Drop parse_any_frame(const uint8_t* data, uint32_t size, Headers& headers) {
  headers = {};
  const auto type = [&] { return load<2>(data + headers.network - 2); };
  for (int tags = 0; headers.network <= size && is_vlan_type(type()); ++tags) {
    if (tags == 2) {
      return Drop::vlan_depth;
    }
    headers.network += VLAN_SIZE;
  }
  if (headers.network > size) {
    return Drop::truncated;
  }
  Flow& flow = headers.flow;
  headers.end = size;
  for (const uint32_t offset : {14U, 18U}) {
    // VLAN 0 only carries a priority (802.1Q).
    if (const uint16_t vlan = vlan_at(data, headers, offset); vlan > VLAN_PRESENT) {
      flow.vlans = flow.vlans << 16U | vlan;
    }
  }
  if (type() == TYPE_IPV4 || type() == TYPE_IPV6) {
    flow.family = type() == TYPE_IPV4 ? FAMILY_IPV4 : FAMILY_IPV6;
    return IpParser(data, headers, false).parse();
  }
  if (type() == TYPE_ARP || type() == 0x8035) {
    if (headers.network + ARP_SIZE > size) {
      return Drop::truncated;
    }
    flow.family = type() == TYPE_ARP ? FAMILY_ARP : FAMILY_RARP;
    flow.src = Address::read(FAMILY_IPV4, data + headers.network + 14);
    flow.dst = Address::read(FAMILY_IPV4, data + headers.network + 24);
  }
  return Drop::none;
}

std::optional<Headers> parse_quote(const uint8_t* data, const Headers& error) {
  Headers quote;
  quote.flow.family = error.flow.family;
  quote.flow.port = error.flow.port;
  quote.flow.vlans = error.flow.vlans;
  quote.network = error.transport + 8;
  quote.end = error.end;
  if (IpParser(data, quote, true).parse() != Drop::none || quote.fragment_offset != 0 ||
      quote.flow.src != error.flow.dst) {
    return std::nullopt;
  }
  return quote;
}

Key key_of(const Packet& packet, const Headers& headers) {
  const uint8_t* data = packet.data;
  const uint8_t* ip = data + headers.network;
  Key key{};
  set_flow(key, headers.flow);
  key.ether_dst = load<6>(data);
  key.ether_src = load<6>(data + 6);
  key.ether_type = static_cast<uint16_t>(load<2>(ip - 2));
  key.vlan = vlan_at(data, headers, 14);
  key.inner_vlan = vlan_at(data, headers, 18);
  key.length = static_cast<uint16_t>(packet.size);
  key.tcp_flags = headers.tcp_flags;
  key.own_fields = headers.own_fields;
  if (key.family == FAMILY_IPV4) {
    key.tos = ip[1];
    key.ip_flags = ip[6];
    key.ttl = ip[8];
  } else if (key.family == FAMILY_IPV6) {
    key.tos = static_cast<uint8_t>(load<2>(ip) >> 4U);
    key.ttl = ip[7];
  }
  if (headers.flow.is_icmp() && headers.fragment_offset == 0) {
    key.icmp_code = data[headers.transport + 1];
  }
  return key;
}

}  // namespace p4chain
