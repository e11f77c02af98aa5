// How a worker goes from one plan to the next, and takes along the sessions that it still admits.
#include <algorithm>
#include <utility>

#include "worker/worker.hpp"

namespace p4chain {
namespace {

// A core's share of the limit is its share of the buckets.
uint32_t session_limit(const Plan& plan, unsigned core) {
  const uint32_t buckets = plan.steering.buckets();
  uint64_t owned = 0;
  for (uint32_t bucket = 0; bucket < buckets; ++bucket) {
    owned += plan.steering.owner(bucket) == core ? 1 : 0;
  }
  return static_cast<uint32_t>(((plan.session_limit * owned) + buckets - 1) /
                               std::max(buckets, 1U));
}

// Zeroes what it takes, so that closing the old block does not count it as ended.
void move_state(const Lane& from, uint8_t* from_block, const Lane& to, uint8_t* to_block) {
  for (const Step& step : to.steps) {
    const auto same = std::ranges::find(from.steps, step.state_key, &Step::state_key);
    if (step.state_key != 0 && same != from.steps.end()) {
      std::copy_n(from_block + same->state, step.state_size, to_block + step.state);
      std::fill_n(from_block + same->state, step.state_size, 0);
    }
  }
}

}  // namespace

void Worker::adopt(std::shared_ptr<const Plan> plan) {
  sweep(UINT32_MAX);
  offloader_.withdraw_all();
  auto sessions = std::make_unique<Sessions>(
      session_limit(*plan, context_.core), plan->block_size, plan->timeouts, plan->steering.seed(),
      [this, &lanes = plan->lanes](const Session& session, uint8_t* block) {
        close(lanes[session.lane], session.flows[FORWARD], block);
        for (const Flow& flow : session.flows) {
          offloader_.withdraw(flow);
        }
      });
  sessions->advance(second_);
  std::vector<Tally> cases;
  for (const uint32_t origin : plan->counter_origins) {
    cases.push_back(origin < cases_.size() ? cases_[origin] : Tally{});
  }
  cases_ = std::move(cases);
  earlier_plan_ = std::exchange(plan_, std::move(plan));
  earlier_sessions_ = std::exchange(sessions_, std::move(sessions));
  swept_ = 0;
  other_generation_ = -1;
  new_block_.resize(plan_->block_size + 1);
  mappings_.follow(plan_->steering, plan_->fixed_endpoints);
  if (earlier_plan_) {
    load_elements();
  }
}

bool Worker::sweep(uint32_t most) {
  if (!earlier_sessions_) {
    return false;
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
  readmit(session, earlier_sessions_->opening(earlier), (*earlier_sessions_)[earlier].block(),
          session.has_streams ? earlier_sessions_->streams(earlier) : nullptr);
  earlier_sessions_->end(earlier);
}

std::vector<Migrant> Worker::take_migrants() {
  std::vector<Migrant> migrants;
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
    const Opening& opening = earlier_sessions_->opening(ref);
    bool is_hairpin = false;
    std::ignore = lane_for(opening.key_with(forward), session, is_hairpin);
    bucket = is_hairpin ? plan_->steering.bucket_of_source(forward) : bucket;
    if (bucket != forward.bucket) {
      const Lane& lane = earlier_plan_->lanes[session.lane];
      std::vector<uint8_t> block(earlier_plan_->block_size);
      move_state(lane, (*earlier_sessions_)[ref].block(), lane, block.data());
      migrants.push_back(
          {.session = session, .opening = opening, .bucket = bucket, .block = std::move(block)});
      if (session.has_streams) {
        (migrants.back().streams = earlier_sessions_->streams(ref))->is_timed = false;
      }
      earlier_sessions_->end(ref);
    }
  }
  std::erase_if(timed_, [](const std::weak_ptr<SessionStreams>& item) {
    const std::shared_ptr<SessionStreams> streams = item.lock();
    return !streams || !streams->is_timed;
  });
  return migrants;
}

void Worker::take_in(Migrant& migrant) {
  Session& session = migrant.session;
  for (Flow& flow : session.flows) {
    flow.bucket = migrant.bucket;
  }
  const Lane& lane = earlier_plan_->lanes.at(session.lane);
  readmit(session, migrant.opening, migrant.block.data(), std::move(migrant.streams));
  close(lane, session.flows[FORWARD], migrant.block.data());
}

// A session that was addressed to the box and sent on went to another session's mapping.
uint32_t Worker::lane_for(const Key& key, const Session& session, bool& is_hairpin) const {
  const Flow& forward = session.flows[FORWARD];
  Key routed = key;
  routed.to = plan_->route_for(forward);
  const uint32_t lane = plan_->lane_rules.first_match(routed);
  is_hairpin = plan_->lanes[lane].local && routed.to != forward.port;
  if (is_hairpin) {
    Key earlier = key;
    earlier.to = earlier_plan_->route_for(forward);
    is_hairpin = earlier_plan_->lanes[earlier_plan_->lane_rules.first_match(earlier)].local;
  }
  return is_hairpin ? plan_->chain_rules.first_match(routed) : lane;
}

// A TCP connection keeps the stream functions that it began with. Other sessions get the new ones.
void Worker::readmit(const Session& earlier, const Opening& opening, uint8_t* earlier_block,
                     std::shared_ptr<SessionStreams> streams) {
  const Flow& forward = earlier.flows[FORWARD];
  const Ends leaving = earlier.flows[REPLY].ends().reversed();
  const Key key = opening.key_with(forward);
  bool is_hairpin = false;
  Session head = earlier;
  head.lane = static_cast<uint16_t>(lane_for(key, earlier, is_hairpin));
  const Lane& lane = plan_->lanes[head.lane];
  head.flows[REPLY].port = plan_->exit_of(lane, forward.family, leaving.dst);
  if (!lane.stateful || head.flows[REPLY].port == NO_PORT ||
      sessions_->expiry_of(head) <= second_) {
    return;
  }
  const Translation hairpin{.inside = {.address = leaving.dst, .port = leaving.dst_port},
                            .outside = {.address = forward.dst, .port = forward.dst_port}};
  Flow flow = forward;
  Visit visit{.context = context_,
              .now = second_ * SECOND,
              .size = key.length,
              .flow = &flow,
              .hairpin = is_hairpin ? &hairpin : nullptr};
  std::fill_n(new_block_.begin(), lane.block_size, 0);
  Sessions::Ref ref = Sessions::NONE;
  if (forward.protocol != TCP) {
    streams.reset();
  } else if (streams) {
    streams->is_of_earlier_plan = true;
  }
  if (Drop fault = Drop::none; passes_again(lane, key, visit, leaving, streams) &&
                               sessions_->find(forward) == Sessions::NONE) {
    ref = add(head, opening, fault);
  }
  if (ref == Sessions::NONE) {
    close(lane, forward, new_block_.data());
  } else {
    move_state(earlier_plan_->lanes[earlier.lane], earlier_block, lane, (*sessions_)[ref].block());
    if (streams) {
      attach_streams(ref, std::move(streams));
    }
  }
}

bool Worker::passes_again(const Lane& lane, Key key, Visit& visit, const Ends& leaving,
                          std::shared_ptr<SessionStreams>& streams) {
  const Flow& flow = *visit.flow;
  for (const Step& step : lane.steps) {
    set_ends(key, flow.ends());
    key.to = plan_->exit_of(lane, flow.family, flow.dst);
    visit.rule = step.has_one_case ? 0 : step.rules->first_match(key);
    visit.state = &new_block_[step.state];
    if (step.view == Step::View::stored) {
      store_state(&new_block_[step.stored_ends], flow.ends());
    }
    if (visit.rule != step.skipping_case && !step.function->readmit(visit, leaving)) {
      return false;
    }
    if (step.stream_position != Step::NOWHERE && visit.rule != step.skipping_case &&
        flow.protocol != TCP) {
      streams = streams ? streams : std::make_shared<SessionStreams>();
      enlist(*streams, step, visit, false);
    }
  }
  return flow.ends() == leaving;
}

}  // namespace p4chain
