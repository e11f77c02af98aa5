// What one server sends to others through the controller, which may join several end to end.
#pragma once

#include "io/neighbours.hpp"
#include "worker/bucket_state.hpp"

namespace p4chain {

struct Shipment {
  std::vector<Parcel> parcels{};
  std::vector<Neighbours::Known> neighbours{};

  std::string written(uint64_t now) {
    std::string own;
    stream::Archive::writing(own, now)(parcels, neighbours);
    std::string framed;
    stream::Archive::writing(framed, now)(own);
    return framed;
  }

  static std::vector<Shipment> read_all(std::string_view bytes, uint64_t now) {
    std::vector<Shipment> all;
    while (!bytes.empty()) {
      const auto own = stream::Archive::reading(bytes, now).agreed(std::string());
      bytes.remove_prefix(sizeof now + sizeof(uint32_t) + own.size());
      Shipment& shipment = all.emplace_back();
      stream::Archive::reading(own, now)(shipment.parcels, shipment.neighbours);
      for (const Parcel& parcel : shipment.parcels) {
        stream::Archive::require(parcel.bucket < MAX_BUCKETS);
      }
    }
    return all;
  }
};

}  // namespace p4chain
