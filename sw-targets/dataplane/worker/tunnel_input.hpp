// What a worker does with the packets that come by a port with tunnels.
#pragma once

#include <algorithm>

#include "worker/state.hpp"

namespace p4chain {

class TunnelInput {
 public:
  TunnelInput(const WorkerState& state, PacketPath& path) : state_(state), path_(path) {}

  // Whether some tunnel's packets are of this protocol.
  [[nodiscard]] bool may_be_sealed(const Flow& flow) const {
    return std::ranges::any_of(state_.plan->topology.tunnels, [&](const auto& tunnel) {
      return tunnel->path.protocol == flow.protocol;
    });
  }
  // Takes over the packet unless it is to go on as it is.
  bool passes(Transit& transit);
  // Takes over a frame that a core or the elements have opened, or failed to.
  void take_opened(const Packet& packet, uint8_t port, uint16_t association, Drop fault);

 private:
  const WorkerState& state_;
  PacketPath& path_;
};

}  // namespace p4chain
