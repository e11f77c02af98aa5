// Stops the routing of the P4 switches when their next hops are no longer what this server knows
// (p4src/routing_gate.p4). It needs no controller for that. The first core's serves for all.
#pragma once

#include "io/link.hpp"

namespace p4chain::proto {
class NextHopQuery;
class NextHops;
}  // namespace p4chain::proto

namespace p4chain {

class RoutingEpoch {
 public:
  RoutingEpoch(Link& link, Output& output) : link_(link), output_(output) {}

  // Before the neighbours are listed. `digest` is of the answer's links and policy.
  void take_query(const proto::NextHopQuery& query, uint64_t digest, size_t switches, uint64_t now);
  // For the controller's answer.
  void describe(proto::NextHops& hops) const;
  [[nodiscard]] bool is_in_use() const { return epoch_ != 0; }
  // After the links or the host's policy may have changed.
  void follow_links(uint64_t digest);
  void tick(uint64_t now);
  // Between bursts.
  void flush() {
    if (is_due_) [[unlikely]] {
      send_orders();
    }
  }

 private:
  void stop(uint32_t epoch);
  void send_orders();

  Link& link_;
  Output& output_;
  size_t switches_ = 0;
  uint32_t epoch_ = 0;    // the latest under which an answer may be in a switch
  uint32_t stopped_ = 0;  // none up to this may run, or 0 once no switch has such a one
  bool is_due_ = false;
  uint64_t digest_ = 0;
  // The neighbours' changes up to the last answer, and up to the last that is in the switches.
  uint64_t answered_changes_ = 0;
  uint64_t written_changes_ = 0;
  std::optional<uint64_t> stale_since_;
  uint64_t next_order_ = 0;
  uint64_t next_confirmation_ = 0;
};

}  // namespace p4chain
