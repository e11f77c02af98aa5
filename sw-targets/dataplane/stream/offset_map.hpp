// Which bytes of a direction's output came of which bytes of its input.
//
// Between two points that are as far apart in both, offsets map one to one. Any other stretch maps
// only as a whole: its input counts as delivered once all its output is.
#pragma once

#include <algorithm>
#include <cstdint>

#include "stream/archive.hpp"

namespace p4chain::stream {

class OffsetMap {
 public:
  struct Point {
    uint64_t in;
    uint64_t out;
  };

  [[nodiscard]] const Point& last() const { return last_; }
  [[nodiscard]] size_t size() const { return earlier_.size(); }

  void add(Point point) {
    const bool goes_on =
        !earlier_.empty() && (point.out == earlier_.back().out ||
                              (is_even(earlier_.back(), last_) && is_even(last_, point)));
    if (!goes_on) {
      earlier_.push(last_);
    }
    last_ = point;
  }

  // Offsets before this are asked for no more.
  void forget_before(uint64_t out) {
    while (earlier_.size() > 1 && earlier_.begin()[1].out <= out) {
      earlier_.pop();
    }
  }

  // The output before which nothing came of the input from `in` on.
  [[nodiscard]] uint64_t out_from(uint64_t in) const {
    return lowest(in, &Point::in, &Point::out, false);
  }
  // The output up to which all came of the input before `in`, or of nothing.
  [[nodiscard]] uint64_t out_until(uint64_t in) const {
    return highest(in, &Point::in, &Point::out, true);
  }
  // The first input whose output starts at `out` or later.
  [[nodiscard]] uint64_t in_from(uint64_t out) const {
    return lowest(out, &Point::out, &Point::in, true);
  }
  // The end of the input whose output all lies before `out`.
  [[nodiscard]] uint64_t in_until(uint64_t out) const {
    return highest(out, &Point::out, &Point::in, false);
  }

  void archive(Archive& archive) { archive(earlier_, last_); }

 private:
  using Axis = uint64_t Point::*;

  static bool is_even(const Point& one, const Point& other) {
    return other.in - one.in == other.out - one.out;
  }

  // Of the points with this value, the first. Within a stretch it rounds.
  [[nodiscard]] uint64_t lowest(uint64_t value, Axis from, Axis to, bool rounds_up) const {
    const Point* after = std::ranges::lower_bound(earlier_, value, {}, from);
    const Point& point = after != earlier_.end() ? *after : last_;
    if (point.*from <= value || after == earlier_.begin()) {
      return point.*to;
    }
    return within(after[-1], point, value, from, to, rounds_up);
  }

  [[nodiscard]] uint64_t highest(uint64_t value, Axis from, Axis to, bool rounds_up) const {
    if (value >= last_.*from) {
      return last_.*to;
    }
    if (!earlier_.empty() && value >= earlier_.back().*from) {
      return within(earlier_.back(), last_, value, from, to, rounds_up);
    }
    const Point* after = std::ranges::upper_bound(earlier_, value, {}, from);
    if (after == earlier_.begin()) {
      return after->*to;
    }
    return within(after[-1], *after, value, from, to, rounds_up);
  }

  static uint64_t within(const Point& before, const Point& after, uint64_t value, Axis from,
                         Axis to, bool rounds_up) {
    if (is_even(before, after) || value == before.*from) {
      return before.*to + (value - before.*from);
    }
    return rounds_up ? after.*to : before.*to;
  }

  Fifo<Point> earlier_;
  Point last_{};
};

}  // namespace p4chain::stream
