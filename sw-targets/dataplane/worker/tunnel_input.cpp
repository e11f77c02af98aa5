#include "worker/tunnel_input.hpp"

namespace p4chain {
namespace {

const Tunnel* find_inbound(const Topology& topology, uint8_t port, uint16_t name) {
  const auto found = std::ranges::find_if(topology.tunnels, [&](const auto& tunnel) {
    return tunnel->path.port == port && tunnel->has_inbound(name);
  });
  return found != topology.tunnels.end() ? found->get() : nullptr;
}

}  // namespace

bool TunnelInput::passes(Transit& transit) {
  const Headers& headers = transit.headers;
  const Flow& flow = headers.flow;
  Packet& packet = transit.packet;
  const std::optional<IpView> ip = IpView::of(packet);
  Drop fault = Drop::none;
  for (const auto& tunnel : state_.plan->topology.tunnels) {
    const Tunnel::Path& path = tunnel->path;
    if (path.port != flow.port || !ip) {
      continue;
    }
    if (flow.protocol != path.protocol || flow.family != path.family || flow.src != path.peer ||
        flow.dst != path.local) {
      const bool is_exposed = fault == Drop::none && tunnel->covers(ip->family, ip->dst, ip->src);
      fault = is_exposed ? Drop::ipsec_policy : fault;
      continue;
    }
    fault = Drop::ipsec_invalid;
    const std::optional<uint16_t> inbound = tunnel->inbound_for(packet, headers);
    if (!inbound) {
      continue;
    }
    // The elements leave the numbers that they have no lease for to the server that lends them.
    const Topology& live = state_.link.topology();
    if (!path.on_fpga || (live.is_live && state_.bucket_map.kernel_server == live.own_server())) {
      take_opened(packet, flow.port, *inbound,
                  tunnel->open(packet, headers, *inbound, state_.core, live.is_live));
      return false;
    }
    const auto bucket = static_cast<uint32_t>(
        std::ranges::find(state_.bucket_map.servers, state_.bucket_map.kernel_server) -
        state_.bucket_map.servers.begin());
    if (live.is_live && transit.handoff == nullptr && bucket < MAX_BUCKETS) {
      path_.redirect(transit, {.port = flow.port, .bucket = bucket});
      return false;
    }
  }
  if (fault != Drop::none) {
    state_.output.drop(packet, fault);
  }
  return fault == Drop::none;
}

void TunnelInput::take_opened(const Packet& packet, uint8_t port, uint16_t association,
                              Drop fault) {
  Transit transit{.packet = packet};
  // No pipeline has found this one whole.
  fault = fault != Drop::none ? fault : parse_any_frame(packet.data, packet.size, transit.headers);
  const Flow& flow = transit.headers.flow;
  const Tunnel* tunnel = find_inbound(state_.plan->topology, port, association);
  if (fault != Drop::none && tunnel != nullptr) {
    if (const std::optional<Packet> answer =
            tunnel->answer(packet, association, fault, state_.buffers)) {
      state_.output.send(*answer, port, EventKind::made);
    }
  }
  if (fault == Drop::none && tunnel != nullptr && tunnel->take_answer(packet, transit.headers)) {
    state_.output.answered(packet);
    return;
  }
  if (fault == Drop::none &&
      (tunnel == nullptr || !tunnel->covers(flow.family, flow.dst, flow.src))) {
    fault = Drop::ipsec_policy;
  }
  if (fault != Drop::none) {
    state_.output.drop(packet, fault);
    return;
  }
  state_.arrive_at(transit, port, 0);
  if (transit.headers.is_fragment()) {
    path_.take_fragment(transit);
  } else {
    path_.redirect(transit, {.port = port,
                             .bucket = state_.plan->steering.bucket_of(flow),
                             .association = association});
  }
}

}  // namespace p4chain
