// TCP tracking, against two ends that keep the rules over a network that loses and reorders.
#include "session/tcp_connection.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace p4chain {
namespace {

using Verdict = TcpConnection::Verdict;

TcpSegment segment_of(uint8_t flags, uint32_t seq, uint32_t ack, uint32_t size = 0,
                      uint16_t window = 1000, int8_t scale = TcpSegment::NO_SCALE) {
  const uint32_t end = seq + size + ((flags & (SYN | FIN)) != 0 ? 1 : 0);
  return {{.seq = seq, .end = end, .ack = ack, .window = window}, flags, scale};
}

auto numbers_of(const TcpSender& sender) {
  return std::array{sender.end, sender.ack, sender.edge, sender.widest_window};
}

TcpConnection established(uint32_t client, uint32_t server, int8_t scale) {
  TcpConnection connection =
      TcpConnection::opened_by(segment_of(SYN, client - 1, 0, 0, 1000, scale));
  connection.follow(REPLY, segment_of(SYN | ACK, server - 1, client, 0, 1000, scale));
  connection.follow(FORWARD, segment_of(ACK, client, server));
  connection.follow(REPLY, segment_of(ACK, server, client));
  return connection;
}

class TcpOfScale : public testing::TestWithParam<int> {};

TEST_P(TcpOfScale, NeverRefusesWhatHonestEndsSendAndAlwaysWhatIsFarAhead) {
  const auto scale = static_cast<int8_t>(GetParam());
  const uint32_t window = 1000U << scale;
  std::mt19937_64 chance(scale);
  std::array<uint32_t, 2> sent{0xFFFF'F000, 0x7FFF'F000};
  std::array<uint32_t, 2> acked = sent;
  std::array<uint32_t, 2> got = sent;  // by the other end
  std::array<std::deque<TcpSegment>, 2> on_the_way;
  TcpConnection connection = established(sent[FORWARD], sent[REPLY], scale);
  for (int step = 0; step < 50'000; ++step) {
    const unsigned side = chance() % 2;
    const uint32_t seq = chance() % 8 == 0 ? acked[side] : sent[side];
    const auto size = static_cast<uint32_t>(chance() % (acked[side] + window - seq + 1));
    on_the_way[side].push_back(segment_of(ACK, seq, got[1 - side], size));
    sent[side] = elements::later_of(sent[side], seq + size);
    while (!on_the_way[side].empty() && chance() % 3 != 0) {
      std::swap(on_the_way[side].front(), on_the_way[side][chance() % on_the_way[side].size()]);
      const TcpSegment segment = on_the_way[side].front();
      on_the_way[side].pop_front();
      if (chance() % 10 == 0) {
        continue;
      }
      TcpSender predicted = connection.senders[side];
      const bool is_predicted = predicted.advance_in_order(segment, connection.senders[1 - side]);
      const Verdict verdict = connection.follow(side, segment);
      ASSERT_TRUE(!is_predicted || numbers_of(predicted) == numbers_of(connection.senders[side]));
      ASSERT_NE(verdict, Verdict::invalid) << step;
      if (!elements::is_before(got[side], segment.seq)) {
        got[side] = elements::later_of(got[side], segment.end);
      }
      acked[1 - side] = elements::later_of(acked[1 - side], segment.ack);
    }
    ASSERT_EQ(connection.follow(side, segment_of(RST, sent[side] + (4 * window), 0)),
              Verdict::invalid);
  }
  EXPECT_EQ(connection.state, SessionStatus::REPLIED | SessionStatus::CONFIRMED);
}

INSTANTIATE_TEST_SUITE_P(FromNoneToLarge, TcpOfScale, testing::Values(0, 7, 11));

TEST(TcpConnection, OnceLoosenedFollowsAnyNumbersAndStillWantsAnExactReset) {
  TcpConnection connection = established(100, 200, 0);
  connection.loosen();
  EXPECT_EQ(connection.follow(REPLY, segment_of(RST, 50, 0)), Verdict::ignored);
  EXPECT_EQ(connection.follow(FORWARD, segment_of(ACK, 3'000'000'000, 9'000'000)),
            Verdict::accepted);
  EXPECT_EQ(connection.follow(REPLY, segment_of(RST, 9'000'001, 0)), Verdict::ignored);
  EXPECT_EQ(connection.follow(REPLY, segment_of(RST, 9'000'000, 0)), Verdict::accepted);
  EXPECT_NE(connection.state & SessionStatus::RESET, 0);
}

TEST(TcpConnection, TakesEitherOfTwoSynCookies) {
  for (const uint32_t taken : {500U, 900'000'000U}) {
    TcpConnection connection = TcpConnection::opened_by(segment_of(SYN, 99, 0));
    connection.follow(REPLY, segment_of(SYN | ACK, 499, 100));
    connection.follow(REPLY, segment_of(SYN | ACK, 899'999'999, 100));
    EXPECT_EQ(connection.follow(FORWARD, segment_of(ACK, 100, taken)), Verdict::accepted);
  }
}

TEST(TcpConnection, ALateCopyOfTheHandshakeChangesNothing) {
  TcpConnection connection = established(100, 200, 0);
  connection.follow(FORWARD, segment_of(ACK, 100, 200, 900));
  EXPECT_EQ(connection.follow(FORWARD, segment_of(SYN, 99, 0)), Verdict::ignored);
  EXPECT_EQ(connection.follow(REPLY, segment_of(SYN | ACK, 199, 100)), Verdict::ignored);
  EXPECT_EQ(connection.follow(REPLY, segment_of(ACK, 200, 1000)), Verdict::accepted);
}

}  // namespace
}  // namespace p4chain
