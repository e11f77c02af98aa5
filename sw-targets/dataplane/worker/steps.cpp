#include "worker/steps.hpp"

#include <utility>

#include "worker/trace.hpp"

namespace p4chain {

void note_in_trace(TraceRecord& trace, const Step& step, const Visit& visit) {
  trace.steps.push_back({.function = step.index, .rule = visit.rule});
}

void act_on(const WorkerState& state, const Transit& transit, const Step& step, Visit& visit,
            const Key& key) {
  if (std::exchange(visit.alerts, false)) {
    const std::string* finding = std::exchange(visit.finding, nullptr);
    state.output.alert(transit.packet, {.function = step.index, .rule = visit.rule}, key,
                       state.plan->generation, finding != nullptr ? *finding : "");
  }
  if (std::exchange(visit.rejects, false)) {
    state.reject(transit, visit.answer);
  }
}

Ends ends_at(const Sessions& sessions, Sessions::Ref ref, const Step& step) {
  const Sessions::Ref forward = ref - (ref % 2);
  Ends ends = sessions.flow(forward).ends();
  if (step.view == Step::View::final) {
    ends = sessions.leaving(forward);
  } else if (step.view == Step::View::stored) {
    ends = load_state<Ends>(sessions[ref].block() + step.stored_ends);
  }
  return ref == forward ? ends : ends.reversed();
}

Ends ends_at(const WorkerState& state, const Transit& transit, Sessions::Ref ref, const Step& step,
             const Headers* quote) {
  const Ends ends = ends_at(*state.sessions, ref, step);
  return quote == nullptr ? ends : outer_ends(transit.headers.flow, *quote, ends);
}

Key key_at(const WorkerState& state, Key key, Sessions::Ref ref, const Ends& ends) {
  set_ends(key, ends);
  key.to = ref % 2 == FORWARD ? state.plan->exit_of(state.service_path(ref), key.family, ends.dst)
                              : state.sessions->egress(ref);
  return key;
}

Drop visit_with_view(WorkerState& state, const Transit& transit, Sessions::Ref ref,
                     const Step& step, const Headers* quote, Visit& visit) {
  Flow flow = transit.headers.flow;
  flow.set_ends(ends_at(state, transit, ref, step, quote));
  if (visit.rule == Step::NOWHERE) {
    visit.rule = step.rules->first_match(key_at(state, transit.key(), ref, flow.ends()));
    if (step.remembered_cases != Step::NOWHERE && quote == nullptr) {
      remember_case(state.record(ref), step, ref % 2, visit.rule);
    }
  }
  visit.flow = &flow;
  const Drop drop = call(state, transit, ref, step, visit);
  visit.flow = nullptr;
  return drop;
}

bool passes_tracking(const WorkerState& state, const Transit& transit, Sessions::Ref ref) {
  if (transit.headers.flow.protocol != TCP || !state.service_path(ref).drops_invalid) {
    return true;
  }
  const std::optional<TcpSegment> segment = transit.segment();
  const bool is_invalid = segment && state.sessions->is_invalid(ref, *segment);
  if (is_invalid) [[unlikely]] {
    state.output.drop(transit.packet, Drop::tcp_invalid);
  }
  return !is_invalid;
}

void track(const WorkerState& state, const Transit& transit, Sessions::Ref ref) {
  if (transit.headers.flow.protocol != TCP) {
    state.sessions->touch(ref);
  } else if (const std::optional<TcpSegment> segment = transit.segment()) {
    state.sessions->track(ref, *segment);
  }
}

}  // namespace p4chain
