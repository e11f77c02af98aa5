#include "worker/replicas.hpp"

#include <algorithm>

namespace p4chain {

Replicas::Replicas(uint64_t seed) {
  for (Shelf& shelf : shelves_) {
    shelf.copies = decltype(shelf.copies)(0, FlowHash{seed});
  }
}

void Replicas::take(std::string_view frame, uint16_t sender, const Deal& deal, uint32_t most,
                    uint64_t now) {
  auto archive = stream::Archive::reading(frame, now);
  const bool knows_more = archive.agreed(uint64_t{0}) > deal.serial;
  while (archive.has_more()) {
    Replica replica{};
    archive(replica);
    const Flow forward = replica.migrant.session.flows[FORWARD];
    stream::Archive::require(forward.bucket < MAX_BUCKETS);
    if (!knows_more && deal.servers[forward.bucket] != sender) {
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

Parcel Replicas::promote(uint32_t bucket, uint32_t second) {
  Shelf& shelf = shelves_[bucket];
  const std::scoped_lock lock(shelf.mutex);
  Parcel parcel{.bucket = bucket};
  for (auto& [flow, replica] : shelf.copies) {
    if (replica.expiry > second) {
      parcel.migrants.push_back(std::move(replica.migrant));
    }
  }
  size_ -= shelf.copies.size();
  shelf.copies.clear();
  std::ranges::sort(parcel.migrants, std::greater{},
                    [](const Migrant& migrant) { return migrant.session.last_seen; });
  // Packets since the last copy have gone untold.
  for (Migrant& migrant : parcel.migrants) {
    migrant.session.last_seen = second;
    if (migrant.tcp) {
      migrant.tcp->loosen();
    }
  }
  return parcel;
}

void Replicas::expire(uint32_t second) {
  Shelf& shelf = shelves_[second % MAX_BUCKETS];
  const std::scoped_lock lock(shelf.mutex);
  size_ -=
      std::erase_if(shelf.copies, [&](const auto& item) { return item.second.expiry <= second; });
}

}  // namespace p4chain
