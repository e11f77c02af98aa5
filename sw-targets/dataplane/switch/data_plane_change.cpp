// Puts a new plan in the place of a running one.
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "switch/data_plane.hpp"
#include "switch/transfer_batch.hpp"

namespace p4chain {

void DataPlane::stage(const std::string& plan) {
  const Plan& running = *fabric().plan;
  auto fresh = std::make_shared<const Plan>(nlohmann::json::parse(plan), cores_, &running);
  if (fresh->topology.ports.size() != running.topology.ports.size() ||
      fresh->steering.seed() != running.steering.seed()) {
    throw std::invalid_argument("a running plan keeps its ports and its seed");
  }
  staged_plan_ = std::move(fresh);
}

bool DataPlane::is_staged_plan_due() const {
  return staged_plan_ && std::ranges::any_of(fabric().cores, [&](const auto& core) {
           const auto paused = core->pause();
           return core->worker().other_generation() == staged_plan_->generation;
         });
}

std::string DataPlane::commit(bool holds) {
  if (!staged_plan_) {
    throw std::logic_error("no plan is staged");
  }
  Fabric& shared = fabric();
  // Held until the cores run again, since freeing it takes a while.
  const std::shared_ptr<const Plan> oldest = earlier_plan_;
  const Standstill standstill(*this);
  earlier_plan_ = std::exchange(shared.plan, std::exchange(staged_plan_, nullptr));
  const Plan& plan = *shared.plan;
  shared.topology.routes = plan.topology.routes;
  shared.topology.own_networks = plan.topology.own_networks;
  shared.topology.tunnels = plan.topology.tunnels;
  shared.topology.uplink = plan.topology.uplink;
  for (size_t port = 0; port < plan.topology.ports.size(); ++port) {
    shared.topology.ports[port].networks = plan.topology.ports[port].networks;
    shared.topology.ports[port].has_tunnel = plan.topology.ports[port].has_tunnel;
  }
  std::vector<Migrant> migrants;
  for (const auto& core : shared.cores) {
    core->adopt_plan();
    if (plan.steering_key != earlier_plan_->steering_key) {
      std::ranges::move(core->worker().take_migrants(), std::back_inserter(migrants));
    }
    if (holds && !is_holding_) {
      core->hold();
    }
  }
  is_holding_ |= holds;
  follow_deal(false);
  Shipment leaving;
  for (Migrant& migrant : migrants) {
    const uint32_t bucket = migrant.session.flows[FORWARD].bucket;
    if (const unsigned keeper = shared.deal.keepers[bucket]; keeper == ELSEWHERE) {
      leaving.parcels.push_back({.bucket = bucket, .migrants = {std::move(migrant)}});
    } else {
      shared.cores[keeper]->worker().take_in(migrant, false);
    }
  }
  return leaving.parcels.empty() ? "" : leaving.written(standstill.now());
}

void DataPlane::take_in(std::string_view shipments) {
  const Standstill standstill(*this);
  for (Shipment& shipment : Shipment::read_all(shipments, standstill.now())) {
    for (Parcel& parcel : shipment.parcels) {
      if (const unsigned keeper = fabric_->deal.keepers[parcel.bucket]; keeper != ELSEWHERE) {
        for (Migrant& migrant : parcel.migrants) {
          fabric_->cores[keeper]->worker().take_in(migrant, false);
        }
      }
    }
  }
}

void DataPlane::release() {
  if (std::exchange(is_holding_, false)) {
    for (const auto& core : fabric_->cores) {
      core->release();
    }
  }
}

}  // namespace p4chain
