// Addresses and ports.
#pragma once

#include "p4chain/bytes.hpp"
#include "p4chain/constants.hpp"

namespace elements {

constexpr uint8_t ICMP = 1;
constexpr uint8_t TCP = 6;
constexpr uint8_t UDP = 17;
constexpr uint8_t GRE = 47;
constexpr uint8_t ESP = 50;
constexpr uint8_t ICMP6 = 58;

// IPv4 fills the top 32 bits.
struct Address {
  uint64_t high;
  uint64_t low;

  bool operator==(const Address& other) const { return high == other.high && low == other.low; }
  bool operator<(const Address& other) const {
    return high < other.high || (high == other.high && low < other.low);
  }

  template <typename Io>
  void fields(Io& io) {
    io(high, low);
  }
};

struct Endpoint {
  Address address;
  uint16_t port;  // the id of an ICMP echo stands as the asker's port

  bool operator==(const Endpoint& other) const {
    return address == other.address && port == other.port;
  }
  bool operator<(const Endpoint& other) const {
    return address < other.address || (address == other.address && port < other.port);
  }

  template <typename Io>
  void fields(Io& io) {
    io(address, port);
  }
};

struct Flow {
  Endpoint src;
  Endpoint dst;
  uint8_t family;
  uint8_t protocol;

  bool is_icmp() const { return protocol == (family == FAMILY_IPV4 ? ICMP : ICMP6); }
  bool has_ports() const { return protocol == TCP || protocol == UDP; }

  template <typename Io>
  void fields(Io& io) {
    io(src, dst, family, protocol);
  }
};

}  // namespace elements
