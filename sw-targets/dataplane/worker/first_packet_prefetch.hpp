// Fetches what a burst's first packets will touch, before any of them runs. A new session touches a
// dozen cache lines in as many pages, and only in tight loops do their misses overlap.
//
// It guesses that a packet goes the way of the latest first packet from its port. A wrong guess
// costs only time.
#pragma once

#include "worker/state.hpp"

namespace p4chain {

class FirstPacketPrefetch {
 public:
  explicit FirstPacketPrefetch(WorkerState& state) : state_(state) {}

  // A first packet from this port has passed its functions. `pool` gave it its source.
  void note(uint8_t port, const Pool* pool, bool has_opened) {
    precedents_[port] = {.pool = pool, .opens = has_opened};
  }
  // Before their plan goes.
  void forget_pools() { precedents_ = {}; }
  // Each has its tag before it, and its `guess`.
  void fetch_for(std::span<const Transit> burst);
  // For the packet at this place of the latest burst.
  [[nodiscard]] const Mappings::Start* mapping_start(size_t place) const {
    return (with_start_ >> place & 1U) != 0 ? &starts_[place] : nullptr;
  }

 private:
  struct Precedent {
    const Pool* pool = nullptr;
    bool opens = false;
  };

  WorkerState& state_;
  std::array<Precedent, MAX_PORTS> precedents_{};
  std::array<Mappings::Start, MAX_BURST> starts_{};
  uint64_t with_start_ = 0;
};

}  // namespace p4chain
