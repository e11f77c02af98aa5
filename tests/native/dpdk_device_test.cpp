#include <gtest/gtest.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_mempool.h>

#include <filesystem>
#include <fstream>

#include "dpdk.hpp"
#include "io/dpdk_drivers.hpp"

namespace p4chain {
namespace {

class Pools : public testing::Test {
 protected:
  static constexpr unsigned CORES = 2, SMALL = 512, LARGE = 2048 + (128 * CORES);

  static void SetUpTestSuite() { test_buffers(); }

  Buffers buffers{CORES, SMALL};
};

TEST_F(Pools, HoldAllRingsOfFourPortsOnEightCores) {
  const Rings port{
      .largest_received = 1526, .largest_sent = 1526, .receiving = 8192, .sending = 8192};
  buffers.make_room(std::vector(4, port));
  EXPECT_EQ(buffers.pool_to_receive(port), buffers.pool_for(64));
  EXPECT_EQ(buffers.pool_for(64)->size, SMALL + 65536);
  EXPECT_EQ(buffers.pool_for(9000)->size, LARGE);
}

TEST_F(Pools, AllowForBuffersInTheSendRingsOfOtherNodesAndSizes) {
  const Rings jumbo{
      .node = 0, .largest_received = 9026, .largest_sent = 9026, .receiving = 1000, .sending = 100};
  const Rings far{
      .node = 1, .largest_received = 1526, .largest_sent = 1526, .receiving = 2000, .sending = 10};
  buffers.make_room(std::array{jumbo, far});
  EXPECT_EQ(buffers.pool_to_receive(jumbo)->socket_id, 0);
  EXPECT_EQ(buffers.pool_to_receive(jumbo)->size, LARGE + 1110);
  EXPECT_EQ(buffers.pool_to_receive(far)->size, SMALL + 2110);
  EXPECT_EQ(buffers.pool_for(64)->size, SMALL + 110);
}

TEST_F(Pools, AllowForFramesThatWaitToBeCut) {
  const Rings port{.largest_received = 1526, .largest_sent = 10'000, .sending = 4096};
  buffers.make_room({&port, 1});
  EXPECT_EQ(buffers.pool_for(10'000)->size, LARGE + 4096);
}

TEST_F(Pools, AnOutgrownOneLastsWhileItsBuffersAreInUse) {
  Packet packet{};
  ASSERT_TRUE(buffers.fill(packet, std::vector<uint8_t>(64, 7)));
  const Rings port{.receiving = 1024};
  buffers.make_room({&port, 1});
  EXPECT_EQ(std::ranges::count(bytes_of(packet), 7), 64);
  Buffers::release(packet);
}

TEST_F(Pools, DoNotGrowForDevicesThatHoldNoBuffers) {
  const DpdkSettings null{.arguments = "net_null_pools", .cores = CORES, .mtu = 9000};
  const auto devices = open_dpdk_devices({&null, 1}, buffers);
  EXPECT_EQ(buffers.pool_for(64)->size, SMALL);
  EXPECT_EQ(buffers.pool_for(9000)->size, LARGE);
}

// A ring device keeps what it is sent, as a NIC does until it needs the descriptors again.
TEST_F(Pools, OutlastFullSendRingsOfJumboFrames) {
  const auto devices = open_dpdk_devices(
      std::array{DpdkSettings{.arguments = "net_ring_a", .cores = CORES, .mtu = 9000},
                 DpdkSettings{.arguments = "net_ring_b", .cores = CORES, .mtu = 9000}},
      buffers);
  const std::vector<uint8_t> frame(9014);
  unsigned held = 0;
  for (const auto& device : devices) {
    for (unsigned core = 0; core < CORES; ++core) {
      for (size_t sent = 1; sent != 0; held += static_cast<unsigned>(sent)) {
        Packet packet{};
        ASSERT_TRUE(buffers.fill(packet, frame)) << "after " << held;
        sent = device->send(core, {&packet, 1});
      }
    }
  }
  EXPECT_GT(held, LARGE);
  EXPECT_GE(rte_mempool_avail_count(buffers.pool_for(9014)), LARGE);
}

TEST_F(Pools, ADeviceTellsOfTheBuffersThatItLacked) {
  const std::string capture = testing::TempDir() + "lacking" + std::to_string(getpid()) + ".pcap";
  // A file header, and one Ethernet frame of 60 zeros.
  const std::array<uint32_t, 25> words{0xA1B2'C3D4, 0x4'0002, 0, 0, 65535, 1, 0, 0, 60, 60};
  std::ofstream(capture).write(reinterpret_cast<const char*>(words.data()), sizeof words);
  const DpdkSettings pcap{.arguments = "net_pcap_lacking,rx_pcap=" + capture, .cores = 1};
  const auto devices = open_dpdk_devices({&pcap, 1}, buffers);
  std::filesystem::remove(capture);
  for (Packet packet{}; buffers.fill(packet, std::array<uint8_t, 60>{});) {
  }
  std::array<Packet, 1> packets{};
  EXPECT_EQ(devices[0]->receive(0, packets), 0U);
  EXPECT_EQ(devices[0]->errors().rx_nombuf, 1U);
}

TEST(DpdkDevice, OpensOnceAtATimeThoughDpdkHasProbedIt) {
  test_buffers();
  const DpdkSettings settings{.arguments = "net_null_probed", .cores = 1};
  ASSERT_EQ(rte_dev_probe("net_null_probed"), 0);
  auto device = open_test_device(settings);
  EXPECT_THROW(open_test_device(settings), std::system_error);
  EXPECT_TRUE(device->is_up());
  device.reset();
  EXPECT_TRUE(open_test_device(settings)->is_up());
}

TEST(DpdkDevice, AsksForTheHashOfTcpAndUdp) {
  const auto device = open_test_device({.arguments = "net_null_hashed", .cores = 2});
  uint16_t id = 0;
  ASSERT_EQ(rte_eth_dev_get_port_by_name("net_null_hashed", &id), 0);
  rte_eth_conf settings{};  // NOLINT(bugprone-invalid-enum-default-initialization)
  ASSERT_EQ(rte_eth_dev_conf_get(id, &settings), 0);
  // The i40e driver hashes only the kinds that are named, and RTE_ETH_RSS_IP names neither of
  // these.
  const uint64_t wanted = RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;
  EXPECT_EQ(settings.rx_adv_conf.rss_conf.rss_hf & wanted, wanted);
}

TEST(DpdkDevice, IsDownWhileItsLinkIs) {
  const auto device = open_test_device({.arguments = "net_ring_link", .cores = 1});
  uint16_t id = 0;
  ASSERT_EQ(rte_eth_dev_get_port_by_name("net_ring_link", &id), 0);
  EXPECT_TRUE(device->is_up());
  ASSERT_EQ(rte_eth_dev_set_link_down(id), 0);
  EXPECT_FALSE(device->is_up());
}

TEST(DpdkDrivers, AreKnownByTheNamesThatTheyReport) {
  for (const char* name : {"mlx5_pci", "mlx5_auxiliary", "net_ena"}) {
    EXPECT_TRUE(dpdk_driver(name).needs_mtu_call) << name;
  }
  EXPECT_FALSE(dpdk_driver("net_ena").sums);
  // There the call would change the MTU of a Linux interface.
  EXPECT_FALSE(dpdk_driver("net_af_packet").needs_mtu_call);
  EXPECT_TRUE(dpdk_driver("net_enic").sums);
}

}  // namespace
}  // namespace p4chain
