// Puts a new plan in the place of a running one.
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "switch/data_plane.hpp"

namespace p4chain {
namespace {

// Servers run one version on one architecture, so a migrant travels as it lies, before its block.
struct MigrantHead {
  Session session;
  Opening opening;
  uint32_t bucket;
};

void append(std::string& records, const Migrant& migrant) {
  const MigrantHead head{
      .session = migrant.session, .opening = migrant.opening, .bucket = migrant.bucket};
  records.append(reinterpret_cast<const char*>(&head), sizeof head);
  records.append(migrant.block.begin(), migrant.block.end());
}

}  // namespace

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
  const auto paused = pause_all();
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
  std::string leaving;
  for (Migrant& migrant : migrants) {
    if (const unsigned owner = plan.steering.owner(migrant.bucket); owner == ELSEWHERE) {
      // Its streams stay behind, and without them it could pass uninspected.
      if (!migrant.streams || migrant.session.flows[FORWARD].protocol != TCP) {
        append(leaving, migrant);
      }
    } else {
      shared.cores[owner]->worker().take_in(migrant);
    }
  }
  return leaving;
}

void DataPlane::take_in(std::span<const uint8_t> migrants) {
  const Steering& steering = fabric().plan->steering;
  const size_t size = sizeof(MigrantHead) + (earlier_plan_ ? earlier_plan_->block_size : 0);
  if (!earlier_plan_ || migrants.size() % size != 0) {
    throw std::invalid_argument("these sessions are from another plan");
  }
  const auto paused = pause_all();
  for (; !migrants.empty(); migrants = migrants.subspan(size)) {
    const auto head = load_state<MigrantHead>(migrants.data());
    const unsigned owner =
        head.bucket < steering.buckets() ? steering.owner(head.bucket) : ELSEWHERE;
    if (owner != ELSEWHERE) {
      Migrant migrant{.session = head.session,
                      .opening = head.opening,
                      .bucket = head.bucket,
                      .block = {migrants.data() + sizeof head, migrants.data() + size}};
      fabric().cores[owner]->worker().take_in(migrant);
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
