// What a server has to tell the others about its limits.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>

#include "packet/flow.hpp"

namespace p4chain {

// Of one group's bucket, as it travels.
struct Usage {
  uint64_t limit = 0;  // the function's memory key, which is the same on all servers
  Address src{};
  Address dst{};
  uint32_t family = 0;
  uint32_t shard = 0;
  uint64_t spent = 0;    // by the sender, since its last report
  uint64_t full_in = 0;  // nanoseconds, by all that the sender knows
};

// The groups that wait to be reported. Any core adds to it, and one takes.
class UsageQueue {
 public:
  // Only while all cores are paused.
  void set_capacity(size_t capacity) { capacity_ = capacity; }
  [[nodiscard]] size_t size() const { return size_.load(std::memory_order_relaxed); }

  // A flood of new groups finds it full, and so does not make the cores wait for the lock.
  bool push(const Usage& usage) {
    if (size() >= capacity_) {
      return false;
    }
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(usage);
    ++size_;
    return true;
  }

  // It must not be empty.
  Usage pop() {
    const std::scoped_lock lock(mutex_);
    const Usage usage = waiting_.front();
    waiting_.pop_front();
    --size_;
    return usage;
  }

 private:
  size_t capacity_ = 0;
  std::atomic<size_t> size_ = 0;
  std::mutex mutex_;
  std::deque<Usage> waiting_;
};

// Groups that have spent much go first, so that they cannot hide among many that spend little.
enum Priority : uint8_t { HEAVY, LIGHT, PRIORITIES };

using UsageQueues = std::array<UsageQueue, PRIORITIES>;

}  // namespace p4chain
