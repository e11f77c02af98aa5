// Runs the proxies of the sessions whose connection ends here.
#pragma once

#include <functional>

#include "worker/plan_change.hpp"
#include "worker/streams.hpp"

namespace p4chain {

class Proxies {
 public:
  using Work = std::function<void(endpoint::Proxy&, endpoint::Surroundings&)>;

  Proxies(WorkerState& state, const PlanChange& change, Streams& streams,
          const DialledPackets& dialled)
      : state_(state), change_(change), streams_(streams), dialled_(dialled) {}

  // Takes over the packet. `dialled` is given for an answer from a session that the proxy opened.
  void take(const Transit& transit, Sessions::Ref ref, const Headers* quote,
            const Flow* dialled = nullptr);
  // Sends on what comes of it.
  void work_with(Sessions::Ref ref, const Transit& cause, const Work& work);
  // Of any session with streams. It ends once nothing is left of its proxy.
  void run_timers(Sessions::Ref ref, const Transit& cause);

  [[nodiscard]] bool is_short_of_memory() const;
  void make_room(const Transit& cause);

 private:
  class Surroundings;

  endpoint::Fault find_way(Sessions::Ref ref, const Endpoint& to,
                           const std::function<bool(const Flow&)>& is_taken, Flow& found) const;
  [[nodiscard]] Offloads offloads_for(Sessions::Ref ref) const;
  Sessions::Ref find_stalled(uint64_t least_stall);

  WorkerState& state_;
  const PlanChange& change_;
  Streams& streams_;
  const DialledPackets& dialled_;
  Sessions::Ref eviction_hand_ = 0;
};

}  // namespace p4chain
