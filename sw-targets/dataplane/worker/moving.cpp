// How sessions leave a worker with their bucket, and how the next one takes them in.
#include <algorithm>

#include "worker/worker.hpp"

namespace p4chain {
namespace {

using stream::Archive;

const PlannedFunction* function_named(const Plan& plan, uint64_t memory_key) {
  const auto found = std::ranges::find(plan.functions, memory_key, &PlannedFunction::memory_key);
  return found == plan.functions.end() ? nullptr : &*found;
}

Mappings::Handle mapping_in(const void* block, const Step& step) {
  return as_translator(step.function) != nullptr
             ? load_state<Mappings::Handle>(static_cast<const uint8_t*>(block) + step.state)
             : 0;
}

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

// Gives nothing if they are pinned. Another server has only the functions of the plan in force.
std::string written(SessionStreams& streams, const Plan& plan, uint64_t now) {
  std::string bytes;
  Archive archive = Archive::writing(bytes, now);
  archive.is_pinned = streams.proxy || streams.owner;
  archive(streams.is_of_earlier_plan);
  archive.count(streams.stages.size());
  for (auto& [stage, position] : streams.stages) {
    archive(position, stage->context.limits);
    archive.agreed(stage->is_turned());
    archive.count(stage->size());
    for (unsigned author = 0; author < stage->size(); ++author) {
      stream::Use use = stage->use(author);
      archive.is_pinned |= function_named(plan, use.memory_key) == nullptr;
      archive(use.memory_key, use.rule, use.flow);
    }
    archive(*stage);
  }
  return archive.is_pinned ? "" : bytes;
}

}  // namespace

std::shared_ptr<SessionStreams> Worker::read_streams(std::string_view bytes) const {
  auto streams = std::make_shared<SessionStreams>();
  Archive archive = Archive::reading(bytes, now_);
  archive(streams->is_of_earlier_plan);
  streams->stages.resize(archive.count(0));
  for (auto& [stage, position] : streams->stages) {
    stream::Limits limits;
    archive(position, limits);
    stage = std::make_unique<stream::Stage>(limits, archive.agreed(false));
    stage->context.core = context_.core;
    stage->context.is_replay = !link_.topology().is_live;
    for (size_t left = archive.count(0); left != 0; --left) {
      const PlannedFunction* planned = function_named(*plan_, archive.agreed(uint64_t{0}));
      if (planned == nullptr) {
        return nullptr;
      }
      const uint32_t rule = archive.agreed(uint32_t{0});
      const auto index = static_cast<int32_t>(planned - plan_->functions.data());
      stage->add(use_of(index, rule, archive.agreed(Flow{})));
    }
    archive(*stage);
  }
  return streams;
}

SessionSnapshot Worker::copy_of(const Sessions& sessions, const Plan& plan,
                                Sessions::Ref ref) const {
  const ServicePath& service_path = plan.service_paths[sessions[ref].service_path];
  const uint8_t* block = sessions[ref].block();
  SessionSnapshot snapshot{.session = sessions.session(ref),
                           .opening = sessions.opening(ref),
                           .plan_digest = plan.digest,
                           .block = {block, block + service_path.block_size}};
  if (snapshot.session.flows[FORWARD].protocol == TCP) {
    snapshot.tcp = sessions.connection(ref);
    // The elements' last report of its windows would come to this core.
    if (plan.offloads && service_path.has_placed_function) {
      snapshot.tcp->loosen();
    }
  }
  if (snapshot.session.has_streams) {
    const SessionStreams& streams = *sessions.streams(ref);
    snapshot.owner = streams.owner ? std::optional(*streams.owner) : std::nullopt;
    snapshot.has_no_server = streams.has_no_server;
  }
  for (const Step& step : service_path.steps) {
    if (step.state_key != 0) {
      snapshot.states.push_back(
          {.key = step.state_key, .offset = step.state, .size = step.state_size});
    } else if (const Mappings::Handle handle = mapping_in(block, step); handle != 0) {
      snapshot.leases.push_back(mappings_.lease_of(handle));
    }
  }
  return snapshot;
}

// The state is zeroed, so that the functions do not count it as ended.
SessionSnapshot Worker::take_out(Sessions& sessions, const Plan& plan, Sessions::Ref ref) {
  SessionSnapshot snapshot = copy_of(sessions, plan, ref);
  for (const Step& step : plan.service_paths[snapshot.session.service_path].steps) {
    std::fill_n(sessions[ref].block() + step.state, step.state_key != 0 ? step.state_size : 0, 0);
  }
  if (snapshot.session.has_streams) {
    (snapshot.streams = sessions.streams(ref))->alarm.clear();
    snapshot.pinned_at = snapshot.streams->pinned_at;
  }
  end_untold(sessions, ref);
  return snapshot;
}

void Worker::end_untold(Sessions& sessions, Sessions::Ref ref) {
  goes_on_elsewhere_ = true;
  sessions.end(ref);
  goes_on_elsewhere_ = false;
}

bool Worker::write_streams(SessionSnapshot& snapshot) const {
  const std::shared_ptr<SessionStreams> streams = std::exchange(snapshot.streams, nullptr);
  if (!streams || snapshot.pinned_at != NO_SERVER) {
    return true;
  }
  snapshot.written_streams = written(*streams, *plan_, now_);
  return !snapshot.written_streams.empty();
}

SessionSnapshot Worker::send_away(Sessions::Ref ref) {
  SessionSnapshot snapshot{};
  if ((*sessions_)[ref].has_streams) {
    snapshot.streams = sessions_->streams(ref);
    snapshot.pinned_at = snapshot.streams->pinned_at;
  }
  if (!write_streams(snapshot)) {
    has_pinned_ = true;
    SessionSnapshot stub = copy_of(*sessions_, *plan_, ref);
    for (const SessionSnapshot::State& state : std::exchange(stub.states, {})) {
      std::fill_n(&stub.block[state.offset], state.size, 0);
    }
    if (stub.tcp) {
      stub.tcp->loosen();  // it sees both ends' numbers as they were before any edit
    }
    stub.pinned_at = link_.topology().own_server();
    return stub;
  }
  SessionSnapshot leaving = take_out(*sessions_, *plan_, ref);
  leaving.streams.reset();
  leaving.written_streams = std::move(snapshot.written_streams);
  return leaving;
}

std::vector<BucketState> Worker::give_up(const BucketSet& buckets, bool leaves_server) {
  for (const Sessions::Ref ref :
       earlier_sessions_ ? earlier_sessions_->in_buckets(buckets) : std::vector<Sessions::Ref>()) {
    move_over(ref);
  }
  std::vector<BucketState> bucket_states(MAX_BUCKETS);
  for (const Sessions::Ref ref : sessions_->in_buckets(buckets)) {
    std::vector<SessionSnapshot>& snapshots = bucket_states[(*sessions_)[ref].bucket].snapshots;
    snapshots.push_back(leaves_server ? send_away(ref) : take_out(*sessions_, *plan_, ref));
  }
  offloader_.withdraw_all();
  for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
    bucket_states[bucket].bucket = bucket;
    if (buckets[bucket]) {
      Archive archive = Archive::writing(bucket_states[bucket].fragments, now_);
      fragments_.move(archive, bucket);
      reassembly_.move(archive, bucket);
      bucket_states[bucket].plan_digest = plan_->digest;
      for (const uint64_t* turn : turns_of(*plan_, bucket)) {
        bucket_states[bucket].turns.push_back(*turn);
      }
    }
  }
  std::erase_if(bucket_states,
                [&](const BucketState& bucket_state) { return !buckets[bucket_state.bucket]; });
  return bucket_states;
}

