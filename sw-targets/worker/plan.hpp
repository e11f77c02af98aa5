// The workers' part of a plan. All cores share it, and only its functions change.
#pragma once

#include <array>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <vector>

#include "ports/topology.hpp"
#include "worker/function.hpp"
#include "worker/sessions.hpp"

namespace p4chain {

// A function in a lane, with its offsets in the session block.
struct Step {
  static constexpr uint32_t NOWHERE = ~0U;
  enum class View : uint8_t { original, final, stored };

  Function* function;
  const Rules* rules;
  int32_t index;
  uint32_t first_counter;
  uint32_t skipping_case;  // NOWHERE if it has none
  bool has_one_case;
  bool reads_addresses;
  uint32_t state;
  uint32_t remembered_cases;  // NOWHERE unless the case is the same for all packets
  View view;
  uint32_t stored_ends;
};

struct Lane {
  std::vector<Step> steps;
  // For each direction, in its order, the functions that see a session's later packets.
  std::array<std::vector<Step>, 2> later_steps;
  size_t block_size = 0;
  std::vector<uint8_t> exits;  // none means by route
  bool stateful = false;
  bool local = false;
  Drop drop = Drop::none;
};

struct PlannedFunction {
  std::unique_ptr<Function> function;
  Rules rules;
  uint32_t first_counter;
};

struct Plan {
  Plan(const nlohmann::json& plan, unsigned cores);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() = default;

  // The lane and the case in each function, as far as the pipeline knew them.
  [[nodiscard]] std::span<const uint32_t> path_of(uint32_t class_id) const {
    const uint32_t index = class_id - CLASS_FIRST_PLANNED;
    return index < paths.size() ? std::span(paths[index]) : std::span<const uint32_t>();
  }

  [[nodiscard]] uint8_t exit_of(const Lane& lane, uint8_t family,
                                const Address& destination) const {
    return lane.exits.empty() ? topology.port_towards(family, destination) : lane.exits.front();
  }

  Topology topology;
  Steering steering;
  Rules lane_rules;
  Rules chain_rules;  // the same without the box's own lanes
  uint32_t session_limit;
  Timeouts timeouts{};
  size_t block_size = 0;
  uint32_t counters = 0;
  std::vector<Service> fixed_endpoints;
  std::vector<PlannedFunction> functions;
  std::vector<Lane> lanes;
  std::vector<std::vector<uint32_t>> paths;
};

}  // namespace p4chain
