// What the parser finds in a frame. One of these travels beside each frame, in the same order.
#pragma once

#include "p4chain/element.hpp"
#include "p4chain/flow.hpp"

namespace elements {

constexpr unsigned ETHERNET_BYTES = 14;
constexpr unsigned MAX_LINK_BYTES = ETHERNET_BYTES + 8;
constexpr uint16_t TYPE_IPV4 = 0x0800;
constexpr uint16_t TYPE_IPV6 = 0x86DD;
constexpr uint8_t DONT_FRAGMENT = 0x40;
constexpr uint8_t FIN = 1;
constexpr uint8_t SYN = 2;
constexpr uint8_t RST = 4;

struct Headers {
  // Elements change these, and Rewriter puts the changes into the frame.
  Flow flow;
  uint8_t link[MAX_LINK_BYTES];  // the Ethernet header and its VLAN tags
  uint8_t ttl;
  uint16_t mark;
  bool is_dropped;

  // From SessionTable.
  uint32_t session;  // from 1; 0 for none
  bool is_new;
  bool is_reply;

  // The frame as it arrived. Its family is FAMILY_OTHER unless it holds a whole IP packet.
  Flow arrived;
  Time time;
  uint16_t note;
  uint16_t length;
  uint16_t network;  // where the IP header starts
  uint16_t transport;
  uint16_t payload;
  uint16_t end;  // where the IP packet ends and padding starts
  uint16_t ether_type;
  uint16_t vlan;  // with VLAN_PRESENT
  uint16_t inner_vlan;
  uint16_t stamp;  // IPv4's identification, or the end of IPv6's flow label
  uint16_t ip_checksum;
  uint16_t transport_checksum;
  uint8_t transport_start[16];
  uint8_t arrived_ttl;
  uint8_t tos;
  uint8_t ip_flags;
  uint8_t tcp_flags;
  bool is_malformed;  // or its headers go deeper than the parser looks
  bool is_fragment;
  bool is_later_fragment;
  bool has_extensions;
  bool is_rerouted;  // an IPv6 routing header names another last hop
  bool has_bad_checksum;

  bool is_ip() const { return flow.family == FAMILY_IPV4 || flow.family == FAMILY_IPV6; }
  bool has_transport() const { return is_ip() && !is_malformed && !is_later_fragment; }

  // Where its transport checksum lies, or 0.
  unsigned checksum_place() const {
    if (!has_transport() || !(flow.has_ports() || flow.is_icmp())) {
      return 0;
    }
    return transport + (flow.is_icmp() ? 2 : flow.protocol == TCP ? 16 : 6);
  }
};

// The Internet checksum. A sum is any number that is right modulo 0xFFFF.

// From 1 to 0xFFFF.
inline uint16_t fold(uint32_t sum) {
  sum = (sum >> 16U) + (sum & 0xFFFFU) + 0xFFFFU;
  sum = (sum >> 16U) + (sum & 0xFFFFU);
  return static_cast<uint16_t>((sum >> 16U) + (sum & 0xFFFFU));
}

inline uint32_t word_sum(const Address& address) {
  uint32_t sum = 0;
  for (unsigned shift = 0; shift < 64; shift += 16) {
    sum += (address.high >> shift & 0xFFFFU) + (address.low >> shift & 0xFFFFU);
  }
  return sum;
}

// In UDP, 0 means that there is no checksum. In ICMP, it is wrong for a message of zeros.
inline uint16_t checksum_of(uint32_t sum, bool never_zero) {
  const uint16_t value = fold(sum) ^ 0xFFFFU;
  return value == 0 && never_zero ? 0xFFFF : value;
}

inline uint16_t adjusted(uint16_t checksum, uint32_t before, uint32_t after, bool never_zero) {
  return checksum_of((checksum ^ 0xFFFFU) + (fold(before) ^ 0xFFFFU) + after, never_zero);
}

// Writes an IP header with a TTL of 64, and gives its size.
inline unsigned write_ip_header(uint8_t* bytes, const Flow& flow, unsigned payload_bytes,
                                uint8_t tos, uint16_t id, uint8_t flags) {
  if (flow.family == FAMILY_IPV6) {
    store<4>(bytes, 6U << 28U | unsigned{tos} << 20U);
    store<4>(bytes + 4, payload_bytes << 16U | unsigned{flow.protocol} << 8U | 64U);
    Flow ends = flow;
    pack(bytes + 8, ends.src.address, ends.dst.address);
    return 40;
  }
  const uint32_t words[] = {0x4500U | tos, payload_bytes + 20, id, unsigned{flags} << 8U,
                            64U << 8U | flow.protocol};
  uint32_t sum = word_sum(flow.src.address) + word_sum(flow.dst.address);
  for (unsigned n = 0; n < 5; ++n) {
    store<2>(bytes + 2 * n, words[n]);
    sum += words[n];
  }
  store<2>(bytes + 10, checksum_of(sum, false));
  store<4>(bytes + 12, flow.src.address.high >> 32U);
  store<4>(bytes + 16, flow.dst.address.high >> 32U);
  return 20;
}

}  // namespace elements
