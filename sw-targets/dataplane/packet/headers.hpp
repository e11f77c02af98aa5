// Finds a frame's headers, by the same rules as the pipeline's parser.
#pragma once

#include <optional>

#include "packet/flow.hpp"

namespace p4chain {

inline constexpr uint32_t ETHERNET_SIZE = 14;
inline constexpr uint32_t VLAN_SIZE = 4;
// In a frame with no VLAN tag, option or extension header.
inline constexpr uint32_t AFTER_IPV4 = ETHERNET_SIZE + 20;
inline constexpr uint32_t AFTER_IPV6 = ETHERNET_SIZE + 40;
inline constexpr uint16_t TYPE_IPV4 = 0x0800;
inline constexpr uint16_t TYPE_ARP = 0x0806;
inline constexpr uint16_t TYPE_IPV6 = 0x86DD;
inline constexpr uint16_t TYPE_VLAN = 0x8100;
inline constexpr uint16_t DONT_FRAGMENT = 0x4000;
inline constexpr uint16_t MORE_FRAGMENTS = 0x2000;

// Offsets count from the start of the frame.
struct Headers {
  Flow flow;
  uint32_t network = ETHERNET_SIZE;
  uint32_t transport = 0;
  uint32_t transport_header_end = 0;
  uint32_t end = 0;             // where the IP packet ends and padding starts
  uint32_t fragment_start = 0;  // where a fragment's share of its datagram starts
  uint32_t fragment_id = 0;
  uint32_t own_fields = 0;  // from the tag: the classifier keys that a user added to the P4
  uint16_t fragment_offset = 0;
  bool more_fragments = false;
  // A routing header names another last hop, and the transport checksum covers that one.
  bool is_rerouted = false;
  uint8_t tcp_flags = 0;

  [[nodiscard]] bool is_fragment() const { return more_fragments || fragment_offset != 0; }
};

constexpr bool is_vlan_type(uint64_t type) {
  return type == TYPE_VLAN || type == 0x88A8 || type == 0x9100;
}

inline void push_vlan(Packet& packet, uint16_t type, uint16_t control_info) {
  packet.data -= VLAN_SIZE;
  packet.size += VLAN_SIZE;
  memmove(packet.data, packet.data + VLAN_SIZE, 12);
  store<2>(packet.data + 12, type);
  store<2>(packet.data + 14, control_info);
}

inline void pop_vlan(Packet& packet) {
  memmove(packet.data + VLAN_SIZE, packet.data, 12);
  packet.data += VLAN_SIZE;
  packet.size -= VLAN_SIZE;
}

inline std::optional<uint16_t> outer_vlan(const Packet& packet) {
  if (packet.size < ETHERNET_SIZE + VLAN_SIZE || !is_vlan_type(load<2>(packet.data + 12))) {
    return std::nullopt;
  }
  return static_cast<uint16_t>(load<2>(packet.data + 14) & 0xFFFU);
}

Drop parse_any_frame(const uint8_t* data, uint32_t size, Headers& headers);

// Whether a transport header with `size` bytes from its start passes the pipeline's checks. It
// reads 13 bytes, however short the header is.
[[gnu::always_inline]] inline bool is_sound_transport(const uint8_t* header, uint8_t protocol,
                                                      int64_t size) {
  const int64_t tcp_size = int64_t{header[12] >> 4U} * 4;
  const auto udp_size = static_cast<int64_t>(load<2>(header + 4));
  // Each is negative unless all of its parts hold.
  const int64_t as_tcp = (tcp_size - 20) | (size - tcp_size) | -int64_t{protocol ^ TCP};
  const int64_t as_udp = (udp_size - 8) | (size - udp_size) | -int64_t{protocol ^ UDP};
  return (as_tcp & as_udp) >= 0;
}

// The same, and quicker for the commonest frames.
[[gnu::always_inline]] inline Drop parse_frame(const uint8_t* data, uint32_t size,
                                               Headers& headers) {
  const auto takes = [&](uint8_t family, uint8_t protocol, uint32_t transport, uint64_t end,
                         const uint8_t* addresses) __attribute__((always_inline)) {
    if (end > size || !is_sound_transport(data + transport, protocol,
                                          static_cast<int64_t>(end) - transport)) [[unlikely]] {
      return false;
    }
    // Field by field: clearing the whole struct first costs more than the rest of the parse.
    headers.flow.family = family;
    headers.flow.icmp_type = 0;
    headers.flow.vlans = 0;
    headers.network = ETHERNET_SIZE;
    headers.fragment_offset = 0;
    headers.more_fragments = false;
    headers.is_rerouted = false;
    headers.flow.protocol = protocol;
    headers.flow.src = Address::read(family, addresses);
    headers.flow.dst = Address::read(family, addresses + (family == FAMILY_IPV4 ? 4 : 16));
    headers.flow.src_port = static_cast<uint16_t>(load<2>(data + transport));
    headers.flow.dst_port = static_cast<uint16_t>(load<2>(data + transport + 2));
    headers.tcp_flags = protocol == TCP ? data[transport + 13] : 0;
    headers.transport = transport;
    headers.transport_header_end =
        transport + (protocol == TCP ? (data[transport + 12] >> 4U) * 4U : 8U);
    headers.end = static_cast<uint32_t>(end);
    return true;
  };
  if (size >= AFTER_IPV4 + 20 && load<2>(data + 12) == TYPE_IPV4 && data[14] == 0x45 &&
      (load<2>(data + 20) & 0x3FFFU) == 0 &&
      takes(FAMILY_IPV4, data[23], AFTER_IPV4, ETHERNET_SIZE + load<2>(data + 16), data + 26))
      [[likely]] {
    return Drop::none;
  }
  if (size >= AFTER_IPV6 + 20 && load<2>(data + 12) == TYPE_IPV6 && data[14] >> 4U == 6 &&
      takes(FAMILY_IPV6, data[20], AFTER_IPV6, AFTER_IPV6 + load<2>(data + 18), data + 22)) {
    return Drop::none;
  }
  return parse_any_frame(data, size, headers);
}

// The packet inside an ICMP error, if enough of it is there to name its session.
std::optional<Headers> parse_quote(const uint8_t* data, const Headers& error);

// All but `to`.
Key key_of(const Packet& packet, const Headers& headers);

}  // namespace p4chain
