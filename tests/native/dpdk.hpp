// DPDK starts once in a process, so all tests share it.
#pragma once

#include "io/device.hpp"
#include "packet/buffers.hpp"
#include "switch/environment.hpp"

namespace p4chain {

inline Buffers& test_buffers() {
  static Buffers buffers = [] {
    start_dpdk({"test", "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "1024",
                "--log-level=*:error"});
    return Buffers(3, 4096);
  }();
  return buffers;
}

inline std::unique_ptr<Device> open_test_device(const DpdkSettings& settings) {
  return std::move(open_dpdk_devices({&settings, 1}, test_buffers()).front());
}

}  // namespace p4chain
