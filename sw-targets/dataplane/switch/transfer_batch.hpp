// What one server sends to others through the controller, which may join several end to end.
#pragma once

#include "io/neighbours.hpp"
#include "worker/bucket_state.hpp"

namespace p4chain {

struct TransferBatch {
  std::vector<BucketState> bucket_states{};
  std::vector<Neighbours::Known> neighbours{};

  std::string written(uint64_t now) {
    std::string own;
    stream::Archive::writing(own, now)(bucket_states, neighbours);
    std::string framed;
    stream::Archive::writing(framed, now)(own);
    return framed;
  }

  static std::vector<TransferBatch> read_all(std::string_view bytes, uint64_t now) {
    std::vector<TransferBatch> all;
    while (!bytes.empty()) {
      const auto own = stream::Archive::reading(bytes, now).agreed(std::string());
      bytes.remove_prefix(sizeof now + sizeof(uint32_t) + own.size());
      TransferBatch& transfer_batch = all.emplace_back();
      stream::Archive::reading(own, now)(transfer_batch.bucket_states, transfer_batch.neighbours);
      for (const BucketState& bucket_state : transfer_batch.bucket_states) {
        stream::Archive::require(bucket_state.bucket < MAX_BUCKETS);
      }
    }
    return all;
  }
};

}  // namespace p4chain
