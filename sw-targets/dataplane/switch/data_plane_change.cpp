// Puts a new plan in the place of a running one.
#include <stdexcept>
#include <utility>

#include "p4chain/proto/workers.pb.h"
#include "switch/data_plane.hpp"
#include "switch/transfer_batch.hpp"

namespace p4chain {

void DataPlane::stage(const proto::Change& change) {
  const Plan& running = *commons().plan;
  auto fresh = std::make_shared<const Plan>(change.plan(), cores_, &running, FACTORIES);
  for (const proto::FunctionMessage& update : change.updates()) {
    fresh->functions.at(update.function()).function->update(update.content());
  }
  if (fresh->topology.ports.size() != running.topology.ports.size() ||
      fresh->steering.seed() != running.steering.seed()) {
    throw std::invalid_argument("a running plan keeps its ports and its seed");
  }
  staged_plan_ = std::move(fresh);
}

bool DataPlane::is_staged_plan_due() const {
  return staged_plan_ && std::ranges::any_of(commons().cores, [&](const auto& core) {
           const auto paused = core->pause();
           return core->worker().other_generation() == staged_plan_->generation;
         });
}

std::string DataPlane::commit(bool holds) {
  std::string leaving = put_in_force(holds);
  review_flows();
  return leaving;
}

std::string DataPlane::put_in_force(bool holds) {
  if (!staged_plan_) {
    throw std::logic_error("no plan is staged");
  }
  CoreCommons& shared = commons();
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
  std::vector<SessionSnapshot> snapshots;
  for (const auto& core : shared.cores) {
    core->adopt_plan();
    if (plan.steering_key != earlier_plan_->steering_key) {
      std::ranges::move(core->worker().migration().take_snapshots(), std::back_inserter(snapshots));
    }
    if (holds && !is_holding_) {
      core->hold();
    }
  }
  is_holding_ |= holds;
  follow_bucket_map(false);
  TransferBatch leaving;
  for (SessionSnapshot& snapshot : snapshots) {
    const uint32_t bucket = snapshot.session.flows[FORWARD].bucket;
    if (const unsigned keeper = shared.bucket_map.keepers[bucket]; keeper == ELSEWHERE) {
      leaving.bucket_states.push_back({.bucket = bucket, .snapshots = {std::move(snapshot)}});
    } else {
      shared.cores[keeper]->worker().migration().take_in(snapshot, false);
    }
  }
  return leaving.bucket_states.empty() ? "" : leaving.written(standstill.now());
}

void DataPlane::take_in(std::string_view transfer_batches) {
  const Standstill standstill(*this);
  for (TransferBatch& transfer_batch :
       TransferBatch::read_all(transfer_batches, standstill.now())) {
    for (BucketState& bucket_state : transfer_batch.bucket_states) {
      if (const unsigned keeper = commons_->bucket_map.keepers[bucket_state.bucket];
          keeper != ELSEWHERE) {
        for (SessionSnapshot& snapshot : bucket_state.snapshots) {
          commons_->cores[keeper]->worker().migration().take_in(snapshot, false);
        }
      }
    }
  }
}

void DataPlane::release() {
  if (std::exchange(is_holding_, false)) {
    for (const auto& core : commons_->cores) {
      core->release();
    }
  }
}

}  // namespace p4chain
