#include "worker/element_executor.hpp"

#include <algorithm>

#include "worker/stateless_entry.hpp"

namespace p4chain {
namespace {

constexpr uint32_t RENEWAL_SECONDS = elements::FLOW_SECONDS / 2;
constexpr size_t REPEAT_COUNTERS = size_t{1} << 16U;

elements::Meter meter_for_elements(const FlowStep& own, const Metered& meter, uint64_t id,
                                   uint64_t now) {
  const Allowance& allowance = meter.allowance;
  const Wide debt = meter.bucket.debt(allowance, now);
  return {.id = id,
          .allowance = {.tokens = allowance.tokens,
                        .period = allowance.period,
                        .burst = allowance.burst},
          .debt = {static_cast<uint64_t>(debt >> 64U), static_cast<uint64_t>(debt)},
          .function = static_cast<uint16_t>(own.step->index),
          .counts_bytes = meter.counts_bytes,
          .is_shared = meter.group.has_value()};
}

}  // namespace

ElementExecutor::ElementExecutor(WorkerState& state, PlanChange& change, const Tracer& tracer)
    : FlowExecutor(FlowPlace::elements),
      state_(state),
      change_(change),
      tracer_(tracer),
      orders_(state.output) {
  state.on_placed_step = [this](const Step& step, const Visit& visit, Sessions::Ref ref) {
    debit(step, visit, ref);
  };
}

// A packet of a flow that has an entry may be on its way still. One of a later second shows that
// the entry has run out, or that the elements have missed the order or had no room.
bool ElementExecutor::is_wanted(const ElementArrival& arrival) const {
  return !entries_.is_full() && !entries_.has_given(arrival.flow, state_.second, &arrival.name);
}

bool ElementExecutor::can_run(const FlowEntry& entry) const {
  const Topology& topology = state_.link.topology();
  const Flow& flow = entry.arriving;
  const auto is_placed = [](const Tunnel* own) { return own == nullptr || own->path.on_fpga; };
  unsigned meters = 0;
  for (const FlowStep& own : entry.steps) {
    if (own.meter && (!own.step->is_placed || ++meters > elements::METERS_PER_FLOW)) {
      return false;
    }
  }
  return !entry.must_see && !entry.has_streams && entry.egress != NO_PORT &&
         topology.ports[flow.port].vlan == 0 && topology.ports[entry.egress].vlan == 0 &&
         is_placed(entry.tunnel) &&
         is_placed(topology.tunnel_for(flow.port, flow.family, flow.ends().reversed()));
}

// Another executor's copy of the TCP windows would lag, and its packets would miss the prefilter.
bool ElementExecutor::is_exclusive(Sessions::Ref ref, const FlowEntry& entry) const {
  return state_.service_path(ref).has_placed_function &&
         (has_session(state_.record(ref)) || can_run(entry) ||
          (entry.has_streams && state_.plan->prefilter_name != 0));
}

std::optional<uint64_t> ElementExecutor::mac_of(const Neighbour& hop, uint64_t time) {
  const std::optional<uint64_t> mac = state_.link.mac_of(hop, time);
  if (mac) {
    // If it had another address, `has_sent` is about to find that.
    hops_.try_emplace(hop, Hop{.mac = *mac, .second = 0}).first->second.second = state_.second;
  }
  return mac;
}

std::optional<ElementExecutor::Way> ElementExecutor::way_for(const ElementArrival& arrival,
                                                             const FlowEntry& entry) {
  const Topology& topology = state_.link.topology();
  std::optional<Neighbour> hop =
      can_run(entry) ? state_.link.neighbour_for(entry.arriving, entry.egress, entry.leaving)
                     : std::nullopt;
  if (!hop || !topology.ports[entry.egress].is_up) {
    return std::nullopt;
  }
  const Port& port = topology.ports[entry.egress];
  elements::Action action{};
  if (port.routed()) {
    if (entry.tunnel != nullptr) {
      hop->family = entry.tunnel->path.family;
      hop->address = topology.next_hop(entry.egress, hop->family, entry.tunnel->path.peer);
    }
    const std::optional<uint64_t> mac = mac_of(*hop, arrival.time);
    if (!mac || !arrival.is_routable) {
      return std::nullopt;
    }
    store<6>(action.macs, *mac);
    store<6>(action.macs + 6, port.mac);
  }
  action.core_mac = orders_.core_mac();
  action.bucket = static_cast<uint16_t>(entry.arriving.bucket);
  action.src = endpoint_for_elements(entry.leaving.src, entry.leaving.src_port);
  action.dst = endpoint_for_elements(entry.leaving.dst, entry.leaving.dst_port);
  action.mtu = static_cast<uint16_t>(
      state_.link.mtu_towards(entry.egress, entry.arriving.family, entry.leaving));
  action.tunnel = entry.tunnel != nullptr ? entry.tunnel->path.outbound_name : 0;
  action.egress = entry.egress;
  action.is_routed = port.routed();
  return Way{.action = action, .hop = port.routed() ? hop : std::nullopt};
}

// What is staged and what uses it share a frame, so that no other core's orders come between.
void ElementExecutor::give(const ElementArrival& arrival, const FlowEntry& entry, Way way,
                           FlowCounters counters, Sessions::Ref ref) {
  elements::Action& action = way.action;
  action.is_session = ref != Sessions::NONE;
  action.cookie = entries_.add({.name = arrival.name,
                                .flow = arrival.flow,
                                .is_session = action.is_session,
                                .second = state_.second,
                                .hop = way.hop,
                                .counters = std::move(counters)});
  orders_.send_if_full();
  orders_.add(elements::FLOW_CACHE, elements::STAGE_NAME, 0, arrival.name);
  for (const FlowStep& own : entry.steps) {
    if (own.meter) {
      orders_.add(
          elements::FLOW_CACHE, elements::STAGE_METER, action.meters++,
          meter_for_elements(own, *own.meter, meter_id(*own.step, *own.meter, ref), arrival.time));
    }
  }
  orders_.add(elements::FLOW_CACHE, elements::INSTALL, 0, action);
}

// The core's share of the cached sessions is that of all sessions.
bool ElementExecutor::has_room_for(Sessions::Ref ref) const {
  const Plan& plan = *state_.plan;
  return has_session(state_.record(ref)) ||
         sessions_ * plan.session_limit < uint64_t{plan.cached_sessions} * state_.sessions->limit();
}

bool ElementExecutor::install(Sessions::Ref ref, const FlowEntry& entry) {
  const SessionRecord& record = state_.record(ref);
  if (!arrival_ || !state_.service_path(ref).has_placed_function || !record.is_settled(ref % 2) ||
      entries_.is_full() || !has_room_for(ref)) {
    return false;
  }
  const ElementArrival& arrival = *arrival_;
  const std::optional<Way> way = way_for(arrival, entry);
  if (!way) {
    return false;
  }
  sessions_ += has_session(record) ? 0 : 1;
  track(ref, !has_session(record));
  give(arrival, entry, *way, {state_, ref, entry}, ref);
  return true;
}

void ElementExecutor::has_handled(Sessions::Ref ref) {
  if (has_entry(state_.record(ref), ref) && arrival_ && is_wanted(*arrival_) &&
      !tracer_.may_watch(ref)) {
    compose(state_, ref, entry_);
    if (install(ref, entry_)) {
      return;
    }
  }
  track(ref, false);
}

void ElementExecutor::track(Sessions::Ref ref, bool is_new) {
  orders_.send_if_full();
  const Session session = state_.sessions->session(ref);
  if (session.flows[FORWARD].protocol != TCP) {
    return;
  }
  const TcpSenders senders = state_.sessions->connection(ref).senders;
  for (const unsigned direction : {FORWARD, REPLY}) {
    orders_.add(elements::FLOW_CACHE, elements::TRACK, direction,
                elements::TrackedFlow{.flow = flow_for_elements(session.flows[direction]),
                                      .port = session.flows[direction].port,
                                      .is_new = is_new,
                                      .sender = senders[direction]});
  }
}

bool ElementExecutor::has_lasted(const ElementArrival& arrival) {
  repeats_.resize(REPEAT_COUNTERS);
  uint8_t& repeats = repeats_[FlowHash{arrival.name.class_id}(arrival.flow) % REPEAT_COUNTERS];
  if (repeats == REPEATS_BEFORE_ENTRY || entries_.holds(arrival.flow)) {
    return true;
  }
  ++repeats;
  return false;
}

void ElementExecutor::will_handle_stateless(const Transit& transit, const ServicePath& service_path,
                                            std::span<const uint32_t> cases) {
  const std::optional<ElementArrival> arrival = ElementArrival::of(*state_.plan, transit, false);
  if (!arrival || state_.plan->cached_sessions == 0 || service_path.exits.size() > 1) {
    return;
  }
  // The pipeline has not seen a packet that came through a tunnel, so that one has no class.
  const bool is_decided_by_name = arrival->name.parts == elements::FlowName::ALL_PARTS
                                      ? service_path.is_steady
                                      : cases.size() == service_path.steps.size();
  if (!is_decided_by_name || !has_lasted(*arrival) || !is_wanted(*arrival) ||
      tracer_.may_watch(arrival->flow, arrival->mask())) {
    return;
  }
  compose_stateless(state_, transit, service_path, cases, entry_);
  if (const std::optional<Way> way = way_for(*arrival, entry_)) {
    give(*arrival, entry_, *way, {*state_.plan, service_path, entry_}, Sessions::NONE);
  }
}

uint64_t ElementExecutor::meter_id(const Step& step, const Metered& meter,
                                   Sessions::Ref ref) const {
  const Flow group = meter.group ? *meter.group : state_.sessions->flow(ref - (ref % 2));
  const Address rest{.high = uint64_t{group.vlans} << 32U | group.bucket,
                     .low = uint64_t{group.family} << 16U | group.protocol << 8U | group.port};
  return FlowHash{endpoint_hash(rest, 0, state_.plan->functions[step.index].memory_key)}(group);
}

// Any core of any server may have given them a copy of a group's bucket.
void ElementExecutor::debit(const Step& step, const Visit& visit, Sessions::Ref ref) {
  if (!state_.plan->offloads || state_.plan->cached_sessions == 0) {
    return;
  }
  const std::optional<Metered> meter = step.function->flow_action(visit).meter;
  if (meter && (meter->group || (ref != Sessions::NONE && has_session(state_.record(ref))))) {
    orders_.send_if_full();
    orders_.add(elements::FLOW_CACHE, elements::DEBIT, 0, meter_id(step, *meter, ref),
                static_cast<uint16_t>(visit.size));
  }
}

// One that no longer runs only makes room, which can wait for others to share its frame.
void ElementExecutor::withdraw(const Flow& flow) {
  const bool may_run = entries_.has_given(flow, 0);
  while (const ElementEntry* entry = entries_.withdraw_one(flow)) {
    orders_.send_if_full();
    orders_.add(elements::FLOW_CACHE, elements::WITHDRAW, 0, entry->name);
  }
  if (may_run) {
    orders_.send();
  }
}

void ElementExecutor::remove(Sessions& sessions, Sessions::Ref ref) {
  withdraw(sessions.flow(ref));
  withdraw(sessions.flow(ref ^ 1U));
  --sessions_;
}

void ElementExecutor::yield_to(Sessions::Ref ref) {
  if (entries_.stateless() != 0) {
    withdraw(state_.sessions->flow(ref));
    withdraw(state_.sessions->flow(ref ^ 1U));
  }
}

void ElementExecutor::yield_buckets() {
  if (entries_.stateless() != 0) {
    invalidate();
  }
}

// It ends the other cores' entries too, which they then give again.
void ElementExecutor::invalidate() {
  if (entries_.holds_any()) {
    orders_.add(elements::FLOW_CACHE, elements::INVALIDATE, 0);
    orders_.send();
  }
  entries_.invalidate();
  hops_.clear();
}

std::optional<FlowPlace> ElementExecutor::place_of(Sessions::Ref ref) const {
  const uint32_t since = state_.second - std::min(state_.second, elements::FLOW_SECONDS);
  return entries_.has_run(state_.sessions->flow(ref), since) ? std::optional(FlowPlace::elements)
                                                             : std::nullopt;
}

void ElementExecutor::has_sent() {
  orders_.send();
  if (hops_.empty() || state_.link.neighbour_changes() == neighbour_changes_) [[likely]] {
    return;
  }
  neighbour_changes_ = state_.link.neighbour_changes();
  if (std::ranges::any_of(hops_, [this](const auto& hop) {
        return state_.link.mac_of(hop.first, state_.now) != hop.second.mac;
      })) {
    invalidate();
  }
}

void ElementExecutor::advance() {
  while (const std::optional<Flow> flow = entries_.forget_one(state_.second)) {
    unmark_if_forgotten(*flow);
  }
  std::erase_if(hops_, [this](const auto& hop) {
    return hop.second.second + elements::FLOW_SECONDS < state_.second;
  });
  if (state_.second % elements::FLOW_SECONDS == 0) {
    std::ranges::fill(repeats_, 0);
  }
}

void ElementExecutor::unmark_if_forgotten(const Flow& flow) {
  const Sessions::Ref ref = entries_.holds(flow) ? Sessions::NONE : state_.sessions->find(flow);
  if (ref != Sessions::NONE && has_entry(state_.record(ref), ref)) {
    SessionRecord& record = state_.record(ref);
    record.cached_in &= static_cast<uint8_t>(~bit_of(ref));
    record.repeats[ref % 2] = 0;
    sessions_ -= has_session(record) ? 0 : 1;
  }
}

void ElementExecutor::take_report(const Packet& packet) {
  elements::Report report{};
  elements::unpack(packet.data, report);
  const uint64_t time = packet.time;
  Buffers::release(packet);
  const ElementEntry* entry = entries_.find(report.cookie);
  if (entry == nullptr) {
    for (const auto& tunnel : state_.plan->topology.tunnels) {
      tunnel->take_report(report);
    }
  } else {
    entries_.note_run(report.cookie);
    const Sessions::Ref ref = count(*entry, report, time);
    if (entry->second + RENEWAL_SECONDS <= state_.second && entries_.is_in_force(report.cookie)) {
      renew(report.cookie, ref, time);
    }
  }
}

void ElementExecutor::answer_barrier(const Packet& packet) {
  if (packet.size >= elements::BARRIER_BYTES) {
    elements::Barrier barrier{};
    elements::unpack(packet.data, barrier);
    orders_.send_if_full();
    orders_.add(elements::FLOW_CACHE, elements::END_BARRIER, 0, barrier);
  }
  Buffers::release(packet);
}

Sessions::Ref ElementExecutor::count(const ElementEntry& entry, const elements::Report& report,
                                     uint64_t time) {
  std::array<FlowReport::Meter, elements::METERS_PER_FLOW> meters;
  for (unsigned n = 0; n < meters.size(); ++n) {
    meters[n] = {.dropped = {.packets = report.packets[n], .bytes = report.bytes[n]},
                 .debt = Wide{report.debts[n][0]} << 64U | report.debts[n][1]};
  }
  Counters& counters = state_.output.counters();
  counters.received += report.overflowed;
  counters.dropped[static_cast<size_t>(Drop::queue_full)] += report.overflowed;
  const Tally passed{.packets = report.packets[meters.size()],
                     .bytes = report.bytes[meters.size()]};
  const Sessions::Ref ref = entry.counters.add(
      state_, change_,
      {.place = FlowPlace::elements, .time = time, .passed = passed, .meters = meters});
  if (ref != Sessions::NONE && state_.sessions->flow(ref).protocol == TCP) {
    state_.sessions->catch_up(ref, report.sender);
  }
  return ref;
}

void ElementExecutor::renew(uint64_t cookie, Sessions::Ref ref, uint64_t time) {
  ElementEntry next = *entries_.find(cookie);
  if (!entries_.can_renew() || (next.hop && !mac_of(*next.hop, time))) {
    return;
  }
  if (ref != Sessions::NONE) {
    track(ref, false);
  }
  next.second = state_.second;
  const elements::FlowName name = next.name;
  orders_.send_if_full();
  orders_.add(elements::FLOW_CACHE, elements::RENEW, 0, name, cookie,
              entries_.add(std::move(next)));
}

}  // namespace p4chain
