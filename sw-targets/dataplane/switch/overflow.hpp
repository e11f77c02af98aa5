// Tells when a receive queue keeps overflowing, as opposed to losing part of a burst.
#pragma once

#include <cstdint>
#include <utility>

#include "base/token_bucket.hpp"

namespace p4chain {

class Overflow {
 public:
  static constexpr uint64_t PACKETS_PER_LOOK = 4096;
  // As many as the longest queue holds, so that draining it at most doubles the loss.
  static constexpr uint64_t LEAST_LOST = 8192;
  // It is over after so long without a loss.
  static constexpr uint64_t QUIET = SECOND / 10;

  // Takes what the device has missed so far. Gives whether it has lost more, and enough.
  bool goes_on(uint64_t missed, uint64_t now) {
    const uint64_t more = missed - std::exchange(missed_, missed);
    if (more != 0) {
      lost_ = more + (now < std::exchange(lost_at_, now) + QUIET ? lost_ : 0);
    }
    return more != 0 && lost_ >= LEAST_LOST;
  }

 private:
  uint64_t missed_ = 0;
  uint64_t lost_ = 0;
  uint64_t lost_at_ = 0;
};

}  // namespace p4chain
