// The sources that a monitor has blocked, and until when.
#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "p4chain/functions/monitor/settings.pb.h"
#include "packet/hash.hpp"
#include "packet/messages.hpp"

namespace p4chain::monitor {

class BlockList {
 public:
  BlockList(size_t capacity, uint64_t seed) : capacity_(capacity), blocks_(0, FlowHash{seed}) {}

  [[nodiscard]] bool holds(const Flow& source, uint64_t now) const {
    if (now >= last_end_.load(std::memory_order_relaxed)) [[likely]] {
      return false;
    }
    const std::shared_lock lock(mutex_);
    const auto found = blocks_.find(source);
    return found != blocks_.end() && now < found->second.until;
  }

  // Gives whether there was room.
  bool add(const Flow& source, uint64_t until, const std::string& cause) {
    const std::scoped_lock lock(mutex_);
    if (blocks_.size() >= capacity_ && !blocks_.contains(source)) {
      return false;
    }
    blocks_[source] = {.until = until, .cause = cause};
    last_end_ = std::max(last_end_.load(), until);
    ++turn_;
    return true;
  }

  bool remove(const Flow& source) {
    const std::scoped_lock lock(mutex_);
    ++turn_;
    return blocks_.erase(source) != 0;
  }

  void expire(uint64_t now) {
    const std::scoped_lock lock(mutex_);
    turn_ += std::erase_if(blocks_, [&](const auto& item) { return item.second.until <= now; });
  }

  // Another after each change.
  [[nodiscard]] uint64_t turn() const { return turn_; }

  void list(uint64_t now, proto::Blocks& all) const {
    const std::shared_lock lock(mutex_);
    for (const auto& [source, block] : blocks_) {
      if (now < block.until) {
        proto::Blocks::Block& listed = *all.add_blocks();
        write_address(*listed.mutable_source(), source.family, source.src);
        listed.set_until(block.until);
        listed.set_cause(block.cause);
      }
    }
  }

 private:
  struct Block {
    uint64_t until = 0;
    std::string cause;
  };

  size_t capacity_;
  mutable std::shared_mutex mutex_;
  std::unordered_map<Flow, Block, FlowHash> blocks_;
  std::atomic<uint64_t> last_end_ = 0;
  std::atomic<uint64_t> turn_ = 0;
};

}  // namespace p4chain::monitor
