#pragma once

#include <cstdint>

namespace elements {

// Keeps a flow entry from overtaking the packets that are on their way through a core. A barrier
// follows those there and back, and the gate opens if no other packet has followed the barrier.
class Gate {
 public:
  bool is_open() const { return is_open_; }

  // The entry has a new cookie, so no earlier barrier counts. Each of these three gives whether to
  // send one now.
  bool restart() {
    is_awaiting_ = false;
    return !is_open_ && begin_barrier();
  }

  // A packet goes to the core. A flow that leaves no gap would stay there for ever.
  bool divert() {
    diverted_ = is_open_ ? 0 : diverted_ + 1;
    is_open_ = diverted_ == MOST_DIVERTED;
    is_followed_ = true;
    return !is_open_ && !is_awaiting_ && begin_barrier();
  }

  bool end_barrier() {
    is_awaiting_ = false;
    is_open_ = is_open_ || !is_followed_;
    return !is_open_ && begin_barrier();
  }

 private:
  static constexpr uint16_t MOST_DIVERTED = 16384;

  bool begin_barrier() {
    is_awaiting_ = true;
    is_followed_ = false;
    return true;
  }

  uint16_t diverted_;
  bool is_open_;
  bool is_awaiting_;
  bool is_followed_;
};

}  // namespace elements
