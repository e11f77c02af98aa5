// Sessions that go to another plan, another server or a standby.
#include "rig.hpp"

namespace p4chain::rig {
namespace {

TEST(PlanChange, MovesASessionWithItsStateWhenItIsSoughtOrSwept) {
  Parts parts(chain({"counter"}));
  store_state(parts.state.record(parts.open(flow_from(UDP, 1))).block(), Tally{.packets = 7});
  parts.open(flow_from(UDP, 2));
  PlanChange change(parts.state);
  change.begin(parts.adopt(plan_from(chain({"replace", "counter"}), parts.plan.get())));
  const Sessions::Ref ref = change.find(flow_from(UDP, 1));
  ASSERT_NE(ref, Sessions::NONE);
  EXPECT_EQ(load_state<Tally>(parts.state.record(ref).block()).packets, 7U);
  EXPECT_TRUE(parts.state.record(ref).has_streams);
  EXPECT_EQ(parts.state.sessions->size(), 1U);
  EXPECT_TRUE(change.sweep(UINT32_MAX));
  EXPECT_EQ(parts.state.sessions->size(), 2U);
  EXPECT_FALSE(change.sweep(UINT32_MAX));
}

TEST(PlanChange, EndsASessionThatTheNewPlanRefusesOrWouldTranslate) {
  for (const std::string kind : {"counter", "denier", "nat"}) {
    proto::Plan next = chain({kind});
    next.mutable_service_paths(0)->set_is_replicated(true);
    Parts parts(chain({}));
    parts.open(flow_from(UDP));
    PlanChange change(parts.state);
    change.begin(parts.adopt(plan_from(next, parts.plan.get())));
    const bool goes_on = kind == "counter";
    EXPECT_EQ(change.find(flow_from(UDP)) != Sessions::NONE, goes_on) << kind;
    EXPECT_EQ(parts.endings,
              std::vector{goes_on ? Sessions::Ending::moved : Sessions::Ending::over});
  }
}

// By way of the bytes that go between servers.
void move_bucket(Box& from, Box& to) {
  std::string bytes;
  from.bucket_map.keepers[0] = ELSEWHERE;
  stream::Archive::writing(bytes, from.now)(from.worker.give_up(BucketSet(1), true).at(0));
  BucketState bucket_state;
  stream::Archive::reading(bytes, to.now)(bucket_state);
  to.worker.migration().take_in(bucket_state);
}

TEST(Migration, KeepsTheNatPortAndTheCountsUnderTheSamePlanOrAnother) {
  for (const proto::Plan& plan : {chain({"counter", "nat"}), chain({"nat", "counter"})}) {
    Box from(chain({"counter", "nat"}));
    Box to(plan);
    const Flow left = from.send(flow_from(UDP), "a").at(0).flow;
    move_bucket(from, to);
    EXPECT_EQ(from.worker.sessions(), 0U);
    EXPECT_EQ(to.send(answer_to(left), "b").at(0).flow, answer_to(flow_from(UDP), LAN));
    EXPECT_EQ(to.counted(), 2U);
  }
}

TEST(Migration, CarriesAStreamInTheMiddleOfAMatch) {
  Box from(chain({"replace"}));
  Box to(chain({"replace"}));
  const Flow flow = flow_from(TCP);
  from.connect(flow);
  EXPECT_EQ(payloads_by(WAN, from.send(flow, "a ca", {.seq = 1, .ack = 1, .flags = ACK})), "a ");
  move_bucket(from, to);
  EXPECT_EQ(payloads_by(WAN, to.send(flow, "t!", {.seq = 5, .ack = 1, .flags = ACK})), "tiger!");
}

TEST(Migration, LeavesAProxyWhereItIsAndRelaysItsPackets) {
  Box from(behind_switch(chain({"echo"})));
  Box to(behind_switch(chain({"echo"}), OTHER_SERVER));
  const uint32_t next = from.connect_to_service(flow_from(TCP));
  move_bucket(from, to);
  EXPECT_EQ(from.worker.migration().count_pinned(), 1U);
  EXPECT_TRUE(to.send(flow_from(TCP), "hello", {.seq = 1, .ack = next, .flags = ACK}).empty());
  const std::string relayed = to.take_relayed().at(0);
  Packet packet = from.packet_of({relayed.begin() + sizeof(PeerHead), relayed.end()}, LAN);
  attach(packet, {.port = LAN, .bucket = 0, .is_pinned = true});
  from.worker.process({&packet, 1});
  EXPECT_EQ(payloads_by(LAN, from.take_sent()), "hello");
}

proto::Plan replicated(proto::Plan plan) {
  plan.mutable_service_paths(0)->set_is_replicated(true);
  return behind_switch(std::move(plan));
}

// Gives how many copies the standby then has.
size_t deliver(Ports& from, Replicas& standby) {
  BucketMap bucket_map;
  bucket_map.servers[0] = OWN_SERVER;
  for (const std::string& frame : from.take_relayed()) {
    standby.take(frame.substr(sizeof(PeerHead)), OWN_SERVER, bucket_map, 64, 0);
  }
  return standby.size();
}

TEST(Replication, TellsOfEachChangeAndMakesUpForLostFrames) {
  Parts parts(replicated(chain({"counter"})));
  parts.bucket_map.standbys[0] = OTHER_SERVER;
  Replication replication(parts.state);
  Replicas standby(0);
  const Sessions::Ref ref = parts.open(flow_from(UDP, 1));
  EXPECT_TRUE(replication.has_news());
  replication.send_news();
  EXPECT_FALSE(replication.has_news());
  EXPECT_EQ(deliver(parts, standby), 1U);

  parts.open(flow_from(UDP, 2));
  replication.send_news();
  EXPECT_EQ(parts.take_relayed().size(), 1U);
  parts.state.now = 10 * SECOND;
  replication.refresh();
  replication.send_news();
  EXPECT_EQ(deliver(parts, standby), 2U);

  replication.note_end(parts.state.sessions->session(ref));
  replication.send_news();
  EXPECT_EQ(deliver(parts, standby), 1U);
}

TEST(Replication, TheStandbyKeepsItsCopyOfASessionThatMovesButNotOfOneThatEnds) {
  Box box(replicated(chain({"nat"})));
  box.bucket_map.standbys[0] = OTHER_SERVER;
  Replicas standby(0);
  box.send(flow_from(UDP, 1), "a");
  box.send(flow_from(UDP, 2), "a");
  box.worker.end_session(flow_from(UDP, 1));
  box.worker.give_up(BucketSet(1), true);
  box.worker.flush();
  EXPECT_EQ(deliver(box, standby), 1U);
  EXPECT_EQ(standby.promote(0, 0).snapshots.at(0).session.flows[FORWARD], flow_from(UDP, 2));
}

}  // namespace
}  // namespace p4chain::rig
