#include "worker/group_buckets.hpp"

#include <utility>

namespace p4chain {
namespace {

// Reports bunch up what was spent evenly. The total has this much more room, so that traffic within
// the limit passes whatever the burst.
constexpr uint64_t REPORT_TOLERANCE = SECOND / 50;
constexpr uint64_t HEAVY_PART_OF_BURST = 8;

Flow reported_group(const Usage& usage) {
  return {.src = usage.src, .dst = usage.dst, .family = static_cast<uint8_t>(usage.family)};
}

}  // namespace

GroupBuckets::GroupBuckets(const Allowance& allowance, uint64_t seed)
    : allowance_(allowance), hash_{seed} {
  for (Shard& shard : shards_) {
    shard.groups = Groups(0, hash_);
  }
}

bool GroupBuckets::take(const Flow& group, uint64_t count, uint64_t now) {
  const uint32_t shard = shard_of(group);
  const std::scoped_lock lock(shards_[shard].mutex);
  auto& entry = entry_for(shards_[shard], group, now);
  Group& state = entry.second;
  const bool passes = queues_ == nullptr ? state.own.take(allowance_, count, now)
                                         : take_from_both(state, count, now);
  // After a drop too: a server that thought the bucket emptier than the others do would starve.
  if (queues_ != nullptr) {
    enqueue(shard, entry,
            state.unreported > allowance_.burst / HEAVY_PART_OF_BURST ? HEAVY : LIGHT);
  }
  return passes;
}

TokenBucket GroupBuckets::bucket_of(const Flow& group, uint64_t now) {
  Shard& shard = shards_[shard_of(group)];
  const std::scoped_lock lock(shard.mutex);
  const Group& state = entry_for(shard, group, now).second;
  TokenBucket bucket = state.own;
  bucket.owe_at_least(allowance_, state.total.debt(allowance_, now + REPORT_TOLERANCE), now);
  return bucket;
}

bool GroupBuckets::take_from_both(Group& group, uint64_t count, uint64_t now) const {
  TokenBucket trial = group.total;
  if (!trial.take(allowance_, count, now + REPORT_TOLERANCE) ||
      !group.own.take(allowance_, count, now)) {
    return false;
  }
  spend(group.total, count, now);
  group.unreported += count;
  return true;
}

void GroupBuckets::spend(TokenBucket& bucket, uint64_t count, uint64_t now) const {
  bucket.owe_at_least(allowance_, bucket.debt(allowance_, now) + (Wide{count} * allowance_.period),
                      now);
}

// The FPGA's bucket serves all servers, but tells only one of them.
void GroupBuckets::owe_at_least(const Flow& group, Wide debt, uint64_t now) {
  const uint32_t shard = shard_of(group);
  const std::scoped_lock lock(shards_[shard].mutex);
  auto& entry = entry_for(shards_[shard], group, now);
  entry.second.own.owe_at_least(allowance_, debt, now);
  if (queues_ != nullptr) {
    entry.second.total.owe_at_least(allowance_, debt, now);
    enqueue(shard, entry, HEAVY);
  }
}

bool GroupBuckets::has_room(Shard& shard, const Flow& group, uint64_t now) const {
  const auto is_crowded = [&] { return shard.groups.size() >= MAX_GROUPS_PER_SHARD; };
  // A full bucket is the same as none.
  if (is_crowded() && now > shard.swept_at + (SECOND / 10)) {
    shard.swept_at = now;
    std::erase_if(shard.groups, [&](const auto& entry) {
      return entry.second.own.is_full(allowance_, now) &&
             entry.second.total.is_full(allowance_, now);
    });
  }
  return !is_crowded() || shard.groups.contains(group);
}

GroupBuckets::Groups::value_type& GroupBuckets::entry_for(Shard& shard, const Flow& group,
                                                          uint64_t now) const {
  return *shard.groups.try_emplace(has_room(shard, group, now) ? group : Flow{}).first;
}

void GroupBuckets::report_to(UsageQueues* queues, uint64_t limit) {
  queues_ = queues;
  limit_ = limit;
}

// If the queue is full, the group's next packet tries again.
void GroupBuckets::enqueue(uint32_t shard, Groups::value_type& entry, Priority priority) {
  auto& [group, state] = entry;
  if (!state.is_queued[priority]) {
    state.is_queued[priority] = (*queues_)[priority].push({.limit = limit_,
                                                           .src = group.src,
                                                           .dst = group.dst,
                                                           .family = group.family,
                                                           .shard = shard});
  }
}

bool GroupBuckets::complete(Usage& usage, Priority priority, uint64_t now) {
  Shard& shard = shards_[usage.shard];
  const std::scoped_lock lock(shard.mutex);
  const auto found = shard.groups.find(reported_group(usage));
  if (found == shard.groups.end()) {
    return false;
  }
  Group& state = found->second;
  state.is_queued[priority] = false;
  usage.spent = std::exchange(state.unreported, 0);
  usage.full_in = static_cast<uint64_t>(
      std::min<Wide>(state.total.debt(allowance_, now) / allowance_.tokens, UINT64_MAX));
  return true;
}

// Adding up what each has spent holds the rate. The sender's level makes up for lost reports, and
// for clocks that run at different speeds.
void GroupBuckets::charge(const Usage& usage, uint64_t then) {
  Shard& shard = shards_[usage.shard % SHARDS];
  const Flow group = reported_group(usage);
  const std::scoped_lock lock(shard.mutex);
  if (has_room(shard, group, then)) {
    TokenBucket& total = shard.groups[group].total;
    spend(total, usage.spent, then);
    total.owe_at_least(allowance_, Wide{usage.full_in} * allowance_.tokens, then);
  }
}

size_t GroupBuckets::report_again(uint32_t shard, uint64_t now) {
  const std::scoped_lock lock(shards_[shard].mutex);
  for (auto& entry : shards_[shard].groups) {
    if (!entry.second.total.is_full(allowance_, now)) {
      enqueue(shard, entry, LIGHT);
    }
  }
  return shards_[shard].groups.size();
}

}  // namespace p4chain
