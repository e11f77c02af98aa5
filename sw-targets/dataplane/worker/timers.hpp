// When each session's streams must next be looked at. One that comes up too early is put back, so
// a timer that keeps moving later costs nothing.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "stream/archive.hpp"

namespace p4chain {

struct SessionStreams;

class Timers {
 public:
  using Queue = std::multimap<uint64_t, std::weak_ptr<SessionStreams>>;

  // A place in one core's queue. It must be cleared before its owner goes to another.
  class Alarm {
   public:
    Alarm() = default;
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;
    ~Alarm() { clear(); }

    [[nodiscard]] uint64_t time() const {
      return queue_ != nullptr ? place_->first : stream::NEVER;
    }
    void set(Timers& timers, uint64_t time, const std::shared_ptr<SessionStreams>& owner) {
      clear();
      queue_ = &timers.queue_;
      place_ = queue_->emplace(time, owner);
    }
    void clear() {
      if (queue_ != nullptr) {
        std::exchange(queue_, nullptr)->erase(place_);
      }
    }

   private:
    Queue* queue_ = nullptr;
    Queue::iterator place_{};
  };

  [[nodiscard]] uint64_t earliest() const {
    return queue_.empty() ? stream::NEVER : queue_.begin()->first;
  }

  [[nodiscard]] std::vector<std::weak_ptr<SessionStreams>> due_by(uint64_t time) const {
    std::vector<std::weak_ptr<SessionStreams>> due;
    for (auto item = queue_.begin(); item != queue_.end() && item->first <= time; ++item) {
      due.push_back(item->second);
    }
    return due;
  }

 private:
  Queue queue_;
};

}  // namespace p4chain
