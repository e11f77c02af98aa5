// What a worker does with the packets that come by a port with tunnels.
#include "worker/worker.hpp"

namespace p4chain {

bool Worker::passes_tunnels(Transit& transit) {
  const Headers& headers = transit.headers;
  const Flow& flow = headers.flow;
  Packet& packet = transit.packet;
  const bool has_spi = !headers.is_fragment() && headers.transport + 4 <= headers.end &&
                       (flow.family == FAMILY_IPV4 || headers.transport == headers.network + 40);
  const std::optional<IpView> ip = IpView::of(packet);
  Drop fault = Drop::none;
  for (const Tunnel& tunnel : plan_->topology.tunnels) {
    if (tunnel.port != flow.port || !ip) {
      continue;
    }
    if (flow.protocol != elements::ESP || flow.family != tunnel.family || flow.src != tunnel.peer ||
        flow.dst != tunnel.local) {
      const bool is_exposed = fault == Drop::none && tunnel.covers(ip->family, ip->dst, ip->src);
      fault = is_exposed ? Drop::ipsec_policy : fault;
      continue;
    }
    fault = Drop::ipsec_invalid;
    for (const auto& [association, name] : tunnel.in) {
      // The replay window of a tunnel on the FPGA is there, and has had its chance.
      if (has_spi && !tunnel.on_fpga &&
          association->spi == load<4>(packet.data + headers.transport)) {
        take_opened(packet, flow.port, name,
                    tunnel.open(packet, headers, *association, context_.core));
        return false;
      }
    }
  }
  if (fault != Drop::none) {
    output_.drop(packet, fault);
  }
  return fault == Drop::none;
}

void Worker::take_opened(const Packet& packet, uint8_t port, uint16_t association, Drop fault) {
  Transit transit{.packet = packet};
  // No pipeline has found this one whole.
  fault = fault != Drop::none ? fault : parse_any_frame(packet.data, packet.size, transit.headers);
  const Flow& flow = transit.headers.flow;
  const auto brought_it = [&](const Tunnel& tunnel) {
    return tunnel.port == port && tunnel.covers(flow.family, flow.dst, flow.src) &&
           std::ranges::count(tunnel.in, association, &Tunnel::Direction::name) != 0;
  };
  if (fault == Drop::none && std::ranges::none_of(plan_->topology.tunnels, brought_it)) {
    fault = Drop::ipsec_policy;
  }
  if (fault != Drop::none) {
    output_.drop(packet, fault);
    return;
  }
  arrive_at(transit, port, 0);
  if (transit.headers.is_fragment()) {
    take_fragment(transit);
  } else {
    redirect(packet,
             {.port = port, .bucket = plan_->steering.bucket_of(flow), .association = association});
  }
}

}  // namespace p4chain
