// A packet as the FPGA's elements know it. The packet itself is gone when its entry is made.
#pragma once

#include "p4chain/orders.hpp"
#include "worker/plan.hpp"
#include "worker/transit.hpp"

namespace p4chain {

struct ElementArrival {
  elements::FlowName name;
  Flow flow;  // 0 in what the name leaves out
  uint64_t time;
  bool is_routable;  // by what its link header has

  // Gives none if no entry could take such packets.
  static std::optional<ElementArrival> of(const Plan& plan, const Transit& transit,
                                          bool is_session);
  // The bits of `flow` that are the same for all packets of this name.
  [[nodiscard]] Flow mask() const;
};

elements::Endpoint endpoint_for_elements(const Address& address, uint16_t port);
elements::Flow flow_for_elements(const Flow& flow);

}  // namespace p4chain
