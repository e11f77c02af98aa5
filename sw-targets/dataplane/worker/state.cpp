#include "worker/state.hpp"

#include <algorithm>
#include <utility>

namespace p4chain {
namespace {

// Each one's first mapping, as few have a second.
void expect_release(const Mappings& mappings, const Plan& plan, const Sessions& sessions,
                    std::span<const Sessions::Ref> ending) {
  std::array<Mappings::Handle, MAX_BURST> handles;
  size_t count = 0;
  for (const Sessions::Ref ref : ending) {
    SessionRecord& record = sessions[ref];
    for (const uint32_t state : plan.service_paths[record.service_path].mapping_states) {
      if (const auto handle = load_state<Mappings::Handle>(record.block() + state); handle != 0) {
        handles[count++] = handle;
        break;
      }
    }
  }
  mappings.expect_release({handles.data(), count});
}

}  // namespace

Generation WorkerState::adopt(std::shared_ptr<const Plan> next, Sessions::OnEnd on_end) {
  auto table = std::make_unique<Sessions>(next->session_limit, next->block_size, next->timeouts,
                                          next->steering.seed(), std::move(on_end));
  table->notes_changes = next->has_replicas;
  table->presence = next->presence.get();
  table->expect_ends = [this, own = next.get(),
                        &table = *table](std::span<const Sessions::Ref> ending) {
    expect_release(mappings, *own, table, ending);
  };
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

[[gnu::flatten]] Sessions::Ref WorkerState::add(const Session& head, const Opening& opening,
                                                const uint8_t* block, Drop& fault,
                                                bool comes_with_bucket) {
  return sessions->add(head, opening, {block, plan->service_paths[head.service_path].block_size},
                       fault, comes_with_bucket);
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
