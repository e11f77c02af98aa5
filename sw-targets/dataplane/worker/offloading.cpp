// How a worker hands flows to the FPGA's elements. It watches itself handle one packet, and if all
// that it did would be the same for the next, it tells the elements to do that.
#include <algorithm>

#include "worker/worker.hpp"

namespace p4chain {
namespace {

constexpr uint8_t ALL_PARTS = (2 * elements::FlowName::PROTECTED) - 1;

uint64_t meter_id(const Plan& plan, const Lesson& lesson, const TraceRecord& trace_record) {
  const Metered& metered = lesson.metered.value_or(Metered{});
  const Flow group =
      metered.group.value_or(trace_record.session.value_or(std::array<Flow, 2>{})[0]);
  const Address rest{.high = uint64_t{group.vlans} << 32U | group.bucket,
                     .low = uint64_t{group.family} << 16U | group.protocol << 8U | group.port};
  return FlowHash{endpoint_hash(rest, 0, plan.functions[lesson.step->index].memory_key)}(group);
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

Drop Worker::call_watched(const Step& step, Visit& visit) {
  trace_record_->steps.push_back({.function = step.index, .rule = visit.rule});
  if (lessons_ == nullptr) {
    return call_plainly(step, visit);
  }
  lessons_->push_back(
      {.step = &step, .rule = visit.rule, .flow = visit.flow != nullptr ? *visit.flow : Flow{}});
  Lesson& lesson = lessons_->back();
  visit.metered = plan_->functions[step.index].on_fpga ? &lesson.metered : nullptr;
  const Drop drop = call_plainly(step, visit);
  visit.metered = nullptr;
  lesson.has_passed = drop == Drop::none;
  return drop;
}

void Worker::dispatch_learning(Transit& transit, uint32_t class_id) {
  const Key key = transit.key();
  const uint16_t association = transit.handoff != nullptr ? transit.handoff->association : 0;
  elements::FlowName name{.flow = flow_for_elements(transit.headers.flow),
                          .ether_dst = key.ether_dst,
                          .class_id = association != 0 ? association : class_id,
                          .vlan = key.vlan,
                          .inner_vlan = key.inner_vlan,
                          .port = key.port,
                          .generation = plan_->generation,
                          .parts = association != 0 ? ALL_PARTS : plan_->flow_parts[key.port]};
  name.keep_only_its_parts();
  TraceRecord trace_record{.time = transit.packet.time};
  std::vector<Lesson> lessons;
  lessons_ = &lessons;
  observe(transit, class_id, trace_record);
  lessons_ = nullptr;

  for (const Lesson& lesson : lessons) {
    if (lesson.metered && lesson.has_passed) {
      offloader_.debit(meter_id(*plan_, lesson, trace_record), transit.packet.size);
    }
  }
  const Sessions::Ref ref =
      trace_record.session ? find_session((*trace_record.session)[FORWARD]) : NONE;
  for (unsigned direction = 0; ref != NONE && direction < 2; ++direction) {
    offloader_.withdraw(sessions_->flow(ref + direction), (*sessions_)[ref].is_settled(direction));
  }
  const bool installs =
      is_model_for_more(transit, trace_record, lessons, name) && offloader_.wants(name, second_);
  if (trace_record.session && ref != NONE && sessions_->flow(ref).protocol == TCP &&
      (installs || offloader_.holds(*trace_record.session))) {
    offloader_.track(*trace_record.session, sessions_->connection(ref).senders);
  }
  if (installs) {
    offload(transit, trace_record, lessons, name);
  }
  offloader_.send();
}

bool Worker::is_model_for_more(const Transit& transit, const TraceRecord& trace_record,
                               std::span<const Lesson> lessons, const elements::FlowName& name) {
  const Headers& headers = transit.headers;
  const Flow& flow = headers.flow;
  const bool is_protected = name.parts == ALL_PARTS;
  if (trace_record.events.size() != 1 || trace_record.events[0].kind != EventKind::sent ||
      trace_record.is_redirected || (transit.handoff != nullptr && !is_protected) ||
      !flow.is_ip() || name.class_id == CLASS_UNCLASSIFIED) {
    return false;
  }
  const ServicePath& service_path = plan_->service_paths[trace_record.service_path];
  const Port& in = link_.topology().ports[flow.port];
  const Port& out = link_.topology().ports[trace_record.events[0].port];
  const bool has_ports = flow.protocol == TCP || flow.protocol == UDP;
  if (!service_path.has_placed_function || in.vlan != 0 || out.vlan != 0 ||
      (out.routed() && headers.network != ETHERNET_SIZE) ||
      (!has_ports && (name.parts & elements::FlowName::TRANSPORT) != 0)) {
    return false;
  }
  const bool follows = trace_record.direction != TraceRecord::NONE;
  const auto is_repeatable = [&](const Lesson& lesson) {
    const Step& step = *lesson.step;
    return !plan_->functions[step.index].core_cases.contains(lesson.rule) &&
           (!follows || step.has_one_case || step.remembered_cases != Step::NOWHERE);
  };
  const auto is_metered = [](const Lesson& lesson) { return lesson.metered.has_value(); };
  if (!std::ranges::all_of(lessons, is_repeatable) ||
      std::ranges::count_if(lessons, is_metered) > elements::METERS_PER_FLOW) {
    return false;
  }
  if (follows && trace_record.session) {
    const Sessions::Ref ref = find_session((*trace_record.session)[FORWARD]);
    return ref != NONE && !(*sessions_)[ref].has_streams &&
           (*sessions_)[ref].is_settled(trace_record.direction);
  }
  return !service_path.stateful &&
         (is_protected ? service_path.is_steady
                       : plan_->path_of(name.class_id).size() == 1 + service_path.steps.size());
}

void Worker::offload(const Transit& transit, const TraceRecord& trace_record,
                     std::span<const Lesson> lessons, const elements::FlowName& name) {
  const Flow& arrived = transit.headers.flow;
  const Event& sent = trace_record.events[0];
  const Port& port = link_.topology().ports[sent.port];
  const Ends leaving = trace_record.session
                           ? (*trace_record.session)[1 - trace_record.direction].ends().reversed()
                           : arrived.ends();
  const Tunnel* tunnel = link_.topology().tunnel_for(sent.port, arrived.family, leaving);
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
  action.is_session = trace_record.session.has_value();
  Offloaded flow{
      .name = name,
      .stops = {},
      .session = trace_record.session ? std::optional((*trace_record.session)[0]) : std::nullopt,
      .direction = std::cmp_equal(trace_record.direction, REPLY) ? REPLY : FORWARD,
      .service_path_counter =
          plan_->counter_keys[plan_->service_paths[trace_record.service_path].counter],
      .egress = sent.port,
      .second = second_};
  std::vector<elements::Meter> meters;
  for (const Lesson& lesson : lessons) {
    const Step& step = *lesson.step;
    flow.stops.push_back(
        {.function =
             lesson.rule == step.skipping_case ? nullptr : plan_->functions[step.index].function,
         .flow = lesson.flow,
         .case_counter = plan_->counter_keys[step.first_counter + lesson.rule],
         .drop_counter = plan_->counter_keys[plan_->first_drop_counter + step.index],
         .has_meter = lesson.metered.has_value()});
    if (lesson.metered) {
      meters.push_back(
          meter_of(*lesson.metered, meter_id(*plan_, lesson, trace_record), step.index));
    }
  }
  offloader_.install(std::move(flow), action, meters);
}

void Worker::take_report(const Packet& packet) {
  elements::Report report{};
  elements::Reader{packet.data}(report);
  const Offloaded* found = offloader_.find(report.cookie);
  Buffers::release(packet);
  if (found == nullptr) {
    for (const auto& tunnel : plan_->topology.tunnels) {
      tunnel->take_report(report);
    }
    return;
  }
  const Offloaded& flow = *found;
  const auto count = [&](uint64_t key, const Tally& tally) {
    if (const auto place = plan_->counter_places.find(key); place != plan_->counter_places.end()) {
      cases_[place->second].add(tally.packets, tally.bytes);
    }
  };
  Tally left;
  for (unsigned outcome = 0; outcome <= elements::METERS_PER_FLOW; ++outcome) {
    left.add(report.packets[outcome], report.bytes[outcome]);
  }
  Counters& counters = output_.counters();
  counters.received += left.packets;
  count(flow.service_path_counter, left);
  const Sessions::Ref ref = flow.session ? find_session(*flow.session) : NONE;
  unsigned meter = 0;
  for (const Offloaded::Stop& stop : flow.stops) {
    count(stop.case_counter, left);
    Elsewhere work{.tally = left, .session = flow.session ? &*flow.session : nullptr};
    if (stop.has_meter) {
      const Tally dropped{.packets = report.packets[meter], .bytes = report.bytes[meter]};
      work.debt = Wide{report.debts[meter][0]} << 64U | report.debts[meter][1];
      count(stop.drop_counter, dropped);
      counters.dropped[static_cast<size_t>(Drop::limit)] += dropped.packets;
      left = {.packets = left.packets - dropped.packets, .bytes = left.bytes - dropped.bytes};
      ++meter;
    }
    if (stop.function && work.tally.packets + (stop.has_meter ? 1 : 0) != 0) {
      Flow seen = stop.flow;
      Visit visit{.context = context_, .now = packet.time, .size = 0, .flow = &seen};
      visit.state = ref != NONE ? state_of((*sessions_)[ref], *stop.function) : nullptr;
      stop.function->catch_up(visit, work);
    }
  }
  counters.sent[flow.egress] += left.packets;
  if (ref != NONE && left.packets != 0) {
    (*sessions_)[ref].last_seen = second_;
    if (sessions_->flow(ref).protocol == TCP) {
      sessions_->catch_up(ref + flow.direction, report.sender);
    }
  }
}

uint8_t* Worker::state_of(SessionRecord& session, const Function& function) const {
  const std::vector<Step>& steps = plan_->service_paths[session.service_path].steps;
  const auto step = std::ranges::find(steps, &function, &Step::function);
  return step == steps.end() ? nullptr : session.block() + step->state;
}

// Again every second, so that elements that were reset or missed the order get their keys. The
// automaton is long, so it goes again only if packets show that they lack it.
void Worker::load_elements() {
  const Topology& topology = link_.topology();
  if (context_.core != 0 || !topology.uplink ||
      bucket_map_.kernel_server != topology.own_server()) {
    return;
  }
  for (const auto& tunnel : topology.tunnels) {
    if (tunnel->path.on_fpga) {
      offloader_.load(*tunnel, topology);
    }
  }
  if (plan_->prefilter_name != 0 && (seen_automaton_ != plan_->prefilter_name)) {
    offloader_.load_automaton(seen_automaton_ = plan_->prefilter_name, plan_->prefilter_rows);
  }
}

}  // namespace p4chain
