// Moves buckets, with their sessions, between cores and between servers.
#include <stdexcept>

#include "p4chain/proto/workers.pb.h"
#include "packet/messages.hpp"
#include "switch/data_plane.hpp"
#include "switch/transfer_batch.hpp"

namespace p4chain {
namespace {

BucketMap bucket_map_from(const proto::BucketMap& map, const CoreCommons& commons) {
  const auto servers = numbers_from<uint16_t>(map.servers());
  const auto cores = numbers_from<uint8_t>(map.cores());
  const auto standbys = numbers_from<uint16_t>(map.standbys());
  BucketMap bucket_map{.homes = commons.bucket_map.homes,
                       .serial = map.serial(),
                       .kernel_server = Narrowed{map.kernel()}};
  for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
    bucket_map.servers[bucket] = servers.at(bucket);
    bucket_map.standbys[bucket] = standbys.at(bucket);
    if (servers[bucket] == commons.topology.own_server() &&
        cores.at(bucket) < commons.cores.size()) {
      bucket_map.homes[bucket] = bucket_map.keepers[bucket] = cores[bucket];
    }
  }
  return bucket_map;
}

}  // namespace

DataPlane::Standstill::Standstill(DataPlane& plane)
    : commons_(plane.commons()),
      replay_(plane.replay_.get()),
      paused_(plane.pause_all()),
      was_in_step_(std::exchange(commons_.in_step, true)) {
  if (commons_.plan->presence) {
    commons_.plan->presence->turn();
  }
  if (replay_ != nullptr) {
    replay_->record_meanwhile(true);
  }
  for (const auto& core : commons_.cores) {
    if (plane.live_) {
      core->set_time(plane.live_->now());
    }
  }
  commons_.settle();
  // What a session has sent so far must leave before its next core sends more.
  for (const auto& core : commons_.cores) {
    core->worker().routing_gates().end_pauses();
    core->flush();
  }
}

DataPlane::Standstill::~Standstill() {
  for (const auto& core : commons_.cores) {
    core->flush();
    core->wake();
  }
  if (replay_ != nullptr) {
    replay_->record_meanwhile(false);
  }
  if (commons_.plan->presence) {
    commons_.plan->presence->turn();
  }
  stream::Account::tell_others();
  commons_.in_step = was_in_step_;
}

void DataPlane::expect(const std::vector<std::pair<uint32_t, unsigned>>& heirs) {
  const auto paused = pause_all();
  for (const auto& [bucket, core] : heirs) {
    commons().bucket_map.heirs.at(bucket) = static_cast<uint8_t>(core < cores_ ? core : ELSEWHERE);
  }
}

std::string DataPlane::yield(const std::vector<std::pair<uint32_t, uint16_t>>& heirs) {
  const Standstill standstill(*this);
  BucketMap& own = commons_->bucket_map;
  std::vector<BucketSet> leaving(cores_);
  for (const auto& [bucket, server] : heirs) {
    if (own.keepers.at(bucket) != ELSEWHERE) {
      leaving[std::exchange(own.keepers[bucket], ELSEWHERE)].set(bucket);
      own.servers[bucket] = server;
    }
  }
  TransferBatch transfer_batch{.neighbours = commons_->links.neighbours.known()};
  for (unsigned core = 0; core < cores_; ++core) {
    if (leaving[core].any()) {
      std::ranges::move(commons_->cores[core]->worker().give_up(leaving[core], true),
                        std::back_inserter(transfer_batch.bucket_states));
    }
  }
  return transfer_batch.written(standstill.now());
}

// Within the server. The pinned sessions of a bucket that comes back join its new keeper.
void DataPlane::move_buckets(const BucketMap& next) {
  const BucketMap earlier = std::exchange(commons_->bucket_map, next);
  for (unsigned core = 0; core < cores_; ++core) {
    BucketSet leaving;
    for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
      leaving[bucket] = earlier.homes[bucket] == core && next.keepers[bucket] != core &&
                        next.keepers[bucket] != earlier.keepers[bucket];
    }
    if (leaving.none()) {
      continue;
    }
    for (BucketState& bucket_state : commons_->cores[core]->worker().give_up(leaving, false)) {
      if (const unsigned keeper = next.keepers[bucket_state.bucket]; keeper != ELSEWHERE) {
        commons_->cores[keeper]->worker().migration().take_in(bucket_state);
      }
    }
  }
}

