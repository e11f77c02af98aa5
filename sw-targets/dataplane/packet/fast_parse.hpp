// Reads and rewrites the commonest frames without a full parse: whole TCP and UDP packets with no
// VLAN tag, IP option or extension header. TCP and UDP share every branch, as they come mixed.
#pragma once

#include <utility>

#include "base/unaligned.hpp"
#include "packet/checksum.hpp"
#include "packet/headers.hpp"
#include "packet/packed_flow.hpp"

namespace p4chain {

// Gives whether the frame is one of those, and sound. It reads past a short frame's end, where
// every buffer has room.
[[gnu::always_inline]] inline bool fast_parse(const uint8_t* frame, uint32_t size, uint8_t port,
                                              PackedFlow& flow, uint8_t& tcp_flags) {
  if (load<4>(frame + 12) >> 8U == (uint32_t{TYPE_IPV4} << 8U | 0x45U)) [[likely]] {
    const uint8_t* transport = frame + AFTER_IPV4;
    const auto length = static_cast<int64_t>(load<2>(frame + 16));
    flow = {
        .addresses = load_state<uint64_t>(frame + 26),
        .rest = PackedFlow::rest_of(load_state<uint32_t>(transport), frame[23], port, FAMILY_IPV4)};
    tcp_flags = transport[13];
    return (load<2>(frame + 20) & 0x3FFFU) == 0 && ETHERNET_SIZE + length <= size &&
           is_sound_transport(transport, frame[23], length - 20);
  }
  const uint8_t* transport = frame + AFTER_IPV6;
  const auto length = static_cast<int64_t>(load<2>(frame + 18));
  flow = {.addresses = 0,
          .rest = PackedFlow::rest_of(load_state<uint32_t>(transport), frame[20], port,
                                      FAMILY_IPV6 | PackedFlow::WIDE)};
  tcp_flags = transport[13];
  return load<4>(frame + 12) >> 12U == (uint32_t{TYPE_IPV6} << 4U | 6U) &&
         AFTER_IPV6 + length <= size && is_sound_transport(transport, frame[20], length);
}

inline WideAddresses ipv6_addresses(const uint8_t* frame) {
  return {.src = Address::read(FAMILY_IPV6, frame + 22),
          .dst = Address::read(FAMILY_IPV6, frame + 38)};
}

// Of an IPv4 frame. Gives false, and leaves it, if it has run out or the header's checksum is
// wrong.
[[gnu::always_inline]] inline bool fast_lower_ttl(uint8_t* frame) {
  uint8_t* ip = frame + ETHERNET_SIZE;
  uint64_t sum = 0;
  for (size_t at = 0; at < 20; at += 4) {
    sum += load_state<uint32_t>(ip + at);
  }
  if (ip[8] <= 1 || fold(sum) != 0xFFFF) {
    return false;
  }
  --ip[8];
  adjust_checksum(ip + 10, gain(0x100, 0));
  return true;
}

// The same for IPv6, where a link-local source may not be routed.
inline bool fast_lower_hop_limit(uint8_t* frame) {
  uint8_t& limit = frame[ETHERNET_SIZE + 7];
  if (limit <= 1 || LINK_LOCAL.holds(FAMILY_IPV6, ipv6_addresses(frame).src)) {
    return false;
  }
  --limit;
  return true;
}

// A checksum can be adjusted in either byte order, so from here on nothing is swapped.
inline uint64_t sum_of_halves(uint64_t both) { return (both >> 32U) + (both & 0xFFFF'FFFFU); }

inline uint32_t adjusted(uint32_t checksum, uint64_t gained) {
  return fold((checksum ^ 0xFFFFU) + gained) ^ 0xFFFFU;
}

// `gained` is what the addresses have added to the checksum.
[[gnu::always_inline]] inline void fast_rewrite_ports(uint8_t* transport, const PackedFlow& flow,
                                                      uint32_t ports, uint64_t gained) {
  store_state(transport, ports);
  const uint32_t is_udp = flow.protocol() == UDP ? 1 : 0;
  uint8_t* field = transport + 16 - (size_t{10} * is_udp);
  const uint32_t before = load_state<uint16_t>(field);
  uint32_t after = adjusted(before, gained + ports - flow.ports());
  if (before == 0 || after == 0) [[unlikely]] {
    after = is_udp == 0 ? after : (before == 0 ? 0 : 0xFFFF);
  }
  store_state(field, static_cast<uint16_t>(after));
}

// Like `rewrite`, for an IPv4 frame of `flow` whose answers come as `answer`.
[[gnu::always_inline]] inline void fast_rewrite(uint8_t* frame, const PackedFlow& flow,
                                                const PackedFlow& answer) {
  const uint64_t addresses = std::rotl(answer.addresses, 32);
  const uint32_t ports = std::rotl(answer.ports(), 16);
  if (((addresses ^ flow.addresses) | (ports ^ flow.ports())) == 0) {
    return;
  }
  const uint64_t gained = gain(sum_of_halves(flow.addresses), sum_of_halves(addresses));
  store_state(frame + 24,
              static_cast<uint16_t>(adjusted(load_state<uint16_t>(frame + 24), gained)));
  store_state(frame + 26, addresses);
  fast_rewrite_ports(frame + AFTER_IPV4, flow, ports, gained);
}

// The same for IPv6.
[[gnu::always_inline]] inline void fast_rewrite(uint8_t* frame, const PackedFlow& flow,
                                                const PackedFlow& answer,
                                                const WideAddresses& of_answer) {
  const uint32_t ports = std::rotl(answer.ports(), 16);
  uint64_t changed = ports ^ flow.ports();
  uint64_t gained = gain(0, 0);
  uint8_t* field = frame + 22;
  for (const uint64_t part :
       {of_answer.dst.high, of_answer.dst.low, of_answer.src.high, of_answer.src.low}) {
    const auto before = load_state<uint64_t>(field);
    const uint64_t after = __builtin_bswap64(part);
    store_state(std::exchange(field, field + sizeof after), after);
    gained += sum_of_halves(after) - sum_of_halves(before);
    changed |= before ^ after;
  }
  if (changed != 0) {
    fast_rewrite_ports(frame + AFTER_IPV6, flow, ports, gained);
  }
}

}  // namespace p4chain
