// Runs the cores on real devices.
#pragma once

#include <map>
#include <thread>

#include "io/uplinks.hpp"
#include "switch/core.hpp"
#include "switch/environment.hpp"
#include "switch/overflow.hpp"
#include "switch/rss_steering.hpp"

namespace p4chain::proto {
class Device;
class Setup;
}  // namespace p4chain::proto

namespace p4chain {

// What a receive queue has brought.
struct QueueReport {
  unsigned core;
  uint64_t packets;
};

class Live {
 public:
  // Behind a switch, the devices are the uplinks. One that `is_detached` waits for `attach`.
  Live(const proto::Setup& setup, CoreCommons& commons, Buffers& buffers);
  ~Live();
  Live(const Live&) = delete;
  Live& operator=(const Live&) = delete;

  // Any but a DPDK device. It can take seconds, so the cores go on meanwhile.
  [[nodiscard]] std::unique_ptr<Device> open(const proto::Device& description) const;

  // These three are called while the cores are paused. The first gives each port its device's MAC
  // address and MTU; with no device, the ports are down.
  void attach(const std::string& name, std::unique_ptr<Device> device);
  // `input` gives what the kernel sends by the port, and takes its packets if there is no `output`.
  void attach_kernel(uint8_t port, std::unique_ptr<Device> input, std::unique_ptr<Device> output);
  // Only cores that have buckets poll, so the others sleep.
  void assign_sources();

  // In the order in which the cores take the queues, and since the last call.
  std::vector<QueueReport> report_queues();
  // Takes in the latest samples, and gives whether an indirection table should change for them.
  bool review_rss();
  // While the cores are paused.
  void update_rss();
  // The fewest that a device has, or 0; see RssKey.
  [[nodiscard]] unsigned rss_groups() const;

  void start();
  [[nodiscard]] uint64_t missed() const;
  [[nodiscard]] DeviceErrors errors() const;
  [[nodiscard]] uint64_t now() const { return clock_.now(); }
  [[nodiscard]] std::vector<int> descriptors(const std::string& name) const;
  [[nodiscard]] bool is_up(const std::string& name) const;
  [[nodiscard]] uint32_t uplinks() const { return uplink_count_; }

 private:
  struct alignas(64) Arrivals {
    std::atomic<uint64_t> packets = 0;  // only its poller writes it
    uint64_t reported = 0;
    Overflow overflow;
  };

  struct Source {
    Device* device;
    unsigned queue;
    bool is_kernel;
    uint8_t untagged_port;  // NO_PORT if every port on the device has a VLAN
    std::vector<uint8_t> tagged_ports;
    uint32_t link = 0;              // an uplink's, counted from 1
    bool is_rarely_polled = false;  // since even an empty poll is a system call
    RssSteering* rss = nullptr;
    std::shared_ptr<Arrivals> arrivals{};
    unsigned core = 0;
  };

  // A device of the plan, which can be taken away and opened again.
  struct Slot {
    std::unique_ptr<Device> device{};
    Source source;                                  // with no device or queue
    std::vector<std::pair<uint8_t, bool>> ports{};  // and whether each keeps the plan's MAC address
    std::unique_ptr<RssSteering> rss{};
  };

  struct KernelDevices {
    std::unique_ptr<Device> input, output;
  };

  struct Duties {
    std::vector<Source> sources;
    std::vector<int> descriptors;
    bool may_sleep = true;
    uint64_t version = 0;
  };

  [[nodiscard]] std::vector<DpdkSettings> dpdk_settings(const proto::Setup& setup) const;
  void add_slot(const proto::Device& description);
  [[nodiscard]] Block block_of(const Source& source) const;
  [[nodiscard]] std::vector<unsigned> pollers_of(const Block& block) const;
  [[nodiscard]] CoreSet keepers_of(const Block& block) const;
  void find_peers();
  // The one with most of the devices.
  [[nodiscard]] int numa_node() const;
  [[nodiscard]] std::vector<uint16_t> wanted_rss_table(const Slot& slot) const;
  void run(unsigned core, const std::stop_token& stop);
  size_t poll_all(Core& core, std::span<const Source> sources, uint64_t now, bool with_rare,
                  bool is_held_up) const;
  size_t poll(Core& core, const Source& source, uint64_t now) const;
  [[nodiscard]] Drop assign_port(const Source& source, Packet& packet) const;

  CoreCommons& commons_;
  const Topology& topology_;
  Clock clock_;
  std::map<std::string, Slot> slots_;
  std::vector<KernelDevices> kernel_devices_;  // by port
  uint64_t missed_by_closed_ = 0;
  std::unique_ptr<Uplinks> uplinks_;  // if there are several
  uint32_t uplink_count_ = 0;
  std::vector<Source> sources_;
  std::vector<Duties> duties_;  // by core
  std::vector<std::jthread> threads_;
};

}  // namespace p4chain