void Worker::take_in(BucketState& bucket_state) {
  for (SessionSnapshot& snapshot : bucket_state.snapshots) {
    take_in(snapshot, true);
  }
  const std::vector<uint64_t*> turns = turns_of(*plan_, bucket_state.bucket);
  if (bucket_state.plan_digest == plan_->digest && bucket_state.turns.size() == turns.size()) {
    for (size_t next = 0; next < turns.size(); ++next) {
      *turns[next] = bucket_state.turns[next];
    }
  }
  if (!bucket_state.fragments.empty()) {
    Archive archive = Archive::reading(bucket_state.fragments, now_);
    fragments_.move(archive, bucket_state.bucket);
    reassembly_.move(archive, bucket_state.bucket);
  }
}

void Worker::take_in(SessionSnapshot& snapshot, bool comes_with_bucket) {
  const Flow& forward = snapshot.session.flows[FORWARD];
  Archive::require(forward.port < plan_->topology.ports.size() && forward.bucket < MAX_BUCKETS);
  if (snapshot.pinned_at == link_.topology().own_server()) {
    return;  // the session itself is here
  }
  if (snapshot.pinned_at != NO_SERVER && !snapshot.streams) {
    (snapshot.streams = std::make_shared<SessionStreams>())->pinned_at = snapshot.pinned_at;
    snapshot.streams->owner = snapshot.owner ? std::make_unique<Flow>(*snapshot.owner) : nullptr;
    snapshot.streams->has_no_server = snapshot.has_no_server;
  } else if (!snapshot.written_streams.empty()) {
    snapshot.streams = read_streams(snapshot.written_streams);
  }
  // One that stayed here has since ended, and another has taken its name.
  if (const Sessions::Ref stale = comes_with_bucket ? find_session(forward) : NONE; stale != NONE) {
    sessions_->end(stale);
  }
  Sessions::Ref ref = comes_with_bucket && can_transplant(snapshot) ? transplant(snapshot) : NONE;
  if (ref == NONE) {
    // Without its streams it could pass uninspected.
    if (snapshot.streams || snapshot.written_streams.empty()) {
      ref = readmit(snapshot.session, snapshot.opening, std::move(snapshot.streams),
                    comes_with_bucket);
    }
    for (const SessionSnapshot::State& state : snapshot.states) {
      restore(snapshot, state, ref);
    }
  } else if (snapshot.streams) {
    attach_streams(ref, std::move(snapshot.streams));
  }
  if (ref != NONE && snapshot.tcp) {
    sessions_->set_numbers(ref, *snapshot.tcp);
  }
  stranded_.forget_outages();
}

