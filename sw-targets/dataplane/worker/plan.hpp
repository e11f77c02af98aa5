// The workers' part of a plan. All cores share it, and only its functions and its
// sets of counters change.
#pragma once

#include <array>
#include <memory>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "endpoint/control_block.hpp"
#include "io/topology.hpp"
#include "session/sessions.hpp"
#include "worker/counter_sets.hpp"
#include "worker/function.hpp"

namespace p4chain::proto {
class Plan;
}

namespace p4chain {

// A function in a service path, with its offsets in the session block.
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
  bool awaits_answer;
  bool is_placed = false;  // on the FPGA's elements
  uint32_t state;
  uint32_t remembered_cases;  // NOWHERE unless the case is the same for all packets
  View view;
  uint32_t stored_ends;
  // Steps of two plans with the same key, unless 0, read each other's `state_size` bytes of state.
  uint64_t state_key;
  uint32_t state_size;
  // For a stream function: how many functions before it see every packet. Otherwise NOWHERE.
  uint32_t stream_position = NOWHERE;
  bool ends_stage = false;  // no later one has the same
  bool ends_connections = false;
  bool ends_service_path = false;  // it is the server, and no later function meets its sessions
  bool dials = false;  // it may open connections of its own, and so never gets another's
};

struct ServicePath {
  std::vector<Step> steps;
  // For each direction, in its order, the functions that see a session's later packets.
  std::array<std::vector<Step>, 2> later_steps;
  std::vector<uint32_t> mapping_states;  // its translators' offsets in the block
  size_t block_size = 0;
  uint32_t counter = 0;
  std::vector<uint8_t> exits;  // none means by route
  bool stateful = false;
  bool drops_invalid = false;  // TCP segments that do not fit their session
  bool local = false;
  bool is_replicated = false;
  bool has_placed_function = false;
  bool has_streams = false;
  bool is_steady =
      false;  // all packets of one flow take this service path, and meet the same cases
  Drop drop = Drop::none;
};

struct PlannedFunction {
  std::shared_ptr<Function> function;
  uint64_t memory_key;  // the next plan's function with this key, unless 0, is the same object
  uint64_t state_key;   // see Step
  Rules rules;
  uint32_t first_counter;
};

struct Plan {
  // `guard_map` is the descriptor of what the guard knows of the sessions, for the first plan.
  Plan(const proto::Plan& plan, unsigned cores, const Plan* previous, const Factories& factories,
       std::optional<int> guard_map = std::nullopt);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() = default;

  // The service path and the case in each function, as far as the pipeline knew them.
  [[nodiscard]] std::span<const uint32_t> path_of(uint32_t class_id) const {
    const uint32_t index = class_id - CLASS_FIRST_PLANNED;
    return index < paths.size() ? std::span(paths[index]) : std::span<const uint32_t>();
  }

  [[nodiscard]] uint8_t exit_of(const ServicePath& service_path, uint8_t family,
                                const Address& destination) const {
    return service_path.exits.empty() ? topology.port_towards(family, destination)
                                      : service_path.exits.front();
  }

  [[nodiscard]] uint8_t route_for(const Flow& flow) const {
    const bool is_routed = topology.ports[flow.port].routed();
    return is_routed ? topology.port_towards(flow.family, flow.dst) : NO_PORT;
  }

  uint8_t generation;
  uint64_t digest;        // the same on all servers that run it
  uint64_t steering_key;  // the same in plans that give every packet the same bucket
  Topology topology;
  Steering steering;
  Rules service_path_rules;
  Rules chain_rules;  // the same without the box's own service paths
  uint32_t session_limit;
  uint32_t cached_sessions;
  Timeouts timeouts{};
  stream::Limits stream_limits;
  Rules tcp_rules;
  std::vector<endpoint::TcpOptions> tcp_classes;  // the last takes all
  bool has_streams = false;
  bool has_services = false;
  bool has_replicas = false;
  // For each port, and last for a device of no one port: the buckets whose cores poll it.
  std::vector<Block> pollers;
  size_t block_size = 0;
  // One for each case, then for each function's drops, then for each service path.
  std::vector<uint64_t> counter_keys;
  std::vector<uint32_t> counter_origins;  // the same counters in the previous plan, or NOWHERE
  std::unordered_map<uint64_t, uint32_t> counter_places;
  mutable CounterSets counter_sets;
  uint32_t first_drop_counter = 0;
  bool offloads = false;
  uint16_t prefilter_name = 0;  // of the automaton for the FPGA's matcher, if there is one
  std::string prefilter_rows;
  std::vector<uint8_t> flow_parts;     // for each port, what the elements tell its flows by
  std::shared_ptr<Presence> presence;  // if there is a guard
  std::set<Service> fixed_endpoints;
  std::vector<PlannedFunction> functions;
  std::vector<ServicePath> service_paths;
  std::vector<std::vector<uint32_t>> paths;
};

}  // namespace p4chain
