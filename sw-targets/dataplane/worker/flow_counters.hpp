// Where a flow entry's packets count, for an executor whose counts come back late. It outlasts its
// session and its plan, so it names counters by their keys, and keeps its functions alive.
#pragma once

#include "worker/flow_entry.hpp"
#include "worker/plan_change.hpp"

namespace p4chain {

// What an entry has done since its last report.
struct FlowReport {
  struct Meter {
    Tally dropped;
    Wide debt = 0;
  };

  FlowPlace place;
  uint64_t time;
  Tally passed;
  std::span<const Meter> meters{};  // at least as many as the entry has, in its order
};

class FlowCounters {
 public:
  // Both under the plan in force. The first is for one direction of a session.
  FlowCounters(const WorkerState& state, Sessions::Ref ref, const FlowEntry& entry);
  FlowCounters(const Plan& plan, const ServicePath& service_path, const FlowEntry& entry);

  // Counts the packets as received, as sent or dropped, and for each function that they would have
  // met. If any has passed and the session is still open, it gives the direction, and renews the
  // session's idle time. It may move the session to the plan in force, so no executor may call it
  // from `collect` or `remove`.
  Sessions::Ref add(WorkerState& state, PlanChange& change, const FlowReport& report) const;

 private:
  struct CountedStep {
    std::shared_ptr<Function> function;  // null if the packets skip it
    Flow flow;
    uint32_t rule;
    uint64_t case_counter;
    uint64_t drop_counter;
    bool has_meter;
  };

  std::vector<CountedStep> steps_;
  std::optional<Flow> session_;  // its forward flow
  unsigned direction_ = FORWARD;
  uint64_t service_path_counter_;
  uint8_t egress_;
};

}  // namespace p4chain
