// DPDK's process-wide set-up, and the threads that run cores.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "packet/buffers.hpp"

namespace p4chain {

// Once in a process.
void start_dpdk(std::vector<std::string> arguments);

// Pins the thread to a CPU of its own if the process has enough of them. The CPUs of the NUMA node
// go first.
std::jthread start_core_thread(unsigned core, unsigned cores,
                               std::function<void(const std::stop_token&)> run,
                               int numa_node = Rings::ANY_NODE);

// Nanoseconds since 1970, from the processor's counter, so never going back.
class Clock {
 public:
  Clock();
  [[nodiscard]] uint64_t now() const;
  // Puts all clocks of the process forward. Tests of timeouts cannot wait for hours.
  static void skip(uint64_t nanoseconds) { skipped_ += nanoseconds; }

 private:
  static inline std::atomic<uint64_t> skipped_ = 0;
  uint64_t start_time_;
  uint64_t start_cycles_;
  uint64_t scale_;  // nanoseconds per 2^32 cycles
};

}  // namespace p4chain
