#include "endpoint/congestion.hpp"

#include <gtest/gtest.h>

namespace p4chain::endpoint {
namespace {

// The window, in segments, so many round trips of 100 ms after a loss at 1,000 segments.
double window_after(std::string_view kind, unsigned rounds) {
  constexpr uint32_t SEGMENT = 1000;
  constexpr uint64_t ROUND_TRIP = 100'000'000;
  const auto congestion = Congestion::named(kind)();
  congestion->begin(SEGMENT, false);
  congestion->window = 1000 * SEGMENT;
  congestion->on_loss(congestion->window);
  for (uint64_t round = 1; round <= rounds; ++round) {
    for (uint64_t count = congestion->window / SEGMENT, next = 0; next < count; ++next) {
      congestion->grow({.bytes = SEGMENT,
                        .acked = 0,
                        .sent = 0,
                        .now = (round * ROUND_TRIP) + (ROUND_TRIP * next / count),
                        .round_trip = ROUND_TRIP,
                        .is_marked = false});
    }
  }
  return static_cast<double>(congestion->window) / SEGMENT;
}

TEST(Congestion, NewRenoGainsASegmentEachRoundTrip) {
  EXPECT_NEAR(window_after("newreno", 100), 600, 1);
}

// RFC 9438: 1000 + 0.4 (t - K)^3, where K = 9.09 s.
TEST(Congestion, CubicFollowsItsCurve) {
  EXPECT_NEAR(window_after("cubic", 0), 700, 1);
  EXPECT_NEAR(window_after("cubic", 30), 910, 10);
  EXPECT_NEAR(window_after("cubic", 91), 1000, 10);
  EXPECT_NEAR(window_after("cubic", 150), 1083, 10);
}

}  // namespace
}  // namespace p4chain::endpoint
