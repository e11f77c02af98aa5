// Sessions on their way to another core or server, in a form that fits any plan.
#pragma once

#include "session/mappings.hpp"
#include "session/opening.hpp"
#include "session/tcp_connection.hpp"
#include "stream/archive.hpp"
#include "worker/plan.hpp"
#include "worker/session_streams.hpp"

namespace p4chain {

// Under the plan that it left, it goes on exactly as it was. Under another, it is judged anew.
struct SessionSnapshot {
  // Where one function's state lies in the block.
  struct State {
    uint64_t key;
    uint32_t offset;
    uint32_t size;
  };

  Session session;
  Opening opening;
  std::optional<TcpConnection> tcp{};
  uint64_t plan_digest = 0;
  std::string block{};
  std::vector<State> states{};
  std::vector<Mappings::Lease> leases{};      // for the block's handles, in their order
  std::shared_ptr<SessionStreams> streams{};  // within a server
  std::string written_streams{};              // between servers
  uint16_t pinned_at = NO_SERVER;
  // Of a pinned one's streams, so that a later plan judges it as its own server does.
  std::optional<Flow> owner{};
  bool has_no_server = false;

  void archive(stream::Archive& archive) {
    archive(session.flows, session.service_path, session.state, session.has_streams, opening, tcp);
    archive(plan_digest, block, states, leases, written_streams, pinned_at, owner, has_no_server);
    archive.second(session.last_seen);
  }
};

// The handle that the step's function keeps in the block, or 0.
Mappings::Handle mapping_in(const void* block, const Step& step);
// Leaves out its streams.
SessionSnapshot snapshot_of(const Sessions& sessions, const Plan& plan, const Mappings& mappings,
                            Sessions::Ref ref);

// What a bucket holds.
struct BucketState {
  uint32_t bucket = 0;
  std::vector<SessionSnapshot> snapshots{};
  std::string fragments{};
  // The `turn_of` of each function of that plan that has one.
  uint64_t plan_digest = 0;
  std::vector<uint64_t> turns{};

  void archive(stream::Archive& archive) {
    archive(bucket, snapshots, fragments, plan_digest, turns);
  }
};

}  // namespace p4chain
