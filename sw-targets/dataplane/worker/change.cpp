// How a worker goes from one plan to the next, and takes along the sessions that it still admits.
#include <algorithm>
#include <utility>

#include "worker/worker.hpp"

namespace p4chain {
namespace {

// Zeroes what it takes, so that closing the old block does not count it as ended.
void move_state(const ServicePath& from, uint8_t* from_block, const ServicePath& to,
                uint8_t* to_block) {
  for (const Step& step : to.steps) {
    const auto same = std::ranges::find(from.steps, step.state_key, &Step::state_key);
    if (step.state_key != 0 && same != from.steps.end()) {
      std::copy_n(from_block + same->state, step.state_size, to_block + step.state);
      std::fill_n(from_block + same->state, step.state_size, 0);
    }
  }
}

// A TCP connection keeps the stream functions that it began with. Other sessions get the new ones.
std::shared_ptr<SessionStreams> after_change(const std::shared_ptr<SessionStreams>& streams) {
  streams->is_of_earlier_plan = true;
  return streams->forward.protocol == TCP ? streams : nullptr;
}

}  // namespace

void Worker::adopt(std::shared_ptr<const Plan> plan) {
  sweep(UINT32_MAX);
  offloader_.withdraw_all();
  if (sessions_) {
    send_replicas();
  }
  auto sessions = std::make_unique<Sessions>(
      plan->session_limit, plan->block_size, plan->timeouts, plan->steering.seed(),
      [this, &service_paths = plan->service_paths](const Session& session, uint8_t* block) {
        const ServicePath& service_path = service_paths[session.service_path];
        close(service_path, session.flows[FORWARD], block);
        for (const Flow& flow : session.flows) {
          offloader_.withdraw(flow);
        }
        if (service_path.is_replicated && !goes_on_elsewhere_ && is_replicated(session)) {
          tell_standby({.snapshot = {.session = session, .opening = {}}});
        }
      });
  sessions->notes_changes = plan->has_replicas;
  sessions->presence = plan->presence.get();
  sessions->advance(second_);
  std::vector<Tally> cases;
  for (const uint32_t origin : plan->counter_origins) {
    cases.push_back(origin < cases_.size() ? cases_[origin] : Tally{});
  }
  cases_ = std::move(cases);
  earlier_plan_ = std::exchange(plan_, std::move(plan));
  earlier_sessions_ = std::exchange(sessions_, std::move(sessions));
  follow_bucket_map(false);
  swept_ = 0;
  stranded_.forget_outages();
  other_generation_ = -1;
  new_block_.resize(plan_->block_size + 1);
  mappings_.follow(plan_->steering, plan_->fixed_endpoints, link_.topology().host);
  if (earlier_plan_) {
    load_elements();
  }
}

bool Worker::sweep(uint32_t most) {
  if (!earlier_sessions_) {
    return stranded_.sweep(*plan_, *sessions_, most);
  }
  for (; most != 0 && earlier_sessions_->size() != 0; --most, swept_ += 2) {
    if (earlier_sessions_->is_open(swept_)) {
      move_over(swept_);
    }
  }
  if (earlier_sessions_->size() == 0) {
    earlier_sessions_.reset();
  }
  return true;
}

bool Worker::inherit(const Flow& flow) {
  const Sessions::Ref ref = earlier_sessions_ ? earlier_sessions_->find(flow) : Sessions::NONE;
  if (ref != Sessions::NONE) {
    move_over(ref);
  }
  return ref != Sessions::NONE;
}

void Worker::move_over(Sessions::Ref earlier) {
  const Session session = earlier_sessions_->session(earlier);
  const Sessions::Ref ref =
      readmit(session, earlier_sessions_->opening(earlier),
              session.has_streams ? after_change(earlier_sessions_->streams(earlier)) : nullptr,
              bucket_map_.keepers[session.flows[FORWARD].bucket] == ELSEWHERE);
  if (ref == NONE) {
    earlier_sessions_->end(earlier);
    return;
  }
  if (session.flows[FORWARD].protocol == TCP) {
    sessions_->set_numbers(ref, earlier_sessions_->connection(earlier));
  }
  SessionRecord& record = (*sessions_)[ref];
  const ServicePath& service_path = plan_->service_paths[record.service_path];
  move_state(earlier_plan_->service_paths[session.service_path],
             (*earlier_sessions_)[earlier].block(), service_path, record.block());
  if (service_path.is_replicated) {
    end_untold(*earlier_sessions_, earlier);
  } else {
    earlier_sessions_->end(earlier);
  }
}

std::vector<SessionSnapshot> Worker::take_snapshots() {
  std::vector<SessionSnapshot> snapshots;
  for (Sessions::Ref ref = 0; ref < earlier_sessions_->end_ref(); ref += 2) {
    if (!earlier_sessions_->is_open(ref)) {
      continue;
    }
    const Session session = earlier_sessions_->session(ref);
    const Flow& forward = session.flows[FORWARD];
    uint32_t bucket = plan_->steering.bucket_of(forward);
    if (bucket == forward.bucket) {
      continue;
    }
    Opening opening = earlier_sessions_->opening(ref);
    std::ignore = service_path_for(opening, forward);
    bucket = opening.is_hairpin ? plan_->steering.bucket_of_source(forward) : bucket;
    if (bucket == forward.bucket) {
      continue;
    }
    if (earlier_plan_->service_paths[session.service_path].is_replicated &&
        is_replicated(session)) {
      tell_standby({.snapshot = {.session = session, .opening = {}}});
    }
    SessionSnapshot snapshot = take_out(*earlier_sessions_, *earlier_plan_, ref);
    snapshot.streams = snapshot.streams ? after_change(snapshot.streams) : nullptr;
    snapshot.session.flows[FORWARD].bucket = snapshot.session.flows[REPLY].bucket = bucket;
    // A pinned session has no way to its new bucket's server.
    if (snapshot.pinned_at == NO_SERVER &&
        (bucket_map_.keepers[bucket] != ELSEWHERE || write_streams(snapshot))) {
      snapshots.push_back(std::move(snapshot));
    }
  }
  return snapshots;
}

// Also notes in the opening whether it is still a hairpin.
uint32_t Worker::service_path_for(Opening& opening, const Flow& forward) const {
  Key key = opening.key_with(forward);
  key.to = plan_->route_for(forward);
  const uint32_t service_path = plan_->service_path_rules.first_match(key);
  opening.is_hairpin &= plan_->service_paths[service_path].local && key.to != forward.port;
  return opening.is_hairpin ? plan_->chain_rules.first_match(key) : service_path;
}

Sessions::Ref Worker::readmit(const Session& earlier, Opening opening,
                              std::shared_ptr<SessionStreams> streams, bool comes_with_bucket) {
  const Flow& forward = earlier.flows[FORWARD];
  Ends leaving = earlier.flows[REPLY].ends().reversed();
  const Key key = opening.key_with(forward);
  Session head = earlier;
  head.service_path = static_cast<uint16_t>(
      service_path_for(opening, streams && streams->owner ? *streams->owner : forward));
  const ServicePath& service_path = plan_->service_paths[head.service_path];
  head.flows[REPLY].port = streams && streams->has_no_server
                               ? forward.port
                               : plan_->exit_of(service_path, forward.family, leaving.dst);
  if (!service_path.stateful || head.flows[REPLY].port == NO_PORT ||
      sessions_->expiry_of(head) <= second_) {
    return NONE;
  }
  if (opening.has_other_port) {
    if (plan_->steering.bucket_of(head.flows[REPLY]) != forward.bucket) {
      return NONE;
    }
    leaving.src_port = forward.src_port;
  }
  const Translation hairpin{.inside = {.address = leaving.dst, .port = leaving.dst_port},
                            .outside = {.address = forward.dst, .port = forward.dst_port}};
  Flow flow = forward;
  Visit visit{.context = context_,
              .now = second_ * SECOND,
              .size = key.length,
              .flow = &flow,
              .hairpin = opening.is_hairpin ? &hairpin : nullptr};
  std::fill_n(new_block_.begin(), service_path.block_size, 0);
  Sessions::Ref ref = NONE;
  if (Drop fault = Drop::none; passes_again(service_path, key, visit, leaving, streams) &&
                               sessions_->find(forward) == NONE) {
    ref = add(head, opening, fault, comes_with_bucket);
  }
  if (ref == NONE) {
    close(service_path, forward, new_block_.data());
  } else if (streams) {
    attach_streams(ref, std::move(streams));
  }
  return ref;
}

bool Worker::passes_again(const ServicePath& service_path, Key key, Visit& visit,
                          const Ends& leaving, std::shared_ptr<SessionStreams>& streams) {
  const Flow& flow = *visit.flow;
  const bool needs_streams = !streams && flow.protocol != TCP;
  for (const Step& step : service_path.steps) {
    set_ends(key, flow.ends());
    key.to = plan_->exit_of(service_path, flow.family, flow.dst);
    visit.rule = step.has_one_case ? 0 : step.rules->first_match(key);
    if (step.dials && streams && streams->owner) {
      continue;
    }
    if (step.ends_service_path && visit.rule != step.skipping_case && streams &&
        streams->has_no_server) {
      return flow.ends() == leaving;
    }
    visit.state = &new_block_[step.state];
    if (step.view == Step::View::stored) {
      store_state(&new_block_[step.stored_ends], flow.ends());
    }
    if (visit.rule != step.skipping_case && !step.function->readmit(visit, leaving)) {
      return false;
    }
    if (step.stream_position != Step::NOWHERE && visit.rule != step.skipping_case &&
        needs_streams) {
      streams = streams ? streams : std::make_shared<SessionStreams>();
      enlist(*streams, step, visit, false);
    }
  }
  return flow.ends() == leaving && !(streams && streams->has_no_server);
}

}  // namespace p4chain
