// Who has each bucket; see p4chain/compiler/bucket_map.py. It changes only while all cores stand
// still.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>

#include "shared.hpp"

namespace p4chain {

// The core of a bucket that another server has.
inline constexpr uint8_t ELSEWHERE = MAX_CORES;
// Servers go by their switch ports.
inline constexpr uint16_t NO_SERVER = UINT16_MAX;

using BucketSet = std::bitset<MAX_BUCKETS>;

struct BucketMap {
  template <typename T>
  using ByBucket = std::array<T, MAX_BUCKETS>;

  template <typename T>
  static constexpr ByBucket<T> all(T value) {
    ByBucket<T> values{};
    values.fill(value);
    return values;
  }

  ByBucket<uint8_t> keepers = all(ELSEWHERE);  // this server's cores
  // The core that is about to get it. Its packets wait until then.
  ByBucket<uint8_t> heirs = all(ELSEWHERE);
  // Its latest keeper, with whom the pinned sessions have stayed.
  ByBucket<uint8_t> homes = all(ELSEWHERE);
  ByBucket<uint16_t> servers = all(NO_SERVER);
  ByBucket<uint16_t> standbys = all(NO_SERVER);
  uint64_t serial = 0;
  uint16_t kernel_server = NO_SERVER;  // whose kernel stands for the box
};

}  // namespace p4chain
