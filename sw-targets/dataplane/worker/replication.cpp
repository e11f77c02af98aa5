// How a worker keeps the standbys' copies of its sessions current. Frames can be lost, so beside
// each change it sends all sessions again and again.
#include <algorithm>

#include "worker/worker.hpp"

namespace p4chain {
namespace {

constexpr uint64_t ROUND_NANOSECONDS = 10 * SECOND;
// For a standby that has none yet.
constexpr uint64_t HASTY_NANOSECONDS_EACH = 10'000;
constexpr uint32_t MOST_PER_TICK = 2048;
constexpr size_t LONGEST_FRAME = 1400;

}  // namespace

// A stream changes with every packet, so a copy of it would never be right.
bool Worker::is_replicated(const Session& session) const {
  const Flow& forward = session.flows[FORWARD];
  return bucket_map_.standbys[forward.bucket] != NO_SERVER &&
         bucket_map_.keepers[forward.bucket] != ELSEWHERE &&
         !(session.has_streams && forward.protocol == TCP);
}

void Worker::replicate(Sessions::Ref ref) {
  if (!sessions_->is_open(ref) ||
      !plan_->service_paths[(*sessions_)[ref].service_path].is_replicated) {
    return;
  }
  if (const Session session = sessions_->session(ref); is_replicated(session)) {
    const auto expiry = static_cast<uint32_t>(sessions_->expiry_of(session));
    tell_standby({.snapshot = copy_of(*sessions_, *plan_, ref), .expiry = expiry});
  }
}

void Worker::tell_standby(Replica replica) {
  const uint16_t standby = bucket_map_.standbys[replica.snapshot.session.flows[FORWARD].bucket];
  std::string record;
  stream::Archive::appending(record)(replica);
  const uint32_t mtu = std::ranges::max_element(link_.topology().ports, {}, &Port::mtu)->mtu;
  std::string& frame = untold_[standby];
  if (frame.size() + record.size() > std::min<size_t>(mtu, LONGEST_FRAME)) {
    send_to_standby(standby, frame);
  }
  if (frame.empty()) {
    stream::Archive::writing(frame, now_).agreed(bucket_map_.serial);
  }
  frame += record;
}

void Worker::send_to_standby(uint16_t standby, std::string& frame) {
  if (!frame.empty()) {
    const std::span bytes(reinterpret_cast<const uint8_t*>(frame.data()), frame.size());
    std::ignore = output_.send_to_server(standby, {.errand = Errand::replicas}, bytes, Packet{});
    frame.clear();
  }
}

void Worker::send_replicas() {
  std::vector<Sessions::Ref>& changes = sessions_->changes;
  std::ranges::sort(changes);
  for (size_t next = 0; next < changes.size(); ++next) {
    if (next == 0 || changes[next] != changes[next - 1]) {
      replicate(changes[next]);
    }
  }
  changes.clear();
  for (auto& [standby, frame] : untold_) {
    send_to_standby(standby, frame);
  }
  untold_.clear();
}

void Worker::refresh_replicas() {
  const uint64_t count = sessions_->end_ref() / 2;
  const uint64_t length = round_.is_hasty ? count * HASTY_NANOSECONDS_EACH : ROUND_NANOSECONDS;
  const uint64_t elapsed = now_ - std::min(now_, round_.start);
  const uint64_t due =
      elapsed >= length ? count : static_cast<uint64_t>(Wide{count} * elapsed / length);
  for (uint32_t left = MOST_PER_TICK; round_.done < due && left != 0; --left) {
    replicate(2 * round_.done++);
  }
  if (elapsed >= length && round_.done >= count) {
    round_ = {.start = now_};
  }
}

}  // namespace p4chain
