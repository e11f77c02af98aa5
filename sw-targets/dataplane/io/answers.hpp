// The packets that the box makes itself, from the network header on.
#pragma once

#include <vector>

#include "packet/headers.hpp"

namespace p4chain {

using Bytes = std::vector<uint8_t>;

struct IcmpError {
  uint16_t ipv4;  // type and code
  uint16_t ipv6;
};

inline constexpr IcmpError PORT_UNREACHABLE{.ipv4 = 0x0303, .ipv6 = 0x0104};
inline constexpr IcmpError NO_ROUTE{.ipv4 = 0x0300, .ipv6 = 0x0100};
inline constexpr IcmpError HOST_UNREACHABLE{.ipv4 = 0x0301, .ipv6 = 0x0103};
inline constexpr IcmpError PROHIBITED{.ipv4 = 0x030D, .ipv6 = 0x0101};
inline constexpr IcmpError TIME_EXCEEDED{.ipv4 = 0x0B00, .ipv6 = 0x0300};
inline constexpr IcmpError TOO_BIG{.ipv4 = 0x0304, .ipv6 = 0x0200};

inline constexpr uint8_t NEIGHBOUR_SOLICITATION = 135;
inline constexpr uint8_t NEIGHBOUR_ADVERTISEMENT = 136;
inline constexpr uint64_t ARP_OVER_ETHERNET = 0x0001'0800'0604;
inline constexpr uint16_t ARP_REQUEST = 1;
inline constexpr uint64_t ALL_NODES_MAC = 0x3333'0000'0001;

// RFC 1122 and RFC 4443 forbid errors about errors, groups and later fragments.
bool may_be_answered(const uint8_t* data, const Headers& headers);

Bytes icmp_error(const uint8_t* data, const Headers& headers, const Address& source,
                 IcmpError error, uint32_t mtu);
Bytes tcp_reset(const uint8_t* data, const Headers& headers);
Bytes echo_reply(const uint8_t* data, const Headers& headers);
Bytes arp_reply(const uint8_t* data, const Headers& headers, uint64_t mac);
Bytes neighbour_advertisement(const Headers& headers, const Address& target, uint64_t mac);

// A whole frame that asks who has `wanted`.
Bytes neighbour_request(uint8_t family, const Address& wanted, const Address& source, uint64_t mac);
// A whole frame that tells all neighbours that the address is ours.
Bytes announcement(uint8_t family, const Address& address, uint64_t mac);

}  // namespace p4chain
