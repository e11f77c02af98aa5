// What a worker notes of a packet that a user's filter takes.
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
  bool is_handed_on = false;  // the next core tells of it
};

}  // namespace p4chain
