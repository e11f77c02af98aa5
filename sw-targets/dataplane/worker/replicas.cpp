#include "worker/replicas.hpp"

#include <algorithm>

namespace p4chain {

Replicas::Replicas(uint64_t seed) {
  for (Shelf& shelf : shelves_) {
    shelf.copies = decltype(shelf.copies)(0, FlowHash{seed});
  }
}

void Replicas::take(std::string_view frame, uint16_t sender, const BucketMap& bucket_map,
                    uint32_t most, uint64_t now) {
  auto archive = stream::Archive::reading(frame, now);
  const bool knows_more = archive.agreed(uint64_t{0}) > bucket_map.serial;
  while (archive.has_more()) {
    Replica replica{};
    archive(replica);
    const Flow forward = replica.snapshot.session.flows[FORWARD];
    stream::Archive::require(forward.bucket < MAX_BUCKETS);
    if (!knows_more && bucket_map.servers[forward.bucket] != sender) {
      continue;
    }
    Shelf& shelf = shelves_[forward.bucket];
    const std::scoped_lock lock(shelf.mutex);
    if (replica.expiry == 0) {
      size_ -= shelf.copies.erase(forward);
    } else if (size_ < most || shelf.copies.contains(forward)) {
      size_ += shelf.copies.insert_or_assign(forward, std::move(replica)).second ? 1 : 0;
    }
  }
}

BucketState Replicas::promote(uint32_t bucket, uint32_t second) {
  Shelf& shelf = shelves_[bucket];
  const std::scoped_lock lock(shelf.mutex);
  BucketState bucket_state{.bucket = bucket};
  for (auto& [flow, replica] : shelf.copies) {
    if (replica.expiry > second) {
      bucket_state.snapshots.push_back(std::move(replica.snapshot));
    }
  }
  size_ -= shelf.copies.size();
  shelf.copies.clear();
  std::ranges::sort(bucket_state.snapshots, std::greater{},
                    [](const SessionSnapshot& snapshot) { return snapshot.session.last_seen; });
  // Packets since the last copy have gone untold.
  for (SessionSnapshot& snapshot : bucket_state.snapshots) {
    snapshot.session.last_seen = second;
    if (snapshot.tcp) {
      snapshot.tcp->loosen();
    }
  }
  return bucket_state;
}

void Replicas::expire(uint32_t second) {
  Shelf& shelf = shelves_[second % MAX_BUCKETS];
  const std::scoped_lock lock(shelf.mutex);
  size_ -=
      std::erase_if(shelf.copies, [&](const auto& item) { return item.second.expiry <= second; });
}

}  // namespace p4chain
