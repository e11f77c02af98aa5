// No virtual device steers by MAC address, so this file stands in for a driver's flow rules.
#include <gtest/gtest.h>
#include <rte_flow.h>

#include <map>

#include "dpdk.hpp"
#include "io/device.hpp"
#include "packet/flow.hpp"

namespace {

std::map<uint64_t, unsigned> queue_by_mac;
size_t room_for_rules = 0;

}  // namespace

rte_flow* rte_flow_create(uint16_t /*port_id*/, const rte_flow_attr* attr,
                          const rte_flow_item* pattern, const rte_flow_action* actions,
                          rte_flow_error* /*error*/) {
  const auto* wanted = static_cast<const rte_flow_item_eth*>(pattern[0].spec);
  const auto* mask = static_cast<const rte_flow_item_eth*>(pattern[0].mask);
  EXPECT_TRUE(attr->ingress && pattern[0].type == RTE_FLOW_ITEM_TYPE_ETH &&
              pattern[1].type == RTE_FLOW_ITEM_TYPE_END &&
              actions[0].type == RTE_FLOW_ACTION_TYPE_QUEUE &&
              actions[1].type == RTE_FLOW_ACTION_TYPE_END);
  EXPECT_EQ(p4chain::load<6>(mask->hdr.dst_addr.addr_bytes), 0xFFFF'FFFF'FFFFU);
  EXPECT_EQ(p4chain::load<6>(mask->hdr.src_addr.addr_bytes), 0U);
  EXPECT_EQ(rte_be_to_cpu_16(wanted->hdr.ether_type), 0x894F);
  EXPECT_EQ(mask->hdr.ether_type, 0xFFFF);
  if (queue_by_mac.size() == room_for_rules) {
    return nullptr;
  }
  queue_by_mac[p4chain::load<6>(wanted->hdr.dst_addr.addr_bytes)] =
      static_cast<const rte_flow_action_queue*>(actions[0].conf)->index;
  return reinterpret_cast<rte_flow*>(&queue_by_mac);
}

int rte_flow_flush(uint16_t /*port_id*/, rte_flow_error* /*error*/) {
  queue_by_mac.clear();
  return 0;
}

namespace p4chain {
namespace {

constexpr uint64_t FIRST_MAC = 0x0270'3500'0A00;

TEST(Uplink, GivesEachCoreItsQueueOrFallsBackToOneQueue) {
  const auto open = [&](size_t room) {
    queue_by_mac.clear();
    room_for_rules = room;
    return open_test_device({.arguments = "net_null0", .cores = 3, .first_mac = FIRST_MAC});
  };
  auto device = open(3);
  EXPECT_TRUE(device->steers_by_mac());
  EXPECT_EQ(device->queues(), 3U);
  const std::map<uint64_t, unsigned> wanted{{FIRST_MAC, 0}, {FIRST_MAC + 1, 1}, {FIRST_MAC + 2, 2}};
  EXPECT_EQ(queue_by_mac, wanted);

  device.reset();
  device = open(2);
  EXPECT_FALSE(device->steers_by_mac());
  EXPECT_EQ(device->queues(), 1U);
  EXPECT_TRUE(queue_by_mac.empty());
}

}  // namespace
}  // namespace p4chain
