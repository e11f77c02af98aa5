#include "worker/plan.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/hex.hpp"
#include "packet/json_values.hpp"

namespace p4chain {
namespace {

Network network_from(const Json& json) {
  return {.family = json.at("family"),
          .address = address_from(json.at("address")),
          .length = json.at("length")};
}

Uplink::Server server_from(const Json& json) {
  return {.switch_port = json.at("switch_port"),
          .exit = json.at("exit"),
          .first_mac = json.at("first_mac")};
}

Topology topology_from(const Json& plan) {
  Topology topology;
  topology.by_switch_id.fill(NO_PORT);
  for (const Json& json : plan.at("ports")) {
    topology.by_switch_id.at(json.at("switch_id")) = static_cast<uint8_t>(topology.ports.size());
    Port& port = topology.ports.emplace_back();
    json.at("name").get_to(port.name);
    port.switch_id = json.at("switch_id");
    port.vlan = json.at("vlan");
    topology.has_vlans |= port.vlan != 0;
    port.mtu = json.at("mtu") == 0 ? MAX_FRAME : json.at("mtu").get<uint32_t>();
    port.mac = json.at("mac");
    std::ranges::transform(json.at("networks"), std::back_inserter(port.networks), network_from);
  }
  for (const Json& json : plan.at("routes")) {
    const Json& gateway = json.at("gateway");
    topology.routes.push_back(
        {.network = network_from(json.at("network")),
         .port = json.at("port"),
         .gateway = gateway.is_null() ? std::nullopt : std::optional(address_from(gateway))});
  }
  std::ranges::transform(plan.at("own_networks"), std::back_inserter(topology.own_networks),
                         network_from);
  if (const auto uplink = plan.find("uplink"); uplink != plan.end()) {
    topology.uplink = {.own = server_from(uplink->at("own")), .servers = {}};
    std::ranges::transform(uplink->at("servers"), std::back_inserter(topology.uplink->servers),
                           server_from);
  }
  return topology;
}

std::shared_ptr<Function> function_from(const Json& json, unsigned cores, const Plan& plan,
                                        const Plan* previous, const Factories& factories) {
  if (const uint64_t key = json.at("memory_key"); key != 0 && previous != nullptr) {
    const auto same = std::ranges::find(previous->functions, key, &PlannedFunction::memory_key);
    if (same != previous->functions.end()) {
      return same->function;
    }
  }
  const auto turns_back = [&topology = plan.topology,
                           exits = json.at("exits").get<std::vector<uint8_t>>()](const Flow& flow) {
    const uint8_t fixed = exits[flow.port];
    return flow.port == (fixed == NO_PORT ? topology.port_towards(flow.family, flow.dst) : fixed);
  };
  return factories.make_function(json.at("kind"), {.options = json.at("options"),
                                                   .cores = cores,
                                                   .seed = plan.steering.seed(),
                                                   .turns_back = turns_back});
}

Step step_from(const Json& json, const Json& function, const PlannedFunction& planned) {
  const Step::View moved = json.at("ends") == "final" ? Step::View::final : Step::View::stored;
  const Json& cases = json.at("cases");
  return {
      .function = planned.function.get(),
      .rules = &planned.rules,
      .index = json.at("function"),
      .first_counter = planned.first_counter,
      .skipping_case = function.at("last_case_skips") ? planned.rules.size() - 1 : Step::NOWHERE,
      .has_one_case = planned.rules.size() == 1,
      .reads_addresses = function.at("reads_addresses"),
      .awaits_answer = function.at("awaits_answer"),
      .state = json.at("state"),
      .remembered_cases = cases.is_null() ? Step::NOWHERE : cases.get<uint32_t>(),
      .view = json.at("ends") == "original" ? Step::View::original : moved,
      .stored_ends = json.at("stored_ends"),
      .state_key = function.at("state_key"),
      .state_size = function.at("state_bytes"),
      .ends_connections = function.at("ends_connections"),
      .ends_service_path = function.at("ends_service_path"),
      .dials = function.at("dials")};
}

void find_tallies(ServicePath& service_path) {
  service_path.only_counts = true;
  for (const Step& step : service_path.later_steps[FORWARD]) {
    service_path.only_counts &=
        step.has_one_case && step.skipping_case == Step::NOWHERE && step.function->only_tallies();
    if (step.state_size != 0) {
      service_path.tallies.push_back(step.state);
    }
  }
}

ServicePath service_path_from(const Json& json, const Json& functions, const Plan& plan) {
  ServicePath service_path;
  for (const Json& step : json.at("steps")) {
    const size_t index = step.at("function");
    service_path.steps.push_back(step_from(step, functions.at(index), plan.functions.at(index)));
    if (functions.at(index).at("every_packet")) {
      service_path.later_steps[FORWARD].push_back(service_path.steps.back());
    } else if (functions.at(index).at("reads_streams")) {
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
  find_tallies(service_path);
  service_path.block_size = json.at("block_bytes");
  json.at("exits").get_to(service_path.exits);
  service_path.stateful = json.at("stateful");
  service_path.drops_invalid = json.at("drops_invalid");
  service_path.local = json.at("local");
  service_path.is_replicated = json.at("is_replicated");
  service_path.is_steady = json.at("is_steady");
  service_path.has_placed_function = std::ranges::any_of(
      service_path.steps, [&](const Step& step) { return plan.functions[step.index].on_fpga; });
  const auto* reason = std::ranges::find(DROP_NAMES, json.at("drop").get<std::string>());
  service_path.drop =
      reason == DROP_NAMES.end() ? Drop::none : static_cast<Drop>(reason - DROP_NAMES.begin());
  return service_path;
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

Plan::Plan(const Json& plan, unsigned cores, const Plan* previous, const Factories& factories)
    : generation(plan.value("generation", uint8_t{0})),
      digest(plan.value("digest", uint64_t{0})),
      steering_key(plan.at("steering_key")),
      topology(topology_from(plan)),
      steering(plan),
      service_path_rules(plan.at("service_path_classifier")),
      chain_rules(plan.at("chain_classifier")),
      session_limit(plan.at("session_limit")),
      tcp_rules(plan.at("tcp").at("classifier")) {
  const Json& seconds = plan.at("timeouts");
  timeouts = {.tcp_opening = seconds.at("tcp_opening"),
              .tcp_established = seconds.at("tcp_established"),
              .tcp_closed = seconds.at("tcp_closed"),
              .udp = seconds.at("udp"),
              .icmp = seconds.at("icmp"),
              .other = seconds.at("other")};
  if (previous != nullptr) {
    presence = previous->presence;
  } else if (plan.contains("presence")) {
    presence = std::make_shared<Presence>(plan.at("presence"), steering.seed());
  }
  const Json& streams = plan.at("streams");
  stream_limits = {.total_bytes = streams.at("memory"),
                   .session_bytes = streams.at("session_memory"),
                   .passes_beyond = streams.at("on_limit") == "pass",
                   .checks_sums = streams.at("checksums"),
                   .backlog = streams.at("backlog"),
                   .idle_time = streams.at("wait")};
  for (const Json& json : plan.at("tcp").at("classes")) {
    tcp_classes.push_back(
        {.congestion = endpoint::Congestion::named(json.at("congestion").get<std::string>()),
         .keepalive_seconds = json.at("keepalive_seconds"),
         .ack_delay_milliseconds = json.at("ack_delay_milliseconds"),
         .nagle = json.at("nagle"),
         .ecn = json.at("ecn")});
  }
  for (const Json& json : plan.at("fixed_endpoints")) {
    fixed_endpoints.insert({.protocol = json.at("protocol"), .endpoint = endpoint_from(json)});
  }
  for (const Json& json : plan.at("tunnels")) {
    topology.tunnels.push_back(factories.make_tunnel(
        json, previous != nullptr ? &previous->topology.tunnels : nullptr, cores));
    topology.ports.at(topology.tunnels.back()->path.port).has_tunnel = true;
  }
  prefilter_name = plan.at("prefilter").at(0);
  prefilter_rows = stream::bytes_from_hex(plan.at("prefilter").at(1).get_ref<const std::string&>());
  plan.at("flow_parts").get_to(flow_parts);
  offloads = !flow_parts.empty() && topology.uplink;
  flow_parts.resize(MAX_PORTS);
  uint32_t counters = 0;
  for (const Json& json : plan.at("functions")) {
    functions.push_back({.function = function_from(json, cores, *this, previous, factories),
                         .memory_key = json.at("memory_key"),
                         .state_key = json.at("state_key"),
                         .rules = Rules(json.at("classifier")),
                         .first_counter = counters,
                         .on_fpga = json.at("on_fpga"),
                         .core_cases = json.at("core_cases")});
    counters += functions.back().rules.size();
    has_services |= json.at("ends_connections").get<bool>();
  }
  first_drop_counter = counters;
  counters += static_cast<uint32_t>(functions.size());
  for (const Json& json : plan.at("service_paths")) {
    service_paths.push_back(service_path_from(json, plan.at("functions"), *this));
    service_paths.back().counter = counters++;
    has_streams |= service_paths.back().has_streams;
    has_replicas |= service_paths.back().is_replicated && topology.uplink;
    block_size = std::max(block_size, service_paths.back().block_size);
  }
  std::ranges::transform(plan.at("pollers"), std::back_inserter(pollers), block_from);
  plan.at("classes").get_to(paths);
  plan.at("counter_keys").get_to(counter_keys);
  counter_keys.resize(counters);
  for (uint32_t place = 0; place < counters; ++place) {
    counter_places.emplace(counter_keys[place], place);
  }
  counter_origins = origins_of(counter_keys, previous);
  for (const Json& update : plan.value("updates", Json::array())) {
    functions.at(update.at(0)).function->update(update.at(1));
  }
}

}  // namespace p4chain
