// A place where flow entries run. Each core has one of each kind, for the sessions that it owns.
#pragma once

#include "worker/flow_entry.hpp"

namespace p4chain {

// A Ref names one direction for `install` and the calls about a packet, and both for the others.
// `sessions` is the table in force, or that of the plan before.
class FlowExecutor {
 public:
  // A direction is offered after so many packets that leave its session's state as it is, so that
  // short flows pay for no entry.
  static constexpr uint8_t REPEATS_BEFORE_ENTRY = 3;

  explicit FlowExecutor(FlowPlace place) : shift_(2 * static_cast<unsigned>(place)) {}
  virtual ~FlowExecutor() = default;
  FlowExecutor(const FlowExecutor&) = delete;
  FlowExecutor& operator=(const FlowExecutor&) = delete;

  // Its bit in a record's `cached_in`. It clears that if it gives an entry up by itself. The calls
  // about a session come only while it has an entry for either direction.
  [[nodiscard]] uint8_t bit_of(Sessions::Ref ref) const {
    return static_cast<uint8_t>(1U << (shift_ + (ref % 2)));
  }
  [[nodiscard]] bool has_entry(const SessionRecord& record, Sessions::Ref ref) const {
    return (record.cached_in & bit_of(ref)) != 0;
  }
  [[nodiscard]] bool has_session(const SessionRecord& record) const {
    return (record.cached_in >> shift_ & 3U) != 0;
  }

  // Before the owner handles the packet after which its direction is offered.
  virtual void will_offer(const Transit& /*transit*/) {}
  // Gives whether it has taken the entry.
  virtual bool install(Sessions::Ref ref, const FlowEntry& entry) = 0;
  // Whether the executors after it may not have the session, even while it has no entry itself.
  [[nodiscard]] virtual bool is_exclusive(Sessions::Ref /*ref*/, const FlowEntry& /*entry*/) const {
    return false;
  }
  // Brings the session's counts, idle time and TCP windows up to date, as far as it can at once.
  virtual void collect(Sessions& sessions, Sessions::Ref ref) = 0;
  // The same for the last time.
  virtual void remove(Sessions& sessions, Sessions::Ref ref) = 0;
  // No entry so far may run again, except in the kernel until its review. It takes no longer for
  // many than for few.
  virtual void invalidate() = 0;
  // Where this direction's packets are finished, if it has an entry that runs.
  [[nodiscard]] virtual std::optional<FlowPlace> place_of(Sessions::Ref ref) const = 0;
  // How many sessions it has.
  [[nodiscard]] virtual size_t sessions() const = 0;

  // Before and after the owner handles a packet that leaves its session's state as it is. The
  // packet is gone by the second.
  virtual void will_handle(const Transit& transit, Sessions::Ref ref) = 0;
  virtual void has_handled(Sessions::Ref ref) = 0;
  // All that the core has handled so far has left.
  virtual void has_sent() {}
  // Once a second.
  virtual void advance() {}
  // With the timers.
  virtual void tick() {}

 private:
  unsigned shift_;
};

}  // namespace p4chain
