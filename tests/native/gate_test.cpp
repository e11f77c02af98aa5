#include "../../fpga/p4chain_hls/include/elements/gate.hpp"

#include <gtest/gtest.h>

namespace {

TEST(ElementGate, OpensOnceNoPacketHasFollowedItsBarrier) {
  elements::Gate gate{};
  EXPECT_TRUE(gate.restart());
  EXPECT_FALSE(gate.divert());
  EXPECT_TRUE(gate.end_barrier());
  EXPECT_FALSE(gate.is_open());
  EXPECT_FALSE(gate.end_barrier());
  EXPECT_TRUE(gate.is_open());
  EXPECT_FALSE(gate.restart());
  EXPECT_TRUE(gate.divert());
  EXPECT_FALSE(gate.is_open());
}

TEST(ElementGate, OpensInTheEndForAFlowThatLeavesNoGap) {
  elements::Gate gate{};
  gate.restart();
  unsigned diverted = 0;
  for (; !gate.is_open() && diverted < 100000; ++diverted) {
    gate.divert();
  }
  EXPECT_EQ(diverted, 16384U);
  // The first barrier is still out, and says nothing of this packet.
  EXPECT_FALSE(gate.divert());
  EXPECT_TRUE(gate.end_barrier());
  EXPECT_FALSE(gate.is_open());
}

}  // namespace
