// Where DPDK's drivers differ in ways that they do not report.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace p4chain {

struct DpdkDriver {
  std::string_view name{};  // how its name starts
  // The buffers that it holds for each descriptor of a queue.
  unsigned receiving = 1, sending = 1;
  // Whether its offloads serve, if it offers them.
  bool sums = true, cuts = true;
  // Whether it wants an IPv4 header's checksum to be zero in a frame that it cuts.
  bool cuts_unsummed = true;
  bool changes_rss_table = true;
  uint16_t most_queues = UINT16_MAX;  // in each direction
  bool needs_power_of_two = false;    // of receive queues
  bool pairs_queues = false;          // so that each send queue brings a receive queue
  bool needs_mtu_call = false;        // since it never passes the configured MTU on to the device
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
      {.name = "net_vmxnet3", .receiving = 2, .needs_power_of_two = true},
      // It offers two queues, but the older cards have one, and the others one context for
      // offloads.
      {.name = "net_e1000_em", .most_queues = 1},
      // Its host checks a frame's IPv4 header before it cuts the frame.
      {.name = "net_virtio", .cuts_unsummed = false, .pairs_queues = true},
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
