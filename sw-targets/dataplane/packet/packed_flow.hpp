// A flow in 16 bytes, as sessions keep it and as it can be read straight from a frame.
#pragma once

#include <bit>

#include "base/token_bucket.hpp"
#include "packet/flow.hpp"

namespace p4chain {

// Of a *wide* flow: one of IPv6, or with VLAN tags.
struct WideAddresses {
  Address src;
  Address dst;

  bool operator==(const WideAddresses&) const = default;
};

// It lacks the bucket.
struct PackedFlow {
  static constexpr uint64_t WIDE = 0x80;

  uint64_t addresses;  // in a header's byte order. A wide flow has its VLAN tags here instead
  uint64_t rest;

  // `ports` are in a header's byte order.
  static constexpr uint64_t rest_of(uint32_t ports, uint8_t protocol, uint8_t port, uint64_t family,
                                    uint8_t icmp_type = 0) {
    return ports | uint64_t{protocol} << 32U | uint64_t{port} << 40U | uint64_t{icmp_type} << 48U |
           family << 56U;
  }

  static PackedFlow of(const Flow& flow) {
    const bool is_wide = flow.family != FAMILY_IPV4 || flow.vlans != 0;
    return {
        .addresses = is_wide ? flow.vlans : __builtin_bswap64(flow.src.high | flow.dst.high >> 32U),
        .rest =
            rest_of(__builtin_bswap32(uint32_t{flow.src_port} << 16U | flow.dst_port),
                    flow.protocol, flow.port, flow.family | (is_wide ? WIDE : 0), flow.icmp_type)};
  }

  bool operator==(const PackedFlow& other) const {
    return ((addresses ^ other.addresses) | (rest ^ other.rest)) == 0;
  }

  [[nodiscard]] uint32_t ports() const { return static_cast<uint32_t>(rest); }
  [[nodiscard]] uint8_t protocol() const { return static_cast<uint8_t>(rest >> 32U); }
  [[nodiscard]] uint8_t port() const { return static_cast<uint8_t>(rest >> 40U); }
  [[nodiscard]] uint8_t family() const { return static_cast<uint8_t>(rest >> 56U & ~WIDE); }
  [[nodiscard]] bool is_wide() const { return (rest >> 56U & WIDE) != 0; }

  [[nodiscard]] Address ipv4_source() const {
    return {.high = __builtin_bswap64(addresses) >> 32U << 32U};
  }

  // `wide` is read only if the flow is that.
  [[nodiscard]] Ends ends(const WideAddresses& wide) const {
    const uint64_t both = __builtin_bswap64(addresses);
    const uint32_t both_ports = __builtin_bswap32(ports());
    return {.src = is_wide() ? wide.src : ipv4_source(),
            .dst = is_wide() ? wide.dst : Address{.high = both << 32U},
            .src_port = static_cast<uint16_t>(both_ports >> 16U),
            .dst_port = static_cast<uint16_t>(both_ports)};
  }

  [[nodiscard]] Flow unpacked(const WideAddresses& wide, uint32_t bucket) const {
    Flow flow;
    flow.set_ends(ends(wide));
    flow.family = family();
    flow.protocol = protocol();
    flow.icmp_type = static_cast<uint8_t>(rest >> 48U);
    flow.port = port();
    flow.vlans = is_wide() ? static_cast<uint32_t>(addresses) : 0;
    flow.bucket = bucket;
    return flow;
  }
};

// Far cheaper on a CPU than the pipeline's hash. Without the seed, nobody can aim flows at one
// slot.
class PackedFlowHash {
 public:
  explicit PackedFlowHash(uint64_t seed)
      : first_(mix(seed ^ 0x243F'6A88'85A3'08D3, GOLDEN)),
        second_(mix(seed ^ 0x1319'8A2E'0370'7344, GOLDEN)) {}

  [[nodiscard]] uint32_t operator()(const PackedFlow& flow) const {
    return static_cast<uint32_t>((mix(flow.addresses ^ first_, flow.rest ^ second_) * GOLDEN) >>
                                 32U);
  }

  [[nodiscard]] uint32_t operator()(const PackedFlow& flow, const WideAddresses& wide) const {
    if (!flow.is_wide()) {
      return (*this)(flow);
    }
    const uint64_t source = mix(wide.src.high ^ first_, wide.src.low ^ second_);
    const uint64_t both = mix(wide.dst.high ^ source, wide.dst.low ^ second_) + source;
    return (*this)({.addresses = both ^ flow.addresses, .rest = flow.rest});
  }

 private:
  static constexpr uint64_t GOLDEN = 0x9E37'79B9'7F4A'7C15;

  static uint64_t mix(uint64_t one, uint64_t other) {
    const Wide product = Wide{one} * other;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64U);
  }

  uint64_t first_;
  uint64_t second_;
};

}  // namespace p4chain
