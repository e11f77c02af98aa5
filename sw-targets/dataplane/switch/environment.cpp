#include "switch/environment.hpp"

#include <pthread.h>
#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>

#include <chrono>
#include <stdexcept>
#include <utility>

#include "base/token_bucket.hpp"

namespace p4chain {
namespace {

// From the last CPU down, since interrupts and other programs favour the first.
void pin_to_cpu(unsigned core, unsigned cores) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      std::cmp_less(CPU_COUNT(&allowed), cores)) {
    return;
  }
  for (size_t cpu = CPU_SETSIZE; cpu-- != 0;) {
    if (CPU_ISSET(cpu, &allowed) && core-- == 0) {
      CPU_ZERO(&allowed);
      CPU_SET(cpu, &allowed);
      sched_setaffinity(0, sizeof allowed, &allowed);
      return;
    }
  }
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
                               std::function<void(const std::stop_token&)> run) {
  return std::jthread([core, cores, run = std::move(run)](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), ("p4chain-core" + std::to_string(core)).c_str());
    pin_to_cpu(core, cores);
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
