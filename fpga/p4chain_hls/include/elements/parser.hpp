#pragma once

#include "p4chain/headers.hpp"

namespace elements {

// Finds Ethernet, two VLAN tags, IP and the transport header in a frame's first bytes.
template <unsigned BYTES = 128>
class Parser : public Element {
 public:
  enum Figure { MALFORMED };

  Parser() {
#pragma HLS array_partition variable = window_ complete
  }

  void handle(In<Flit> in, Out<Flit> out, Out<Headers> headers) {
    if (in.empty() || out.full() || (!is_parsed_ && headers.full())) {
      return;
    }
    const Flit flit = in.read();
    out.write(flit);
    if (!is_parsed_) {
      copy<FLIT_BYTES>(window_ + flit.offset, flit.bytes);
      is_parsed_ = flit.is_last() || flit.offset + FLIT_BYTES == BYTES;
      if (is_parsed_) {
        const Headers found = parse(flit);
        figures[MALFORMED] += found.is_malformed;
        headers.write(found);
      }
    }
    is_parsed_ = is_parsed_ && !flit.is_last();
  }

 private:
  static constexpr unsigned MAX_EXTENSIONS = 5;
  static constexpr uint8_t SCTP = 132;
  static constexpr uint8_t ROUTING = 43;
  static constexpr uint8_t FRAGMENT = 44;
  static_assert(BYTES % FLIT_BYTES == 0 && BYTES >= 128 && BYTES <= 992,
                "the bytes must be a multiple of 32 from 128 to 992");

  static bool is_vlan(uint64_t type) { return type == 0x8100 || type == 0x88A8 || type == 0x9100; }
  static bool is_extension(uint8_t next) {
    return next == 0 || next == ROUTING || next == FRAGMENT || next == 60;
  }

  // Beyond the frame, this is rubbish. Whatever reads it checks the length too.
  template <unsigned SIZE>
  uint64_t at(unsigned place) const {
    return load<SIZE>(window_ + least(place, BYTES - SIZE));
  }

  Headers parse(const Flit& flit) const {
    Headers found{};
    found.time = flit.time;
    found.length = found.end = flit.length;
    found.mark = flit.mark;
    found.note = flit.note;
    bool is_sound = parse_link(found);
    if (is_sound && (found.ether_type == TYPE_IPV4 || found.ether_type == TYPE_IPV6)) {
      is_sound = found.ether_type == TYPE_IPV4 ? parse_ipv4(found) : parse_ipv6(found);
      found.payload = found.transport;
      is_sound = is_sound && (found.is_later_fragment || parse_transport(found));
    } else if (is_sound && (found.ether_type == 0x0806 || found.ether_type == 0x8035)) {
      is_sound = found.network + 28 <= found.length;
      found.flow.family = found.ether_type == 0x0806 ? FAMILY_ARP : FAMILY_RARP;
      found.flow.src.address.high = at<4>(found.network + 14) << 32U;
      found.flow.dst.address.high = at<4>(found.network + 24) << 32U;
    }
    found.is_malformed = !is_sound;
    found.arrived = found.flow;
    found.arrived_ttl = found.ttl;
    return found;
  }

  bool parse_link(Headers& found) const {
    copy<MAX_LINK_BYTES>(found.link, window_);
    found.network = ETHERNET_BYTES;
    for (unsigned depth = 0; depth < 2; ++depth) {
      if (is_vlan(at<2>(found.network - 2))) {
        (depth == 0 ? found.vlan : found.inner_vlan) =
            (at<2>(found.network) & 0xFFFU) | VLAN_PRESENT;
        found.network += 4;
      }
    }
    found.ether_type = at<2>(found.network - 2);
    return found.network <= found.length && !is_vlan(found.ether_type);
  }

