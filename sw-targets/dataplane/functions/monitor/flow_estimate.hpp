// HyperLogLog, with the estimator of Ertl (arXiv:1702.01284), which needs no table of corrections.
// Its standard error is 0.8%.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>

#include "packet/hash.hpp"

namespace p4chain::monitor {

class FlowEstimate {
 public:
  // Any core may call it. Both directions are one flow.
  void add(const Flow& flow, uint64_t seed) {
    uint64_t hash = endpoint_hash(flow.src, flow.src_port, seed) +
                    endpoint_hash(flow.dst, flow.dst_port, seed) + flow.protocol;
    for (const uint64_t factor : {0xBF58476D1CE4E5B9ULL, 0x94D049BB133111EBULL}) {
      hash = (hash ^ (hash >> 31U)) * factor;
    }
    raise(hash >> RANK_BITS,
          static_cast<uint8_t>(std::countl_zero(hash << BITS | 1U << (BITS - 1)) + 1));
  }

  void add_all(const FlowEstimate& other) {
    for (size_t place = 0; place < SIZE; ++place) {
      raise(place, other.ranks_[place].load(std::memory_order_relaxed));
    }
  }

  void clear() {
    for (auto& rank : ranks_) {
      rank.store(0, std::memory_order_relaxed);
    }
  }

  [[nodiscard]] double count() const {
    std::array<double, RANK_BITS + 2> registers_with{};
    for (const auto& rank : ranks_) {
      ++registers_with[rank.load(std::memory_order_relaxed)];
    }
    if (registers_with[0] == SIZE) {
      return 0;
    }
    double sum = 0;
    for (unsigned rank = RANK_BITS + 1; rank > 0; --rank) {
      sum = (sum + registers_with[rank]) / 2;
    }
    double empty = registers_with[0] / SIZE;
    sum += SIZE * empty;
    for (int step = 0; step < 32; ++step) {
      empty *= empty;
      sum += SIZE * std::ldexp(empty, step);
    }
    return SIZE * SIZE / (2 * std::numbers::ln2 * sum);
  }

 private:
  static constexpr unsigned BITS = 14;
  static constexpr unsigned RANK_BITS = 64 - BITS;
  static constexpr size_t SIZE = size_t{1} << BITS;

  void raise(size_t place, uint8_t rank) {
    uint8_t known = ranks_[place].load(std::memory_order_relaxed);
    while (known < rank && !ranks_[place].compare_exchange_weak(known, rank)) {
    }
  }

  std::array<std::atomic<uint8_t>, SIZE> ranks_{};
};

}  // namespace p4chain::monitor
