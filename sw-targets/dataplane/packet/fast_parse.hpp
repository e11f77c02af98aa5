// Reads and rewrites the commonest frames without a full parse: whole TCP and UDP packets with no
// VLAN tag, IP option or extension header. TCP and UDP share every branch, as they come mixed.
#pragma once

#include "base/unaligned.hpp"
#include "packet/checksum.hpp"
#include "packet/headers.hpp"
#include "packet/packed_flow.hpp"

namespace p4chain {

inline constexpr size_t IPV4_CHECKSUM = ETHERNET_SIZE + 10;
inline constexpr size_t IPV4_ADDRESSES = ETHERNET_SIZE + 12;
inline constexpr size_t IPV6_ADDRESSES = ETHERNET_SIZE + 8;

// Gives whether the frame is one of those, and sound. It reads past a short frame's end, where
// every buffer has room.
[[gnu::always_inline]] inline bool fast_parse(const uint8_t* frame, uint32_t size, uint8_t port,
                                              PackedFlow& flow) {
  if (load<4>(frame + 12) >> 8U == (uint32_t{TYPE_IPV4} << 8U | 0x45U)) [[likely]] {
    const uint8_t* transport = frame + AFTER_IPV4;
    const auto length = static_cast<int64_t>(load<2>(frame + 16));
    flow = {
        .addresses = load_state<uint64_t>(frame + IPV4_ADDRESSES),
        .rest = PackedFlow::rest_of(load_state<uint32_t>(transport), frame[23], port, FAMILY_IPV4)};
    return (load<2>(frame + 20) & 0x3FFFU) == 0 && ETHERNET_SIZE + length <= size &&
           is_sound_transport(transport, frame[23], length - 20);
  }
  const uint8_t* transport = frame + AFTER_IPV6;
  const auto length = static_cast<int64_t>(load<2>(frame + 18));
  flow = {.addresses = 0,
          .rest = PackedFlow::rest_of(load_state<uint32_t>(transport), frame[20], port,
                                      FAMILY_IPV6 | PackedFlow::WIDE)};
  return load<4>(frame + 12) >> 12U == (uint32_t{TYPE_IPV6} << 4U | 6U) &&
         AFTER_IPV6 + length <= size && is_sound_transport(transport, frame[20], length);
}

inline uint32_t transport_size(const uint8_t* frame, bool is_ipv6) {
  return static_cast<uint32_t>(is_ipv6 ? load<2>(frame + 18) : load<2>(frame + 16) - 20);
}

// Whether it came for this machine's MAC address, has hops left, and has a sound header.
template <bool IsIpv6>
[[gnu::always_inline]] inline bool is_routable(const uint8_t* frame) {
  const uint8_t* ip = frame + ETHERNET_SIZE;
  return (frame[0] & 1U) == 0 && ip[IsIpv6 ? 7 : 8] > 1 &&
         (IsIpv6 || fold(word_sum<20>(ip)) == 0xFFFF);
}

// A checksum can be adjusted in either byte order, so from here on nothing is swapped. `gained` is
// from 1 to 0xFFFF.
[[gnu::always_inline]] inline uint16_t adjusted(uint16_t checksum, uint32_t gained) {
  const uint32_t sum = (checksum ^ 0xFFFFU) + gained;
  return static_cast<uint16_t>(~(sum + (sum >> 16U)));
}

[[gnu::always_inline]] inline void add_to_checksum(uint8_t* field, uint32_t gained) {
  store_state(field, adjusted(load_state<uint16_t>(field), gained));
}

template <bool IsIpv6>
[[gnu::always_inline]] inline void lower_hops(uint8_t* frame) {
  --frame[ETHERNET_SIZE + (IsIpv6 ? 7 : 8)];
  if (!IsIpv6) {
    add_to_checksum(frame + IPV4_CHECKSUM, 0xFFFE);
  }
}

// In UDP, a checksum of 0 means that there is none.
[[gnu::always_inline]] inline void rewrite_ports(uint8_t* transport, uint8_t protocol,
                                                 uint32_t ports, uint32_t gained) {
  store_state(transport, ports);
  const uint32_t is_udp = protocol == UDP ? 1 : 0;
  uint8_t* field = transport + 16 - (size_t{10} * is_udp);
  const auto before = load_state<uint16_t>(field);
  uint16_t after = adjusted(before, gained);
  if ((before == 0 || after == 0) && is_udp != 0) [[unlikely]] {
    after = before == 0 ? 0 : 0xFFFF;
  }
  store_state(field, after);
}

}  // namespace p4chain
