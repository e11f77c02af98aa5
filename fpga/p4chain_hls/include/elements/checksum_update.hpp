#pragma once

#include "p4chain/headers.hpp"
#include "p4chain/queue.hpp"

namespace elements {

// Computes the IPv4, TCP, UDP and ICMP checksums anew, and so holds each frame until its end.
// Fragments and packets with a routing header keep their transport checksum.
class ChecksumUpdate : public Element {
 public:
  ChecksumUpdate() {
#pragma HLS aggregate variable = own_
  }

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out) {
    if (!results_.empty() && !out.full()) {
      Flit flit = frames_.read();
      for (const Field& field : results_.front().fields) {
        if (field.place != 0) {
          flit.patch<2>(field.place, field.value);
        }
      }
      if (flit.is_last()) {
        results_.read();
      }
      out.write(flit);
    }
    if (!in.empty() && (is_within_ || !headers.empty()) && !frames_.full() && !results_.full()) {
      own_ = is_within_ ? own_ : headers.read();
      take(in.read());
    }
  }

 private:
  struct Field {
    uint16_t place;
    uint16_t value;
  };

  struct Result {
    Field fields[2];
  };

  static uint32_t sum_of(const Flit& flit, unsigned start, unsigned end, unsigned field) {
    uint32_t sum = 0;
    for (unsigned n = 0; n < FLIT_BYTES; ++n) {
      const unsigned place = flit.offset + n;
      const bool counts = place >= start && place < end && place / 2 != field / 2;
      sum += counts ? unsigned{flit.bytes[n]} << (n % 2 == 0 ? 8U : 0U) : 0;
    }
    return sum;
  }

  void take(const Flit& flit) {
    const Flow& flow = own_.arrived;
    const uint16_t ip_place = flow.family == FAMILY_IPV4 ? own_.network + 10 : 0;
    const uint16_t place = own_.is_fragment || own_.is_rerouted ? 0 : own_.checksum_place();
    // UDP's own length may end before the packet does.
    const unsigned size =
        flow.protocol == UDP ? load<2>(own_.transport_start + 4) : own_.end - own_.transport;
    if (flit.is_first()) {
      const uint32_t pseudo =
          word_sum(flow.src.address) + word_sum(flow.dst.address) + flow.protocol + size;
      ip_sum_ = 0;
      sum_ = flow.protocol == ICMP ? 0 : pseudo;
    }
    ip_sum_ += sum_of(flit, own_.network, own_.transport, ip_place);
    sum_ += sum_of(flit, own_.transport, own_.transport + size, place);
    frames_.write(flit);
    is_within_ = !flit.is_last();
    if (flit.is_last()) {
      results_.write({{{ip_place, checksum_of(ip_sum_, false)},
                       {place, checksum_of(sum_, flow.protocol != TCP)}}});
    }
  }

  Queue<Flit, MAX_FLITS> frames_;
  Queue<Result, 32> results_;
  Headers own_;
  uint32_t ip_sum_;
  uint32_t sum_;
  bool is_within_;
};

}  // namespace elements
