#include "worker/plan.hpp"

#include <algorithm>
#include <stdexcept>

#include "p4chain/proto/plan.pb.h"
#include "packet/messages.hpp"

namespace p4chain {
namespace {

Network network_from(const proto::Network& network) {
  return {.family = Narrowed{network.address().family()},
          .address = address_from(network.address()),
          .length = Narrowed{network.length()}};
}

Uplink::Server server_from(const proto::Uplink::Server& server) {
  return {.switch_port = Narrowed{server.switch_port()},
          .exit = Narrowed{server.exit()},
          .first_mac = server.first_mac()};
}

Route route_from(const proto::Route& route) {
  return {
      .network = network_from(route.network()),
      .port = Narrowed{route.port()},
      .gateway = route.has_gateway() ? std::optional(address_from(route.gateway())) : std::nullopt};
}

Topology topology_from(const proto::Plan& plan) {
  Topology topology;
  topology.by_switch_id.fill(NO_PORT);
  for (const proto::Port& given : plan.ports()) {
    topology.by_switch_id.at(given.switch_id()) = Narrowed{topology.ports.size()};
    Port& port = topology.ports.emplace_back();
    port.name = given.name();
    port.switch_id = Narrowed{given.switch_id()};
    port.vlan = Narrowed{given.vlan()};
    topology.has_vlans |= port.vlan != 0;
    port.mtu = given.mtu() == 0 ? MAX_FRAME : given.mtu();
    port.mac = given.mac();
    port.networks = each_of(given.networks(), network_from);
  }
  topology.routes = each_of(plan.routes(), route_from);
  topology.own_networks = each_of(plan.own_networks(), network_from);
  if (plan.has_uplink()) {
    topology.uplink = {.own = server_from(plan.uplink().own()),
                       .servers = each_of(plan.uplink().servers(), server_from)};
  }
  return topology;
}

Timeouts timeouts_from(const proto::Timeouts& seconds) {
  return {.tcp_opening = seconds.tcp_opening(),
          .tcp_established = seconds.tcp_established(),
          .tcp_closed = seconds.tcp_closed(),
          .udp = seconds.udp(),
          .icmp = seconds.icmp(),
          .other = seconds.other()};
}

stream::Limits limits_from(const proto::StreamLimits& limits) {
  return {.total_bytes = Narrowed{limits.total_bytes()},
          .session_bytes = Narrowed{limits.session_bytes()},
          .passes_beyond = limits.passes_beyond(),
          .checks_sums = limits.checks_sums(),
          .backlog = limits.backlog(),
          .idle_time = limits.idle_time()};
}

endpoint::TcpOptions tcp_class_from(const proto::TcpClass& own) {
  return {.congestion = endpoint::Congestion::named(own.congestion()),
          .keepalive_seconds = Narrowed{own.keepalive_seconds()},
          .ack_delay_milliseconds = Narrowed{own.ack_delay_milliseconds()},
          .nagle = own.nagle(),
          .ecn = own.ecn()};
}

std::shared_ptr<Function> function_from(const proto::Function& function, unsigned cores,
                                        const Plan& plan, const Plan* previous,
                                        const Factories& factories) {
  if (const uint64_t key = function.memory_key(); key != 0 && previous != nullptr) {
    const auto same = std::ranges::find(previous->functions, key, &PlannedFunction::memory_key);
    if (same != previous->functions.end()) {
      return same->function;
    }
  }
  const auto turns_back = [&topology = plan.topology,
                           exits = numbers_from<uint8_t>(function.exits())](const Flow& flow) {
    const uint8_t fixed = exits[flow.port];
    return flow.port == (fixed == NO_PORT ? topology.port_towards(flow.family, flow.dst) : fixed);
  };
  return factories.make_function(function.kind(), {.settings = function.settings(),
                                                   .cores = cores,
                                                   .seed = plan.steering.seed(),
                                                   .turns_back = turns_back});
}

Step step_from(const proto::ServicePath::Step& step, const proto::Function& function,
               const PlannedFunction& planned) {
  using Given = proto::ServicePath::Step;
  const Step::View moved = step.view() == Given::FINAL ? Step::View::final : Step::View::stored;
  return {.function = planned.function.get(),
          .rules = &planned.rules,
          .index = Narrowed{step.function()},
          .first_counter = planned.first_counter,
          .skipping_case = function.last_case_skips() ? planned.rules.size() - 1 : Step::NOWHERE,
          .has_one_case = planned.rules.size() == 1,
          .reads_addresses = function.reads_addresses(),
          .awaits_answer = function.awaits_answer(),
          .is_placed = function.on_fpga(),
          .state = step.state(),
          .remembered_cases = step.has_cases() ? step.cases() : Step::NOWHERE,
          .view = step.view() == Given::ORIGINAL ? Step::View::original : moved,
          .stored_ends = step.stored_ends(),
          .state_key = function.state_key(),
          .state_size = function.state_bytes(),
          .ends_connections = function.ends_connections(),
          .ends_service_path = function.ends_service_path(),
          .dials = function.dials()};
}

ServicePath service_path_from(const proto::ServicePath& given, const proto::Plan& whole,
                              const Plan& plan) {
  ServicePath service_path;
  for (const proto::ServicePath::Step& step : given.steps()) {
    const PlannedFunction& planned = plan.functions.at(step.function());
    const proto::Function& function = whole.functions(Narrowed{step.function()});
    service_path.steps.push_back(step_from(step, function, planned));
    if (as_translator(planned.function.get()) != nullptr) {
      service_path.mapping_states.push_back(step.state());
    }
    if (function.every_packet()) {
      service_path.later_steps[FORWARD].push_back(service_path.steps.back());
    } else if (function.reads_streams()) {
      const auto position = static_cast<uint32_t>(service_path.later_steps[FORWARD].size());
      for (Step& earlier : service_path.steps) {
        earlier.ends_stage &= earlier.stream_position != position;
      }
      service_path.steps.back().stream_position = position;
      service_path.steps.back().ends_stage = service_path.has_streams = true;
    }
  }
  service_path.later_steps[REPLY].assign(service_path.later_steps[FORWARD].rbegin(),
                                         service_path.later_steps[FORWARD].rend());
  service_path.block_size = given.block_bytes();
  service_path.exits = numbers_from<uint8_t>(given.exits());
  service_path.stateful = given.stateful();
  service_path.drops_invalid = given.drops_invalid();
  service_path.local = given.local();
  service_path.is_replicated = given.is_replicated();
  service_path.is_steady = given.is_steady();
  service_path.has_placed_function =
      plan.offloads && std::ranges::any_of(service_path.steps, &Step::is_placed);
  const auto* reason = std::ranges::find(DROP_NAMES, given.drop());
  service_path.drop =
      reason == DROP_NAMES.end() ? Drop::none : static_cast<Drop>(reason - DROP_NAMES.begin());
  return service_path;
}

std::vector<std::vector<uint32_t>> paths_from(const proto::Plan& plan) {
  std::span<const uint32_t> rest(plan.class_paths().data(), plan.class_paths_size());
  return each_of(plan.class_lengths(), [&](uint32_t length) {
    if (length > rest.size()) {
      throw std::invalid_argument("the plan is incomplete");
    }
    const auto path = std::exchange(rest, rest.subspan(length)).first(length);
    return std::vector(path.begin(), path.end());
  });
}

std::vector<uint32_t> origins_of(const std::vector<uint64_t>& keys, const Plan* previous) {
  std::vector<uint32_t> origins;
  for (const uint64_t key : keys) {
    const bool is_known = previous != nullptr && previous->counter_places.contains(key);
    origins.push_back(is_known ? previous->counter_places.at(key) : Step::NOWHERE);
  }
  return origins;
}

}  // namespace

Plan::Plan(const proto::Plan& plan, unsigned cores, const Plan* previous,
           const Factories& factories, std::optional<int> guard_map)
    : generation(Narrowed{plan.generation()}),
      digest(plan.digest()),
      steering_key(plan.steering().key()),
      topology(topology_from(plan)),
      steering(plan.steering()),
      service_path_rules(plan.service_path_classifier()),
      chain_rules(plan.chain_classifier()),
      session_limit(plan.session_limit()),
      cached_sessions(plan.cached_sessions()),
      timeouts(timeouts_from(plan.timeouts())),
      stream_limits(limits_from(plan.streams())),
      tcp_rules(plan.tcp_classifier()),
      tcp_classes(each_of(plan.tcp_classes(), tcp_class_from)),
      pollers(each_of(plan.steering().pollers(), block_from)),
      counter_keys(plan.counter_keys().begin(), plan.counter_keys().end()),
      prefilter_name(Narrowed{plan.elements().prefilter_name()}),
      prefilter_rows(plan.elements().prefilter_rows()),
      flow_parts(numbers_from<uint8_t>(plan.elements().flow_parts())) {
  // A field that a message lacks reads as 0.
  if (session_limit == 0 || plan.steering().buckets() == 0 || pollers.empty()) {
    throw std::invalid_argument("the plan is incomplete");
  }
  if (previous != nullptr) {
    presence = previous->presence;
  } else if (guard_map) {
    presence = std::make_shared<Presence>(*guard_map, steering.seed());
  }
  for (const proto::Service& fixed : plan.fixed_endpoints()) {
    fixed_endpoints.insert(
        {.protocol = Narrowed{fixed.protocol()}, .endpoint = endpoint_from(fixed.endpoint())});
  }
  for (const proto::Tunnel& tunnel : plan.tunnels()) {
    topology.tunnels.push_back(factories.make_tunnel(
        tunnel, previous != nullptr ? &previous->topology.tunnels : nullptr, cores));
    topology.ports.at(tunnel.port()).has_tunnel = true;
  }
  offloads = !flow_parts.empty() && topology.uplink;
  flow_parts.resize(MAX_PORTS);
  uint32_t counters = 0;
  for (const proto::Function& function : plan.functions()) {
    functions.push_back({.function = function_from(function, cores, *this, previous, factories),
                         .memory_key = function.memory_key(),
                         .state_key = function.state_key(),
                         .rules = Rules(function.cases()),
                         .first_counter = counters});
    counters += functions.back().rules.size();
    has_services |= function.ends_connections();
  }
  first_drop_counter = counters;
  counters += static_cast<uint32_t>(functions.size());
  for (const proto::ServicePath& given : plan.service_paths()) {
    service_paths.push_back(service_path_from(given, plan, *this));
    service_paths.back().counter = counters++;
    has_streams |= service_paths.back().has_streams;
    has_replicas |= service_paths.back().is_replicated && topology.uplink;
    block_size = std::max(block_size, service_paths.back().block_size);
  }
  paths = paths_from(plan);
  counter_keys.resize(counters);
  for (uint32_t place = 0; place < counters; ++place) {
    counter_places.emplace(counter_keys[place], place);
  }
  counter_origins = origins_of(counter_keys, previous);
}

}  // namespace p4chain
