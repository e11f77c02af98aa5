#include "worker/migration.hpp"

#include <algorithm>

#include "worker/steps.hpp"
#include "worker/stream_setup.hpp"

namespace p4chain {
namespace {

using stream::Archive;

std::vector<uint64_t*> turns_of(const Plan& plan, uint32_t bucket) {
  std::vector<uint64_t*> turns;
  for (const PlannedFunction& planned : plan.functions) {
    Translator* translator = as_translator(planned.function.get());
    if (uint64_t* turn = translator != nullptr ? translator->turn_of(bucket) : nullptr) {
      turns.push_back(turn);
    }
  }
  return turns;
}

}  // namespace

// The state is zeroed, so that the functions do not count it as ended.
SessionSnapshot Migration::take_out(Sessions& sessions, const Plan& plan, Sessions::Ref ref) {
  sessions.uncache(ref);
  SessionSnapshot snapshot = snapshot_of(sessions, plan, state_.mappings, ref);
  for (const Step& step : plan.service_paths[snapshot.session.service_path].steps) {
    std::fill_n(sessions[ref].block() + step.state, step.state_key != 0 ? step.state_size : 0, 0);
  }
  if (snapshot.session.has_streams) {
    (snapshot.streams = sessions.streams(ref))->alarm.clear();
    snapshot.pinned_at = snapshot.streams->pinned_at;
  }
  sessions.end(ref, Sessions::Ending::moved);
  return snapshot;
}

bool Migration::prepare_for_server(SessionSnapshot& snapshot) const {
  const std::shared_ptr<SessionStreams> streams = std::exchange(snapshot.streams, nullptr);
  if (!streams || snapshot.pinned_at != NO_SERVER) {
    return true;
  }
  snapshot.written_streams = write_streams(state_, *streams);
  return !snapshot.written_streams.empty();
}

SessionSnapshot Migration::send_away(Sessions::Ref ref) {
  state_.sessions->uncache(ref);
  SessionSnapshot snapshot{};
  if (state_.record(ref).has_streams) {
    snapshot.streams = state_.streams(ref);
    snapshot.pinned_at = snapshot.streams->pinned_at;
  }
  if (!prepare_for_server(snapshot)) {
    has_pinned_ = true;
    SessionSnapshot stub = snapshot_of(*state_.sessions, *state_.plan, state_.mappings, ref);
    for (const SessionSnapshot::State& state : std::exchange(stub.states, {})) {
      std::fill_n(&stub.block[state.offset], state.size, 0);
    }
    if (stub.tcp) {
      stub.tcp->loosen();  // it sees both ends' numbers as they were before any edit
    }
    stub.pinned_at = state_.link.topology().own_server();
    return stub;
  }
  SessionSnapshot leaving = take_out(*state_.sessions, *state_.plan, ref);
  leaving.streams.reset();
  leaving.written_streams = std::move(snapshot.written_streams);
  return leaving;
}

std::vector<BucketState> Migration::give_up(const BucketSet& buckets, bool leaves_server) {
  if (const Sessions* earlier = change_.earlier_sessions()) {
    for (const Sessions::Ref ref : earlier->in_buckets(buckets)) {
      change_.move_over(ref);
    }
  }
  std::vector<BucketState> bucket_states(MAX_BUCKETS);
  for (const Sessions::Ref ref : state_.sessions->in_buckets(buckets)) {
    std::vector<SessionSnapshot>& snapshots = bucket_states[state_.record(ref).bucket].snapshots;
    snapshots.push_back(leaves_server ? send_away(ref)
                                      : take_out(*state_.sessions, *state_.plan, ref));
  }
  for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
    bucket_states[bucket].bucket = bucket;
    if (buckets[bucket]) {
      Archive archive = Archive::writing(bucket_states[bucket].fragments, state_.now);
      datagrams_.move(archive, bucket);
      bucket_states[bucket].plan_digest = state_.plan->digest;
      for (const uint64_t* turn : turns_of(*state_.plan, bucket)) {
        bucket_states[bucket].turns.push_back(*turn);
      }
    }
  }
  std::erase_if(bucket_states,
                [&](const BucketState& bucket_state) { return !buckets[bucket_state.bucket]; });
  return bucket_states;
}

