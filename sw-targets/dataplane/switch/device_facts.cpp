#include "switch/device_facts.hpp"

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_memory.h>
#include <rte_version.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace p4chain {
namespace {

std::vector<std::string> offload_names(uint64_t offloads, const char* (*name_of)(uint64_t)) {
  std::vector<std::string> names;
  for (; offloads != 0; offloads &= offloads - 1) {
    names.emplace_back(name_of(offloads & -offloads));
  }
  return names;
}

std::vector<std::string> rss_names(uint64_t types) {
  static constexpr auto NAMES = std::to_array<std::pair<uint64_t, const char*>>({
      {RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_OTHER, "ip4"},
      {RTE_ETH_RSS_NONFRAG_IPV4_TCP, "tcp4"},
      {RTE_ETH_RSS_NONFRAG_IPV4_UDP, "udp4"},
      {RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_NONFRAG_IPV6_OTHER, "ip6"},
      {RTE_ETH_RSS_NONFRAG_IPV6_TCP, "tcp6"},
      {RTE_ETH_RSS_NONFRAG_IPV6_UDP, "udp6"},
  });
  std::vector<std::string> names;
  for (const auto& [bits, name] : NAMES) {
    if ((types & bits) != 0) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace

DeviceFacts device_facts(Device& device) {
  const Offloads offloads = device.offloads();
  const DeviceErrors errors = device.errors();
  return {{"queues", device.queues()},       {"has_rss_key", device.rss_key() != nullptr ? 1U : 0U},
          {"sums", offloads.sums ? 1U : 0U}, {"largest_to_cut", offloads.largest},
          {"missed", device.missed()},       {"rx_errors", errors.rx_errors},
          {"tx_errors", errors.tx_errors},   {"rx_nombuf", errors.rx_nombuf}};
}

DeviceFacts dpdk_facts(const std::string& name) {
  uint16_t id = 0;
  rte_eth_dev_info info{};
  rte_eth_conf settings{};  // NOLINT(bugprone-invalid-enum-default-initialization)
  if (rte_eth_dev_get_port_by_name(name.c_str(), &id) != 0 ||
      rte_eth_dev_info_get(id, &info) != 0 || rte_eth_dev_conf_get(id, &settings) != 0) {
    throw std::runtime_error("DPDK cannot query " + name);
  }
  // A driver that lacks one of these calls leaves zeros.
  std::array<char, 128> firmware{};
  rte_eth_link link{};
  rte_eth_rxq_info input{};
  rte_eth_txq_info output{};
  std::ignore = rte_eth_dev_fw_version_get(id, firmware.data(), firmware.size() - 1);
  std::ignore = rte_eth_link_get_nowait(id, &link);
  std::ignore = rte_eth_rx_queue_info_get(id, 0, &input);
  std::ignore = rte_eth_tx_queue_info_get(id, 0, &output);
  const uint32_t largest = info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
  const bool has_huge_pages = rte_eal_has_hugepages() != 0;
  return {{"driver", info.driver_name},
          {"firmware", firmware.data()},
          {"speed", link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN ? link.link_speed : 0U},
          {"min_mtu", info.min_mtu},
          {"max_mtu", std::min<uint32_t>(info.max_mtu, largest)},
          {"max_rx_queues", info.max_rx_queues},
          {"max_tx_queues", info.max_tx_queues},
          {"tx_queues", info.nb_tx_queues},
          {"max_rx_ring", info.rx_desc_lim.nb_max},
          {"max_tx_ring", info.tx_desc_lim.nb_max},
          {"rx_ring", input.nb_desc},
          {"tx_ring", output.nb_desc},
          {"rss_entries", info.reta_size},
          {"rss_offered", rss_names(info.flow_type_rss_offloads)},
          {"rss", rss_names(settings.rx_adv_conf.rss_conf.rss_hf)},
          {"rx_offloads", offload_names(info.rx_offload_capa, rte_eth_dev_rx_offload_name)},
          {"tx_offloads", offload_names(info.tx_offload_capa, rte_eth_dev_tx_offload_name)},
          {"iova", rte_eal_iova_mode() == RTE_IOVA_PA ? "physical" : "virtual"},
          {"huge_page_bytes", has_huge_pages ? rte_eal_get_physmem_size() : 0}};
}

std::string dpdk_version() { return rte_version(); }

}  // namespace p4chain
