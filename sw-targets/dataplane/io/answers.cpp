#include "io/answers.hpp"

#include <algorithm>
#include <bit>

#include "packet/checksum.hpp"

namespace p4chain {
namespace {

constexpr uint8_t TTL = 64;
constexpr uint8_t LINK_TTL = 255;
constexpr uint64_t LINK_GROUPS = 0xFF02ULL << 48U;
constexpr Address ALL_NODES{.high = LINK_GROUPS, .low = 1};
constexpr uint8_t ROUTER_AND_OVERRIDE = 0xA0;
constexpr uint8_t SOLICITED = 0x40;

// Fills in the payload's checksum too.
Bytes ip_packet(uint8_t family, const Address& src, const Address& dst, uint8_t protocol,
                Bytes payload, uint8_t ttl = TTL) {
  fill_transport_checksum(payload.data(), payload.size(), protocol, src, dst);
  Bytes packet(family == FAMILY_IPV4 ? 20 : 40);
  uint8_t* ip = packet.data();
  if (family == FAMILY_IPV4) {
    ip[0] = 0x45;
    store<2>(ip + 2, 20 + payload.size());
    store<2>(ip + 6, DONT_FRAGMENT);
    ip[8] = ttl;
    ip[9] = protocol;
    src.write(family, ip + 12);
    dst.write(family, ip + 16);
    fill_ipv4_checksum(ip);
  } else {
    ip[0] = 0x60;
    store<2>(ip + 4, payload.size());
    ip[6] = protocol;
    ip[7] = ttl;
    src.write(family, ip + 8);
    dst.write(family, ip + 24);
  }
  packet.insert(packet.end(), payload.begin(), payload.end());
  return packet;
}

Bytes discovery_message(uint8_t type, uint8_t flags, const Address& target, uint64_t mac) {
  Bytes message(32);
  message[0] = type;
  message[4] = flags;
  target.write(FAMILY_IPV6, &message[8]);
  message[24] = type == NEIGHBOUR_SOLICITATION ? 1 : 2;
  message[25] = 1;
  store<6>(&message[26], mac);
  return message;
}

Bytes discovery_frame(const Address& source, const Address& group, uint64_t mac, Bytes message) {
  Bytes frame(ETHERNET_SIZE);
  store<6>(frame.data(), 0x3333'0000'0000ULL | (group.low & 0xFFFF'FFFFU));
  store<6>(&frame[6], mac);
  store<2>(&frame[12], TYPE_IPV6);
  const Bytes packet = ip_packet(FAMILY_IPV6, source, group, ICMP6, std::move(message), LINK_TTL);
  frame.insert(frame.end(), packet.begin(), packet.end());
  return frame;
}

}  // namespace

bool may_be_answered(const uint8_t* data, const Headers& headers) {
  const Flow& flow = headers.flow;
  if (!flow.is_ip() || flow.is_icmp_error() || headers.fragment_offset != 0 ||
      (data[0] & 1U) != 0) {
    return false;
  }
  const uint64_t first_group = flow.family == FAMILY_IPV4 ? 224 : 255;
  return std::max(flow.src.high, flow.dst.high) >> 56U < first_group && flow.src != Address{};
}

Bytes icmp_error(const uint8_t* data, const Headers& headers, const Address& source,
                 IcmpError error, uint32_t mtu) {
  const bool is_ipv4 = headers.flow.family == FAMILY_IPV4;
  const uint32_t quoted = std::min(headers.end - headers.network, is_ipv4 ? 548U : 1232U);
  Bytes message(8 + quoted);
  store<2>(message.data(), is_ipv4 ? error.ipv4 : error.ipv6);
  store<4>(&message[4], mtu);
  std::copy_n(data + headers.network, quoted, &message[8]);
  return ip_packet(headers.flow.family, source, headers.flow.src, is_ipv4 ? ICMP : ICMP6,
                   std::move(message));
}

Bytes tcp_reset(const uint8_t* data, const Headers& headers) {
  const Flow& flow = headers.flow;
  const uint8_t* tcp = data + headers.transport;
  Bytes segment(20);
  store<2>(segment.data(), flow.dst_port);
  store<2>(&segment[2], flow.src_port);
  segment[12] = 0x50;
  if ((headers.tcp_flags & ACK) != 0) {
    store<4>(&segment[4], load<4>(tcp + 8));
    segment[13] = RST;
  } else {
    const auto flags =
        static_cast<uint32_t>(std::popcount(headers.tcp_flags & unsigned{SYN | FIN}));
    store<4>(&segment[8], load<4>(tcp + 4) + headers.end - headers.transport_header_end + flags);
    segment[13] = RST | ACK;
  }
  return ip_packet(flow.family, flow.dst, flow.src, TCP, std::move(segment));
}

Bytes echo_reply(const uint8_t* data, const Headers& headers) {
  const Flow answer = headers.flow.reversed();
  Bytes message(data + headers.transport, data + headers.end);
  store<2>(message.data(), uint64_t{answer.icmp_type} << 8U);
  return ip_packet(answer.family, answer.src, answer.dst, answer.protocol, std::move(message));
}

Bytes arp_reply(const uint8_t* data, const Headers& headers, uint64_t mac) {
  const uint8_t* request = data + headers.network;
  Bytes reply(28);
  store<6>(reply.data(), ARP_OVER_ETHERNET);
  store<2>(&reply[6], 2);
  store<6>(&reply[8], mac);
  std::copy_n(request + 24, 4, &reply[14]);
  std::copy_n(request + 8, 10, &reply[18]);
  return reply;
}

// A duplicate address probe has no source, so its answer goes to all nodes.
Bytes neighbour_advertisement(const Headers& headers, const Address& target, uint64_t mac) {
  const bool is_probe = headers.flow.src == Address{};
  const uint8_t flags = ROUTER_AND_OVERRIDE | (is_probe ? 0 : SOLICITED);
  const Address asker = is_probe ? ALL_NODES : headers.flow.src;
  return ip_packet(FAMILY_IPV6, target, asker, ICMP6,
                   discovery_message(NEIGHBOUR_ADVERTISEMENT, flags, target, mac), LINK_TTL);
}

Bytes neighbour_request(uint8_t family, const Address& wanted, const Address& source,
                        uint64_t mac) {
  if (family == FAMILY_IPV6) {
    const Address group{.high = LINK_GROUPS, .low = 0x1'FF00'0000ULL | (wanted.low & 0xFF'FFFFU)};
    return discovery_frame(source, group, mac,
                           discovery_message(NEIGHBOUR_SOLICITATION, 0, wanted, mac));
  }
  Bytes frame(ETHERNET_SIZE + 28);
  store<6>(frame.data(), ~0ULL);
  store<6>(&frame[6], mac);
  store<2>(&frame[12], TYPE_ARP);
  store<6>(&frame[14], ARP_OVER_ETHERNET);
  store<2>(&frame[20], ARP_REQUEST);
  store<6>(&frame[22], mac);
  source.write(family, &frame[28]);
  wanted.write(family, &frame[38]);
  return frame;
}

Bytes announcement(uint8_t family, const Address& address, uint64_t mac) {
  if (family == FAMILY_IPV4) {
    return neighbour_request(family, address, address, mac);
  }
  return discovery_frame(
      address, ALL_NODES, mac,
      discovery_message(NEIGHBOUR_ADVERTISEMENT, ROUTER_AND_OVERRIDE, address, mac));
}

}  // namespace p4chain
