// One core receives all packets, and another owns their sessions and takes its time.
#include <deque>
#include <map>
#include <random>
#include <set>

#include "rig.hpp"
#include "switch/overflow.hpp"

namespace p4chain::rig {
namespace {

constexpr uint32_t SEGMENT = 8;

std::string numbered(uint32_t number) {
  const std::string digits = std::to_string(number);
  return std::string(SEGMENT - digits.size(), '0') + digits;
}

// Both cores send by one device.
class TwoCores : public Ports, public Device {
 public:
  explicit TwoCores(const proto::Plan& first) : Ports(plan_from(first)) {
    flows.skips_pipeline = true;
    std::ranges::fill(attachments, Attachment{.wire = this});
    output.record_in(nullptr);
  }
  ~TwoCores() override { drain(); }
  TwoCores(const TwoCores&) = delete;
  TwoCores& operator=(const TwoCores&) = delete;

  size_t receive(unsigned /*queue*/, std::span<Packet> /*packets*/) override { return 0; }
  [[nodiscard]] bool shares_send_queues() const override { return true; }
  size_t send(unsigned core, std::span<const Packet> packets) override {
    send_queues.insert(core);
    for (const Packet& packet : packets) {
      const Frame frame(packet.data, packet.data + packet.size);
      const Headers headers = headers_of(frame);
      left[{headers.flow.src_port, headers.flow.dst_port}].emplace_back(
          frame.begin() + headers.transport_header_end, frame.end());
      Buffers::release(packet);
    }
    return packets.size();
  }

  void arrive(const Flow& flow, std::string_view payload, stream::Control control = {}) {
    Packet packet = packet_of(frame_for(flow, payload, control), flow.port);
    receiver.take_untagged({&packet, 1}, [this](std::span<Packet> missed) {
      for (const Packet& each : missed) {
        queue.push_back(
            tagged({each.data, each.data + each.size}, static_cast<uint8_t>(each.port)));
        Buffers::release(each);
      }
    });
    receivers_output.flush();
  }

  // The owner takes so many from its queue.
  void work(size_t count) {
    for (; count != 0 && !queue.empty(); --count, ++seen_by_owner) {
      owner.process_from(1, {&queue.front(), 1});
      queue.pop_front();
    }
    output.flush();
    owner.cache().has_sent();
  }
  void drain() { work(SIZE_MAX); }

  // Until both directions run on the receiving core.
  void connect(const Flow& flow) {
    arrive(flow, "", {.flags = SYN});
    arrive(answer_to(flow), "", {.ack = 1, .flags = SYN | ACK});
    for (int turn = 0; turn < 6; ++turn) {
      arrive(flow, "", {.seq = 1, .ack = 1, .flags = ACK});
      arrive(answer_to(flow), "", {.seq = 1, .ack = 1, .flags = ACK});
      drain();
    }
    left.clear();
    seen_by_owner = 0;
  }

  uint64_t counted() {
    owner.flow_table().visit_some(SIZE_MAX, SIZE_MAX, &Sessions::collect);
    uint64_t packets = 0;
    const WorkerReport report = owner.report(true);
    for (const GroupCount& group : report.groups.front()) {
      packets += group.tally.packets;
    }
    return packets;
  }

