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

  // On a wire, only the neighbour's port counts.
  struct Name {
    Neighbour neighbour;
    bool is_kernels;

    auto operator<=>(const Name&) const = default;
  };

  FlowHops(const WorkerState& state, FlowTable& table) : state_(state), table_(table) {}

  // Gives none while the neighbour's MAC address is unknown.
  std::optional<uint32_t> acquire(const Name& name);
  // Unless it has ended.
  [[nodiscard]] std::optional<uint32_t> find(const Name& name) const {
    const auto found = current_.find(name);
    return found == current_.end() ? std::nullopt : std::optional(found->second);
  }
  void release(uint32_t number);
  [[nodiscard]] bool has_ended(uint32_t number) const {
    return table_.view().hop(number).valid_until == 0;
  }

  void end_all();
  void end_those_on_cores();
  // At least once a second. It ends those whose neighbour or port has changed.
  void renew();
  void follow_neighbours() {
    if (state_.link.neighbour_changes() != neighbour_changes_) [[unlikely]] {
      renew();
    }
  }

 private:
  struct Use {
    Name name;
    uint32_t entries = 0;
  };

  [[nodiscard]] std::optional<flow_hop> make(const Neighbour& neighbour) const;
  void stamp(flow_hop& hop) const;
  template <typename IsOver>
  void end_if(const IsOver& is_over);

  const WorkerState& state_;
  FlowTable& table_;
  std::map<Name, uint32_t> current_;
  std::unordered_map<uint32_t, Use> uses_;  // also of those that have ended
  uint64_t neighbour_changes_ = 0;
};

}  // namespace p4chain
