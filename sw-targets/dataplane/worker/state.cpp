#include "worker/state.hpp"

#include <algorithm>
#include <utility>

namespace p4chain {

Generation WorkerState::adopt(std::shared_ptr<const Plan> next, Sessions::OnEnd on_end) {
  auto table = std::make_unique<Sessions>(next->session_limit, next->block_size, next->timeouts,
                                          next->steering.seed(), std::move(on_end));
  table->notes_changes = next->has_replicas;
  table->presence = next->presence.get();
  table->advance(second);
  count_sets();
  std::vector<Tally> kept;
  for (const uint32_t origin : next->counter_origins) {
    kept.push_back(origin < cases.size() ? cases[origin] : Tally{});
  }
  cases = std::move(kept);
  Generation earlier{.plan = std::exchange(plan, std::move(next)),
                     .sessions = std::exchange(sessions, std::move(table))};
  share_session_limit();
  mappings.follow(plan->steering, plan->fixed_endpoints, link.topology().host);
  return earlier;
}

void WorkerState::count(const Plan& of, uint16_t set, Tally tally) {
  for (const uint32_t counter : of.counter_sets[set]) {
    if (&of == plan.get()) {
      cases[counter].add(tally.packets, tally.bytes);
    } else if (const auto place = plan->counter_places.find(of.counter_keys[counter]);
               place != plan->counter_places.end()) {
      cases[place->second].add(tally.packets, tally.bytes);
    }
  }
}

void WorkerState::count_sets() {
  for (uint16_t set = 0; set < CounterSets::MOST; ++set) {
    if (set_tallies[set].packets != 0) {
      count(*plan, set, std::exchange(set_tallies[set], {}));
    }
  }
}

void WorkerState::share_session_limit() {
  const uint32_t buckets = plan->steering.buckets();
  const auto kept = std::ranges::count(std::span(bucket_map.keepers).first(buckets), core);
  sessions->set_limit(
      static_cast<uint32_t>(((uint64_t{plan->session_limit} * kept) + buckets - 1) / buckets));
}

Sessions::Ref WorkerState::add(const Session& head, const Opening& opening, const uint8_t* block,
                               Drop& fault, bool comes_with_bucket) {
  const auto& [forward, reply] = head.flows;
  if (reply == forward || sessions->find(reply) != Sessions::NONE) {
    fault = Drop::session_clash;
    return Sessions::NONE;
  }
  const Sessions::Ref ref = sessions->add(
      head, opening, {block, plan->service_paths[head.service_path].block_size}, comes_with_bucket);
  fault = ref == Sessions::NONE ? Drop::session_limit : Drop::none;
  if (const Sessions::Ref doomed = sessions->expect_shedding(); doomed != Sessions::NONE) {
    for (const Step& step : service_path(doomed).steps) {
      step.function->expect_close(context, record(doomed).block() + step.state);
    }
  }
  return ref;
}

void WorkerState::close(const ServicePath& path, const Flow& first, uint8_t* block) const {
  for (const Step& step : path.steps) {
    step.function->close(context, first, block + step.state);
  }
}

void WorkerState::watch_timers(const std::shared_ptr<SessionStreams>& own) {
  if (const uint64_t due = own->due(); due < own->alarm.time()) {
    own->alarm.set(timers, due, own);
  }
}

}  // namespace p4chain
