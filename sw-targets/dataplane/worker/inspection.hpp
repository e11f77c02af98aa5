// What a worker shows of its counters and sessions.
#pragma once

#include <vector>

#include "worker/flow_cache.hpp"

namespace p4chain {

struct SessionView {
  Session session;
  uint64_t expiry;
  std::optional<Tally> tally;                      // if a function counts it
  std::array<std::optional<FlowPlace>, 2> places;  // by direction; none for its owner
};

struct SessionQuery {
  Rules filter;  // fits if its first item matches either direction, coming or leaving
  bool ends_them;
  size_t most;
};

struct WorkerReport {
  std::shared_ptr<const Plan> plan;
  uint32_t sessions = 0;
  uint32_t cached_sessions = 0;
  std::vector<Tally> cases;
  std::vector<std::vector<GroupCount>> groups;  // by function
};

// Whether the filter takes a packet of this direction, as it comes or as it leaves.
bool filter_takes(const Rules& filter, Key key, const Session& session, unsigned direction);

// Both see only the sessions of the plan in force.
std::vector<std::vector<GroupCount>> count_groups(const WorkerState& state);
// Gives the place to go on from, or 0 at the end.
uint32_t search_sessions(const WorkerState& state, const FlowCache& cache,
                         const SessionQuery& query, uint32_t from, std::vector<SessionView>& found);

}  // namespace p4chain
