// The rings between cores, with one thread in each core's place.
#include "switch/core_queues.hpp"

#include <gtest/gtest.h>

#include <array>

namespace p4chain {
namespace {

constexpr size_t FLOOD = 5000;

// Its packets have a number and no buffer, so none may be left at the end.
struct Cores {
  void hand_over(unsigned sender, unsigned receiver, size_t count) {
    for (size_t left = count; left != 0; --left) {
      Packet packet{};
      packet.port = static_cast<uint16_t>(sender);
      packet.position = sent[sender]++;
      queues.put(sender, receiver, {&packet, 1});
    }
    send(sender);
  }

  CoreSet send(unsigned sender) {
    return queues.send(sender, [this](Packet) { ++discarded; });
  }

  size_t receive(unsigned receiver) {
    std::array<Packet, MAX_BURST> packets;
    const size_t count = queues.receive(receiver, packets);
    for (const Packet& packet : std::span(packets).first(count)) {
      EXPECT_EQ(packet.position, received[packet.port]++);
    }
    return count;
  }

  void finish() {
    for (size_t round = 0; round < 2 * FLOOD && !queues.is_idle(); ++round) {
      receive(round % 3);
      send(round % 3);
    }
    EXPECT_TRUE(queues.is_idle());
  }

  CoreQueues queues{3};
  std::array<uint64_t, 3> sent{};
  std::array<uint64_t, 3> received{};
  size_t discarded = 0;
};

TEST(CoreQueues, AFullRingHoldsUpOnlyItsSenderAndLosesNothing) {
  Cores cores;
  while (cores.queues.may_poll(0)) {
    cores.hand_over(0, 1, MAX_BURST);
  }
  EXPECT_EQ(cores.send(0), 0U);
  cores.hand_over(2, 1, MAX_BURST);
  EXPECT_TRUE(cores.queues.may_poll(1) && cores.queues.may_poll(2));
  cores.receive(1);
  cores.receive(1);
  EXPECT_EQ(cores.received[2], MAX_BURST);
  EXPECT_EQ(cores.send(0), 0b10U);
  cores.finish();
  EXPECT_TRUE(cores.queues.may_poll(0));
  EXPECT_EQ(cores.received, cores.sent);
}

TEST(CoreQueues, CoresThatWaitForEachOtherGoOn) {
  Cores cores;
  for (const unsigned sender : {0, 1, 2}) {
    cores.hand_over(sender, (sender + 1) % 3, FLOOD);
    EXPECT_FALSE(cores.queues.may_poll(sender));
  }
  cores.finish();
  EXPECT_EQ(cores.received, cores.sent);
}

TEST(CoreQueues, ASwampedCoreHoldsUpItsPeers) {
  Cores cores;
  cores.hand_over(1, 2, FLOOD);
  EXPECT_FALSE(cores.queues.may_poll(0));
  cores.finish();
  EXPECT_TRUE(cores.queues.may_poll(0));
}

TEST(CoreQueues, ASenderCanWaitUntilItsPacketsHaveLeftItsPeers) {
  Cores cores;
  cores.queues.set_peers(0, 0b011);
  cores.hand_over(0, 1, MAX_BURST + 1);
  cores.hand_over(0, 2, 1);
  cores.queues.await_peers(0);
  for (int burst = 0; burst < 2; ++burst) {
    cores.receive(1);
    EXPECT_FALSE(cores.queues.may_poll(0));
    cores.queues.finish(1);
  }
  EXPECT_TRUE(cores.queues.may_poll(0));
  cores.receive(2);
  cores.hand_over(0, 1, 1);
  EXPECT_TRUE(cores.queues.may_poll(0));
  cores.finish();
}

TEST(CoreQueues, NobodyWaitsForTheCoresOfAnotherChain) {
  Cores cores;
  cores.queues.set_peers(0, 0b001);
  cores.queues.set_peers(1, 0b110);
  cores.queues.set_peers(2, 0b110);
  cores.hand_over(1, 2, FLOOD);
  cores.hand_over(0, 1, FLOOD);
  EXPECT_TRUE(cores.queues.may_poll(0));
  EXPECT_EQ(cores.receive(1), 0U);  // or its outbox would grow without end
  cores.finish();
  EXPECT_GT(cores.discarded, 0U);
  EXPECT_EQ(cores.received[0] + cores.discarded, FLOOD);
  EXPECT_EQ(cores.received[1], FLOOD);
}

}  // namespace
}  // namespace p4chain
