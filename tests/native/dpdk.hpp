// DPDK starts once in a process, so all tests share it.
#pragma once

#include "packet/buffers.hpp"
#include "switch/environment.hpp"

namespace p4chain {

inline const Buffers& test_buffers() {
  static const Buffers buffers = [] {
    start_dpdk({"test", "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "256",
                "--log-level=*:error"});
    return Buffers(3, 4096);
  }();
  return buffers;
}

}  // namespace p4chain
