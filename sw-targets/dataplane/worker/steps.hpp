// Calls a service path's functions, and tracks TCP around them. What each later packet needs is
// inline.
#pragma once

#include "worker/state.hpp"

namespace p4chain {

// The last function that gave a first packet a source from its pool.
struct Translated {
  const Pool* pool = nullptr;
  const Step* step = nullptr;
  uint32_t rule = 0;
};

struct Verdict {
  Drop drop = Drop::none;
  Ruling ruling{};
  Translated source{};
};

void note_in_trace(TraceRecord& trace, const Step& step, const Visit& visit);

// `ref` is NONE for a first packet.
inline Drop call(WorkerState& state, const Transit& transit, Sessions::Ref ref, const Step& step,
                 Visit& visit) {
  if (step.awaits_answer && !visit.is_established) [[unlikely]] {
    return Drop::none;
  }
  if (transit.trace != nullptr) [[unlikely]] {
    note_in_trace(*transit.trace, step, visit);
  }
  state.cases[step.first_counter + visit.rule].add(1, visit.size);
  if (visit.rule == step.skipping_case) {
    return Drop::none;
  }
  const Drop drop = step.function->visit(visit);
  if (step.is_placed && drop == Drop::none) [[unlikely]] {
    state.on_placed_step(step, visit, ref);
  }
  return drop;
}

// Raises the alert, or sends the rejection, that the function has asked for.
void act_on(const WorkerState& state, const Transit& transit, const Step& step, Visit& visit,
            const Key& key);
// The case that all of a direction's later packets meet, or Step::NOWHERE if that is not known.
inline uint32_t known_case(SessionRecord& session, const Step& step, unsigned direction) {
  if (step.remembered_cases == Step::NOWHERE) {
    return step.has_one_case ? 0 : Step::NOWHERE;
  }
  // Stored plus one, so that a zeroed block reads as NOWHERE.
  return load_state<std::array<uint32_t, 2>>(session.block() + step.remembered_cases)[direction] -
         1;
}
inline void remember_case(SessionRecord& session, const Step& step, unsigned direction,
                          uint32_t rule) {
  store_state(session.block() + step.remembered_cases + (direction * sizeof rule), rule + 1);
}
// A later packet's ends as the step sees them, and its key with those.
Ends ends_at(const Sessions& sessions, Sessions::Ref ref, const Step& step);
Ends ends_at(const WorkerState& state, const Transit& transit, Sessions::Ref ref, const Step& step,
             const Headers* quote);
Key key_at(const WorkerState& state, Key key, Sessions::Ref ref, const Ends& ends);
Drop visit_with_view(WorkerState& state, const Transit& transit, Sessions::Ref ref,
                     const Step& step, const Headers* quote, Visit& visit);

// Gives whether the packet is still there.
bool passes_tracking(const WorkerState& state, const Transit& transit, Sessions::Ref ref);
// Notes in its session a packet that has passed.
void track(const WorkerState& state, const Transit& transit, Sessions::Ref ref);

// Gives whether the packet is still there.
[[gnu::always_inline]] inline bool passes_steps(WorkerState& state, const Transit& transit,
                                                Sessions::Ref ref, std::span<const Step> steps,
                                                const Headers* quote) {
  const Packet& packet = transit.packet;
  SessionRecord& session = state.record(ref);
  const unsigned direction = ref % 2;
  Visit visit{.context = state.context,
              .now = packet.time,
              .size = packet.size,
              .ip_size = transit.headers.end - transit.headers.network,
              .tcp_flags = transit.headers.tcp_flags,
              .is_established = direction == REPLY || quote != nullptr ||
                                (session.state & SessionStatus::REPLIED) != 0};
  for (const Step& step : steps) {
    visit.state = session.block() + step.state;
    visit.rule = quote == nullptr || step.has_one_case ? known_case(session, step, direction)
                                                       : Step::NOWHERE;
    const bool needs_view = visit.rule == Step::NOWHERE || step.reads_addresses;
    const Drop drop = needs_view ? visit_with_view(state, transit, ref, step, quote, visit)
                                 : call(state, transit, ref, step, visit);
    if (visit.alerts || visit.rejects) [[unlikely]] {
      act_on(state, transit, step, visit,
             key_at(state, transit.key(), ref, ends_at(state, transit, ref, step, quote)));
    }
    if (drop != Drop::none) [[unlikely]] {
      state.count_drop_by(step.index, packet.size);
      state.output.drop(packet, drop, {.function = step.index, .rule = visit.rule});
      return false;
    }
  }
  return true;
}

}  // namespace p4chain
