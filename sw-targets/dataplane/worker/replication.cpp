#include "worker/replication.hpp"

#include <algorithm>

namespace p4chain {
namespace {

constexpr uint64_t ROUND_NANOSECONDS = 10 * SECOND;
// For a standby that has none yet.
constexpr uint64_t HASTY_NANOSECONDS_EACH = 10'000;
constexpr uint32_t MOST_PER_TICK = 2048;
constexpr size_t LONGEST_FRAME = 1400;

}  // namespace

// A stream changes with every packet, so a copy of it would never be right.
bool Replication::is_replicated(const Session& session) const {
  const Flow& forward = session.flows[FORWARD];
  return state_.bucket_map.standbys[forward.bucket] != NO_SERVER &&
         state_.bucket_map.keepers[forward.bucket] != ELSEWHERE &&
         !(session.has_streams && forward.protocol == TCP);
}

void Replication::note_end(const Session& session) {
  if (is_replicated(session)) {
    tell_standby({.snapshot = {.session = session, .opening = {}}});
  }
}

void Replication::replicate(Sessions::Ref ref) {
  if (!state_.sessions->is_open(ref) || !state_.service_path(ref).is_replicated) {
    return;
  }
  state_.sessions->collect(ref);
  if (const Session session = state_.sessions->session(ref); is_replicated(session)) {
    const auto expiry = static_cast<uint32_t>(state_.sessions->expiry_of(session));
    tell_standby({.snapshot = snapshot_of(*state_.sessions, *state_.plan, state_.mappings, ref),
                  .expiry = expiry});
  }
}

void Replication::tell_standby(Replica replica) {
  const uint16_t standby =
      state_.bucket_map.standbys[replica.snapshot.session.flows[FORWARD].bucket];
  std::string record;
  stream::Archive::appending(record)(replica);
  const uint32_t mtu = std::ranges::max_element(state_.link.topology().ports, {}, &Port::mtu)->mtu;
  std::string& frame = untold_[standby];
  if (frame.size() + record.size() > std::min<size_t>(mtu, LONGEST_FRAME)) {
    send_to_standby(standby, frame);
  }
  if (frame.empty()) {
    stream::Archive::writing(frame, state_.now).agreed(state_.bucket_map.serial);
  }
  frame += record;
}

void Replication::send_to_standby(uint16_t standby, std::string& frame) {
  if (!frame.empty()) {
    const std::span bytes(reinterpret_cast<const uint8_t*>(frame.data()), frame.size());
    std::ignore =
        state_.output.send_to_server(standby, {.purpose = Purpose::replicas}, bytes, Packet{});
    frame.clear();
  }
}

void Replication::send_news() {
  std::vector<Sessions::Ref>& changes = state_.sessions->changes;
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

void Replication::refresh() {
  const uint64_t count = state_.sessions->end_ref() / 2;
  const uint64_t length = round_.is_hasty ? count * HASTY_NANOSECONDS_EACH : ROUND_NANOSECONDS;
  const uint64_t elapsed = state_.now - std::min(state_.now, round_.start);
  const uint64_t due =
      elapsed >= length ? count : static_cast<uint64_t>(Wide{count} * elapsed / length);
  for (uint32_t left = MOST_PER_TICK; round_.done < due && left != 0; --left) {
    replicate(2 * round_.done++);
  }
  if (elapsed >= length && round_.done >= count) {
    round_ = {.start = state_.now};
  }
}

}  // namespace p4chain
