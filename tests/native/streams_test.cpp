// Stream filters and TCP end points, as a worker runs them.
#include "rig.hpp"

namespace p4chain::rig {
namespace {

TEST(Streams, EditsADatagramInBothDirections) {
  Parts parts(chain({"replace"}));
  Datagrams datagrams(parts.state);
  DialledPackets dialled;
  Streams streams(parts.state, datagrams, dialled, parts);
  Flow flow = flow_from(UDP);
  const Sessions::Ref ref = parts.open(flow);
  const auto own = std::make_shared<SessionStreams>();
  enlist(parts.state, *own, parts.plan->service_paths[0].steps[0],
         {.context = parts.state.context, .now = 0, .size = 0, .flow = &flow}, false);
  attach_streams(parts.state, ref, own);
  Transit question = parts.transit_of(frame_for(flow, "a cat?"));
  streams.follow(question, ref, nullptr);
  Transit answer = parts.transit_of(frame_for(answer_to(flow), "no cats"));
  streams.follow(answer, ref + REPLY, nullptr);
  const std::vector<Sent> sent = parts.take_sent();
  EXPECT_EQ(payloads_by(WAN, sent), "a tiger?");
  EXPECT_EQ(payloads_by(LAN, sent), "no tigers");
  EXPECT_EQ(streams.emission_count(), 0U);
}

TEST(Streams, EditsAcrossSegmentsThatComeOutOfOrderAndShiftsTheAcknowledgement) {
  Box box(chain({"counter", "replace"}));
  const Flow flow = flow_from(TCP);
  box.connect(flow);
  EXPECT_EQ(payloads_by(WAN, box.send(flow, "t!", {.seq = 5, .ack = 1, .flags = ACK})), "");
  EXPECT_EQ(payloads_by(WAN, box.send(flow, "a ca", {.seq = 1, .ack = 1, .flags = ACK})),
            "a tiger!");
  EXPECT_EQ(box.send(answer_to(flow), "ok", {.seq = 1, .ack = 9, .flags = ACK}).at(0).control.ack,
            7U);
}

TEST(Streams, PassesPredictedSegmentsAsTheyAre) {
  Box box(chain({"replace"}));
  const Flow flow = flow_from(TCP);
  box.connect(flow);
  const std::string payload(500, 'x');
  std::vector<Frame> frames;
  std::vector<Packet> burst;
  for (uint32_t seq = 1; seq < 5000; seq += 500) {
    frames.push_back(frame_for(flow, payload, {.seq = seq, .ack = 1, .flags = ACK}));
    burst.push_back(box.tagged(frames.back(), LAN));
  }
  box.worker.process(burst);
  EXPECT_TRUE(std::ranges::equal(box.take_sent(), frames, {}, &Sent::frame));
}

TEST(Streams, ReassemblesAFirstPacketsFragmentsForTheFunctions) {
  Box box(chain({"replace"}));
  const Frame whole = frame_for(flow_from(UDP), std::string(70, 'x') + "cat");
  const std::vector<Frame> fragments =
      stream::fragments_of(whole.data(), headers_of(whole), {.most = 100, .id = 7});
  EXPECT_TRUE(box.send(fragments.at(1), LAN).empty());
  const std::vector<Sent> sent = box.send(fragments.at(0), LAN);
  ASSERT_EQ(sent.size(), 2U);
  EXPECT_TRUE(std::string(sent[1].frame.begin(), sent[1].frame.end()).ends_with("ger"));
}

TEST(StreamOpening, RefusesOrPassesASessionBeyondTheMemoryLimit) {
  for (const bool passes : {false, true}) {
    proto::Plan plan = chain({"replace"});
    plan.mutable_streams()->set_total_bytes(0);
    plan.mutable_streams()->set_passes_beyond(passes);
    Box box(plan);
    EXPECT_EQ(payloads_by(WAN, box.send(flow_from(UDP), "cat")), passes ? "cat" : "");
    EXPECT_EQ(box.dropped(Drop::stream_limit), passes ? 0U : 1U);
  }
}

TEST(Proxies, AServiceAnswersRetransmitsAndCloses) {
  Box box(chain({"echo"}));
  const Flow flow = flow_from(TCP);
  const uint32_t next = box.connect_to_service(flow);
  EXPECT_EQ(payloads_by(LAN, box.send(flow, "hello", {.seq = 1, .ack = next, .flags = ACK})),
            "hello");
  EXPECT_EQ(payloads_by(LAN, box.wait(2)), "hello");
  const std::vector<Sent> closing =
      box.send(flow, "", {.seq = 6, .ack = next + 5, .flags = FIN | ACK});
  ASSERT_FALSE(closing.empty());
  EXPECT_EQ(closing.back().control.flags & FIN, FIN);
  box.send(flow, "", {.seq = 7, .ack = next + 6, .flags = ACK});
  box.wait(1);
  EXPECT_EQ(box.worker.sessions(), 0U);
}

TEST(Proxies, AStalledOneIsResetWhenMemoryRunsShort) {
  Box box(chain({"echo"}));
  const uint32_t next = box.connect_to_service(flow_from(TCP));
  box.send(flow_from(TCP), "hello", {.seq = 1, .ack = next, .flags = ACK});
  stream::Account others;
  const stream::Charge all(others, box.plan->stream_limits.total_bytes);
  const std::vector<Sent> sent = box.wait(0);
  ASSERT_FALSE(sent.empty());
  EXPECT_EQ(sent.back().control.flags & RST, RST);
  EXPECT_EQ(box.worker.sessions(), 0U);
  EXPECT_EQ(box.dropped(Drop::stream_limit), 1U);
}

TEST(Dialling, AProxysOwnConnectionIsASessionOfTheSameChain) {
  Box box(chain({"dialler", "nat"}));
  box.connect_to_service(flow_from(TCP));
  const Sent syn = box.take_sent().at(0);
  EXPECT_EQ(syn.control.flags, SYN);
  EXPECT_EQ(syn.flow.src, POOL);
  EXPECT_EQ(syn.flow.dst_port, DIALLED_PORT);
  EXPECT_EQ(box.worker.sessions(), 2U);
  const uint32_t ack = syn.control.seq + 1;
  box.send(answer_to(syn.flow), "", {.ack = ack, .flags = SYN | ACK});
  EXPECT_EQ(
      payloads_by(LAN, box.send(answer_to(syn.flow), "news", {.seq = 1, .ack = ack, .flags = ACK})),
      "news");

  box.worker.end_session(flow_from(TCP));
  const Sent reset =
      box.send(answer_to(syn.flow), "more", {.seq = 5, .ack = ack, .flags = ACK}).at(0);
  EXPECT_EQ(reset.flow, syn.flow);
  EXPECT_EQ(reset.control.flags, RST);
}

TEST(Dialling, FailsAtOnceIfTheChainDropsIt) {
  Box box(chain({"dialler", "denier"}));
  box.connect_to_service(flow_from(TCP));
  const std::vector<Sent> sent = box.take_sent();
  ASSERT_EQ(sent.size(), 1U);
  EXPECT_EQ(sent[0].flow.port, LAN);
  EXPECT_EQ(sent[0].control.flags & FIN, FIN);
  EXPECT_EQ(box.dropped(Drop::firewall), 1U);
}

}  // namespace
}  // namespace p4chain::rig
