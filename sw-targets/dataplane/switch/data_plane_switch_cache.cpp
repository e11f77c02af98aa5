// What the controller needs of the cores, so that a separate switch can finish packets by itself.
#include <algorithm>
#include <unordered_set>

#include "p4chain/proto/switch_cache.pb.h"
#include "packet/messages.hpp"
#include "switch/data_plane.hpp"

namespace p4chain {
namespace {

uint64_t digest_of(const proto::NextHops& hops) {
  return std::hash<std::string>{}(hops.SerializeAsString());
}

void write_covered(const HostPolicy& policy, proto::NextHops& hops) {
  for (const uint8_t family : {FAMILY_IPV4, FAMILY_IPV6}) {
    proto::NextHops::Covered& covered = *hops.add_covered();
    covered.set_family(family);
    for (const auto& [first, last] : policy.covered(family)) {
      for (const Wide half : {first >> 64U, first, last >> 64U, last}) {
        covered.mutable_destinations()->add_halves(static_cast<uint64_t>(half));
      }
    }
  }
}

// Gives a digest of it.
uint64_t write_links(const CoreCommons& shared, proto::NextHops& hops) {
  for (const Port& port : shared.topology.ports) {
    proto::NextHops::Link& link = *hops.add_links();
    link.set_mac(port.mac);
    link.set_takes_any_mac(!shared.is_live);
    link.set_mtu(std::min<uint32_t>(port.mtu, UINT16_MAX));
    link.set_is_up(port.is_up);
  }
  write_covered(shared.topology.host, hops);
  return digest_of(hops);
}

}  // namespace

void DataPlane::review_routing() const {
  RoutingEpoch& epoch = commons().cores.front()->worker().routing_epoch();
  if (proto::NextHops hops; epoch.is_in_use()) {
    epoch.follow_links(write_links(commons(), hops));
  }
}

void DataPlane::list_next_hops(const proto::NextHopQuery& query, proto::NextHops& hops) {
  CoreCommons& shared = commons();
  Core& first = *shared.cores.front();
  const uint64_t of_links = write_links(shared, hops);
  {
    const auto paused = first.pause();
    first.worker().routing_epoch().take_query(query, of_links, live_ ? live_->uplinks() : 1, now());
  }
  for (const auto& [neighbour, mac] : shared.links.neighbours.known()) {
    proto::NextHops::Neighbour& written = *hops.add_neighbours();
    written.set_port(neighbour.port);
    write_address(*written.mutable_address(), neighbour.family, neighbour.address);
    written.set_mac(mac);
    if (std::ranges::count(query.busy_ports(), neighbour.port) != 0) {
      const auto paused = first.pause();
      first.link().mac_of(neighbour, now());
    }
  }
  const uint64_t digest = digest_of(hops);
  if (digest == query.digest()) {
    hops.Clear();
  }
  hops.set_digest(digest);
  const auto paused = first.pause();
  first.worker().routing_epoch().describe(hops);
  first.wake();
}

void DataPlane::exchange_flows(const proto::FlowOrders& orders, proto::FlowNews& news) {
  CoreCommons& shared = commons();
  const auto keeper_of = [&](const Flow& flow) {
    return flow.bucket < MAX_BUCKETS ? shared.bucket_map.keepers[flow.bucket] : ELSEWHERE;
  };
  for (const proto::FlowOrders::Grant& grant : orders.grants()) {
    if (grant.flow().size() != sizeof(Flow)) {
      throw DamagedMessage("a damaged flow");
    }
    const auto flow = load_state<Flow>(reinterpret_cast<const uint8_t*>(grant.flow().data()));
    if (const unsigned keeper = keeper_of(flow); keeper != ELSEWHERE) {
      const auto paused = pause(keeper);
      shared.cores[keeper]->worker().switch_flows().take_grant(flow, Narrowed{grant.slot()},
                                                               grant.cookie(), news);
    }
  }
  std::unordered_set<Flow, FlowHash> sessions(0, FlowHash{random_number()});
  for (const auto& core : shared.cores) {
    std::vector<FlowSampler::Heavy> heavy;
    {
      const auto paused = core->pause();
      core->worker().switch_flows().take_orders(orders);
      core->worker().switch_flows().list_slots(news);
      if (orders.most_candidates() != 0) {
        heavy = core->worker().sampler().heaviest(orders.least_packets());
      }
    }
    core->wake();
    const size_t enough = sessions.size() + orders.most_candidates();
    for (const auto& [flow, rate] : heavy) {
      if (sessions.size() == enough) {
        break;
      }
      // A packet's owner need not be the core that received it.
      const unsigned keeper = keeper_of(flow);
      std::unique_lock paused = pause(keeper == ELSEWHERE ? 0 : keeper);
      const std::optional<Flow> session =
          keeper == ELSEWHERE ? std::nullopt
                              : shared.cores[keeper]->worker().switch_flows().would_take(flow);
      paused.unlock();
      const std::string_view name(reinterpret_cast<const char*>(&flow), sizeof flow);
      if (!session) {
        paused = core->pause();
        core->worker().sampler().forget(flow);
      } else if (sessions.insert(*session).second) {
        proto::FlowNews::Candidate& candidate = *news.add_candidates();
        candidate.set_flow(name.data(), name.size());
        candidate.set_rate(rate);
      }
    }
  }
}

}  // namespace p4chain
