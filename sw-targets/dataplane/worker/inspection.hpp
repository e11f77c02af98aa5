// What a worker shows of its sessions and of single packets.
#pragma once

#include <string>
#include <vector>

#include "io/output.hpp"
#include "session/rules.hpp"
#include "session/sessions.hpp"
#include "worker/function.hpp"

namespace p4chain {

struct SessionView {
  Session session;
  uint64_t expiry;
  std::optional<Tally> tally;  // if a function counts it
};

struct SessionQuery {
  Rules filter;  // fits if its first item matches either direction, coming or leaving
  bool ends_them;
  size_t most;
};

struct Watch {
  Rules filter;
  uint64_t until;  // nanoseconds
};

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

}  // namespace p4chain
