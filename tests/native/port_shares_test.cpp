#include "io/port_shares.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>
#include <vector>

namespace p4chain {
namespace {

TEST(PortShares, AgreeWithTakingOnePacketAtATime) {
  // Port 0 is also what the unused places of a short burst hold.
  const auto longest = [](uint16_t port) { return port == DISCARD ? 0U : 1000U + port; };
  std::set<size_t> counts;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 chance(seed);
    const unsigned ports = 1U << (chance() % 9);
    std::vector<Packet> packets(chance() % (MAX_BURST + 1));
    for (Packet& packet : packets) {
      packet.port = chance() % 200 == 0 ? DISCARD : chance() % ports;
      packet.size = chance() % 50 == 0 ? longest(packet.port) + (chance() % 2) : 64;
    }
    std::map<uint16_t, uint64_t> expected;
    size_t count = 0;
    for (const Packet& packet : packets) {
      if (packet.port == DISCARD || packet.size > longest(packet.port)) {
        break;
      }
      expected[packet.port] |= uint64_t{1} << count++;
    }

    const PortShares shares(packets, longest);
    std::map<uint16_t, uint64_t> found;
    for (const auto& [port, places] : shares.all()) {
      ASSERT_TRUE(places == 0 || found.emplace(port, places).second) << seed;
    }
    ASSERT_EQ(shares.taken(), count) << seed;
    ASSERT_EQ(found, expected) << seed;
    counts.insert(count);
  }
  EXPECT_EQ(counts.size(), MAX_BURST + 1);
}

}  // namespace
}  // namespace p4chain
