// Finds the heavy flows among the packets that a switch sends to one core, by sampling them.
#pragma once

#include <random>
#include <unordered_map>
#include <vector>

#include "base/random.hpp"
#include "packet/hash.hpp"
#include "worker/state.hpp"

namespace p4chain {

class FlowSampler {
 public:
  struct Heavy {
    Flow flow;   // as it arrives
    float rate;  // in packets a second, at least
  };

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a replay takes the same samples each time
  explicit FlowSampler(const WorkerState& state) : state_(state) {}

  // A burst of tagged frames. It costs nothing until `heaviest` has been called.
  void look_at(std::span<const Packet> packets) {
    seen_ += packets.size();
    if (seen_ > next_) [[unlikely]] {
      take_samples(packets);
    }
  }
  // Once a second.
  void advance();
  // Those with so many samples, and so at least as many packets. The heaviest come first.
  std::vector<Heavy> heaviest(uint32_t least_samples);
  void forget(const Flow& flow) { flows_.erase(flow); }

 private:
  struct Samples {
    uint32_t count = 0;
    uint32_t second = 0;  // of the latest
    float packets = 0;    // an estimate, which is halved each second
  };

  void take_samples(std::span<const Packet> packets);
  void take_sample(const Packet& packet);

  const WorkerState& state_;
  uint64_t seen_ = 0;
  uint64_t next_ = UINT64_MAX;  // the number of the next packet to look at
  uint64_t seen_before_this_second_ = 0;
  uint32_t taken_this_second_ = 0;
  uint32_t interval_ = 1;
  std::minstd_rand chance_;
  std::unordered_map<Flow, Samples, FlowHash> flows_{0, FlowHash{random_number()}};
};

}  // namespace p4chain
