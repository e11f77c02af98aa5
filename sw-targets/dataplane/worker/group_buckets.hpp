// The token buckets of a limit that is wider than a session. Its groups span cores and servers, and
// splitting the rate among those would starve a group whose traffic falls on one.
#pragma once

#include <unordered_map>
#include <vector>

#include "base/token_bucket.hpp"
#include "packet/hash.hpp"
#include "worker/usage.hpp"

namespace p4chain {

class GroupBuckets {
 public:
  static constexpr uint32_t SHARDS = 64;
  static constexpr size_t MAX_GROUPS_PER_SHARD = 4096;

  GroupBuckets(const Allowance& allowance, uint64_t seed);

  bool take(const Flow& group, uint64_t count, uint64_t now);
  // A copy that is as empty as the emptier of its two.
  TokenBucket bucket_of(const Flow& group, uint64_t now);
  void owe_at_least(const Flow& group, Wide debt, uint64_t now);

  // With null, no other server has this limit. Only while all cores are paused.
  void report_to(UsageQueues* queues, uint64_t limit);
  // Fills in what has come out of a queue. Gives false if the group has been forgotten since.
  bool complete(Usage& usage, Priority priority, uint64_t now);
  // Takes in what another server reported at `then`.
  void charge(const Usage& usage, uint64_t then);
  // Queues a shard's groups whose buckets are not full. Gives how many it looked at.
  size_t report_again(uint32_t shard, uint64_t now);

 private:
  // A packet needs tokens in both buckets.
  struct Group {
    TokenBucket own;    // for this server's packets
    TokenBucket total;  // for those of all servers, so it can lack more than the burst
    uint64_t unreported = 0;
    std::array<bool, PRIORITIES> is_queued{};
  };

  using Groups = std::unordered_map<Flow, Group, FlowHash>;

  struct alignas(64) Shard {
    std::mutex mutex;
    Groups groups;
    uint64_t swept_at = 0;
  };

  [[nodiscard]] uint32_t shard_of(const Flow& group) const { return hash_(group) % SHARDS; }
  bool has_room(Shard& shard, const Flow& group, uint64_t now) const;
  Groups::value_type& entry_for(Shard& shard, const Flow& group, uint64_t now) const;
  bool take_from_both(Group& group, uint64_t count, uint64_t now) const;
  void spend(TokenBucket& bucket, uint64_t count, uint64_t now) const;
  void enqueue(uint32_t shard, Groups::value_type& entry, Priority priority);

  Allowance allowance_;
  FlowHash hash_;
  std::vector<Shard> shards_{SHARDS};
  UsageQueues* queues_ = nullptr;
  uint64_t limit_ = 0;
};

// A function that may have such buckets.
class Limiter {
 public:
  virtual ~Limiter() = default;
  virtual GroupBuckets* group_buckets() = 0;
};

}  // namespace p4chain
