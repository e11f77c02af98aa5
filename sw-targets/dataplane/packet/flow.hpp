// Addresses, and what names one direction of a session.
#pragma once

#include <compare>
#include <cstdint>
#include <type_traits>

#include "sdk/program_abi.hpp"
#include "shared.hpp"

namespace p4chain {

inline constexpr uint8_t ICMP = 1;
inline constexpr uint8_t TCP = 6;
inline constexpr uint8_t UDP = 17;
inline constexpr uint8_t ICMP6 = 58;
inline constexpr uint8_t SCTP = 132;

inline constexpr uint8_t FIN = 1;
inline constexpr uint8_t SYN = 2;
inline constexpr uint8_t RST = 4;
inline constexpr uint8_t ACK = 16;

// IPv4 fills the top 32 bits.
struct Address {
  uint64_t high = 0;
  uint64_t low = 0;

  auto operator<=>(const Address&) const = default;

  static Address read(uint8_t family, const uint8_t* bytes) {
    return family == FAMILY_IPV6 ? Address{.high = load<8>(bytes), .low = load<8>(bytes + 8)}
                                 : Address{.high = load<4>(bytes) << 32U, .low = 0};
  }

  void write(uint8_t family, uint8_t* bytes) const {
    if (family == FAMILY_IPV6) {
      store<8>(bytes, high);
      store<8>(bytes + 8, low);
    } else {
      store<4>(bytes, high >> 32U);
    }
  }

  [[nodiscard]] Address prefix(unsigned length) const {
    const auto top = [](unsigned bits) { return bits >= 64 ? ~0ULL : ~(~0ULL >> bits); };
    return {.high = high & top(length), .low = length > 64 ? low & top(length - 64) : 0};
  }
};

struct Network {
  uint8_t family;
  Address address;  // may have host bits
  unsigned length;

  [[nodiscard]] bool holds(uint8_t other_family, const Address& other) const {
    return family == other_family && other.prefix(length) == address.prefix(length);
  }
};

inline constexpr Network LINK_LOCAL{
    .family = FAMILY_IPV6, .address = {.high = 0xFE80ULL << 48U}, .length = 10};

struct Endpoint {
  Address address;
  uint16_t port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

// The part of a packet that functions rewrite.
struct Ends {
  Address src;
  Address dst;
  uint16_t src_port = 0;
  uint16_t dst_port = 0;

  bool operator==(const Ends&) const = default;

  [[nodiscard]] Ends reversed() const {
    return {.src = dst, .dst = src, .src_port = dst_port, .dst_port = src_port};
  }
};

constexpr bool is_icmp(uint8_t family, uint8_t protocol) {
  return protocol == (family == FAMILY_IPV4 ? ICMP : ICMP6);
}

constexpr bool is_icmp_query(uint8_t family, uint8_t type) {
  return family == FAMILY_IPV4 ? type == 8 || type == 13 : type == 128;
}

constexpr bool is_icmp_answer(uint8_t family, uint8_t type) {
  return family == FAMILY_IPV4 ? type == 0 || type == 14 : type == 129;
}

struct Flow {
  Address src;
  Address dst;
  uint16_t src_port = 0;
  uint16_t dst_port = 0;
  uint8_t family = FAMILY_OTHER;
  uint8_t protocol = 0;
  uint8_t icmp_type = 0;
  uint8_t port = 0;
  uint32_t vlans = 0;  // on a wire, the outer and the inner tag
  uint32_t bucket = 0;

  bool operator==(const Flow& other) const { return memcmp(this, &other, sizeof other) == 0; }

  [[nodiscard]] bool is_ip() const { return family == FAMILY_IPV4 || family == FAMILY_IPV6; }
  [[nodiscard]] bool is_icmp() const { return p4chain::is_icmp(family, protocol); }

  [[nodiscard]] bool is_icmp_error() const {
    return is_icmp() &&
           (family == FAMILY_IPV4 ? icmp_type == 3 || icmp_type == 11 || icmp_type == 12
                                  : icmp_type < 128);
  }

  [[nodiscard]] Ends ends() const {
    return {.src = src, .dst = dst, .src_port = src_port, .dst_port = dst_port};
  }

  void set_ends(const Ends& ends) {
    src = ends.src;
    dst = ends.dst;
    src_port = ends.src_port;
    dst_port = ends.dst_port;
  }

  // The flow of a packet that answers this one.
  [[nodiscard]] Flow reversed() const {
    // Field by field, since a wider read of what was just written waits for the write to finish.
    Flow answer{.src = dst,
                .dst = src,
                .src_port = dst_port,
                .dst_port = src_port,
                .family = family,
                .protocol = protocol,
                .icmp_type = icmp_type,
                .port = port,
                .vlans = vlans,
                .bucket = bucket};
    if (is_icmp() && is_icmp_query(family, icmp_type)) {
      answer.icmp_type = icmp_type == 8 ? 0 : icmp_type + 1;
    } else if (is_icmp() && is_icmp_answer(family, icmp_type)) {
      answer.icmp_type = icmp_type == 0 ? 8 : icmp_type - 1;
    }
    return answer;
  }
};

static_assert(std::has_unique_object_representations_v<Flow>, "Flow is compared as bytes");

inline Ends ends_of(const Key& key) {
  return {.src = {.high = key.src_high, .low = key.src_low},
          .dst = {.high = key.dst_high, .low = key.dst_low},
          .src_port = key.src_port,
          .dst_port = key.dst_port};
}

inline void set_ends(Key& key, const Ends& ends) {
  key.src_high = ends.src.high;
  key.src_low = ends.src.low;
  key.dst_high = ends.dst.high;
  key.dst_low = ends.dst.low;
  key.src_port = ends.src_port;
  key.dst_port = ends.dst_port;
}

// Puts the flow's fields into the key, and leaves the others.
inline void set_flow(Key& key, const Flow& flow) {
  set_ends(key, flow.ends());
  key.family = flow.family;
  key.protocol = flow.protocol;
  key.icmp_type = flow.icmp_type;
  key.port = flow.port;
}

}  // namespace p4chain