  bool parse_ipv4(Headers& found) const {
    const unsigned start = found.network;
    const unsigned size = 4 * (at<1>(start) & 15U);
    const unsigned total = at<2>(start + 2);
    if (at<1>(start) >> 4U != 4 || size < 20 || total < size || start + total > found.length) {
      return false;
    }
    uint32_t sum = 0;
    for (unsigned n = 0; n < 60; n += 2) {
      sum += n < size ? at<2>(start + n) : 0;
    }
    found.has_bad_checksum = fold(sum) != 0xFFFF;
    found.flow.family = FAMILY_IPV4;
    found.tos = at<1>(start + 1);
    found.stamp = at<2>(start + 4);
    found.ip_flags = at<1>(start + 6);
    found.is_fragment = (at<2>(start + 6) & 0x3FFFU) != 0;
    found.is_later_fragment = (at<2>(start + 6) & 0x1FFFU) != 0;
    found.ttl = at<1>(start + 8);
    found.flow.protocol = at<1>(start + 9);
    found.ip_checksum = at<2>(start + 10);
    found.flow.src.address.high = at<4>(start + 12) << 32U;
    found.flow.dst.address.high = at<4>(start + 16) << 32U;
    found.transport = start + size;
    found.end = start + total;
    return true;
  }

  bool parse_ipv6(Headers& found) const {
    const unsigned start = found.network;
    const unsigned end = start + 40 + at<2>(start + 4);
    if (at<1>(start) >> 4U != 6 || end > found.length) {
      return false;
    }
    found.flow = {{{at<8>(start + 8), at<8>(start + 16)}, 0},
                  {{at<8>(start + 24), at<8>(start + 32)}, 0},
                  FAMILY_IPV6,
                  static_cast<uint8_t>(at<1>(start + 6))};
    found.tos = at<2>(start) >> 4U;
    found.stamp = at<2>(start + 2);
    found.ttl = at<1>(start + 7);
    found.end = end;
    found.has_extensions = is_extension(found.flow.protocol);
    unsigned next = start + 40;
    for (unsigned n = 0; n < MAX_EXTENSIONS; ++n) {
      const uint8_t kind = found.flow.protocol;
      if (is_extension(kind) && !found.is_later_fragment && next + 8 <= BYTES) {
        found.flow.protocol = at<1>(next);
        found.is_rerouted |= kind == ROUTING && at<1>(next + 3) != 0;
        found.is_fragment |= kind == FRAGMENT && (at<2>(next + 2) & 0xFFF9U) != 0;
        found.is_later_fragment = kind == FRAGMENT && at<2>(next + 2) >> 3U != 0;
        next += kind == FRAGMENT ? 8 : 8 + 8 * at<1>(next + 1);
      }
    }
    found.transport = least(next, end);
    return next <= end && (found.is_later_fragment || !is_extension(found.flow.protocol));
  }

  bool parse_transport(Headers& found) const {
    Flow& flow = found.flow;
    const unsigned start = found.transport;
    for (unsigned n = 0; n < sizeof found.transport_start; ++n) {
      found.transport_start[n] = at<1>(start + n);
    }
    if (!flow.has_ports() && flow.protocol != SCTP && !flow.is_icmp()) {
      return true;
    }
    const unsigned size = flow.protocol == TCP ? 4 * (at<1>(start + 12) >> 4U) : 8;
    const unsigned least_size = flow.protocol == TCP ? 20 : 8;
    if (size < least_size || start + size > found.end || start + least_size > BYTES) {
      return false;
    }
    found.payload = start + size;
    found.transport_checksum = at<2>(found.checksum_place());
    if (flow.is_icmp()) {
      const bool is_ipv4 = flow.family == FAMILY_IPV4;
      flow.src.port = at<1>(start) == (is_ipv4 ? 8 : 128) ? at<2>(start + 4) : 0;
      flow.dst.port = at<1>(start) == (is_ipv4 ? 0 : 129) ? at<2>(start + 4) : 0;
      return true;
    }
    flow.src.port = at<2>(start);
    flow.dst.port = at<2>(start + 2);
    found.tcp_flags = flow.protocol == TCP ? at<1>(start + 13) : 0;
    const unsigned datagram = at<2>(start + 4);
    return flow.protocol != UDP ||
           (datagram >= 8 && (start + datagram <= found.end || found.is_fragment));
  }

  uint8_t window_[BYTES];
  bool is_parsed_;
};

}  // namespace elements
