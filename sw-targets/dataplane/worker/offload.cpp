#include "worker/offload.hpp"

#include <algorithm>

namespace p4chain {
namespace {

constexpr uint8_t ALL_PARTS = (2 * elements::FlowName::PROTECTED) - 1;

uint64_t meter_id(const Plan& plan, const FlowEntryStep& seen, const TraceRecord& trace) {
  const Metered& metered = seen.metered.value_or(Metered{});
  const Flow group = metered.group.value_or(trace.session.value_or(std::array<Flow, 2>{})[0]);
  const Address rest{.high = uint64_t{group.vlans} << 32U | group.bucket,
                     .low = uint64_t{group.family} << 16U | group.protocol << 8U | group.port};
  return FlowHash{endpoint_hash(rest, 0, plan.functions[seen.step->index].memory_key)}(group);
}

elements::Meter meter_of(const Metered& metered, uint64_t id, int32_t function) {
  const Allowance& allowance = metered.allowance;
  return {.id = id,
          .allowance = {.tokens = allowance.tokens,
                        .period = allowance.period,
                        .burst = allowance.burst},
          .debt = {static_cast<uint64_t>(metered.debt >> 64U), static_cast<uint64_t>(metered.debt)},
          .function = static_cast<uint16_t>(function),
          .counts_bytes = metered.counts_bytes,
          .is_shared = metered.group.has_value()};
}

}  // namespace

elements::FlowName Offload::name_of(const Transit& transit, uint32_t class_id) const {
  const Key key = transit.key();
  const uint16_t association = transit.handoff != nullptr ? transit.handoff->association : 0;
  elements::FlowName name{
      .flow = flow_for_elements(transit.headers.flow),
      .ether_dst = key.ether_dst,
      .class_id = association != 0 ? association : class_id,
      .vlan = key.vlan,
      .inner_vlan = key.inner_vlan,
      .port = key.port,
      .generation = state_.plan->generation,
      .parts = association != 0 ? ALL_PARTS : state_.plan->flow_parts[key.port]};
  name.keep_only_its_parts();
  return name;
}

void Offload::learn(const Transit& transit, const Trace& trace, const elements::FlowName& name) {
  for (const FlowEntryStep& seen : trace.entry_steps) {
    if (seen.metered && seen.has_passed) {
      entries_.debit(meter_id(*state_.plan, seen, trace), transit.packet.size);
    }
  }
  const Sessions::Ref ref =
      trace.session ? change_.find((*trace.session)[FORWARD]) : Sessions::NONE;
  for (unsigned direction = 0; ref != Sessions::NONE && direction < 2; ++direction) {
    entries_.withdraw(state_.sessions->flow(ref + direction),
                      state_.record(ref).is_settled(direction));
  }
  const bool installs =
      is_model_for_more(transit, trace, name) && entries_.wants(name, state_.second);
  if (trace.session && ref != Sessions::NONE && state_.sessions->flow(ref).protocol == TCP &&
      (installs || entries_.holds(*trace.session))) {
    entries_.track(*trace.session, state_.sessions->connection(ref).senders);
  }
  if (installs) {
    install(transit, trace, name);
  }
  entries_.send();
}

bool Offload::is_model_for_more(const Transit& transit, const Trace& trace,
                                const elements::FlowName& name) {
  const Headers& headers = transit.headers;
  const Flow& flow = headers.flow;
  const bool is_protected = name.parts == ALL_PARTS;
  if (trace.events.size() != 1 || trace.events[0].kind != EventKind::sent || trace.is_redirected ||
      (transit.handoff != nullptr && !is_protected) || !flow.is_ip() ||
      name.class_id == CLASS_UNCLASSIFIED) {
    return false;
  }
  const ServicePath& service_path = state_.plan->service_paths[trace.service_path];
  const Port& in = state_.link.topology().ports[flow.port];
  const Port& out = state_.link.topology().ports[trace.events[0].port];
  const bool has_ports = flow.protocol == TCP || flow.protocol == UDP;
  if (!service_path.has_placed_function || in.vlan != 0 || out.vlan != 0 ||
      (out.routed() && headers.network != ETHERNET_SIZE) ||
      (!has_ports && (name.parts & elements::FlowName::TRANSPORT) != 0)) {
    return false;
  }
  const bool follows = trace.direction != TraceRecord::NONE;
  const auto is_repeatable = [&](const FlowEntryStep& seen) {
    const Step& step = *seen.step;
    return !state_.plan->functions[step.index].core_cases.contains(seen.rule) &&
           (!follows || step.has_one_case || step.remembered_cases != Step::NOWHERE);
  };
  const auto is_metered = [](const FlowEntryStep& seen) { return seen.metered.has_value(); };
  if (!std::ranges::all_of(trace.entry_steps, is_repeatable) ||
      std::ranges::count_if(trace.entry_steps, is_metered) > elements::METERS_PER_FLOW) {
    return false;
  }
  if (follows && trace.session) {
    const Sessions::Ref ref = change_.find((*trace.session)[FORWARD]);
    return ref != Sessions::NONE && !state_.record(ref).has_streams &&
           state_.record(ref).is_settled(trace.direction);
  }
  return !service_path.stateful && (is_protected ? service_path.is_steady
                                                 : state_.plan->path_of(name.class_id).size() ==
                                                       1 + service_path.steps.size());
}

void Offload::install(const Transit& transit, const Trace& trace, const elements::FlowName& name) {
  const Flow& arrived = transit.headers.flow;
  const Event& sent = trace.events[0];
  const Port& port = state_.link.topology().ports[sent.port];
  const Ends leaving =
      trace.session ? (*trace.session)[1 - trace.direction].ends().reversed() : arrived.ends();
  const Tunnel* tunnel = state_.link.topology().tunnel_for(sent.port, arrived.family, leaving);
  if (tunnel != nullptr && !tunnel->path.on_fpga) {
    return;
  }
  elements::Action action{};
  action.bucket = static_cast<uint16_t>(arrived.bucket);
  action.src = endpoint_for_elements(leaving.src, leaving.src_port);
  action.dst = endpoint_for_elements(leaving.dst, leaving.dst_port);
  // A frame to be sealed has a second tag.
  std::memcpy(action.macs, &sent.data[(tunnel != nullptr ? 2 : 1) * TAG_SIZE], sizeof action.macs);
  action.mtu = static_cast<uint16_t>(tunnel != nullptr ? tunnel->inner_mtu(port.mtu) : port.mtu);
  action.tunnel = tunnel != nullptr ? tunnel->path.outbound_name : 0;
  action.egress = sent.port;
  action.is_routed = port.routed();
  action.is_session = trace.session.has_value();
  FlowEntry entry{.arriving = arrived, .leaving = leaving, .egress = sent.port};
  std::vector<elements::Meter> meters;
  for (const FlowEntryStep& seen : trace.entry_steps) {
    const Step& step = *seen.step;
    entry.steps.push_back(
        {.step = &step, .rule = seen.rule, .flow = seen.flow, .meter = seen.metered});
    if (seen.metered) {
      meters.push_back(meter_of(*seen.metered, meter_id(*state_.plan, seen, trace), step.index));
    }
  }
  FlowCounters counters =
      trace.session
          ? FlowCounters(state_, change_.find((*trace.session)[trace.direction]), entry)
          : FlowCounters(*state_.plan, state_.plan->service_paths[trace.service_path], entry);
  entries_.install({.name = name,
                    .counters = std::move(counters),
                    .is_session = action.is_session,
                    .second = state_.second},
                   action, meters);
}

void Offload::take_report(const Packet& packet) {
  elements::Report report{};
  elements::Reader{packet.data}(report);
  const ElementEntry* found = entries_.find(report.cookie);
  Buffers::release(packet);
  if (found == nullptr) {
    for (const auto& tunnel : state_.plan->topology.tunnels) {
      tunnel->take_report(report);
    }
    return;
  }
  std::array<FlowReport::Meter, elements::METERS_PER_FLOW> meters;
  for (unsigned n = 0; n < meters.size(); ++n) {
    meters[n] = {.dropped = {.packets = report.packets[n], .bytes = report.bytes[n]},
                 .debt = Wide{report.debts[n][0]} << 64U | report.debts[n][1]};
  }
  const Tally passed{.packets = report.packets[meters.size()],
                     .bytes = report.bytes[meters.size()]};
  const Sessions::Ref ref = found->counters.add(
      state_, change_,
      {.place = FlowPlace::elements, .time = packet.time, .passed = passed, .meters = meters});
  if (ref != Sessions::NONE && state_.sessions->flow(ref).protocol == TCP) {
    state_.sessions->catch_up(ref, report.sender);
  }
}

// Again every second, so that elements that were reset or missed the order get their keys. The
// automaton is long, so it goes again only if packets show that they lack it.
void Offload::load_elements() {
  const Topology& topology = state_.link.topology();
  if (state_.core != 0 || !topology.uplink ||
      state_.bucket_map.kernel_server != topology.own_server()) {
    return;
  }
  for (const auto& tunnel : topology.tunnels) {
    if (tunnel->path.on_fpga) {
      entries_.load(*tunnel, topology);
    }
  }
  if (state_.plan->prefilter_name != 0 && (seen_automaton_ != state_.plan->prefilter_name)) {
    entries_.load_automaton(seen_automaton_ = state_.plan->prefilter_name,
                            state_.plan->prefilter_rows);
  }
}

}  // namespace p4chain
