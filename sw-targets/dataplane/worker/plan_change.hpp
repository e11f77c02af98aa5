// Takes along from one plan to the next the sessions that it still admits. Each moves with its next
// packet, or else in `sweep`.
#pragma once

#include "worker/state.hpp"

namespace p4chain {

class PlanChange {
 public:
  explicit PlanChange(WorkerState& state) : state_(state) {}

  // The state has its new plan, and no session is left of the change before.
  void begin(Generation earlier);
  [[nodiscard]] const Plan& earlier_plan() const { return *earlier_.plan; }
  // Null once all have moved.
  [[nodiscard]] Sessions* earlier_sessions() const { return earlier_.sessions.get(); }

  // Moves the flow's session, and gives whether it had one under the earlier plan.
  bool inherit(const Flow& flow);
  // Under whichever plan it began.
  Sessions::Ref find(const Flow& flow) {
    inherit(flow);
    return state_.sessions->find(flow);
  }
  void move_over(Sessions::Ref earlier);
  // Gives whether there was anything to do.
  bool sweep(uint32_t most);

  // Opens it under the plan in force, if that sends it on as before. The functions start afresh.
  Sessions::Ref readmit(const Session& earlier, Opening opening,
                        std::shared_ptr<SessionStreams> streams, bool comes_with_bucket);
  // Also notes in the opening whether it is still a hairpin.
  [[nodiscard]] uint32_t service_path_for(Opening& opening, const Flow& forward) const;

 private:
  bool passes_again(const ServicePath& service_path, Key key, Visit& visit, const Ends& leaving,
                    std::shared_ptr<SessionStreams>& streams);

  WorkerState& state_;
  Generation earlier_;
  Sessions::Ref swept_ = 0;
  std::vector<uint8_t> new_block_;
};

// A TCP connection keeps the stream functions that it began with. Other sessions get the new ones.
std::shared_ptr<SessionStreams> after_change(const std::shared_ptr<SessionStreams>& streams);

}  // namespace p4chain
