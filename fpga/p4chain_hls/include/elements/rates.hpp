// Elements that hold traffic to a rate.
#pragma once

#include "p4chain/bucket.hpp"
#include "p4chain/headers.hpp"

namespace elements {

// Drops what exceeds a rate. Each mark has its own bucket; marks beyond the last share that.
template <unsigned BUCKETS = 1>
class TokenBucket : public Element {
 public:
  enum Figure { PASSED, DROPPED };
  enum Command { CONFIGURE };

  void handle(In<Headers> in, Out<Headers> out) {
    if (in.empty() || out.full()) {
      return;
    }
    Headers headers = in.read();
    if (!headers.is_dropped) {
      Bucket& bucket = buckets_[least(headers.mark, BUCKETS - 1)];
      headers.is_dropped =
          !bucket.take(allowance_, counts_bytes_ ? headers.length : 1, headers.time);
      ++figures[headers.is_dropped ? DROPPED : PASSED];
    }
    out.write(headers);
  }

  void control(Signal& signal) {
    if (signal.require(signal.command == CONFIGURE)) {
      signal.get(allowance_, counts_bytes_);
    }
  }

 private:
  static_assert(BUCKETS != 0 && BUCKETS <= 65536, "the buckets must be from 1 to 65536");

  Bucket buckets_[BUCKETS];
  Allowance allowance_;
  bool counts_bytes_;
};

// Delays frames to a rate, and so pushes back on what is before it.
class Pacer : public Element {
 public:
  enum Command { CONFIGURE };

  void handle(Time now, In<Flit> in, Out<Flit> out) {
    is_waiting_ = !in.empty() && !is_within_ && now < free_at_;
    if (in.empty() || is_waiting_ || out.full()) {
      return;
    }
    const Flit flit = in.read();
    if (flit.is_first()) {
      // A frame that has waited starts when the last ended, whatever the clock's step.
      const Time start = now < free_at_ + SLACK ? free_at_ : now;
      fraction_ += cost_ * (counts_bytes_ ? flit.length : 1);
      free_at_ = start + (fraction_ >> FRACTION_BITS).to_uint64();
      fraction_ = ap_uint<FRACTION_BITS>(fraction_);
    }
    is_within_ = !flit.is_last();
    out.write(flit);
  }

  void control(Signal& signal) {
    uint64_t cost = 0;
    if (signal.require(signal.command == CONFIGURE)) {
      signal.get(cost, counts_bytes_);
      cost_ = cost;
    }
  }

  Time wakes_at() const { return is_waiting_ ? free_at_ : NEVER; }

 private:
  static constexpr unsigned FRACTION_BITS = 16;
  static constexpr Time SLACK = 16;

  ap_uint<64> cost_;  // of a byte or a packet, in 2^-16 nanoseconds
  ap_uint<80> fraction_;
  Time free_at_;
  bool counts_bytes_;
  bool is_within_;
  bool is_waiting_;
};

}  // namespace elements
