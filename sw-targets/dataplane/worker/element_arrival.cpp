#include "worker/element_arrival.hpp"

#include "io/element_orders.hpp"

namespace p4chain {
namespace {

using elements::FlowName;

Flow only_parts(const Flow& flow, uint8_t parts) {
  Flow kept = (parts & FlowName::TRANSPORT) != 0 ? flow
                                                 : Flow{.src = {},
                                                        .dst = {},
                                                        .family = flow.family,
                                                        .port = flow.port,
                                                        .vlans = flow.vlans};
  kept.src = (parts & FlowName::SOURCE) != 0 ? flow.src : Address{};
  kept.dst = (parts & FlowName::DESTINATION) != 0 ? flow.dst : Address{};
  return kept;
}

}  // namespace

elements::Endpoint endpoint_for_elements(const Address& address, uint16_t port) {
  return {.address = address_for_elements(address), .port = port};
}

elements::Flow flow_for_elements(const Flow& flow) {
  return {.src = endpoint_for_elements(flow.src, flow.src_port),
          .dst = endpoint_for_elements(flow.dst, flow.dst_port),
          .family = flow.family,
          .protocol = flow.protocol};
}

std::optional<ElementArrival> ElementArrival::of(const Plan& plan, const Transit& transit,
                                                 bool is_session) {
  const Packet& packet = transit.packet;
  const Flow& flow = transit.headers.flow;
  const uint16_t association = transit.handoff != nullptr ? transit.handoff->association : 0;
  const bool is_tagged = transit.handoff == nullptr && transit.owner == nullptr;
  if (!plan.offloads || !flow.is_ip() || (association == 0 && !is_tagged)) {
    return std::nullopt;
  }
  uint32_t class_id = association;
  if (is_tagged) {
    class_id = is_session ? FlowName::ANY_CLASS : tagged_class(packet.data - TAG_SIZE);
  }
  const uint8_t parts = is_tagged ? plan.flow_parts[flow.port] : FlowName::ALL_PARTS;
  const bool has_ports = flow.protocol == TCP || flow.protocol == UDP;
  if ((is_tagged && class_id == CLASS_UNCLASSIFIED) ||
      (!has_ports && (parts & FlowName::TRANSPORT) != 0)) {
    return std::nullopt;
  }
  const Key key = transit.key();
  ElementArrival arrival{.name = {.flow = flow_for_elements(flow),
                                  .ether_dst = key.ether_dst,
                                  .class_id = class_id,
                                  .vlan = key.vlan,
                                  .inner_vlan = key.inner_vlan,
                                  .port = flow.port,
                                  .generation = plan.generation,
                                  .parts = parts},
                         .flow = only_parts(flow, parts),
                         .time = packet.time,
                         .is_routable = transit.headers.network == ETHERNET_SIZE &&
                                        (parts & FlowName::MAC) != 0 && (packet.data[0] & 1U) == 0};
  arrival.name.keep_only_its_parts();
  return arrival;
}

Flow ElementArrival::mask() const {
  Flow all;
  memset(static_cast<void*>(&all), 0xFF, sizeof all);
  return only_parts(all, name.parts);
}

}  // namespace p4chain
