// Tells the XDP guard which flows may have a session, through memory that both see.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <system_error>

#include "base/prefetch.hpp"
#include "bpf/presence.h"
#include "packet/flow.hpp"

namespace p4chain {

class Presence {
 public:
  Presence(int descriptor, uint64_t seed)
      : shared_(static_cast<presence*>(
            mmap(nullptr, sizeof(presence), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0))) {
    if (shared_ == MAP_FAILED) {
      throw std::system_error(errno, std::generic_category(), "the guard's memory");
    }
    shared_->seed = seed;
  }
  ~Presence() { munmap(shared_, sizeof(presence)); }
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;

  void enter(const Flow& flow) { ++count_of(flow); }
  void leave(const Flow& flow) { --count_of(flow); }
  void expect(const Flow& flow) const { prefetch_to_write(&place_of(flow)); }
  // Once before sessions go from core to core, and once after.
  void turn() { ++std::atomic_ref(shared_->turn); }

 private:
  std::atomic_ref<uint16_t> count_of(const Flow& flow) { return std::atomic_ref(place_of(flow)); }
  [[nodiscard]] uint16_t& place_of(const Flow& flow) const {
    const uint64_t seed = presence_seed(shared_->seed, flow.protocol, flow.src_port, flow.dst_port);
    return shared_
        ->counts[presence_place(seed, flow.src.high, flow.src.low, flow.dst.high, flow.dst.low)];
  }

  presence* shared_;
};

}  // namespace p4chain
