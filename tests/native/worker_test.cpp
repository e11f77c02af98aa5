// A first packet, a later one, and what a worker shows of them.
#include "rig.hpp"

namespace p4chain::rig {
namespace {

TEST(Worker, AFirstPacketOpensASessionThatLaterOnesFollowUntilItExpires) {
  Box box(chain({"counter", "nat"}));
  const Flow client = flow_from(UDP);
  const Flow left = box.send(client, "a").at(0).flow;
  EXPECT_EQ(left.src, POOL);
  EXPECT_EQ(left.port, WAN);
  EXPECT_EQ(box.send(answer_to(left), "b").at(0).flow, answer_to(client, LAN));
  EXPECT_EQ(box.send(client, "c").at(0).flow, left);
  EXPECT_EQ(box.counted(), 3U);
  box.wait(60);
  EXPECT_EQ(box.worker.sessions(), 1U);
  box.wait(1);
  EXPECT_EQ(box.worker.sessions(), 0U);
}

TEST(Worker, ADroppedFirstPacketLeavesNoSessionAndNamesItsFunction) {
  Box box(chain({"nat", "denier"}));
  EXPECT_TRUE(box.send(flow_from(UDP), "a").empty());
  EXPECT_EQ(box.worker.sessions(), 0U);
  EXPECT_EQ(box.events.at(0).reason, Drop::firewall);
  EXPECT_EQ(box.events.at(0).ruling.function, 1);
  EXPECT_EQ(box.worker.report(false).cases[box.plan->first_drop_counter + 1].packets, 1U);
}

TEST(Worker, DropsASegmentFarOutsideItsWindow) {
  Box box(chain({"counter"}));
  box.connect(flow_from(TCP));
  EXPECT_TRUE(box.send(flow_from(TCP), "a", {.seq = 1 << 30, .ack = 1, .flags = ACK}).empty());
  EXPECT_EQ(box.dropped(Drop::tcp_invalid), 1U);
}

std::shared_ptr<const Watch> watch_on_all(uint64_t until) {
  proto::Classifier all;
  all.add_items()->add_boxes();
  return std::make_shared<Watch>(Watch{.filter = Rules(all), .until = until});
}

TEST(Tracer, CountsWhatDoesNotFitAndStopsAtItsTime) {
  Parts parts(chain({}));
  PlanChange change(parts.state);
  Tracer tracer(parts.state, change);
  tracer.set_watch(watch_on_all(5 * SECOND));
  const Transit transit = parts.transit_of(frame_for(flow_from(UDP), "a"));
  for (size_t count = 0; count < Tracer::MAX_RECORDS + 2; ++count) {
    if (const std::optional<TraceRecord> trace = tracer.begin(transit)) {
      tracer.keep(*trace);
    }
  }
  Buffers::release(transit.packet);
  const auto [records, missed] = tracer.take_records();
  EXPECT_EQ(records.size(), Tracer::MAX_RECORDS);
  EXPECT_EQ(missed, 2U);
  for (const uint32_t second : {5, 6}) {
    parts.state.second = second;
    tracer.expire();
    EXPECT_EQ(tracer.is_on(), second == 5);
  }
}

TEST(Tracer, RecordsTheFunctionsThatEachPacketMet) {
  Box box(chain({"nat", "counter"}));
  box.worker.set_watch(watch_on_all(SECOND));
  box.send(answer_to(box.send(flow_from(UDP), "a").at(0).flow), "b");
  const std::vector<TraceRecord> records = box.worker.tracer().take_records().first;
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[0].steps.size(), 2U);
  EXPECT_EQ(records[0].direction, TraceRecord::NONE);
  ASSERT_EQ(records[1].steps.size(), 1U);
  EXPECT_EQ(records[1].steps[0].function, 1);
  EXPECT_EQ(records[1].direction, static_cast<int32_t>(REPLY));
  EXPECT_EQ(records[1].events.at(0).port, LAN);
}

TEST(Tracer, FollowsWhatAProxySendsInAnswer) {
  Box box(chain({"counter", "echo"}));
  box.worker.set_watch(watch_on_all(SECOND));
  box.send(flow_from(TCP), "", {.flags = SYN});
  const std::vector<Ruling> steps = box.worker.tracer().take_records().first.at(0).steps;
  ASSERT_EQ(steps.size(), 3U);
  EXPECT_EQ(steps[2].function, 0);
}

std::vector<Frame> cut_up(const Frame& whole) {
  return stream::fragments_of(whole.data(), headers_of(whole), {.most = 100, .id = 7});
}

TEST(Datagrams, ReassemblesInAnyOrderAndCutsUpAgain) {
  Parts parts(chain({"replace"}));
  Datagrams datagrams(parts.state);
  const std::vector<Frame> fragments = cut_up(frame_for(flow_from(UDP), std::string(200, 'x')));
  ASSERT_EQ(fragments.size(), 3U);
  Transit transit;
  for (const size_t index : {2, 1, 0}) {
    transit = parts.transit_of(fragments[index]);
    EXPECT_TRUE(datagrams.needs_reassembly(transit, Sessions::NONE));
    ASSERT_EQ(datagrams.reassemble(transit), index == 0);
  }
  EXPECT_EQ(transit.headers.end - transit.headers.transport_header_end, 200U);
  datagrams.send(transit, WAN, transit.headers.flow.ends());
  const std::vector<Sent> sent = parts.take_sent();
  EXPECT_TRUE(std::ranges::equal(sent, fragments, {}, &Sent::frame));
}

TEST(Datagrams, HoldsAFragmentUntilTheFirstComesOrTheTimeIsUp) {
  Parts parts(chain({"counter"}));
  Datagrams datagrams(parts.state);
  const auto accept = [&](uint8_t protocol, size_t index) {
    const Transit transit =
        parts.transit_of(cut_up(frame_for(flow_from(protocol), std::string(200, 'x')))[index]);
    EXPECT_FALSE(datagrams.needs_reassembly(transit, Sessions::NONE));
    const std::vector<Packet> packets = datagrams.accept(transit).packets;
    std::ranges::for_each(packets, Buffers::release);
    return packets.size();
  };
  EXPECT_EQ(accept(UDP, 1), 0U);
  EXPECT_EQ(accept(TCP, 1), 0U);
  EXPECT_EQ(accept(UDP, 0), 2U);
  datagrams.expire(UINT64_MAX);
  EXPECT_EQ(parts.dropped(Drop::fragment_timeout), 1U);
}

std::vector<elements::Signal> orders_of(Box& box, uint8_t command) {
  box.worker.cache().has_sent();
  std::vector<elements::Signal> orders;
  for (std::string& frame : box.take_relayed()) {
    for (size_t at = 0; at + elements::SIGNAL_BYTES <= frame.size(); at += elements::SIGNAL_BYTES) {
      elements::Signal signal{};
      elements::unpack(reinterpret_cast<uint8_t*>(&frame[at]), signal);
      if (signal.command == command) {
        orders.push_back(signal);
      }
    }
  }
  return orders;
}

TEST(ElementExecutor, InstallsALastingFlowCountsItsReportsAndWithdrawsItAtItsEnd) {
  proto::Plan plan = behind_switch(chain({"nat"}));
  plan.mutable_functions(0)->set_on_fpga(true);
  plan.mutable_elements()->add_flow_parts(
      elements::FlowName::SOURCE | elements::FlowName::DESTINATION | elements::FlowName::TRANSPORT);
  plan.add_class_lengths(1);
  plan.add_class_paths(0);
  Box box(plan);
  const Frame frame = frame_for(flow_from(UDP), "a");
  const Flow left = box.send(frame, LAN, CLASS_FIRST_PLANNED).at(0).flow;
  for (unsigned repeat = 0; repeat < FlowExecutor::REPEATS_BEFORE_ENTRY; ++repeat) {
    EXPECT_TRUE(orders_of(box, elements::INSTALL).empty());
    box.send(frame, LAN, CLASS_FIRST_PLANNED);
  }
  elements::Action action{};
  orders_of(box, elements::INSTALL).at(0).get(action);
  EXPECT_EQ(action.src.address.high, POOL.high);
  EXPECT_EQ(action.src.port, left.src_port);
  EXPECT_EQ(action.egress, WAN);

  elements::Report report{};
  report.cookie = action.cookie;
  report.packets[elements::METERS_PER_FLOW] = 40;
  Frame bytes(elements::REPORT_BYTES);
  elements::pack(bytes.data(), report);
  Packet packet = box.packet_of(bytes, 0);
  attach(packet, Handoff{.port = 0, .bucket = 0, .is_report = true});
  box.worker.process({&packet, 1});
  EXPECT_EQ(box.output.counters().sent[WAN], 44U);
  EXPECT_EQ(box.worker.report(false).cases[box.plan->service_paths[0].counter].packets, 44U);

  box.worker.set_watch(watch_on_all(5 * SECOND));
  EXPECT_EQ(orders_of(box, elements::INVALIDATE).size(), 1U);
  EXPECT_TRUE(box.worker.end_session(flow_from(UDP)));
  EXPECT_EQ(orders_of(box, elements::WITHDRAW).size(), 1U);
}

// Between the gateways 10 and 11, for the hosts 1 and 2. It is on port LAN.
proto::Plan with_tunnel(bool is_near_host_1) {
  proto::Plan plan = chain({});
  proto::Tunnel& tunnel = *plan.add_tunnels();
  const auto fill = [](proto::Address& address, uint64_t number) {
    address.set_family(FAMILY_IPV4);
    address.set_high(host(number).high);
  };
  const auto only = [](proto::Intervals& intervals, uint64_t number) {
    for (const uint64_t half : {host(number).high, uint64_t{0}, host(number).high, uint64_t{0}}) {
      intervals.add_halves(half);
    }
  };
  const auto key = [](proto::Tunnel::Association& association, uint32_t spi) {
    association.set_identity(spi);
    association.set_name(spi);
    association.set_spi(spi);
    association.set_suite(elements::AES_GCM);
    association.set_cipher_key(std::string(16, static_cast<char>(spi)));
  };
  const uint32_t own = is_near_host_1 ? 0 : 1;
  fill(*tunnel.mutable_local(), 10 + own);
  fill(*tunnel.mutable_peer(), 11 - own);
  proto::Selector& selector = *tunnel.add_selectors();
  selector.set_family(FAMILY_IPV4);
  only(*selector.mutable_near(), 1 + own);
  only(*selector.mutable_far(), 2 - own);
  key(*tunnel.mutable_outgoing(), 300 + own);
  key(*tunnel.add_incoming(), 301 - own);
  tunnel.set_has_window(true);
  return plan;
}

TEST(TunnelInput, OpensWhatThePeerSealedAndNothingElse) {
  Ports peer(plan_from(with_tunnel(true)));
  const Frame inner = frame_for(flow_from(UDP), "secret");
  peer.output.send(peer.packet_of(inner, WAN), LAN);
  const Frame sealed = peer.take_sent().at(0).frame;
  Frame damaged = sealed;
  damaged.back() ^= 1U;

  Parts parts(with_tunnel(false));
  TunnelInput tunnels(parts.state, parts);
  for (const Frame& frame : {damaged, sealed, sealed, inner}) {
    Transit transit = parts.transit_of(frame);
    EXPECT_FALSE(tunnels.passes(transit));
  }
  ASSERT_EQ(parts.redirected.size(), 1U);
  EXPECT_EQ(parts.redirected[0].first, inner);
  EXPECT_EQ(parts.redirected[0].second.association, 300);
  for (const Drop reason : {Drop::ipsec_invalid, Drop::ipsec_replay, Drop::ipsec_policy}) {
    EXPECT_EQ(parts.dropped(reason), 1U);
  }
  Transit other = parts.transit_of(frame_for(answer_to(flow_from(UDP)), "open"));
  EXPECT_TRUE(tunnels.passes(other));
  Buffers::release(other.packet);
}

}  // namespace
}  // namespace p4chain::rig
