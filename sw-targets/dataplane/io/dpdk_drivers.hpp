// Where DPDK's drivers differ in ways that they do not report.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace p4chain {

struct DpdkDriver {
  std::string_view name{};  // how its name starts
  // The buffers that it holds for each descriptor of a queue.
  unsigned receiving = 1, sending = 1;
  // Whether its offloads serve, if it offers them.
  bool sums = true, cuts = true;
  bool changes_rss_table = true;
  bool needs_mtu_call = false;  // since it never passes the configured MTU on to the device
};

inline DpdkDriver dpdk_driver(std::string_view name) {
  static constexpr auto KNOWN = std::to_array<DpdkDriver>({
      {.name = "net_null", .receiving = 0, .sending = 0},
      {.name = "net_pcap", .receiving = 0, .sending = 0},
      {.name = "net_af_packet", .receiving = 0, .sending = 0},
      {.name = "net_memif", .receiving = 0, .sending = 0},
      // It offers to cut, but refuses IPv6, and segments as large as its MTU.
      {.name = "net_tap", .sending = 0, .cuts = false},
      // Its fill and completion rings have 2,048 places, whatever it is asked for.
      {.name = "net_af_xdp", .receiving = 2, .sending = 2},
      // A receive queue has two rings.
      {.name = "net_vmxnet3", .receiving = 2},
      // It renews all of its flow rules for each change of the table.
      {.name = "mlx5", .changes_rss_table = false, .needs_mtu_call = true},
      // It never cuts IPv6, and offers TCP checksums though it may have them only for IPv4.
      {.name = "net_ena", .sums = false, .needs_mtu_call = true},
  });
  const auto* found = std::ranges::find_if(
      KNOWN, [&](const DpdkDriver& driver) { return name.starts_with(driver.name); });
  return found != KNOWN.end() ? *found : DpdkDriver{};
}

}  // namespace p4chain
