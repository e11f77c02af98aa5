// Ends the UDP and unanswered TCP sessions whose backend is down. Their senders would go on in
// vain for ever, and so their next packets choose again.
#pragma once

#include "worker/plan.hpp"

namespace p4chain {

class StrandedSessions {
 public:
  // Starts a pass through the table if there is news of backends.
  void look_for_outages(const Plan& plan);
  // For when sessions have come that no pass has seen.
  void forget_outages() { outages_ = 0; }
  // Goes on with the pass. Gives whether there was anything to do.
  bool sweep(const Plan& plan, Sessions& sessions, uint32_t most);

 private:
  uint64_t outages_ = 0;
  Sessions::Ref next_ = Sessions::NONE;
};

}  // namespace p4chain
