// Sessions on their way to another core or server, in a form that fits any plan.
#pragma once

#include "stream/archive.hpp"
#include "worker/opening.hpp"
#include "worker/session.hpp"
#include "worker/session_streams.hpp"

namespace p4chain {

// Its addresses say which mapping and which backend it has, so the next owner makes those anew.
struct Migrant {
  // One function's part of the session block.
  struct State {
    uint64_t key;
    std::string bytes;

    void archive(stream::Archive& archive) { archive(key, bytes); }
  };

  Session session;
  Opening opening;
  std::vector<State> states{};
  std::shared_ptr<SessionStreams> streams{};  // within a server
  std::string written_streams{};              // between servers
  uint16_t pinned_at = NO_SERVER;

  void archive(stream::Archive& archive) {
    archive(session.flows, session.state, opening, states, written_streams, pinned_at);
    archive.second(session.last_seen);
  }
};

// What a bucket holds.
struct Parcel {
  uint32_t bucket = 0;
  std::vector<Migrant> migrants{};
  std::string fragments{};

  void archive(stream::Archive& archive) { archive(bucket, migrants, fragments); }
};

}  // namespace p4chain
