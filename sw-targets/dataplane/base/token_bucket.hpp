// A token bucket in whole numbers, so that it is exact at any rate.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>

namespace p4chain {

using Wide = unsigned __int128;

inline constexpr uint64_t SECOND = 1'000'000'000;

struct Allowance {
  uint64_t tokens;
  uint64_t period;  // nanoseconds
  uint64_t burst;
};

// All zeros is a full bucket.
class TokenBucket {
 public:
  bool take(const Allowance& allowance, uint64_t count, uint64_t now) {
    const Wide present = Wide{now} * allowance.tokens;
    const Wide full_at = std::max(full_at_, present) + (Wide{count} * allowance.period);
    if (full_at > present + (Wide{allowance.burst} * allowance.period)) {
      return false;
    }
    full_at_ = full_at;
    return true;
  }

  // The tokens that it lacks, times the period. Unlike its state, that means the same on any clock.
  [[nodiscard]] Wide debt(const Allowance& allowance, uint64_t now) const {
    return full_at_ - std::min(full_at_, Wide{now} * allowance.tokens);
  }

  void owe_at_least(const Allowance& allowance, Wide debt, uint64_t now) {
    full_at_ = std::max(full_at_, (Wide{now} * allowance.tokens) + debt);
  }

  [[nodiscard]] bool is_full(const Allowance& allowance, uint64_t now) const {
    return full_at_ <= Wide{now} * allowance.tokens;
  }

 private:
  Wide full_at_ = 0;  // in nanoseconds times the allowance's tokens
};

// One bucket for all cores.
class SharedTokenBucket {
 public:
  explicit SharedTokenBucket(const Allowance& allowance) : allowance_(allowance) {}

  bool take(uint64_t now) {
    const std::scoped_lock lock(mutex_);
    return bucket_.take(allowance_, 1, now);
  }

 private:
  Allowance allowance_;
  std::mutex mutex_;
  TokenBucket bucket_;
};

}  // namespace p4chain
