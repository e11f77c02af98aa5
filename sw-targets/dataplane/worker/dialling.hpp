// A proxy's connection to a host of its own choice is a session like any other, in the same service
// path and bucket and from its client's address. The two know each other only by their flows.
#pragma once

#include "worker/proxies.hpp"

namespace p4chain {

class Dialling {
 public:
  Dialling(WorkerState& state, PlanChange& change, Streams& streams, Proxies& proxies,
           DialledPackets& dialled, PacketPath& path)
      : state_(state),
        change_(change),
        streams_(streams),
        proxies_(proxies),
        dialled_(dialled),
        path_(path) {}

  [[nodiscard]] bool has_packets() const { return !dialled_.empty(); }
  // Delivers the waiting packets, and all that come of them.
  void run();

 private:
  void take_from_owner(Transit& transit, const DialledPacket& waiting);
  void take_from_dialled(Transit& transit, const DialledPacket& waiting);
  Sessions::Ref find_proxy(const Flow& flow);

  WorkerState& state_;
  PlanChange& change_;
  Streams& streams_;
  Proxies& proxies_;
  DialledPackets& dialled_;
  PacketPath& path_;
};

}  // namespace p4chain
