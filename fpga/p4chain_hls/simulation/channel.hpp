// hls::stream with a depth and a clock. AMD's own never fills, and so shows no back-pressure.
#pragma once

#include <hls_stream.h>

#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "trace.hpp"

namespace elements {

struct ChannelState {
  TracedChannel* traced = nullptr;
  std::string name;
  unsigned depth = 0;
  unsigned latency = 1;  // cycles
  unsigned count = 0;
  unsigned most = 0;
  uint64_t moved = 0;
  uint64_t stalls = 0;  // cycles in which a writer found it full
};

class Simulation {
 public:
  uint64_t cycle = 1;
  uint64_t now = 0;
  uint64_t active_until = 0;  // the last cycle in which something moved or was under way
  uint64_t wakes_at = ~uint64_t{0};
  uint64_t seed = 0;
  unsigned stall_percent = 0;
  std::vector<ChannelState*> channels;
  std::string fault;

  void note(bool is_busy, uint64_t time) {
    stay_active(is_busy ? cycle : 0);
    wakes_at = time > now && time < wakes_at ? time : wakes_at;
  }

  void stay_active(uint64_t until) { active_until = until > active_until ? until : active_until; }

  // The same throughout a cycle.
  bool stalls(uint64_t place) {
    if (stall_percent == 0) {
      return false;
    }
    uint64_t mixed = (cycle * 0x9E3779B97F4A7C15ULL) ^ ((seed << 20U) + place);
    // With one round, neighbouring places stall in turn, and an element may never find all free.
    for (unsigned round = 0; round < 3; ++round) {
      mixed = (mixed ^ (mixed >> 31U)) * 0xD6E8FEB86659FD93ULL;
    }
    return (mixed >> 32U) % 100 < stall_percent;
  }
};

inline Simulation& simulation() {
  static Simulation only;
  return only;
}

template <typename T, int DEPTH = 0>
class Stream;

// What is written or read shows at the other end in the next cycle, whichever element runs first.
template <typename T>
class Stream<T, 0> : TracedChannel {
 public:
  Stream(const char* name, unsigned depth, unsigned latency = 1)
      : simulation_(simulation()), place_(2 * simulation_.channels.size()) {
    state_.traced = this;
    state_.name = name;
    state_.depth = depth;
    state_.latency = latency;
    simulation_.channels.push_back(&state_);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  ~Stream() override {
    for (; state_.count != 0; --state_.count) {
      items_.read();
    }
  }

  bool empty() {
    return state_.count == 0 || due_.front() > simulation_.cycle || simulation_.stalls(place_);
  }

  bool full() {
    if (is_at_depth() && std::exchange(stalled_in_, simulation_.cycle) != simulation_.cycle) {
      ++state_.stalls;
    }
    return !has_room();
  }

  T read() {
    if (!allows(read_in_ != simulation_.cycle, "was read twice in one call") ||
        !allows(!empty(), "was read while it was empty, which would block")) {
      return T{};
    }
    read_in_ = simulation_.cycle;
    simulation_.stay_active(read_in_);
    due_.pop_front();
    --state_.count;
    return items_.read();
  }

  void write(const T& item) {
    if (allows(written_in_ != simulation_.cycle, "was written twice in one call") &&
        allows(!full(), "was written while it was full, which would block")) {
      written_in_ = simulation_.cycle;
      due_.push_back(written_in_ + state_.latency);
      simulation_.stay_active(due_.back());
      items_.write(item);
      last_written_ = item;
      ++state_.moved;
      state_.most = ++state_.count > state_.most ? state_.count : state_.most;
    }
  }

 private:
  std::string value_mask() const override { return value_mask_of<T>(); }

  // What the ends saw does not depend on their order, so it can be told after both have run.
  void trace(std::string& into) override {
    const bool was_read = read_in_ == simulation_.cycle;
    const bool was_written = written_in_ == simulation_.cycle;
    into += static_cast<char>((was_read || !empty() ? HAD_ITEM : 0) | (was_read ? WAS_READ : 0) |
                              (was_written || has_room() ? HAD_ROOM : 0) |
                              (was_written ? WAS_WRITTEN : 0));
    if (was_written) {
      into.append(reinterpret_cast<const char*>(&last_written_), sizeof(T));
    }
  }

  bool is_at_depth() const {
    return state_.count + (read_in_ == simulation_.cycle ? 1 : 0) >= state_.depth;
  }

  bool has_room() const { return !is_at_depth() && !simulation_.stalls(place_ + 1); }

  bool allows(bool condition, const char* otherwise) {
    if (!condition && simulation_.fault.empty()) {
      simulation_.fault = state_.name + " " + otherwise;
    }
    return condition;
  }

  Simulation& simulation_;
  uint64_t place_;
  ChannelState state_;
  hls::stream<T> items_;
  T last_written_{};
  std::deque<uint64_t> due_;
  uint64_t read_in_ = 0;
  uint64_t written_in_ = 0;
  uint64_t stalled_in_ = 0;
};

template <typename T, int DEPTH>
class Stream : public Stream<T, 0> {
 public:
  explicit Stream(const char* name) : Stream<T, 0>(name, DEPTH) {}
};

}  // namespace elements
