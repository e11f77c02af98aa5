#include "switch/environment.hpp"

#include <pthread.h>
#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "base/token_bucket.hpp"

namespace p4chain {
namespace {

bool is_on_node(size_t cpu, int numa_node) {
  std::error_code unknown;
  return std::filesystem::exists(
      "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/node" + std::to_string(numa_node),
      unknown);
}

// From the last CPU down, since interrupts and other programs favour the first.
void pin_to_cpu(unsigned core, unsigned cores, int numa_node) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      std::cmp_less(CPU_COUNT(&allowed), cores)) {
    return;
  }
  std::vector<size_t> cpus;
  for (size_t cpu = CPU_SETSIZE; cpu-- != 0;) {
    if (CPU_ISSET(cpu, &allowed)) {
      cpus.push_back(cpu);
    }
  }
  std::ranges::stable_partition(cpus, [&](size_t cpu) { return is_on_node(cpu, numa_node); });
  CPU_ZERO(&allowed);
  CPU_SET(cpus[core], &allowed);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

void start_dpdk(std::vector<std::string> arguments) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size());
  for (std::string& argument : arguments) {
    pointers.push_back(argument.data());
  }
  // DPDK pins its caller, and every later thread would inherit that.
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  if (rte_eal_init(static_cast<int>(pointers.size()), pointers.data()) < 0) {
    throw std::runtime_error(std::string("DPDK does not start: ") + rte_strerror(rte_errno));
  }
  sched_setaffinity(0, sizeof allowed, &allowed);
}

std::jthread start_core_thread(unsigned core, unsigned cores,
                               std::function<void(const std::stop_token&)> run, int numa_node) {
  return std::jthread([core, cores, numa_node, run = std::move(run)](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), ("p4chain-core" + std::to_string(core)).c_str());
    pin_to_cpu(core, cores, numa_node);
    rte_thread_register();  // gives the thread its own cache of buffers
    run(stop);
    rte_thread_unregister();
  });
}

Clock::Clock()
    : start_time_(static_cast<uint64_t>(
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count())),
      start_cycles_(rte_rdtsc()),
      scale_((SECOND << 32U) / rte_get_tsc_hz()) {}

uint64_t Clock::now() const {
  return start_time_ + skipped_.load(std::memory_order_relaxed) +
         static_cast<uint64_t>((Wide{rte_rdtsc() - start_cycles_} * scale_) >> 32U);
}

}  // namespace p4chain