void DataPlane::set_bucket_map(const proto::BucketMap& map, std::string_view transfer_batches) {
  const BucketMap next = bucket_map_from(map, commons());
  const Standstill standstill(*this);
  std::vector<TransferBatch> arrived = TransferBatch::read_all(transfer_batches, standstill.now());
  BucketSet coming;
  bool has_new_standby = false;
  for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
    const BucketMap& earlier = commons_->bucket_map;
    const bool is_own = next.keepers[bucket] != ELSEWHERE;
    coming[bucket] = is_own && earlier.keepers[bucket] == ELSEWHERE;
    has_new_standby |=
        is_own && !coming[bucket] && next.standbys[bucket] != earlier.standbys[bucket];
  }
  move_buckets(next);
  const auto take_in = [&](BucketState& bucket_state) {
    coming.reset(bucket_state.bucket);
    commons_->cores[next.keepers[bucket_state.bucket]]->worker().migration().take_in(bucket_state);
  };
  for (TransferBatch& transfer_batch : arrived) {
    commons_->links.neighbours.take_in(transfer_batch.neighbours, standstill.now());
    for (BucketState& bucket_state : transfer_batch.bucket_states) {
      if (coming[bucket_state.bucket]) {
        take_in(bucket_state);
      }
    }
  }
  for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
    if (coming[bucket]) {
      BucketState bucket_state =
          commons_->replicas.promote(bucket, static_cast<uint32_t>(standstill.now() / SECOND));
      take_in(bucket_state);
    } else if (next.standbys[bucket] != commons_->topology.own_server()) {
      commons_->replicas.forget(bucket);
    }
  }
  follow_bucket_map(has_new_standby);
  commons_->awaiting = 0;
  for (const auto& core : commons_->cores) {
    core->release_awaiting();
  }
}

void DataPlane::follow_bucket_map(bool has_new_standby) {
  for (const auto& core : commons_->cores) {
    core->worker().follow_bucket_map(has_new_standby);
  }
  if (live_) {
    live_->assign_sources();
  }
}

void DataPlane::send_markers(uint32_t number, uint32_t size, bool from_all_cores) {
  if (!commons().topology.uplink || size > MAX_FRAME) {
    throw std::logic_error("there is no uplink for such a marker");
  }
  for (unsigned core = 0; core < (from_all_cores ? cores_ : 1); ++core) {
    const auto paused = pause(core);
    for (uint32_t link = 0; link < live().uplinks(); ++link) {
      commons_->cores[core]->send_marker(number, link, size);
    }
  }
}

std::vector<Echo> DataPlane::take_echoes() {
  std::vector<Echo> echoes;
  for (const auto& core : commons().cores) {
    const auto paused = core->pause();
    std::ranges::move(core->take_echoes(), std::back_inserter(echoes));
  }
  return echoes;
}

uint32_t DataPlane::count_pinned() {
  uint32_t pinned = 0;
  for (const auto& core : commons().cores) {
    const auto paused = core->pause();
    pinned += core->worker().migration().count_pinned();
  }
  return pinned;
}

Heartbeat DataPlane::heartbeat() {
  Heartbeat heartbeat;
  heartbeat.pinned = count_pinned();
  heartbeat.replicas = commons().replicas.size();
  for (const auto& core : commons_->cores) {
    const auto paused = core->pause();
    const Work work = core->worker().take_work();
    const BucketMap::ByBucket<uint64_t> handed = core->take_handed();
    for (uint32_t bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
      heartbeat.work[bucket] += work.cached[bucket] + work.packets[bucket] + work.extra[bucket];
      // To hand a packet over costs a core about half as much again as to finish it.
      const uint64_t received =
          work.packets[bucket] - std::min(work.packets[bucket], handed[bucket]);
      heartbeat.movable[bucket] += static_cast<int64_t>(work.extra[bucket] + work.packets[bucket] -
                                                        received - (received / 2));
    }
    heartbeat.busy_nanoseconds.push_back(core->output().counters().busy_nanoseconds);
    heartbeat.sessions.push_back(core->worker().sessions());
  }
  if (live_ && !commons_->topology.uplink) {
    heartbeat.queues = live_->report_queues();
    heartbeat.rss_groups = live_->rss_groups();
    if (live_->review_rss()) {
      const auto paused = pause_all();
      live_->update_rss();
    }
  }
  return heartbeat;
}

}  // namespace p4chain
