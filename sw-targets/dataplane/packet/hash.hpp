// The pipeline's endpoint hash; see p4src/hash.p4.
#pragma once

#include "packet/flow.hpp"

namespace p4chain {

inline uint64_t endpoint_hash(const Address& address, uint16_t port, uint64_t seed) {
  uint64_t state = seed + address.high;
  state ^= state >> HASH_HIGH_RIGHT;
  state += state << HASH_HIGH_LEFT;
  state ^= address.low;
  state ^= state >> HASH_LOW_RIGHT;
  state += state << HASH_LOW_LEFT;
  state ^= port;
  state += state << HASH_PORT_LEFT;
  state ^= state >> HASH_PORT_RIGHT;
  state += state << HASH_SPREAD_LEFT;
  state ^= state >> HASH_SPREAD_RIGHT;
  state += state << HASH_LAST_LEFT;
  return state ^ (state >> HASH_LAST_RIGHT);
}

inline uint32_t session_hash(const Ends& ends, uint64_t seed) {
  return static_cast<uint32_t>(endpoint_hash(ends.src, ends.src_port, seed) +
                               endpoint_hash(ends.dst, ends.dst_port, seed));
}

struct FlowHash {
  uint64_t seed;

  size_t operator()(const Flow& flow) const {
    return endpoint_hash(flow.dst, flow.dst_port, endpoint_hash(flow.src, flow.src_port, seed));
  }
};

}  // namespace p4chain
