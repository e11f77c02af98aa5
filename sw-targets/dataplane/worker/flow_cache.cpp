#include "worker/flow_cache.hpp"

namespace p4chain {

void FlowCache::prepare(const Transit& transit, Sessions::Ref ref) {
  for (FlowExecutor* executor : executors_) {
    if (executor->has_session(state_.record(ref))) {
      executor->will_handle(transit, ref);
    }
  }
}

void FlowCache::follow_up(Sessions::Ref ref) {
  for (FlowExecutor* executor : executors_) {
    if (executor->has_session(state_.record(ref))) {
      executor->has_handled(ref);
    }
  }
  if (is_due(state_.record(ref), ref)) {
    offer(ref);
  }
}

void FlowCache::will_offer(const Transit& transit) {
  for (FlowExecutor* executor : executors_) {
    executor->will_offer(transit);
  }
}

bool FlowCache::may_cache(Sessions::Ref ref) const {
  return state_.plan->cached_sessions != 0 &&
         state_.bucket_map.keepers[state_.record(ref).bucket] == state_.core &&
         !tracer_.may_watch(ref);
}

void FlowCache::offer(Sessions::Ref ref) {
  SessionRecord& record = state_.record(ref);
  const auto lacks_it = [&](const FlowExecutor* own) { return !own->has_entry(record, ref); };
  if (std::ranges::none_of(executors_, lacks_it) || !may_cache(ref)) {
    return;
  }
  compose(state_, ref, entry_);
  const FlowExecutor* only = nullptr;
  for (FlowExecutor* executor : executors_) {
    if (only == nullptr) {
      if (lacks_it(executor) && executor->install(ref, entry_)) {
        record.cached_in |= executor->bit_of(ref);
      }
      only = executor->is_exclusive(ref, entry_) ? executor : nullptr;
    } else if (only->has_session(record) && executor->has_session(record)) {
      executor->remove(*state_.sessions, ref);
      record.cached_in &=
          static_cast<uint8_t>(~(executor->bit_of(ref) | executor->bit_of(ref ^ 1U)));
    }
  }
}

void FlowCache::collect(Sessions& sessions, Sessions::Ref ref) {
  for (FlowExecutor* executor : executors_) {
    if (executor->has_session(sessions[ref])) {
      executor->collect(sessions, ref);
    }
  }
}

void FlowCache::remove(Sessions& sessions, Sessions::Ref ref) {
  for (FlowExecutor* executor : executors_) {
    if (executor->has_session(sessions[ref])) {
      executor->remove(sessions, ref);
    }
  }
  sessions[ref].cached_in = 0;
}

void FlowCache::will_move(Sessions& sessions, Sessions::Ref ref) {
  if (table_.is_in_kernel(sessions, ref)) {
    collect(sessions, ref);
  } else {
    remove(sessions, ref);
  }
}

void FlowCache::review(Sessions& sessions, Sessions::Ref ref, Sessions::Ref next) {
  if (!table_.is_in_kernel(sessions, ref) || !may_cache(next) || !may_cache(next ^ 1U) ||
      !table_.keep(sessions, ref & ~REPLY, next & ~REPLY)) {
    remove(sessions, ref);
    sessions[ref].repeats = {};
  }
}

std::optional<FlowPlace> FlowCache::place_of(Sessions::Ref ref) const {
  for (const FlowExecutor* executor : executors_) {
    if (executor->has_entry(state_.record(ref), ref)) {
      if (const std::optional<FlowPlace> place = executor->place_of(ref)) {
        return place;
      }
    }
  }
  return std::nullopt;
}

size_t FlowCache::sessions() const {
  size_t sum = 0;
  for (const FlowExecutor* executor : executors_) {
    sum += executor->sessions();
  }
  return sum;
}

}  // namespace p4chain
