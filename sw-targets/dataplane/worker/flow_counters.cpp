#include "worker/flow_counters.hpp"

#include <algorithm>

namespace p4chain {
namespace {

void count(WorkerState& state, uint64_t key, const Tally& tally) {
  if (const auto place = state.plan->counter_places.find(key);
      place != state.plan->counter_places.end()) {
    state.cases[place->second].add(tally.packets, tally.bytes);
  }
}

uint8_t* state_of(const WorkerState& state, Sessions::Ref ref, const Function& function) {
  if (ref == Sessions::NONE) {
    return nullptr;
  }
  const std::vector<Step>& steps = state.service_path(ref).steps;
  const auto step = std::ranges::find(steps, &function, &Step::function);
  return step == steps.end() ? nullptr : state.record(ref).block() + step->state;
}

}  // namespace

FlowCounters::FlowCounters(const WorkerState& state, Sessions::Ref ref, const FlowEntry& entry)
    : FlowCounters(*state.plan, state.service_path(ref), entry) {
  direction_ = ref % 2;
  session_ = state.sessions->flow(ref - direction_);
}

FlowCounters::FlowCounters(const Plan& plan, const ServicePath& service_path,
                           const FlowEntry& entry)
    : service_path_counter_(plan.counter_keys[service_path.counter]), egress_(entry.egress) {
  steps_.reserve(entry.steps.size());
  for (const FlowStep& own : entry.steps) {
    const Step& step = *own.step;
    steps_.push_back(
        {.function = own.rule == step.skipping_case ? nullptr : plan.functions[step.index].function,
         .flow = own.flow,
         .rule = own.rule,
         .case_counter = plan.counter_keys[step.first_counter + own.rule],
         .drop_counter = plan.counter_keys[plan.first_drop_counter + step.index],
         .has_meter = own.meter.has_value()});
  }
}

Sessions::Ref FlowCounters::add(WorkerState& state, PlanChange& change,
                                const FlowReport& report) const {
  Tally left = report.passed;
  for (const FlowReport::Meter& meter : report.meters) {
    left.add(meter.dropped.packets, meter.dropped.bytes);
  }
  Counters& counters = state.output.counters();
  counters.received += left.packets;
  counters.cached[static_cast<size_t>(report.place)] += left.packets;
  counters.sent[egress_] += report.passed.packets;
  count(state, service_path_counter_, left);
  const Sessions::Ref ref = session_ ? change.find(*session_) : Sessions::NONE;
  auto meter = report.meters.begin();
  for (const CountedStep& step : steps_) {
    count(state, step.case_counter, left);
    Elsewhere work{.tally = left, .session = session_ ? &*session_ : nullptr};
    if (step.has_meter) {
      const auto [dropped, debt] = *meter++;
      work.debt = debt;
      count(state, step.drop_counter, dropped);
      counters.dropped[static_cast<size_t>(Drop::limit)] += dropped.packets;
      left = {.packets = left.packets - dropped.packets, .bytes = left.bytes - dropped.bytes};
    }
    if (step.function && (work.tally.packets != 0 || step.has_meter)) {
      Flow seen = step.flow;
      Visit visit{.context = state.context,
                  .now = report.time,
                  .size = 0,
                  .rule = step.rule,
                  .flow = &seen,
                  .state = state_of(state, ref, *step.function)};
      step.function->catch_up(visit, work);
    }
  }
  if (ref == Sessions::NONE || report.passed.packets == 0) {
    return Sessions::NONE;
  }
  state.record(ref).last_seen = state.second;
  return ref + direction_;
}

}  // namespace p4chain
