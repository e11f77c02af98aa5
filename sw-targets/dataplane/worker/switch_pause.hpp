// A gate opens only if no packet comes for a round trip, and bulk TCP leaves no such gap. But its
// sender stops once the acknowledgements wait here. They are short, so the order that follows them
// reaches the gate before the segments that they set off.
#pragma once

#include <array>

#include "base/token_bucket.hpp"

namespace p4chain {

class AckPause {
 public:
  // The most packets that all pauses of one kind of gate may keep on a core.
  static constexpr size_t MOST_PARKED = 4096;

  [[nodiscard]] bool is_on() const { return until_ != 0; }
  [[nodiscard]] bool is_overdue(uint64_t now) const { return is_on() && now >= until_; }

  // Gives whether this segment must wait.
  bool holds(unsigned direction, uint32_t size) {
    const bool waits = is_on() && direction == direction_;
    bytes_[direction] += waits ? 0 : size;
    return waits;
  }

  // Some failures begin a pause, if segments have passed both ways.
  void note_opening(bool has_worked, uint64_t now) {
    failures_ = has_worked ? 0 : failures_ + 1;
    const uint64_t number = failures_ / FAILURES_BEFORE_PAUSE;
    if (failures_ % FAILURES_BEFORE_PAUSE == 0 && number != 0 && number <= MOST_PAUSES &&
        bytes_[0] != 0 && bytes_[1] != 0) {
      until_ = now + (FIRST_PAUSE * number);
      direction_ = bytes_[1] < bytes_[0] ? 1 : 0;
      quiet_round_trips_ = 0;
    }
  }

  // For each frame from the gate meanwhile. Gives whether it is time to `end`.
  bool follow(bool ends_quiet_round_trip, uint64_t now) {
    quiet_round_trips_ = ends_quiet_round_trip ? quiet_round_trips_ + 1 : 0;
    return quiet_round_trips_ >= QUIET_ROUND_TRIPS || is_overdue(now);
  }

  void end() { until_ = 0; }

 private:
  static constexpr uint32_t FAILURES_BEFORE_PAUSE = 4;
  static constexpr uint32_t MOST_PAUSES = 4;
  // Below the least time after which Linux sends a segment again. A sender that has not stopped by
  // then has a long round trip and waits longer, so each pause may last this much more than the
  // last.
  static constexpr uint64_t FIRST_PAUSE = SECOND * 15 / 100;
  // In the first, the answer to the last segment may still be on its way.
  static constexpr unsigned QUIET_ROUND_TRIPS = 2;

  uint64_t until_ = 0;
  std::array<uint64_t, 2> bytes_{};  // that have passed here, by direction
  uint32_t failures_ = 0;
  unsigned direction_ = 0;
  unsigned quiet_round_trips_ = 0;  // in a row
};

}  // namespace p4chain
