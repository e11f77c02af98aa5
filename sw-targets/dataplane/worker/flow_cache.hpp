// A session's owner decides once, and whoever receives its next packets repeats that. This is the
// owner's side: when the executors get a session's entries, and when they lose them.
#pragma once

#include "worker/table_executor.hpp"
#include "worker/tracer.hpp"

namespace p4chain {

class FlowCache final : public SessionCache {
 public:
  // `devices` run entries before a packet reaches this machine.
  FlowCache(WorkerState& state, const Tracer& tracer, std::vector<FlowExecutor*> devices,
            TableExecutor& table)
      : state_(state), tracer_(tracer), table_(table), executors_(std::move(devices)) {
    executors_.push_back(&table);
  }

  // Before the owner handles a packet of the session. Gives whether to call `has_handled` then.
  [[gnu::always_inline]] bool will_handle(const Transit& transit, Sessions::Ref ref) {
    SessionRecord& record = state_.record(ref);
    if (!record.has_streams && !leaves_state(transit, ref)) {
      state_.sessions->uncache(ref);
      record.repeats = {};
      return false;
    }
    if (record.cached_in != 0) {
      prepare(transit, ref);
    }
    // A packet that another core or the box itself has passed on shows nothing of its flow's way.
    if ((transit.handoff == nullptr || transit.handoff->association != 0) &&
        transit.owner == nullptr) {
      ++record.repeats[ref % 2];
    }
    if (is_due(record, ref)) [[unlikely]] {
      will_offer(transit);
    }
    // Its entries do not depend on the packet, which may end it.
    if (record.has_streams) {
      has_handled(ref);
    }
    return !record.has_streams;
  }

  [[gnu::always_inline]] void has_handled(Sessions::Ref ref) {
    const SessionRecord& record = state_.record(ref);
    if (record.cached_in != 0 || is_due(record, ref)) {
      follow_up(ref);
    }
  }

  void collect(Sessions& sessions, Sessions::Ref ref) override;
  void remove(Sessions& sessions, Sessions::Ref ref) override;
  void will_move(Sessions& sessions, Sessions::Ref ref) override;
  void review(Sessions& sessions, Sessions::Ref ref, Sessions::Ref next) override;
  [[nodiscard]] std::optional<FlowPlace> place_of(Sessions::Ref ref) const;
  [[nodiscard]] size_t sessions() const;

  // Each tells all executors.
  void invalidate() { std::ranges::for_each(executors_, &FlowExecutor::invalidate); }
  void has_sent() { std::ranges::for_each(executors_, &FlowExecutor::has_sent); }
  void advance() { std::ranges::for_each(executors_, &FlowExecutor::advance); }
  void tick() { std::ranges::for_each(executors_, &FlowExecutor::tick); }

 private:
  // An entry that no executor could take is offered again after so many packets.
  static constexpr unsigned REPEATS_BETWEEN_OFFERS = 32;

  static bool is_due(const SessionRecord& record, Sessions::Ref ref) {
    return record.repeats[ref % 2] % REPEATS_BETWEEN_OFFERS == FlowExecutor::REPEATS_BEFORE_ENTRY;
  }

  [[nodiscard]] bool leaves_state(const Transit& transit, Sessions::Ref ref) const {
    const Headers& headers = transit.headers;
    if (headers.flow.protocol != TCP) {
      return state_.record(ref).is_settled(ref % 2);
    }
    return !headers.is_fragment() &&
           state_.sessions->leaves_state(ref, transit.packet.data + headers.transport,
                                         headers.end - headers.transport);
  }

  [[gnu::noinline]] void prepare(const Transit& transit, Sessions::Ref ref);
  [[gnu::noinline]] void follow_up(Sessions::Ref ref);
  [[gnu::noinline]] void will_offer(const Transit& transit);
  [[nodiscard]] bool may_cache(Sessions::Ref ref) const;
  void offer(Sessions::Ref ref);

  WorkerState& state_;
  const Tracer& tracer_;
  TableExecutor& table_;
  std::vector<FlowExecutor*> executors_;  // the nearest to the wire first
  FlowEntry entry_;
};

}  // namespace p4chain
