// What a worker does with the packets that come by a port with tunnels.
#include "worker/worker.hpp"

namespace p4chain {
namespace {

std::pair<const Tunnel*, const Association*> find_inbound(const Topology& topology, uint8_t port,
                                                          uint16_t name) {
  for (const Tunnel& tunnel : topology.tunnels) {
    for (const Tunnel::Direction& direction : tunnel.in) {
      if (tunnel.port == port && direction.name == name) {
        return {&tunnel, direction.association.get()};
      }
    }
  }
  return {};
}

// The one with the ESP packet's SPI.
const Tunnel::Direction* direction_of(const Tunnel& tunnel, const Packet& packet,
                                      const Headers& headers) {
  const bool has_spi =
      !headers.is_fragment() && headers.transport + 4 <= headers.end &&
      (headers.flow.family == FAMILY_IPV4 || headers.transport == headers.network + 40);
  const auto found = std::ranges::find_if(tunnel.in, [&](const Tunnel::Direction& own) {
    return has_spi && own.association->spi == load<4>(packet.data + headers.transport);
  });
  return found != tunnel.in.end() ? &*found : nullptr;
}

}  // namespace

bool Worker::passes_tunnels(Transit& transit) {
  const Headers& headers = transit.headers;
  const Flow& flow = headers.flow;
  Packet& packet = transit.packet;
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
    const Tunnel::Direction* inbound = direction_of(tunnel, packet, headers);
    if (inbound == nullptr) {
      continue;
    }
    // The elements leave the numbers that they have no lease for to the server that lends them.
    const Topology& live = link_.topology();
    if (!tunnel.on_fpga || (live.is_live && bucket_map_.kernel_server == live.own_server())) {
      take_opened(packet, flow.port, inbound->name,
                  tunnel.open(packet, headers, *inbound->association, context_.core, live.is_live));
      return false;
    }
    const auto bucket =
        static_cast<uint32_t>(std::ranges::find(bucket_map_.servers, bucket_map_.kernel_server) -
                              bucket_map_.servers.begin());
    if (live.is_live && transit.detour == nullptr && bucket < MAX_BUCKETS) {
      redirect(packet, {.port = flow.port, .bucket = bucket});
      return false;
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
  const auto [tunnel, inbound] = find_inbound(plan_->topology, port, association);
  if (fault == Drop::ipsec_replay && tunnel != nullptr) {
    const std::optional<uint64_t> number = inbound->numbers->number_to_pass(packet.time);
    if (const auto request =
            number ? tunnel->skip_request(packet, *inbound, *number, buffers_) : std::nullopt) {
      output_.send(*request, port, EventKind::made);
    }
  }
  if (fault == Drop::none && tunnel != nullptr &&
      tunnel->take_skip_request(packet, transit.headers)) {
    output_.answered(packet);
    return;
  }
  if (fault == Drop::none &&
      (tunnel == nullptr || !tunnel->covers(flow.family, flow.dst, flow.src))) {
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
