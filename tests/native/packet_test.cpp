// Packet code on buffers of exactly the frame's size, where the sanitizer sees any stray access.
#include <gtest/gtest.h>

#include <random>

#include "base/token_bucket.hpp"
#include "io/answers.hpp"
#include "io/neighbours.hpp"
#include "io/offloads.hpp"
#include "packet/rewrite.hpp"

namespace p4chain {
namespace {

Bytes tcp_frame(uint8_t family, size_t payload) {
  const size_t ip_size = family == FAMILY_IPV4 ? 20 : 40;
  Bytes frame(ETHERNET_SIZE + ip_size + 20 + payload, 7);
  store<2>(&frame[12], family == FAMILY_IPV4 ? TYPE_IPV4 : TYPE_IPV6);
  frame[0] = 2;
  frame[14] = family == FAMILY_IPV4 ? 0x45 : 0x60;
  if (family == FAMILY_IPV4) {
    store<2>(&frame[16], frame.size() - ETHERNET_SIZE);
    store<2>(&frame[20], DONT_FRAGMENT);
    frame[23] = TCP;
  } else {
    store<2>(&frame[18], 20 + payload);
    frame[20] = TCP;
  }
  store<2>(&frame[ETHERNET_SIZE + ip_size + 12], 0x5000U | ACK | FIN);
  return frame;
}

Drop parse(const Bytes& frame, Headers& headers) {
  return parse_frame(frame.data(), static_cast<uint32_t>(frame.size()), headers);
}

Bytes error_about(const Bytes& frame) {
  Headers headers;
  parse(frame, headers);
  Bytes error = icmp_error(frame.data(), headers, {.high = 1ULL << 60U}, TIME_EXCEEDED, 0);
  error.insert(error.begin(), frame.begin(), frame.begin() + ETHERNET_SIZE);
  return error;
}

bool has_right_tcp_checksum(std::span<const uint8_t> frame, const Headers& headers) {
  const size_t size = headers.end - headers.transport;
  return fold(word_sum(headers.flow.src) + word_sum(headers.flow.dst) + TCP + size +
              word_sum(&frame[headers.transport], size)) == 0xFFFF;
}

// Gives whether it held a quote.
bool use_every_way(Bytes& frame, const Headers& headers) {
  const Ends ends{.src = {.high = 5ULL << 32U}, .dst = {.high = 6ULL << 32U}, .src_port = 1};
  Packet packet{};
  packet.data = frame.data();
  EXPECT_EQ(key_of(packet, headers).protocol, headers.flow.protocol);
  const bool is_error = headers.flow.is_icmp_error() && !headers.is_fragment();
  if (const auto quote = is_error ? parse_quote(frame.data(), headers) : std::nullopt) {
    rewrite_error(frame.data(), headers, *quote, ends);
    return true;
  }
  if (headers.flow.protocol == TCP && may_be_answered(frame.data(), headers)) {
    EXPECT_FALSE(tcp_reset(frame.data(), headers).empty());
  }
  rewrite(frame.data(), headers, ends);
  return false;
}

TEST(Packets, NoDamageLeadsOutsideTheFrame) {
  std::mt19937 chance(1);  // NOLINT(bugprone-random-generator-seed)
  const Bytes ipv4 = tcp_frame(FAMILY_IPV4, 30);
  const Bytes ipv6 = tcp_frame(FAMILY_IPV6, 30);
  const std::array samples{ipv4, ipv6, error_about(ipv4), error_about(ipv6)};
  const std::array<uint8_t, 12> telling{0, 1, 6, 8, 17, 43, 44, 58, 60, 0x4F, 0x81, 255};
  std::array<int, DROP_NAMES.size()> outcomes{};
  int quotes = 0;
  for (int trial = 0; trial < 200'000; ++trial) {
    const Bytes& sample = samples[chance() % samples.size()];
    Bytes frame(sample.begin(), sample.end() - static_cast<ptrdiff_t>(
                                                   trial % 4 == 0 ? chance() % sample.size() : 0));
    for (auto changes = chance() % 5; changes != 0; --changes) {
      frame[chance() % frame.size()] = telling[chance() % telling.size()];
    }
    Headers headers;
    const Drop fault = parse(frame, headers);
    Headers slowly;
    ASSERT_EQ(fault, parse_any_frame(frame.data(), static_cast<uint32_t>(frame.size()), slowly));
    ++outcomes[static_cast<size_t>(fault)];
    quotes += fault == Drop::none && headers.flow.is_ip() && use_every_way(frame, headers) ? 1 : 0;
    const auto small = [&] { return static_cast<uint16_t>(chance() % 120); };
    finish_offloads({.flags = 1,
                     .segmentation = static_cast<uint8_t>(trial % 2),
                     .header_size = 0,
                     .segment_size = small(),
                     .checksum_start = small(),
                     .checksum_offset = small()},
                    frame, [](auto) {});
  }
  EXPECT_GT(quotes, 1000);
  for (const Drop fault : {Drop::truncated, Drop::bad_ip_header, Drop::bad_transport_header}) {
    EXPECT_GT(outcomes[static_cast<size_t>(fault)], 100);
  }
}

TEST(Offloads, AnOversizedSegmentIsCutInOrder) {
  for (const uint8_t family : {FAMILY_IPV4, FAMILY_IPV6}) {
    Bytes frame = tcp_frame(family, 2501);
    std::vector<std::array<uint64_t, 3>> segments;
    const OffloadHeader offload{.flags = 0,
                                .segmentation = 1,
                                .header_size = 0,
                                .segment_size = 1000,
                                .checksum_start = 0,
                                .checksum_offset = 0};
    EXPECT_TRUE(finish_offloads(offload, frame, [&](std::span<const uint8_t> segment) {
      Headers headers;
      ASSERT_EQ(parse({segment.begin(), segment.end()}, headers), Drop::none);
      EXPECT_TRUE(has_right_tcp_checksum(segment, headers));
      segments.push_back({load<4>(&segment[headers.transport + 4]) - 0x07070707,
                          headers.end - headers.transport_header_end, headers.tcp_flags});
    }));
    EXPECT_EQ(segments,
              (decltype(segments){{0, 1000, ACK}, {1000, 1000, ACK}, {2000, 501, ACK | FIN}}));
  }
}

TEST(Neighbours, ASilentHopIsAskedThreeTimesAndThenGivenUp) {
  Neighbours neighbours;
  const Neighbour hop{.port = 0, .family = FAMILY_IPV4, .address = {.high = 1}};
  std::optional<uint64_t> mac;
  EXPECT_TRUE(neighbours.find(hop, 0).should_ask);
  EXPECT_FALSE(neighbours.find(hop, 1).should_ask);
  EXPECT_TRUE(neighbours.hold(hop, Bytes(60), {}, mac));
  EXPECT_EQ(neighbours.tick(SECOND).ask_again.size(), 1U);
  EXPECT_EQ(neighbours.tick(2 * SECOND).ask_again.size(), 1U);
  EXPECT_EQ(neighbours.tick(3 * SECOND).frames_given_up.at(hop.port), 1U);
}

TEST(Neighbours, AnAnswerReleasesWhatWaitedAndIsCheckedAgainLater) {
  Neighbours neighbours;
  const Neighbour hop{.port = 0, .family = FAMILY_IPV4, .address = {.high = 1}};
  std::optional<uint64_t> mac;
  neighbours.learn(hop, 0x99, false, 0);
  EXPECT_EQ(neighbours.find(hop, 0).mac, std::nullopt) << "nobody asked for that answer";
  neighbours.hold(hop, Bytes(60), {}, mac);
  EXPECT_EQ(neighbours.learn(hop, 0x42, false, SECOND).size(), 1U);
  EXPECT_FALSE(neighbours.find(hop, 10 * SECOND).should_ask);
  const Neighbours::Lookup later = neighbours.find(hop, 20 * SECOND);
  EXPECT_TRUE(later.should_ask && later.mac == 0x42U);
}

}  // namespace
}  // namespace p4chain
