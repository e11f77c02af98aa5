#include "worker/inspection.hpp"

namespace p4chain {
namespace {

// So that a search never keeps the core from its packets for long.
constexpr uint32_t SESSIONS_PER_SEARCH = 2048;

}  // namespace

bool filter_takes(const Rules& filter, Key key, const Session& session, unsigned direction) {
  const Flow& answer = session.flows[1 - direction];
  set_flow(key, session.flows[direction]);
  key.to = answer.port;
  if (filter.first_match(key) == 0) {
    return true;
  }
  set_ends(key, answer.ends().reversed());
  return filter.first_match(key) == 0;
}

std::vector<std::vector<GroupCount>> count_groups(const WorkerState& state) {
  std::vector<std::vector<GroupCount>> groups;
  for (const PlannedFunction& planned : state.plan->functions) {
    planned.function->report(state.core, groups.emplace_back());
  }
  for (Sessions::Ref ref = 0; ref < state.sessions->end_ref(); ref += 2) {
    if (!state.sessions->is_open(ref)) {
      continue;
    }
    SessionRecord& record = state.record(ref);
    const Flow first = state.sessions->flow(ref);
    for (const Step& step : state.plan->service_paths[record.service_path].steps) {
      step.function->report_session(first, record.block() + step.state,
                                    groups[static_cast<size_t>(step.index)]);
    }
  }
  return groups;
}

uint32_t search_sessions(const WorkerState& state, const FlowCache& cache,
                         const SessionQuery& query, uint32_t from,
                         std::vector<SessionView>& found) {
  Sessions::Ref ref = 2 * from;
  for (uint32_t left = SESSIONS_PER_SEARCH; ref < state.sessions->end_ref(); ref += 2) {
    if (left-- == 0 || found.size() == query.most) {
      return ref / 2;
    }
    state.sessions->collect(ref);
    const Session session = state.sessions->session(ref);
    const Key key = state.sessions->opening(ref).key_with(session.flows[FORWARD]);
    // The server that has a pinned session lists it.
    if (!state.sessions->is_open(ref) || (!query.ends_them && state.is_pinned_elsewhere(ref)) ||
        !(filter_takes(query.filter, key, session, FORWARD) ||
          filter_takes(query.filter, key, session, REPLY))) {
      continue;
    }
    std::vector<GroupCount> counts;
    for (const Step& step : state.plan->service_paths[session.service_path].steps) {
      step.function->report_session(session.flows[FORWARD], state.record(ref).block() + step.state,
                                    counts);
    }
    found.push_back({.session = session,
                     .expiry = state.sessions->expiry_of(session),
                     .tally = counts.empty() ? std::nullopt : std::optional(counts[0].tally),
                     .places = {cache.place_of(ref), cache.place_of(ref + REPLY)}});
    if (query.ends_them) {
      state.sessions->end(ref);
    }
  }
  return 0;
}

}  // namespace p4chain
