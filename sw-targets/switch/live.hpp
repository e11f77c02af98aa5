// Runs the cores on real devices.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <thread>

#include "switch/core.hpp"
#include "switch/environment.hpp"

namespace p4chain {

class Live {
 public:
  // Opens the devices, and gives each port its device's MAC address and MTU. Behind a switch,
  // the one device is the uplink.
  Live(const nlohmann::json& devices, Fabric& fabric);
  ~Live();
  Live(const Live&) = delete;
  Live& operator=(const Live&) = delete;

  // `descriptor` is the TAP device that stands for the port in the kernel.
  void attach_kernel(uint8_t port, int descriptor);
  void start();
  [[nodiscard]] uint64_t missed() const;

 private:
  struct Source {
    Device* device;
    unsigned queue;
    bool is_kernel;
    uint8_t untagged_port;  // NO_PORT if every port on the device has a VLAN
    std::vector<uint8_t> tagged_ports;
  };

  void run(unsigned core, const std::stop_token& stop);
  size_t poll(Core& core, const Source& source, uint64_t now) const;
  [[nodiscard]] Drop assign_port(const Source& source, Packet& packet) const;

  Fabric& fabric_;
  const Topology& topology_;
  Clock clock_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<Source> sources_;
  std::vector<std::jthread> threads_;
};

}  // namespace p4chain