std::vector<SessionSnapshot> Migration::take_snapshots() {
  std::vector<SessionSnapshot> snapshots;
  Sessions& earlier = *change_.earlier_sessions();
  for (Sessions::Ref ref = 0; ref < earlier.end_ref(); ref += 2) {
    if (!earlier.is_open(ref)) {
      continue;
    }
    const Session session = earlier.session(ref);
    const Flow& forward = session.flows[FORWARD];
    uint32_t bucket = state_.plan->steering.bucket_of(forward);
    if (bucket == forward.bucket) {
      continue;
    }
    Opening opening = earlier.opening(ref);
    std::ignore = change_.service_path_for(opening, forward);
    bucket = opening.is_hairpin ? state_.plan->steering.bucket_of_source(forward) : bucket;
    if (bucket == forward.bucket) {
      continue;
    }
    if (change_.earlier_plan().service_paths[session.service_path].is_replicated) {
      replication_.note_end(session);
    }
    SessionSnapshot snapshot = take_out(earlier, change_.earlier_plan(), ref);
    snapshot.streams = snapshot.streams ? after_change(snapshot.streams) : nullptr;
    snapshot.session.flows[FORWARD].bucket = snapshot.session.flows[REPLY].bucket = bucket;
    // A pinned session has no way to its new bucket's server.
    if (snapshot.pinned_at == NO_SERVER &&
        (state_.bucket_map.keepers[bucket] != ELSEWHERE || prepare_for_server(snapshot))) {
      snapshots.push_back(std::move(snapshot));
    }
  }
  return snapshots;
}

void Migration::take_in(BucketState& bucket_state) {
  for (SessionSnapshot& snapshot : bucket_state.snapshots) {
    take_in(snapshot, true);
  }
  const std::vector<uint64_t*> turns = turns_of(*state_.plan, bucket_state.bucket);
  if (bucket_state.plan_digest == state_.plan->digest &&
      bucket_state.turns.size() == turns.size()) {
    for (size_t next = 0; next < turns.size(); ++next) {
      *turns[next] = bucket_state.turns[next];
    }
  }
  if (!bucket_state.fragments.empty()) {
    Archive archive = Archive::reading(bucket_state.fragments, state_.now);
    datagrams_.move(archive, bucket_state.bucket);
  }
}

void Migration::take_in(SessionSnapshot& snapshot, bool comes_with_bucket) {
  const Flow& forward = snapshot.session.flows[FORWARD];
  Archive::require(forward.port < state_.plan->topology.ports.size() &&
                   forward.bucket < MAX_BUCKETS);
  if (snapshot.pinned_at == state_.link.topology().own_server()) {
    return;  // the session itself is here
  }
  if (snapshot.pinned_at != NO_SERVER && !snapshot.streams) {
    (snapshot.streams = std::make_shared<SessionStreams>())->pinned_at = snapshot.pinned_at;
    snapshot.streams->owner = snapshot.owner ? std::make_unique<Flow>(*snapshot.owner) : nullptr;
    snapshot.streams->has_no_server = snapshot.has_no_server;
  } else if (!snapshot.written_streams.empty()) {
    snapshot.streams = read_streams(state_, snapshot.written_streams);
  }
  // One that stayed here has since ended, and another has taken its name.
  if (const Sessions::Ref stale = comes_with_bucket ? change_.find(forward) : Sessions::NONE;
      stale != Sessions::NONE) {
    state_.sessions->end(stale);
  }
  Sessions::Ref ref =
      comes_with_bucket && can_transplant(snapshot) ? transplant(snapshot) : Sessions::NONE;
  if (ref == Sessions::NONE) {
    // Without its streams it could pass uninspected.
    if (snapshot.streams || snapshot.written_streams.empty()) {
      ref = change_.readmit(snapshot.session, snapshot.opening, std::move(snapshot.streams),
                            comes_with_bucket);
    }
    for (const SessionSnapshot::State& state : snapshot.states) {
      restore(snapshot, state, ref);
    }
  } else if (snapshot.streams) {
    attach_streams(state_, ref, std::move(snapshot.streams));
  }
  if (ref != Sessions::NONE && snapshot.tcp) {
    state_.sessions->set_numbers(ref, *snapshot.tcp);
  }
  stranded_.forget_outages();
}

