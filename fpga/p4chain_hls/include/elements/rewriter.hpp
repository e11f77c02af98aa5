#pragma once

#include "p4chain/headers.hpp"

namespace elements {

// Does to each frame what its headers say: drops it, or gives it their mark, MAC addresses, TTL,
// addresses and ports. Checksums are adjusted, so a wrong one stays wrong.
class Rewriter : public Element {
 public:
  enum Figure { DROPPED };

  Rewriter() {
#pragma HLS aggregate variable = own_
  }

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out) {
    if (in.empty() || (!is_within_ && headers.empty()) || out.full()) {
      return;
    }
    if (!is_within_) {
      own_ = headers.read();
      figures[DROPPED] += own_.is_dropped;
    }
    Flit flit = in.read();
    is_within_ = !flit.is_last();
    if (own_.is_dropped) {
      return;
    }
    flit.mark = own_.mark;
    flit.patch<6>(0, load<6>(own_.link));
    flit.patch<6>(6, load<6>(own_.link + 6));
    if (own_.is_ip()) {
      patch_ip(flit);
    }
    if (is_moved() && own_.checksum_place() != 0) {
      patch_transport(flit);
    }
    out.write(flit);
  }

 private:
  bool is_moved() const {
    return !(own_.flow.src == own_.arrived.src && own_.flow.dst == own_.arrived.dst);
  }

  void patch_ip(Flit& flit) const {
    const Flow& flow = own_.flow;
    const unsigned start = own_.network;
    if (flow.family == FAMILY_IPV6) {
      flit.patch<1>(start + 7, own_.ttl);
      flit.patch<8>(start + 8, flow.src.address.high);
      flit.patch<8>(start + 16, flow.src.address.low);
      flit.patch<8>(start + 24, flow.dst.address.high);
      flit.patch<8>(start + 32, flow.dst.address.low);
    } else if (is_moved() || own_.ttl != own_.arrived_ttl) {
      const auto sum = [](const Flow& ends, unsigned ttl) {
        return word_sum(ends.src.address) + word_sum(ends.dst.address) + (ttl << 8U);
      };
      flit.patch<1>(start + 8, own_.ttl);
      flit.patch<2>(start + 10, adjusted(own_.ip_checksum, sum(own_.arrived, own_.arrived_ttl),
                                         sum(flow, own_.ttl), false));
      flit.patch<4>(start + 12, flow.src.address.high >> 32U);
      flit.patch<4>(start + 16, flow.dst.address.high >> 32U);
    }
  }

  uint32_t covered_sum(const Flow& flow) const {
    const uint32_t addresses =
        word_sum(flow.src.address) + (own_.is_rerouted ? 0 : word_sum(flow.dst.address));
    return (flow.protocol == ICMP ? 0 : addresses) + flow.src.port + flow.dst.port;
  }

  void patch_transport(Flit& flit) const {
    const Flow& flow = own_.flow;
    if (flow.has_ports()) {
      flit.patch<4>(own_.transport, uint32_t{flow.src.port} << 16U | flow.dst.port);
    } else if (flow.src.port != own_.arrived.src.port || flow.dst.port != own_.arrived.dst.port) {
      flit.patch<2>(own_.transport + 4, flow.src.port | flow.dst.port);
    }
    if (flow.protocol != UDP || own_.transport_checksum != 0) {
      flit.patch<2>(own_.checksum_place(),
                    adjusted(own_.transport_checksum, covered_sum(own_.arrived), covered_sum(flow),
                             flow.protocol != TCP));
    }
  }

  Headers own_;
  bool is_within_;
};

}  // namespace elements
