// What a worker notes of a packet that it observes, for a user or for a flow entry.
#pragma once

#include <string>
#include <vector>

#include "io/output.hpp"
#include "worker/plan.hpp"

namespace p4chain {

// One packet's way.
struct TraceRecord {
  static constexpr int32_t NONE = -1;

  uint64_t time = 0;
  uint8_t generation = 0;
  std::string frame{};
  std::string key{};
  int32_t service_path = NONE;
  int32_t direction = NONE;  // of the session that claimed it
  std::optional<std::array<Flow, 2>> session{};
  std::vector<Ruling> steps{};
  std::vector<Event> events{};
  bool to_kernel = false;
  bool is_redirected = false;
  bool is_handed_on = false;  // the next core tells of it
};

// One function's work on the packet that a flow entry is made from.
struct FlowEntryStep {
  const Step* step;
  uint32_t rule;
  Flow flow;
  std::optional<Metered> metered{};
  bool has_passed = false;
};

struct Trace : TraceRecord {
  bool is_for_flow_entry = false;
  std::vector<FlowEntryStep> entry_steps{};
};

}  // namespace p4chain
