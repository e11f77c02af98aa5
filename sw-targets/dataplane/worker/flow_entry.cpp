#include "worker/flow_entry.hpp"

#include "worker/steps.hpp"

namespace p4chain {
namespace {

// Calls `meet(step, visit)` for each function that the direction's later packets come to, until
// that gives false. The visit's rule is Step::NOWHERE where the packets must be classified.
template <typename Meet>
void walk(const WorkerState& state, const Plan& plan, const Sessions& sessions, Sessions::Ref ref,
          const Meet& meet) {
  SessionRecord& record = sessions[ref];
  const unsigned direction = ref % 2;
  Flow flow = sessions.flow(ref);
  Visit visit{.context = state.context,
              .now = state.now,
              .size = 0,
              .flow = &flow,
              .is_established = direction == REPLY || (record.state & SessionStatus::REPLIED) != 0};
  for (const Step& step : plan.service_paths[record.service_path].later_steps[direction]) {
    if (step.awaits_answer && !visit.is_established) {
      continue;
    }
    visit.rule = known_case(record, step, direction);
    visit.state = record.block() + step.state;
    if (step.reads_addresses) {
      flow.set_ends(ends_at(sessions, ref, step));
    }
    if (!meet(step, visit)) {
      return;
    }
  }
}

}  // namespace

void FlowEntry::begin(const Topology& topology, const Flow& flow, const Ends& ends, uint8_t port) {
  arriving = flow;
  leaving = ends;
  egress = port;
  tunnel = topology.tunnel_for(egress, flow.family, leaving);
  is_sealed = topology.tunnel_for(flow.port, flow.family, flow.ends().reversed()) != nullptr;
  has_streams = must_see = false;
  steps.clear();
}

void FlowEntry::add(const Step& step, const Visit& visit) {
  FlowAction action;
  if (visit.rule != Step::NOWHERE) {
    action = visit.rule == step.skipping_case ? FlowAction{.must_see = false}
                                              : step.function->flow_action(visit);
  }
  steps.push_back({.step = &step, .rule = visit.rule, .flow = *visit.flow, .meter = action.meter});
  must_see = action.must_see;
}

void remember_cases(const WorkerState& state, Sessions::Ref ref) {
  const Key key = Opening().key_with(state.sessions->flow(ref));
  for (const Step& step : state.service_path(ref).later_steps[ref % 2]) {
    if (step.remembered_cases != Step::NOWHERE) {
      const Ends ends = ends_at(*state.sessions, ref, step);
      remember_case(state.record(ref), step, ref % 2,
                    step.rules->first_match(key_at(state, key, ref, ends)));
    }
  }
}

void compose(const WorkerState& state, Sessions::Ref ref, FlowEntry& entry) {
  const Sessions& sessions = *state.sessions;
  entry.begin(state.link.topology(), sessions.flow(ref), sessions.leaving(ref),
              sessions.egress(ref));
  entry.has_streams = sessions[ref].has_streams;
  walk(state, *state.plan, sessions, ref, [&](const Step& step, const Visit& visit) {
    entry.add(step, visit);
    return !entry.must_see;
  });
}

void tell_functions(const WorkerState& state, const Plan& plan, const Sessions& sessions,
                    Sessions::Ref ref, Tally tally) {
  walk(state, plan, sessions, ref, [&](const Step& step, Visit& visit) {
    if (visit.rule != step.skipping_case) {
      step.function->catch_up(visit, {.tally = tally, .session = nullptr});
    }
    return true;
  });
}

}  // namespace p4chain