bool Migration::can_transplant(const SessionSnapshot& snapshot) const {
  const Session& session = snapshot.session;
  return snapshot.plan_digest == state_.plan->digest &&
         session.service_path < state_.plan->service_paths.size() &&
         snapshot.block.size() == state_.plan->service_paths[session.service_path].block_size &&
         session.flows[REPLY].port < state_.plan->topology.ports.size() &&
         session.has_streams == (snapshot.streams != nullptr) &&
         state_.sessions->expiry_of(session) > state_.second;
}

Sessions::Ref Migration::transplant(const SessionSnapshot& snapshot) {
  std::vector<uint8_t> block(snapshot.block.begin(), snapshot.block.end());
  std::vector<Mappings::Handle> taken;
  for (const Step& step : state_.plan->service_paths[snapshot.session.service_path].steps) {
    if (mapping_in(snapshot.block.data(), step) != 0) {
      Archive::require(taken.size() < snapshot.leases.size());
      taken.push_back(state_.mappings.take_over(snapshot.leases[taken.size()]));
      store_state(&block[step.state], taken.back());
    }
  }
  Drop fault = Drop::none;
  const Sessions::Ref ref =
      state_.add(snapshot.session, snapshot.opening, block.data(), fault, true);
  for (size_t next = 0; ref == Sessions::NONE && next < taken.size(); ++next) {
    state_.mappings.release(taken[next]);
  }
  return ref;
}

// A function that the session no longer meets learns that it has ended.
void Migration::restore(SessionSnapshot& snapshot, const SessionSnapshot::State& state,
                        Sessions::Ref ref) {
  Archive::require(uint64_t{state.offset} + state.size <= snapshot.block.size());
  auto* bytes = reinterpret_cast<uint8_t*>(&snapshot.block[state.offset]);
  if (ref != Sessions::NONE) {
    const std::vector<Step>& steps = state_.service_path(ref).steps;
    const auto step = std::ranges::find(steps, state.key, &Step::state_key);
    if (step != steps.end() && step->state_size == state.size) {
      std::copy_n(bytes, state.size, state_.record(ref).block() + step->state);
      return;
    }
  }
  const auto planned =
      std::ranges::find(state_.plan->functions, state.key, &PlannedFunction::state_key);
  if (planned != state_.plan->functions.end()) {
    planned->function->close(state_.context, snapshot.session.flows[FORWARD], bytes);
  }
}

uint32_t Migration::count_pinned() {
  BucketSet others;
  for (uint32_t bucket = 0; has_pinned_ && bucket < MAX_BUCKETS; ++bucket) {
    others[bucket] = state_.bucket_map.keepers[bucket] == ELSEWHERE;
  }
  uint32_t open = 0;
  for (const Sessions* table : {state_.sessions.get(), change_.earlier_sessions()}) {
    if (table != nullptr && others.any()) {
      open += static_cast<uint32_t>(
          std::ranges::count_if(table->in_buckets(others),
                                [&](Sessions::Ref ref) { return !(*table)[ref].is_closed(); }));
    }
  }
  has_pinned_ = open != 0;
  return open;
}

void Migration::relay_pinned(const Transit& transit, Sessions::Ref ref, const Headers* quote) {
  if (quote == nullptr) {
    track(state_, transit, ref);
  }
  state_.output.hand_to_server(state_.streams(ref)->pinned_at,
                               {.purpose = Purpose::pinned,
                                .port = transit.headers.flow.port,
                                .bucket = state_.record(ref).bucket,
                                .own_fields = transit.headers.own_fields},
                               transit.packet);
}

}  // namespace p4chain
