// Runs the cores on real devices.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <thread>

#include "ports/uplinks.hpp"
#include "switch/core.hpp"
#include "switch/environment.hpp"

namespace p4chain {

class Live {
 public:
  // Opens the devices, and gives each port its device's MAC address and MTU. Behind a switch,
  // the devices are the uplinks.
  Live(const nlohmann::json& devices, Fabric& fabric);
  ~Live();
  Live(const Live&) = delete;
  Live& operator=(const Live&) = delete;

  // These two are called while the cores are paused.
  void attach_kernel(uint8_t port, int descriptor);
  // Only cores that have buckets poll, so the others sleep.
  void deal_sources();

  void start();
  [[nodiscard]] uint64_t missed() const;
  [[nodiscard]] uint64_t now() const { return clock_.now(); }
  using Sockets = std::vector<std::pair<std::string, std::vector<int>>>;
  [[nodiscard]] const Sockets& xdp_sockets() const { return xdp_sockets_; }
  [[nodiscard]] uint32_t uplinks() const { return uplink_count_; }

 private:
  struct Source {
    Device* device;
    unsigned queue;
    bool is_kernel;
    uint8_t untagged_port;  // NO_PORT if every port on the device has a VLAN
    std::vector<uint8_t> tagged_ports;
    uint32_t link = 0;              // an uplink's, counted from 1
    bool is_rarely_polled = false;  // since even an empty poll is a system call
  };

  struct Duties {
    std::vector<Source> sources;
    std::vector<int> descriptors;
    bool may_sleep = true;
    uint64_t version = 0;
  };

  Device& open(const nlohmann::json& description);
  [[nodiscard]] Block block_of(const Source& source) const;
  [[nodiscard]] std::vector<unsigned> pollers_of(const Block& block) const;
  void run(unsigned core, const std::stop_token& stop);
  size_t poll_all(Core& core, std::span<const Source> sources, uint64_t now, bool with_rare) const;
  size_t poll(Core& core, const Source& source, uint64_t now) const;
  [[nodiscard]] Drop assign_port(const Source& source, Packet& packet) const;

  Fabric& fabric_;
  const Topology& topology_;
  Clock clock_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::unique_ptr<Uplinks> uplinks_;  // if there are several
  uint32_t uplink_count_ = 0;
  Sockets xdp_sockets_;
  std::vector<Source> sources_;
  std::vector<Duties> duties_;  // by core
  std::vector<std::jthread> threads_;
};

}  // namespace p4chain
