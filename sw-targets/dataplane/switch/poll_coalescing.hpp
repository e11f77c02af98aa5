// Whether a core that has taken all waiting packets should nap before it looks again. The kernel
// takes far longer over packets that come one by one. A nap delays them, so it must gather enough.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace p4chain {

class PollCoalescing {
 public:
  static constexpr uint64_t NAP_NANOSECONDS = 100'000;

  // After each look, with what it found.
  bool should_nap(uint64_t now, size_t packets) {
    if (naps_left_ != 0) {
      naps_left_ =
          packets >= WORTH_A_NAP ? std::min(naps_left_ + 1, MOST_POOR_NAPS) : naps_left_ - 1;
    } else if (packets != 0 && now - std::exchange(last_find_, now) < NAP_NANOSECONDS &&
               ++quick_finds_ % FINDS_BEFORE_A_TRIAL == 0) {
      naps_left_ = 1;
    }
    return naps_left_ != 0;
  }

 private:
  static constexpr size_t WORTH_A_NAP = 3;
  static constexpr unsigned MOST_POOR_NAPS = 16;
  // So that one request after another seldom meets a nap.
  static constexpr unsigned FINDS_BEFORE_A_TRIAL = 256;

  uint64_t last_find_ = 0;
  unsigned quick_finds_ = 0;
  unsigned naps_left_ = 0;
};

}  // namespace p4chain
