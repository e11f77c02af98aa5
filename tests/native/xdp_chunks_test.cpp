#include "io/xdp_chunks.hpp"

#include <gtest/gtest.h>

namespace p4chain {
namespace {

TEST(XdpChunks, HoldAFullFrameWithTwoVlanTags) {
  constexpr uint32_t HEADROOM = 256, OVERHEAD = 26;
  EXPECT_GE((xdp_chunk_size("ixgbe", 1500) - HEADROOM) / 1024 * 1024, 1500 + OVERHEAD);
  for (const uint32_t mtu : {1500U, 1700U, 1701U, 3400U}) {
    EXPECT_GE(xdp_chunk_size("ice", mtu) - HEADROOM, mtu + OVERHEAD);
  }
  EXPECT_EQ(xdp_chunk_size("veth", 1500), 2048U);
}

}  // namespace
}  // namespace p4chain
