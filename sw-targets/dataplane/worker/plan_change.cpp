#include "worker/plan_change.hpp"

#include <algorithm>
#include <utility>

#include "worker/stream_setup.hpp"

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

}  // namespace

std::shared_ptr<SessionStreams> after_change(const std::shared_ptr<SessionStreams>& streams) {
  streams->is_of_earlier_plan = true;
  return streams->forward.protocol == TCP ? streams : nullptr;
}

void PlanChange::begin(Generation earlier) {
  earlier_.sessions = std::move(earlier.sessions);
  earlier_.plan = std::move(earlier.plan);
  swept_ = 0;
  new_block_.resize(state_.plan->block_size + 1);
}

bool PlanChange::sweep(uint32_t most) {
  if (!earlier_.sessions) {
    return false;
  }
  for (; most != 0 && earlier_.sessions->size() != 0; --most, swept_ += 2) {
    if (earlier_.sessions->is_open(swept_)) {
      move_over(swept_);
    }
  }
  if (earlier_.sessions->size() == 0) {
    earlier_.sessions.reset();
  }
  return true;
}

bool PlanChange::inherit(const Flow& flow) {
  const Sessions::Ref ref = earlier_.sessions ? earlier_.sessions->find(flow) : Sessions::NONE;
  if (ref != Sessions::NONE) {
    move_over(ref);
  }
  return ref != Sessions::NONE;
}

void PlanChange::move_over(Sessions::Ref earlier) {
  SessionRecord& before = (*earlier_.sessions)[earlier];
  if (before.cached_in != 0) {
    earlier_.sessions->cache->will_move(*earlier_.sessions, earlier);
  }
  const Session session = earlier_.sessions->session(earlier);
  const Sessions::Ref ref =
      readmit(session, earlier_.sessions->opening(earlier),
              session.has_streams ? after_change(earlier_.sessions->streams(earlier)) : nullptr,
              state_.bucket_map.keepers[session.flows[FORWARD].bucket] == ELSEWHERE);
  if (ref == Sessions::NONE) {
    earlier_.sessions->end(earlier);
    return;
  }
  if (before.cached_in != 0) {
    earlier_.sessions->cache->review(*earlier_.sessions, earlier, ref);
  }
  if (session.flows[FORWARD].protocol == TCP) {
    state_.sessions->set_numbers(ref, earlier_.sessions->connection(earlier));
  }
  SessionRecord& record = state_.record(ref);
  const ServicePath& service_path = state_.plan->service_paths[record.service_path];
  move_state(earlier_.plan->service_paths[session.service_path], before.block(), service_path,
             record.block());
  earlier_.sessions->end(
      earlier, service_path.is_replicated ? Sessions::Ending::moved : Sessions::Ending::over);
}

uint32_t PlanChange::service_path_for(Opening& opening, const Flow& forward) const {
  Key key = opening.key_with(forward);
  key.to = state_.plan->route_for(forward);
  const uint32_t service_path = state_.plan->service_path_rules.first_match(key);
  opening.is_hairpin &= state_.plan->service_paths[service_path].local && key.to != forward.port;
  return opening.is_hairpin ? state_.plan->chain_rules.first_match(key) : service_path;
}

Sessions::Ref PlanChange::readmit(const Session& earlier, Opening opening,
                                  std::shared_ptr<SessionStreams> streams, bool comes_with_bucket) {
  const Flow& forward = earlier.flows[FORWARD];
  Ends leaving = earlier.flows[REPLY].ends().reversed();
  const Key key = opening.key_with(forward);
  Session head = earlier;
  head.service_path = static_cast<uint16_t>(
      service_path_for(opening, streams && streams->owner ? *streams->owner : forward));
  const ServicePath& service_path = state_.plan->service_paths[head.service_path];
  head.flows[REPLY].port = streams && streams->has_no_server
                               ? forward.port
                               : state_.plan->exit_of(service_path, forward.family, leaving.dst);
  if (!service_path.stateful || head.flows[REPLY].port == NO_PORT ||
      state_.sessions->expiry_of(head) <= state_.second) {
    return Sessions::NONE;
  }
  if (opening.has_other_port) {
    if (state_.plan->steering.bucket_of(head.flows[REPLY]) != forward.bucket) {
      return Sessions::NONE;
    }
    leaving.src_port = forward.src_port;
  }
  const Translation hairpin{.inside = {.address = leaving.dst, .port = leaving.dst_port},
                            .outside = {.address = forward.dst, .port = forward.dst_port}};
  const auto passes = [&](bool prefers_mapping) {
    Flow flow = forward;
    Visit visit{.context = state_.context,
                .now = state_.second * SECOND,
                .size = key.length,
                .flow = &flow,
                .hairpin = opening.is_hairpin ? &hairpin : nullptr,
                .prefers_mapping = prefers_mapping};
    std::fill_n(new_block_.begin(), service_path.block_size, 0);
    std::shared_ptr<SessionStreams> kept = streams;
    if (!passes_again(service_path, key, visit, leaving, kept)) {
      state_.close(service_path, forward, new_block_.data());
      return false;
    }
    streams = std::move(kept);
    return true;
  };
  // The first of two translations must not take the port of the second, though ports can be shared.
  // A single one needs the second try if its inside end has several mappings.
  if (!passes(true) && !passes(false)) {
    return Sessions::NONE;
  }
  Drop fault = Drop::none;
  const Sessions::Ref ref =
      state_.sessions->find(forward) == Sessions::NONE
          ? state_.add(head, opening, new_block_.data(), fault, comes_with_bucket)
          : Sessions::NONE;
  if (ref == Sessions::NONE) {
    state_.close(service_path, forward, new_block_.data());
  } else if (streams) {
    attach_streams(state_, ref, std::move(streams));
  }
  return ref;
}

bool PlanChange::passes_again(const ServicePath& service_path, Key key, Visit& visit,
                              const Ends& leaving, std::shared_ptr<SessionStreams>& streams) {
  const Flow& flow = *visit.flow;
  const bool needs_streams = !streams && flow.protocol != TCP;
  for (const Step& step : service_path.steps) {
    set_ends(key, flow.ends());
    key.to = state_.plan->exit_of(service_path, flow.family, flow.dst);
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
      enlist(state_, *streams, step, visit, false);
    }
  }
  return flow.ends() == leaving && !(streams && streams->has_no_server);
}

}  // namespace p4chain