bool Worker::can_transplant(const SessionSnapshot& snapshot) const {
  const Session& session = snapshot.session;
  return snapshot.plan_digest == plan_->digest &&
         session.service_path < plan_->service_paths.size() &&
         snapshot.block.size() == plan_->service_paths[session.service_path].block_size &&
         session.flows[REPLY].port < plan_->topology.ports.size() &&
         session.has_streams == (snapshot.streams != nullptr) &&
         sessions_->expiry_of(session) > second_;
}

Sessions::Ref Worker::transplant(const SessionSnapshot& snapshot) {
  std::copy_n(snapshot.block.data(), snapshot.block.size(), new_block_.data());
  std::vector<Mappings::Handle> taken;
  for (const Step& step : plan_->service_paths[snapshot.session.service_path].steps) {
    if (mapping_in(snapshot.block.data(), step) != 0) {
      Archive::require(taken.size() < snapshot.leases.size());
      taken.push_back(mappings_.take_over(snapshot.leases[taken.size()]));
      store_state(&new_block_[step.state], taken.back());
    }
  }
  Drop fault = Drop::none;
  const Sessions::Ref ref = add(snapshot.session, snapshot.opening, fault, true);
  for (size_t next = 0; ref == NONE && next < taken.size(); ++next) {
    mappings_.release(taken[next]);
  }
  return ref;
}

// A function that the session no longer meets learns that it has ended.
void Worker::restore(SessionSnapshot& snapshot, const SessionSnapshot::State& state,
                     Sessions::Ref ref) {
  Archive::require(uint64_t{state.offset} + state.size <= snapshot.block.size());
  auto* bytes = reinterpret_cast<uint8_t*>(&snapshot.block[state.offset]);
  if (ref != NONE) {
    const std::vector<Step>& steps = plan_->service_paths[(*sessions_)[ref].service_path].steps;
    const auto step = std::ranges::find(steps, state.key, &Step::state_key);
    if (step != steps.end() && step->state_size == state.size) {
      std::copy_n(bytes, state.size, (*sessions_)[ref].block() + step->state);
      return;
    }
  }
  const auto planned = std::ranges::find(plan_->functions, state.key, &PlannedFunction::state_key);
  if (planned != plan_->functions.end()) {
    planned->function->close(context_, snapshot.session.flows[FORWARD], bytes);
  }
}

void Worker::follow_bucket_map(bool has_new_standby) {
  // A core's share of the limit is its share of the buckets.
  const uint32_t buckets = plan_->steering.buckets();
  const auto kept =
      std::ranges::count(std::span(bucket_map_.keepers).first(buckets), context_.core);
  sessions_->set_limit(
      static_cast<uint32_t>(((uint64_t{plan_->session_limit} * kept) + buckets - 1) / buckets));
  if (has_new_standby && plan_->has_replicas) {
    round_ = {.start = now_, .is_hasty = true};
  }
}

uint32_t Worker::count_pinned() {
  BucketSet others;
  for (uint32_t bucket = 0; has_pinned_ && bucket < MAX_BUCKETS; ++bucket) {
    others[bucket] = bucket_map_.keepers[bucket] == ELSEWHERE;
  }
  uint32_t open = 0;
  for (const Sessions* table : {sessions_.get(), earlier_sessions_.get()}) {
    if (table != nullptr && others.any()) {
      open += static_cast<uint32_t>(
          std::ranges::count_if(table->in_buckets(others),
                                [&](Sessions::Ref ref) { return !(*table)[ref].is_closed(); }));
    }
  }
  has_pinned_ = open != 0;
  return open;
}

void Worker::relay_pinned(const Transit& transit, Sessions::Ref ref, const Headers* quote) {
  if (quote == nullptr) {
    note(transit, ref);
  }
  output_.hand_to_server(sessions_->streams(ref)->pinned_at,
                         {.errand = Errand::pinned,
                          .port = transit.headers.flow.port,
                          .bucket = (*sessions_)[ref].bucket,
                          .own_fields = transit.headers.own_fields},
                         transit.packet);
}

}  // namespace p4chain
