// A flow entry: what all functions together do to the later packets of one direction of a session.
#pragma once

#include "worker/state.hpp"

namespace p4chain {

// One function's part in it.
struct FlowStep {
  const Step* step;
  uint32_t rule;
  Flow flow;  // as the function sees it
  std::optional<Metered> meter{};
};

struct FlowEntry {
  Flow arriving;
  Ends leaving;
  uint8_t egress = NO_PORT;
  const Tunnel* tunnel = nullptr;  // that they leave by
  bool is_sealed = false;          // they arrive through a tunnel
  bool has_streams = false;
  bool must_see = false;  // a function must see them, and `steps` may lack some
  std::vector<FlowStep> steps{};

  // Starts afresh, with no steps, in the memory that it has.
  void begin(const Topology& topology, const Flow& flow, const Ends& ends, uint8_t port);
  // Asks the next function. The visit's rule is Step::NOWHERE if the packets must be classified.
  void add(const Step& step, const Visit& visit);

  [[nodiscard]] bool has_meters() const {
    return std::ranges::any_of(steps, [](const FlowStep& own) { return own.meter.has_value(); });
  }
  // Whether all that they need is a rewrite and to be counted.
  [[nodiscard]] bool is_plain() const {
    return !must_see && !has_streams && !is_sealed && tunnel == nullptr && !has_meters();
  }
};

// Finds the cases that all of a direction's packets meet, as its next packet would. It is for a
// flow without VLAN tags.
void remember_cases(const WorkerState& state, Sessions::Ref ref);
// Asks each function what it would do. It fills in `entry`, whose memory it uses again.
void compose(const WorkerState& state, Sessions::Ref ref, FlowEntry& entry);
// Of packets that an entry without meters has passed. The table may be that of the plan before.
void tell_functions(const WorkerState& state, const Plan& plan, const Sessions& sessions,
                    Sessions::Ref ref, Tally tally);

}  // namespace p4chain
