// How far the cores have got with the packets that the elements have left to them.
#pragma once

#include "p4chain/element.hpp"
#include "p4chain/orders.hpp"

namespace elements {

// The way that a flow's packets take to their owner. They stay in order on it.
struct Path {
  uint64_t core_mac;  // of the core that receives them
  uint16_t bucket;
  bool is_opened;  // the bucket is not that of their tag, which is the tunnel's

  unsigned number() const { return bucket % MAX_BUCKETS + (is_opened ? MAX_BUCKETS : 0); }
};

// A barrier follows a path's packets to their owner, which sends it back behind its output. A path
// has one under way at a time, but for those that are overdue or are samples.
class Barriers {
 public:
  Barriers() {
#pragma HLS aggregate variable = states_
#pragma HLS aggregate variable = due_
  }

  // Numbers a packet that goes to a core.
  Serial count(const Path& path) {
    State& state = states_[path.number()];
    if (state.core_mac != path.core_mac) {
      state = {path.core_mac, 0, 0, 0, 0, 0, 0};
    }
    state.unsampled = least(state.unsampled + 1, SAMPLE_PERIOD);
    return ++latest_;
  }
  Serial latest() const { return latest_; }

  // The path has none left of the packets up to this one.
  Serial drained(const Path& path) const {
    const State& state = states_[path.number()];
    return state.core_mac == path.core_mac ? state.drained : 0;
  }

  // Whether it has just lost a barrier, and so is losing packets too.
  bool is_losing(const Path& path, Time now) const {
    const State& state = states_[path.number()];
    return state.core_mac == path.core_mac && now < state.losing_until;
  }

  // For all packets so far. It goes to the core that the path's latest packet went to.
  void request(const Path& path, Time now) {
    states_[path.number()].wanted = latest_;
    send_if_needed(path.number(), now);
  }

  void take_back(const Barrier& barrier, Time now) {
    const unsigned number = barrier.path % PATHS;
    State& state = states_[number];
    if (barrier.core_mac == state.core_mac && barrier.serial > state.drained &&
        barrier.serial <= state.sent) {
      state.losing_until = barrier.previous > state.drained ? now + SECOND : state.losing_until;
      state.drained = barrier.serial;
      send_if_needed(number, now);
    }
  }

  // If so, it must be taken before any other call that can send one.
  bool has_due() const { return has_due_; }
  Barrier take_due() {
    has_due_ = false;
    return due_;
  }

 private:
  static constexpr unsigned PATHS = 2 * MAX_BUCKETS;
  static constexpr Time OVERDUE = SECOND / 500;
  // A barrier that is sent as the last returns finds room, since the core has just taken a burst.
  // So one more samples the queue after every so many packets. No burst's size divides the number.
  static constexpr unsigned SAMPLE_PERIOD = 251;

  struct State {
    uint64_t core_mac;
    Serial wanted;
    Serial sent;
    Serial drained;
    Time sent_at;
    Time losing_until;
    uint8_t unsampled;  // packets
  };

  void send_if_needed(unsigned number, Time now) {
    State& state = states_[number];
    if (state.core_mac != 0 && state.wanted > state.drained &&
        (state.sent == state.drained || now >= state.sent_at + OVERDUE ||
         state.unsampled == SAMPLE_PERIOD)) {
      due_ = {state.core_mac, latest_, state.sent, static_cast<uint16_t>(number)};
      has_due_ = true;
      state.sent = latest_;
      state.sent_at = now;
      state.unsampled %= SAMPLE_PERIOD;
    }
  }

  State states_[PATHS];
  Serial latest_;
  Barrier due_;
  bool has_due_;
};

}  // namespace elements
