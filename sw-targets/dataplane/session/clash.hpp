// Makes way for a new session whose replies could not be told from another session's packets.
#pragma once

#include "session/mappings.hpp"
#include "session/sessions.hpp"

namespace p4chain {

class Clash {
 public:
  // `earlier` has the sessions from before a change that have not moved over yet.
  Clash(Sessions& sessions, const Sessions* earlier, const Session& head)
      : sessions_(sessions),
        earlier_(earlier),
        forward_(head.flows[FORWARD]),
        reply_(head.flows[REPLY]) {}

  // Ends the other session if that is closed, and gives whether it was.
  bool ends_closed_session();
  // Each gives another source port to leave from, or 0. A closed or half-open session may end for
  // it. The first is for a source that the pool has given.
  uint16_t find_port(const Mappings& mappings, const Pool& pool, uint64_t seed);
  uint16_t find_port(const Steering& steering);

 private:
  [[nodiscard]] Flow reply_to(uint16_t port) const;
  // Gives whether the search is over.
  bool look_at(uint16_t port);
  uint16_t take_best();

  Sessions& sessions_;
  const Sessions* earlier_;
  Flow forward_;
  Flow reply_;
  unsigned looked_at_ = 0;
  uint16_t best_port_ = 0;
  Sessions::Ref victim_ = Sessions::NONE;  // the session that has it
};

}  // namespace p4chain
