// The data structures, each against the plainest thing that does the same.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "base/hash_map.hpp"
#include "base/token_bucket.hpp"
#include "p4chain/proto/values.pb.h"
#include "pipeline/table.hpp"
#include "session/rules.hpp"
#include "session/sessions.hpp"
#include "switch/poll_coalescing.hpp"

namespace p4chain {
namespace {

std::mt19937_64 seeded(uint64_t seed) { return std::mt19937_64(seed); }

constexpr size_t WORDS = 3;
using Words = std::array<uint64_t, WORDS>;

struct Record {
  Words value;
  Words mask;
};

std::vector<uint8_t> image_of(const std::vector<Record>& records) {
  std::vector<uint8_t> bytes((records.size() + 1) * (sizeof(Record) + 4));
  for (uint32_t row = 0; row <= records.size(); ++row) {
    uint8_t* start = &bytes[row * (sizeof(Record) + 4)];
    if (row < records.size()) {
      memcpy(start, &records[row], sizeof(Record));
    }
    memcpy(start + sizeof(Record), &row, 4);
  }
  return bytes;
}

class TableOfSize : public testing::TestWithParam<size_t> {};

TEST_P(TableOfSize, FindsTheFirstMatchWithAndWithoutItsCache) {
  auto chance = seeded(GetParam());
  const Words tested{0xFFFF'0000'FF00'0000, 0, 0xFF'FFFF};
  std::vector<Record> records(GetParam());
  for (Record& record : records) {
    for (size_t word = 0; word < WORDS; ++word) {
      record.mask[word] = chance() & tested[word];
      record.value[word] = chance() & record.mask[word];
    }
  }
  const std::vector<uint8_t> bytes = image_of(records);
  TableSearcher searcher(std::make_shared<const Table>(TableImage(bytes, sizeof(Words), 0), 0));
  for (int trial = 0; trial < 200; ++trial) {
    Words key{chance(), chance(), chance()};
    if (!records.empty() && trial % 4 != 0) {
      const Record& aim = records[chance() % records.size()];
      for (size_t word = 0; word < WORDS; ++word) {
        key[word] = (key[word] & ~aim.mask[word]) | aim.value[word];
      }
    }
    const auto first = std::ranges::find_if(records, [&](const Record& record) {
      return (key[0] & record.mask[0]) == record.value[0] &&
             (key[2] & record.mask[2]) == record.value[2];
    });
    const auto expected =
        static_cast<uint64_t>(((first - records.begin()) * 2) + (first != records.end() ? 1 : 0));
    EXPECT_EQ(*find<WORDS>(searcher.view(), key.data()), expected);
    EXPECT_EQ(*find<WORDS>(searcher.view(), key.data()), expected);
  }
}

INSTANTIATE_TEST_SUITE_P(AroundEveryBoundary, TableOfSize,
                         testing::Values(0, 1, 8, 9, 63, 64, 65, 256, 257, 16384, 16385));

TEST(Rules, HoldExactlyTheirIntervals) {
  auto chance = seeded(1);
  for (int trial = 0; trial < 20; ++trial) {
    std::array<uint64_t, 4> edges{};
    std::ranges::generate(edges, [&] { return chance() % (trial % 2 == 0 ? 65536 : 600); });
    std::ranges::sort(edges);
    proto::Classifier classifier;
    proto::Box::Test& test = *classifier.add_items()->add_boxes()->add_tests();
    test.set_field("dst_port");
    for (const uint64_t edge : edges) {
      test.mutable_values()->add_halves(0);
      test.mutable_values()->add_halves(edge);
    }
    const Rules rules(classifier);
    Key key{};
    for (uint32_t port = 0; port < 65536; ++port) {
      key.dst_port = static_cast<uint16_t>(port);
      const bool is_inside =
          (edges[0] <= port && port <= edges[1]) || (edges[2] <= port && port <= edges[3]);
      ASSERT_EQ(rules.first_match(key), is_inside ? 0U : 1U) << port;
    }
  }
}

TEST(HashIndex, SurvivesCollisionsGrowthAndErasure) {
  auto chance = seeded(2);
  HashIndex index;
  std::map<uint32_t, uint32_t> hash_of;
  for (int step = 0; step < 20000; ++step) {
    const auto value = static_cast<uint32_t>(chance() % 3000);
    const uint32_t hash = ~(value % 700);  // crowded, and wrapping round the table's end
    ASSERT_EQ(index.find(hash, [&](uint32_t found) { return found == value; }),
              hash_of.contains(value) ? value : HashIndex::NONE);
    if (hash_of.erase(value) != 0) {
      index.erase(hash, value);
    } else {
      index.make_room(1, [&] {
        for (const auto& [earlier, its_hash] : hash_of) {
          index.insert(its_hash, earlier);
        }
      });
      index.insert(hash_of[value] = hash, value);
    }
  }
}

TEST(Sessions, EachEndsExactlyWhenItsTimeoutHasPassed) {
  auto chance = seeded(3);
  constexpr uint32_t TIMEOUT = 1500;  // longer than one turn of the wheel
  std::map<uint16_t, uint32_t> last_seen;
  uint32_t now = 1;
  Timeouts timeouts{};
  timeouts.udp = TIMEOUT;
  Sessions sessions(1000, 0, timeouts, 0,
                    [&](const Sessions& own, Sessions::Ref ref, Sessions::Ending) {
                      EXPECT_GT(now, last_seen.at(own.flow(ref).src_port) + TIMEOUT);
                      last_seen.erase(own.flow(ref).src_port);
                    });
  for (int step = 0; step < 5000; ++step) {
    sessions.advance(now += static_cast<uint32_t>(chance() % (step % 500 == 0 ? 5000 : 9)));
    ASSERT_TRUE(
        std::ranges::all_of(last_seen, [&](auto item) { return now <= item.second + TIMEOUT; }));
    Flow flow;
    flow.protocol = UDP;
    flow.src_port = static_cast<uint16_t>(1 + (chance() % 400));
    const Sessions::Ref ref = sessions.find(flow);
    ASSERT_EQ(ref != Sessions::NONE, last_seen.contains(flow.src_port));
    Drop fault = Drop::none;
    sessions.touch(
        ref != Sessions::NONE
            ? ref + (step % 2)
            : sessions.add({{.last_seen = now}, {flow, flow.reversed()}}, {}, {}, fault));
    last_seen[flow.src_port] = now;
  }
}

TEST(HashMap, AgreesWithAnOrderedMapAsItGrows) {
  auto chance = seeded(4);
  const auto crowded = [](uint64_t key) { return key % 997 * 0x0100'0193; };
  HashMap<uint64_t, int, decltype(crowded)> map(crowded);
  std::map<uint64_t, int> expected;
  for (int step = 0; step < 20000; ++step) {
    const uint64_t key = chance() % 5000;
    ASSERT_EQ(map.find(key) != nullptr, expected.contains(key));
    ASSERT_EQ(++map[key], ++expected[key]);
  }
  EXPECT_EQ(decltype(expected)(map.begin(), map.end()), expected);
}

TEST(PollCoalescing, NapsOnlyWhileThatGathersPackets) {
  PollCoalescing coalescing;
  uint64_t now = 0;
  const auto naps_in = [&](int pauses, uint64_t gap, size_t packets_after_a_nap) {
    int naps = 0;
    for (bool has_napped = false; pauses-- != 0; naps += has_napped ? 1 : 0) {
      has_napped = coalescing.should_nap(now += gap, has_napped ? packets_after_a_nap : 1);
    }
    return naps;
  };
  EXPECT_EQ(naps_in(10'000, 1'000'000, 10), 0) << "light traffic";
  EXPECT_LT(naps_in(10'000, 20'000, 1), 50) << "one request after another";
  EXPECT_GT(naps_in(10'000, 20'000, 10), 9'700) << "many at once";
  EXPECT_LE(naps_in(10'000, 1'000'000, 0), 16) << "silence";
}

TEST(TokenBucket, IsExactAtAHundredGigabits) {
  const Allowance allowance{.tokens = 25, .period = 2, .burst = 6400};
  TokenBucket bucket;
  uint64_t passed = 0;
  for (uint64_t nanosecond = 0; nanosecond <= 512'000; ++nanosecond) {
    while (bucket.take(allowance, 64, (uint64_t{1} << 61U) + nanosecond)) {
      ++passed;
    }
  }
  EXPECT_EQ(passed, 100 + 100'000);
}

}  // namespace
}  // namespace p4chain
