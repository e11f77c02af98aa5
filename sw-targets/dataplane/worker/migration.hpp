// How sessions leave a worker for another core or server, and how the next one takes them in.
#pragma once

#include "worker/datagrams.hpp"
#include "worker/plan_change.hpp"
#include "worker/replication.hpp"
#include "worker/stranded_sessions.hpp"

namespace p4chain {

class Migration {
 public:
  Migration(WorkerState& state, PlanChange& change, Datagrams& datagrams, Replication& replication,
            StrandedSessions& stranded)
      : state_(state),
        change_(change),
        datagrams_(datagrams),
        replication_(replication),
        stranded_(stranded) {}

  // Takes out the buckets' sessions. Pinned ones stay if the buckets leave the server.
  std::vector<BucketState> give_up(const BucketSet& buckets, bool leaves_server);
  // Takes out those whose bucket a new plan changes, which no packet would find.
  std::vector<SessionSnapshot> take_snapshots();
  void take_in(BucketState& bucket_state);
  void take_in(SessionSnapshot& snapshot, bool comes_with_bucket);

  // The open sessions that have stayed here without their buckets.
  uint32_t count_pinned();
  // Takes over a packet whose session has stayed on another server.
  void relay_pinned(const Transit& transit, Sessions::Ref ref, const Headers* quote);

 private:
  SessionSnapshot take_out(Sessions& sessions, const Plan& plan, Sessions::Ref ref);
  SessionSnapshot send_away(Sessions::Ref ref);
  // Gives false if its streams are pinned.
  bool prepare_for_server(SessionSnapshot& snapshot) const;
  [[nodiscard]] bool can_transplant(const SessionSnapshot& snapshot) const;
  Sessions::Ref transplant(const SessionSnapshot& snapshot);
  void restore(SessionSnapshot& snapshot, const SessionSnapshot::State& state, Sessions::Ref ref);

  WorkerState& state_;
  PlanChange& change_;
  Datagrams& datagrams_;
  Replication& replication_;
  StrandedSessions& stranded_;
  bool has_pinned_ = false;
};

}  // namespace p4chain
