// Keeps the standbys' copies of a worker's sessions current. Frames can be lost, so beside each
// change it sends all sessions again and again.
#pragma once

#include <map>

#include "worker/replicas.hpp"
#include "worker/state.hpp"

namespace p4chain {

class Replication {
 public:
  explicit Replication(const WorkerState& state) : state_(state) {}

  // For a session of a replicated service path that does not go on anywhere.
  void note_end(const Session& session);
  [[nodiscard]] bool has_news() const {
    return !state_.sessions->changes.empty() || !untold_.empty();
  }
  void send_news();
  // Goes on with the round, at each tick.
  void refresh();
  // Starts a quick round, for a standby that has no copies yet.
  void hurry() { round_ = {.start = state_.now, .is_hasty = true}; }
  [[nodiscard]] bool is_hurried() const { return round_.is_hasty; }

 private:
  // One pass through the table.
  struct Round {
    uint64_t start = 0;
    uint32_t done = 0;
    bool is_hasty = false;
  };

  [[nodiscard]] bool is_replicated(const Session& session) const;
  void replicate(Sessions::Ref ref);
  void tell_standby(Replica replica);
  void send_to_standby(uint16_t standby, std::string& frame);

  const WorkerState& state_;
  std::map<uint16_t, std::string> untold_;  // for each standby, the start of a frame
  Round round_;
};

}  // namespace p4chain
