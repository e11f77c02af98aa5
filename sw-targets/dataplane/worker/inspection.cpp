// What a worker shows of its counters, its sessions and single packets.
#include <utility>

#include "worker/worker.hpp"

namespace p4chain {
namespace {

// So that a search never keeps the core from its packets for long.
constexpr uint32_t SESSIONS_PER_SEARCH = 2048;
constexpr size_t MAX_TRACE_RECORDS = 2048;

// Whether the filter takes a packet of this direction, as it comes or as it leaves.
bool takes(const Rules& filter, Key key, const Session& session, unsigned direction) {
  const Flow& answer = session.flows[1 - direction];
  set_flow(key, session.flows[direction]);
  key.to = answer.port;
  if (filter.first_match(key) == 0) {
    return true;
  }
  set_ends(key, answer.ends().reversed());
  return filter.first_match(key) == 0;
}

}  // namespace

WorkerReport Worker::report(bool with_groups) {
  std::vector<std::vector<GroupCount>> groups;
  if (with_groups) {
    sweep(UINT32_MAX);
    for (const PlannedFunction& planned : plan_->functions) {
      planned.function->report(context_.core, groups.emplace_back());
    }
    for (Sessions::Ref ref = 0; ref < sessions_->end_ref(); ref += 2) {
      if (!sessions_->is_open(ref)) {
        continue;
      }
      SessionRecord& record = (*sessions_)[ref];
      const Flow first = sessions_->flow(ref);
      for (const Step& step : plan_->service_paths[record.service_path].steps) {
        step.function->report_session(first, record.block() + step.state,
                                      groups[static_cast<size_t>(step.index)]);
      }
    }
  }
  return {.plan = plan_, .sessions = sessions(), .cases = cases_, .groups = std::move(groups)};
}

uint32_t Worker::find_sessions(const SessionQuery& query, uint32_t from,
                               std::vector<SessionView>& found) {
  Sessions::Ref ref = 2 * from;
  for (uint32_t left = SESSIONS_PER_SEARCH; ref < sessions_->end_ref(); ref += 2) {
    if (left-- == 0 || found.size() == query.most) {
      return ref / 2;
    }
    const Session session = sessions_->session(ref);
    const Key key = sessions_->opening(ref).key_with(session.flows[FORWARD]);
    // The server that has a pinned session lists it.
    if (!sessions_->is_open(ref) || (!query.ends_them && is_pinned_elsewhere(ref)) ||
        !(takes(query.filter, key, session, FORWARD) || takes(query.filter, key, session, REPLY))) {
      continue;
    }
    std::vector<GroupCount> counts;
    for (const Step& step : plan_->service_paths[session.service_path].steps) {
      step.function->report_session(session.flows[FORWARD], (*sessions_)[ref].block() + step.state,
                                    counts);
    }
    found.push_back({.session = session,
                     .expiry = sessions_->expiry_of(session),
                     .tally = counts.empty() ? std::nullopt : std::optional(counts[0].tally)});
    if (query.ends_them) {
      sessions_->end(ref);
    }
  }
  return 0;
}

Sessions::Ref Worker::find_session(const Flow& flow) {
  inherit(flow);
  return sessions_->find(flow);
}

void Worker::set_watch(std::shared_ptr<const Watch> watch) {
  watch_ = std::move(watch);
  offloader_.withdraw_all();  // or their packets would go unseen
}

bool Worker::end_session(const Flow& forward) {
  const Sessions::Ref ref = find_session(forward);
  if (ref != Sessions::NONE) {
    sessions_->end(ref);
  }
  return ref != Sessions::NONE;
}

std::pair<std::vector<TraceRecord>, uint64_t> Worker::take_trace_records() {
  return {std::exchange(trace_records_, {}), std::exchange(missed_trace_records_, 0)};
}

bool Worker::is_watched(const Transit& transit) {
  const Flow& flow = transit.headers.flow;
  Key key = transit.key();
  key.to = plan_->route_for(flow);
  if (key.to == NO_PORT) {
    const ServicePath& service_path =
        plan_->service_paths[plan_->service_path_rules.first_match(key)];
    key.to = service_path.exits.empty() ? NO_PORT : service_path.exits.front();
  }
  inherit(flow);
  const Sessions::Ref ref = sessions_->find(flow);
  return ref == Sessions::NONE ? watch_->filter.first_match(key) == 0
                               : takes(watch_->filter, key, sessions_->session(ref), ref % 2);
}

void Worker::dispatch_watched(Transit& transit, uint32_t class_id) {
  if (plan_->offloads && !watch_ && trace_record_ == nullptr) {
    dispatch_learning(transit, class_id);
    return;
  }
  const bool is_wanted = watch_ && trace_record_ == nullptr && is_watched(transit);
  if (!is_wanted || trace_records_.size() == MAX_TRACE_RECORDS) {
    missed_trace_records_ += is_wanted ? 1 : 0;
    dispatch_plainly(transit, class_id);
    return;
  }
  const Packet& packet = transit.packet;
  Key key = transit.key();
  key.to = plan_->route_for(transit.headers.flow);
  TraceRecord trace_record{.time = packet.time,
                           .generation = plan_->generation,
                           .frame = {reinterpret_cast<const char*>(packet.data), packet.size},
                           .key = packed(key)};
  observe(transit, class_id, trace_record);
  if (!trace_record.is_handed_on) {
    trace_records_.push_back(std::move(trace_record));
  }
}

void Worker::observe(Transit& transit, uint32_t class_id, TraceRecord& trace_record) {
  const uint64_t to_kernel = output_.counters().to_kernel;
  std::vector<Event>* const usual = output_.record_in(&trace_record.events);
  trace_record_ = &trace_record;
  dispatch_plainly(transit, class_id);
  trace_record_ = nullptr;
  output_.record_in(usual);
  trace_record.to_kernel = output_.counters().to_kernel != to_kernel;
  for (const Event& event : trace_record.events) {
    output_.record_late(event, trace_record.time);
  }
  std::erase_if(trace_record.events, [&](const Event& event) {
    return event.kind == EventKind::relayed && plan_->offloads;
  });
}

}  // namespace p4chain
