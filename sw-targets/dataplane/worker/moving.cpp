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
  return step.function->holds_mapping()
             ? load_state<Mappings::Handle>(static_cast<const uint8_t*>(block) + step.state)
             : 0;
}

std::vector<uint64_t*> turns_of(const Plan& plan, uint32_t bucket) {
  std::vector<uint64_t*> turns;
  for (const PlannedFunction& planned : plan.functions) {
    if (uint64_t* turn = planned.function->turn_of(bucket)) {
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
  archive.count(streams.rows.size());
  for (auto& [stage, position] : streams.rows) {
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
  streams->rows.resize(archive.count(0));
  for (auto& [stage, position] : streams->rows) {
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

Migrant Worker::copy_of(const Sessions& sessions, const Plan& plan, Sessions::Ref ref) const {
  const Lane& lane = plan.lanes[sessions[ref].lane];
  const uint8_t* block = sessions[ref].block();
  Migrant migrant{.session = sessions.session(ref),
                  .opening = sessions.opening(ref),
                  .plan_digest = plan.digest,
                  .block = {block, block + lane.block_size}};
  if (migrant.session.flows[FORWARD].protocol == TCP) {
    migrant.tcp = sessions.connection(ref);
    // The elements' last report of its windows would come to this core.
    if (plan.offloads && lane.has_placed_function) {
      migrant.tcp->loosen();
    }
  }
  if (migrant.session.has_streams) {
    const SessionStreams& streams = *sessions.streams(ref);
    migrant.owner = streams.owner ? std::optional(*streams.owner) : std::nullopt;
    migrant.has_no_server = streams.has_no_server;
  }
  for (const Step& step : lane.steps) {
    if (step.state_key != 0) {
      migrant.states.push_back(
          {.key = step.state_key, .offset = step.state, .size = step.state_size});
    } else if (const Mappings::Handle handle = mapping_in(block, step); handle != 0) {
      migrant.leases.push_back(mappings_.lease_of(handle));
    }
  }
  return migrant;
}

// The state is zeroed, so that the functions do not count it as ended.
Migrant Worker::take_out(Sessions& sessions, const Plan& plan, Sessions::Ref ref) {
  Migrant migrant = copy_of(sessions, plan, ref);
  for (const Step& step : plan.lanes[migrant.session.lane].steps) {
    std::fill_n(sessions[ref].block() + step.state, step.state_key != 0 ? step.state_size : 0, 0);
  }
  if (migrant.session.has_streams) {
    (migrant.streams = sessions.streams(ref))->alarm.clear();
    migrant.pinned_at = migrant.streams->pinned_at;
  }
  end_untold(sessions, ref);
  return migrant;
}

void Worker::end_untold(Sessions& sessions, Sessions::Ref ref) {
  goes_on_elsewhere_ = true;
  sessions.end(ref);
  goes_on_elsewhere_ = false;
}

bool Worker::write_streams(Migrant& migrant) const {
  const std::shared_ptr<SessionStreams> streams = std::exchange(migrant.streams, nullptr);
  if (!streams || migrant.pinned_at != NO_SERVER) {
    return true;
  }
  migrant.written_streams = written(*streams, *plan_, now_);
  return !migrant.written_streams.empty();
}

Migrant Worker::send_away(Sessions::Ref ref) {
  Migrant migrant{};
  if ((*sessions_)[ref].has_streams) {
    migrant.streams = sessions_->streams(ref);
    migrant.pinned_at = migrant.streams->pinned_at;
  }
  if (!write_streams(migrant)) {
    has_pinned_ = true;
    Migrant stub = copy_of(*sessions_, *plan_, ref);
    for (const Migrant::State& state : std::exchange(stub.states, {})) {
      std::fill_n(&stub.block[state.offset], state.size, 0);
    }
    if (stub.tcp) {
      stub.tcp->loosen();  // it sees both ends' numbers as they were before any edit
    }
    stub.pinned_at = link_.topology().own_server();
    return stub;
  }
  Migrant leaving = take_out(*sessions_, *plan_, ref);
  leaving.streams.reset();
  leaving.written_streams = std::move(migrant.written_streams);
  return leaving;
}

std::vector<Parcel> Worker::give_up(const BucketSet& buckets, bool leaves_server) {
  for (const Sessions::Ref ref :
       earlier_sessions_ ? earlier_sessions_->in_buckets(buckets) : std::vector<Sessions::Ref>()) {
    move_over(ref);
  }
  std::vector<Parcel> parcels(MAX_BUCKETS);
  for (const Sessions::Ref ref : sessions_->in_buckets(buckets)) {
    std::vector<Migrant>& migrants = parcels[(*sessions_)[ref].bucket].migrants;
    migrants.push_back(leaves_server ? send_away(ref) : take_out(*sessions_, *plan_, ref));
  }
  offloader_.withdraw_all();
  for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
    parcels[bucket].bucket = bucket;
    if (buckets[bucket]) {
      Archive archive = Archive::writing(parcels[bucket].fragments, now_);
      fragments_.move(archive, bucket);
      joiner_.move(archive, bucket);
      parcels[bucket].plan_digest = plan_->digest;
      for (const uint64_t* turn : turns_of(*plan_, bucket)) {
        parcels[bucket].turns.push_back(*turn);
      }
    }
  }
  std::erase_if(parcels, [&](const Parcel& parcel) { return !buckets[parcel.bucket]; });
  return parcels;
}

void Worker::take_in(Parcel& parcel) {
  for (Migrant& migrant : parcel.migrants) {
    take_in(migrant, true);
  }
  const std::vector<uint64_t*> turns = turns_of(*plan_, parcel.bucket);
  if (parcel.plan_digest == plan_->digest && parcel.turns.size() == turns.size()) {
    for (size_t next = 0; next < turns.size(); ++next) {
      *turns[next] = parcel.turns[next];
    }
  }
  if (!parcel.fragments.empty()) {
    Archive archive = Archive::reading(parcel.fragments, now_);
    fragments_.move(archive, parcel.bucket);
    joiner_.move(archive, parcel.bucket);
  }
}

void Worker::take_in(Migrant& migrant, bool comes_with_bucket) {
  const Flow& forward = migrant.session.flows[FORWARD];
  Archive::require(forward.port < plan_->topology.ports.size() && forward.bucket < MAX_BUCKETS);
  if (migrant.pinned_at == link_.topology().own_server()) {
    return;  // the session itself is here
  }
  if (migrant.pinned_at != NO_SERVER && !migrant.streams) {
    (migrant.streams = std::make_shared<SessionStreams>())->pinned_at = migrant.pinned_at;
    migrant.streams->owner = migrant.owner ? std::make_unique<Flow>(*migrant.owner) : nullptr;
    migrant.streams->has_no_server = migrant.has_no_server;
  } else if (!migrant.written_streams.empty()) {
    migrant.streams = read_streams(migrant.written_streams);
  }
  // One that stayed here has since ended, and another has taken its name.
  if (const Sessions::Ref stale = comes_with_bucket ? find_session(forward) : NONE; stale != NONE) {
    sessions_->end(stale);
  }
  Sessions::Ref ref = comes_with_bucket && can_transplant(migrant) ? transplant(migrant) : NONE;
  if (ref == NONE) {
    // Without its streams it could pass uninspected.
    if (migrant.streams || migrant.written_streams.empty()) {
      ref =
          readmit(migrant.session, migrant.opening, std::move(migrant.streams), comes_with_bucket);
    }
    for (const Migrant::State& state : migrant.states) {
      restore(migrant, state, ref);
    }
  } else if (migrant.streams) {
    attach_streams(ref, std::move(migrant.streams));
  }
  if (ref != NONE && migrant.tcp) {
    sessions_->set_numbers(ref, *migrant.tcp);
  }
  stranded_.forget_outages();
}

bool Worker::can_transplant(const Migrant& migrant) const {
  const Session& session = migrant.session;
  return migrant.plan_digest == plan_->digest && session.lane < plan_->lanes.size() &&
         migrant.block.size() == plan_->lanes[session.lane].block_size &&
         session.flows[REPLY].port < plan_->topology.ports.size() &&
         session.has_streams == (migrant.streams != nullptr) &&
         sessions_->expiry_of(session) > second_;
}

Sessions::Ref Worker::transplant(const Migrant& migrant) {
  std::copy_n(migrant.block.data(), migrant.block.size(), new_block_.data());
  std::vector<Mappings::Handle> taken;
  for (const Step& step : plan_->lanes[migrant.session.lane].steps) {
    if (mapping_in(migrant.block.data(), step) != 0) {
      Archive::require(taken.size() < migrant.leases.size());
      taken.push_back(mappings_.take_over(migrant.leases[taken.size()]));
      store_state(&new_block_[step.state], taken.back());
    }
  }
  Drop fault = Drop::none;
  const Sessions::Ref ref = add(migrant.session, migrant.opening, fault, true);
  for (size_t next = 0; ref == NONE && next < taken.size(); ++next) {
    mappings_.release(taken[next]);
  }
  return ref;
}

// A function that the session no longer meets learns that it has ended.
void Worker::restore(Migrant& migrant, const Migrant::State& state, Sessions::Ref ref) {
  Archive::require(uint64_t{state.offset} + state.size <= migrant.block.size());
  auto* bytes = reinterpret_cast<uint8_t*>(&migrant.block[state.offset]);
  if (ref != NONE) {
    const std::vector<Step>& steps = plan_->lanes[(*sessions_)[ref].lane].steps;
    const auto step = std::ranges::find(steps, state.key, &Step::state_key);
    if (step != steps.end() && step->state_size == state.size) {
      std::copy_n(bytes, state.size, (*sessions_)[ref].block() + step->state);
      return;
    }
  }
  const auto planned = std::ranges::find(plan_->functions, state.key, &PlannedFunction::state_key);
  if (planned != plan_->functions.end()) {
    planned->function->close(context_, migrant.session.flows[FORWARD], bytes);
  }
}

void Worker::follow_deal(bool has_new_standby) {
  // A core's share of the limit is its share of the buckets.
  const uint32_t buckets = plan_->steering.buckets();
  const auto kept = std::ranges::count(std::span(deal_.keepers).first(buckets), context_.core);
  sessions_->set_limit(
      static_cast<uint32_t>(((uint64_t{plan_->session_limit} * kept) + buckets - 1) / buckets));
  if (has_new_standby && plan_->has_replicas) {
    round_ = {.start = now_, .is_hasty = true};
  }
}

uint32_t Worker::count_pinned() {
  BucketSet others;
  for (uint32_t bucket = 0; has_pinned_ && bucket < MAX_BUCKETS; ++bucket) {
    others[bucket] = deal_.keepers[bucket] == ELSEWHERE;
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
