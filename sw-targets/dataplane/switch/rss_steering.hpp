// Keeps a device's indirection table in step with the bucket map, so that a NAT's replies arrive on
// the cores that own their sessions.
//
// A NIC cannot tell those replies from other packets to the same port. So a group of entries leads
// to one core only while a sample shows that most of its packets are replies for that core.
// Otherwise it is spread over all queues.
#pragma once

#include <atomic>

#include "io/rss_key.hpp"
#include "worker/plan.hpp"

namespace p4chain {

class RssSteering {
 public:
  static constexpr unsigned PACKETS_PER_SAMPLE = 256;

  explicit RssSteering(RssKey key) : key_(std::move(key)), owners_(key_.groups(), ELSEWHERE) {}

  // From any core. The packet's `port` is a port of the chain file.
  void sample(const Packet& packet, const Steering& steering);
  // Takes in the samples since the last call, and halves the weight of all earlier ones.
  void age();
  // `pollers` has the core of each queue.
  [[nodiscard]] std::vector<uint16_t> table(const Plan& plan, const BucketMap& bucket_map,
                                            std::span<const unsigned> pollers);

 private:
  struct Samples {
    std::atomic<uint32_t> fresh = 0;
    uint32_t weight = 0;
  };

  [[nodiscard]] unsigned owner_of(unsigned group, const Steering& steering,
                                  const BucketMap& bucket_map) const;

  RssKey key_;
  // Both by the bucket that the destination port names where a plan has all buckets.
  BucketMap::ByBucket<Samples> replies_{};
  BucketMap::ByBucket<Samples> others_{};
  std::vector<unsigned> owners_;  // for each group, or ELSEWHERE if it is spread
};

}  // namespace p4chain
