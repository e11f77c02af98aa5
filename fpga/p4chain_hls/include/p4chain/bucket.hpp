// A token bucket in whole numbers, which decides exactly as the cores' does.
#pragma once

#include "p4chain/element.hpp"
#include "p4chain/orders.hpp"

namespace elements {

using Wide = ap_uint<128>;

inline Wide product(uint64_t one, uint64_t other) { return ap_uint<64>(one) * ap_uint<64>(other); }

struct Bucket {
  Wide debt;  // the tokens that it lacks, times the allowance's period
  Time filled_at;

  void fill(const Allowance& allowance, Time now) {
    if (now > filled_at) {
      const Wide earned = product(now - filled_at, allowance.tokens);
      debt = debt > earned ? Wide(debt - earned) : Wide(0);
      filled_at = now;
    }
  }

  bool take(const Allowance& allowance, uint64_t count, Time now) {
    fill(allowance, now);
    const Wide after = debt + product(count, allowance.period);
    const bool has_enough = after <= product(allowance.burst, allowance.period);
    debt = has_enough ? after : debt;
    return has_enough;
  }
};

}  // namespace elements
