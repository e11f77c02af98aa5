// Hashes for tables and sketches.
#pragma once

#include "p4chain/flow.hpp"

namespace elements {

template <unsigned COUNT>
struct Words {
  uint64_t word[COUNT];

  bool operator==(const Words& other) const {
    bool is_same = true;
    for (unsigned n = 0; n < COUNT; ++n) {
      is_same = is_same && word[n] == other.word[n];
    }
    return is_same;
  }

  // Every bit of it depends on every bit of the words.
  uint64_t hash() const {
    uint64_t state = 0x9E3779B97F4A7C15ULL;
    for (unsigned n = 0; n <= COUNT; ++n) {
      state = (state ^ (n < COUNT ? word[n] : 0)) * 0xD6E8FEB86659FD93ULL;
      state ^= state >> 32U;
    }
    return state;
  }
};

constexpr unsigned FLOW_WORDS = 5;

// The last word's top 16 bits are free. Protocol and family keep their order in memory: LLVM makes
// a 48-bit byte swap of the other order, and Bambu 2024.10 compiles that to zeros.
inline Words<FLOW_WORDS> words_of(const Flow& flow) {
  return {{flow.src.address.high, flow.src.address.low, flow.dst.address.high, flow.dst.address.low,
           uint64_t{flow.protocol} << 40U | uint64_t{flow.family} << 32U |
               uint64_t{flow.src.port} << 16U | flow.dst.port}};
}

// The pipeline's; see p4src/hash.p4.
inline uint64_t endpoint_hash(const Endpoint& end) {
  uint64_t state = end.address.high;
  state ^= state >> HASH_HIGH_RIGHT;
  state += state << HASH_HIGH_LEFT;
  state ^= end.address.low;
  state ^= state >> HASH_LOW_RIGHT;
  state += state << HASH_LOW_LEFT;
  state ^= end.port;
  state += state << HASH_PORT_LEFT;
  state ^= state >> HASH_PORT_RIGHT;
  state += state << HASH_SPREAD_LEFT;
  state ^= state >> HASH_SPREAD_RIGHT;
  state += state << HASH_LAST_LEFT;
  return state ^ state >> HASH_LAST_RIGHT;
}

inline uint32_t session_hash(const Flow& flow) {
  return static_cast<uint32_t>(endpoint_hash(flow.src) + endpoint_hash(flow.dst));
}

}  // namespace elements
