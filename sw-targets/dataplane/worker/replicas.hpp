// The copies that a standby keeps of other servers' sessions. Any core may take them in.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "session/steering.hpp"
#include "worker/bucket_state.hpp"

namespace p4chain {

// A frame has an archive with the serial of its sender's bucket map, and then these.
struct Replica {
  SessionSnapshot snapshot;
  uint32_t expiry = 0;  // 0 if it has ended

  void archive(stream::Archive& archive) {
    if (archive.agreed(expiry == 0)) {
      archive(snapshot.session.flows[FORWARD]);
    } else {
      archive(snapshot);
      archive.second(expiry);
    }
  }
};

class Replicas {
 public:
  explicit Replicas(uint64_t seed);

  // Ignores a server that has lost the bucket and does not know it.
  void take(std::string_view frame, uint16_t sender, const BucketMap& bucket_map, uint32_t most,
            uint64_t now);
  // Takes them out, the latest first, since an older one may have missed its end.
  BucketState promote(uint32_t bucket, uint32_t second);
  void forget(uint32_t bucket) { promote(bucket, UINT32_MAX); }
  // Looks through another bucket each second.
  void expire(uint32_t second);

  [[nodiscard]] size_t size() const { return size_; }

 private:
  struct Shelf {
    std::mutex mutex;
    std::unordered_map<Flow, Replica, FlowHash> copies;
  };

  std::vector<Shelf> shelves_{MAX_BUCKETS};
  std::atomic<size_t> size_ = 0;
};

}  // namespace p4chain