  std::map<std::pair<uint16_t, uint16_t>, std::vector<std::string>> left;  // payloads, by ports
  std::set<unsigned> send_queues;
  std::deque<Packet> queue;
  size_t seen_by_owner = 0;
  FlowTable flows{plan->session_limit, 1};
  Output receivers_output{1, topology, bucket_map, buffers, attachments};
  Link receivers_link{commons, receivers_output};
  Worker::HandOver hand_over = [this](unsigned /*core*/, const Packet& packet) {
    queue.push_back(packet);
  };
  Worker owner{0, plan, bucket_map, buffers, link, output, flows, hand_over};
  Worker receiver{1, plan, bucket_map, buffers, receivers_link, receivers_output, flows, hand_over};
};

TEST(FlowCache, KeepsOrderAndCountsWhateverTheOwnersDelayAndHoweverOftenItIsFlushed) {
  constexpr uint32_t FLOWS = 6;
  constexpr uint32_t PACKETS = 6000;
  for (const uint32_t room : {0U, 2U, 64U}) {
    proto::Plan plan = chain({"counter"});
    plan.set_cached_sessions(room);
    TwoCores box(plan);
    std::mt19937 chance(room);  // NOLINT(cert-msc51-cpp)
    std::array<std::vector<std::string>, FLOWS> sent;
    for (uint32_t packet = 0; packet < PACKETS; ++packet) {
      const auto own = static_cast<uint16_t>(chance() % FLOWS);
      const auto number = static_cast<uint32_t>(sent[own].size());
      box.arrive(flow_from(own % 2 == 0 ? TCP : UDP, 1000 + own),
                 sent[own].emplace_back(numbered(number)),
                 {.seq = number * SEGMENT, .flags = chance() % 97 == 0 ? uint8_t{RST} : ACK});
      box.work(chance() % 3 == 0 ? chance() % 8 : 0);
      if (chance() % 200 == 0) {
        box.owner.cache().invalidate();
      } else if (chance() % 1000 == 0) {
        box.owner.adopt(plan_from(plan, box.plan.get()));
      }
    }
    box.drain();
    for (uint16_t own = 0; own < FLOWS; ++own) {
      EXPECT_EQ((box.left[{1000 + own, 80}]), sent[own]);
    }
    EXPECT_EQ(box.send_queues, std::set{room == 0 ? 0U : 1U});
    EXPECT_EQ(box.counted(), PACKETS);
    EXPECT_LE(box.flows.places.in_use(), room);
    const uint64_t cached =
        box.receivers_output.counters().cached[static_cast<size_t>(FlowPlace::cores)];
    EXPECT_EQ(cached == 0, room == 0);
    EXPECT_EQ(box.seen_by_owner < PACKETS * 2 / 3, room >= FLOWS);
  }
}

TEST(FlowCache, AFlowThatLeavesNoGapOvertakesNothingAndAsksForOne) {
  constexpr uint32_t QUEUED = 20;
  // Their packets differ only far from the start.
  for (const size_t alike : {0, 16, 1000}) {
    TwoCores box(chain({"counter"}));
    const Flow flow = flow_from(UDP);
    std::vector<std::string> sent;
    const auto send = [&] {
      const auto number = static_cast<uint32_t>(sent.size());
      box.arrive(flow, sent.emplace_back(std::string(alike, 'x') + numbered(number)));
    };
    uint32_t gaps = 0;
    while (sent.size() < (alike == 0 ? 20U : 2U) * FastPath::HELD_BEFORE_GAP) {
      send();
      box.work(sent.size() > QUEUED ? 1 : 0);
      gaps += box.receiver.needs_gap() ? 1 : 0;
    }
    EXPECT_EQ(box.queue.size(), QUEUED);
    EXPECT_EQ(gaps, (sent.size() / FastPath::HELD_BEFORE_GAP) - 1);
    box.drain();
    send();
    EXPECT_TRUE(box.queue.empty());
    EXPECT_EQ((box.left[{flow.src_port, 80}]), sent);
  }
}

TEST(Overflow, IsLossThatGoesOnUntilItIsAsMuchAsAQueueHolds) {
  constexpr uint64_t HALF = Overflow::LEAST_LOST / 2;
  Overflow overflow;
  EXPECT_FALSE(overflow.goes_on(HALF, SECOND));
  EXPECT_FALSE(overflow.goes_on(2 * HALF, 2 * SECOND));
  EXPECT_FALSE(overflow.goes_on(2 * HALF, (2 * SECOND) + 1));
  EXPECT_TRUE(overflow.goes_on(3 * HALF, (2 * SECOND) + 2));
  EXPECT_FALSE(overflow.goes_on(3 * HALF, (2 * SECOND) + 3));
  EXPECT_FALSE(overflow.goes_on((3 * HALF) + 1, 3 * SECOND));
}

TEST(NumberPool, GivesEachCoreRunsAndEveryNumberToWhoeverNeedsIt) {
  constexpr uint32_t BOUND = 4 * NumberPool::RUN;
  NumberPool pool(BOUND);
  EXPECT_EQ(pool.take(0), 0U);
  EXPECT_EQ(pool.take(1), NumberPool::RUN);
  EXPECT_EQ(pool.take(0), 1U);
  EXPECT_EQ(pool.take(0, 3), std::nullopt);
  pool.give_back(0, 0);
  pool.give_back(0, 1);
  std::set<uint32_t> taken{NumberPool::RUN};
  while (const std::optional<uint32_t> number = pool.take(2)) {
    EXPECT_TRUE(taken.insert(*number).second);
  }
  EXPECT_EQ(taken.size(), BOUND);
  EXPECT_EQ(*taken.rbegin(), BOUND - 1);
}

TEST(FlowCache, AShortConnectionGetsNoEntry) {
  TwoCores box(chain({"counter"}));
  const Flow flow = flow_from(TCP);
  box.arrive(flow, "", {.flags = SYN});
  box.arrive(answer_to(flow), "", {.ack = 1, .flags = SYN | ACK});
  box.arrive(flow, "", {.seq = 1, .ack = 1, .flags = ACK});
  box.arrive(flow, "ask", {.seq = 1, .ack = 1, .flags = ACK});
  box.arrive(answer_to(flow), "", {.seq = 1, .ack = 4, .flags = ACK});
  box.arrive(answer_to(flow), "tell", {.seq = 1, .ack = 4, .flags = ACK});
  box.arrive(flow, "", {.seq = 4, .ack = 5, .flags = ACK});
  box.drain();
  EXPECT_EQ(box.counted(), 7U);
  EXPECT_EQ(box.flows.places.in_use(), 0U);
}

TEST(FlowCache, TheOwnerKnowsTheWindowsThatAnotherCoreHasMoved) {
  TwoCores box(chain({"counter"}));
  const Flow flow = flow_from(TCP);
  const std::string payload(1000, 'x');
  box.connect(flow);
  uint32_t next = 1;
  for (; next < 200'000; next += payload.size()) {
    box.arrive(flow, payload, {.seq = next, .ack = 1, .flags = ACK});
    box.arrive(answer_to(flow), "", {.seq = 1, .ack = next + 1000, .flags = ACK});
  }
  EXPECT_TRUE(box.queue.empty());
  box.arrive(flow, payload, {.seq = next + 100'000, .ack = 1, .flags = ACK});
  box.arrive(flow, "", {.seq = 1, .flags = RST});
  box.drain();
  EXPECT_EQ(box.dropped(Drop::tcp_invalid), 2U);
  box.arrive(flow, "", {.seq = next, .flags = RST});
  box.drain();
  EXPECT_EQ(box.dropped(Drop::tcp_invalid), 2U);
  EXPECT_EQ(box.flows.places.in_use(), 0U);
}

TEST(FlowCache, BulkTcpThatKeepsAQueueAtItsOwnerCatchesUpInOrder) {
  constexpr uint32_t IN_FLIGHT = 40;
  constexpr uint32_t SEGMENTS = 1000;
  TwoCores box(chain({"counter"}));
  const Flow flow = flow_from(TCP);
  box.connect(flow);
  Gate(box.flows.view().entry(FORWARD)).set(GATE_HELD);  // as a fragment would
  const std::vector<std::string>& data = box.left[{flow.src_port, 80}];
  const std::vector<std::string>& acknowledgements = box.left[{80, flow.src_port}];
  std::vector<std::string> sent;
  // Both ends answer at once, before the owner can see its queue empty.
  for (uint32_t acknowledged = 0, turn = 0; data.size() < SEGMENTS; ++turn) {
    ASSERT_LT(turn, 10 * SEGMENTS);
    for (; acknowledged < data.size(); ++acknowledged) {
      box.arrive(answer_to(flow), "",
                 {.seq = 1, .ack = 1 + ((acknowledged + 1) * SEGMENT), .flags = ACK});
    }
    while (sent.size() < std::min<size_t>(acknowledgements.size() + IN_FLIGHT, SEGMENTS)) {
      const auto number = static_cast<uint32_t>(sent.size());
      box.arrive(flow, sent.emplace_back(numbered(number)),
                 {.seq = 1 + (number * SEGMENT), .ack = 1, .flags = ACK});
    }
    box.work(4);
  }
  EXPECT_EQ(data, sent);
  EXPECT_EQ(box.send_queues, std::set{1U});
  EXPECT_GT(box.seen_by_owner, HeldEntries::BEHIND_BEFORE_PAUSE);
  EXPECT_LT(box.seen_by_owner, 2 * HeldEntries::BEHIND_BEFORE_PAUSE);
}

}  // namespace
}  // namespace p4chain::rig
