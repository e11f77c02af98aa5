// The hops of one core's entries in the flow table. Many entries share each, so that ending or
// renewing them all takes little time.
#pragma once

#include <map>

#include "session/flow_table.hpp"
#include "worker/state.hpp"

namespace p4chain {

class FlowHops {
 public:
  // For an entry that sends nothing.
  static constexpr Neighbour NOWHERE{.port = NO_PORT, .family = FAMILY_OTHER, .address = {}};

  FlowHops(const WorkerState& state, FlowTable& table) : state_(state), table_(table) {}

  // On a wire, only the neighbour's port counts. Gives none while its MAC address is unknown.
  std::optional<uint32_t> acquire(const Neighbour& neighbour);
  void release(uint32_t number);
  [[nodiscard]] bool has_ended(uint32_t number) const {
    return table_.view().hop(number).valid_until == 0;
  }

  void end_all();
  // At least once a second. It ends those whose neighbour has moved or gone.
  void renew();
  void follow_neighbours() {
    if (state_.link.neighbour_changes() != neighbour_changes_) [[unlikely]] {
      renew();
    }
  }

 private:
  struct Use {
    Neighbour neighbour;
    uint32_t entries = 0;
  };

  void stamp(flow_hop& hop) const;

  const WorkerState& state_;
  FlowTable& table_;
  std::map<Neighbour, uint32_t> current_;
  std::unordered_map<uint32_t, Use> uses_;  // also of those that have ended
  uint64_t neighbour_changes_ = 0;
};

}  // namespace p4chain
