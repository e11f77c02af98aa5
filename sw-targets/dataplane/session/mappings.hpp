// One core's NAT mappings: one outside endpoint for an inside one, whatever it talks to
// (RFC 4787). A port's number names its bucket, so no two cores can give out the same one.
// A mapping holds its port while ports last, and after that shares one (RFC 7857).
#pragma once

#include <bitset>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/hash_map.hpp"
#include "base/token_bucket.hpp"
#include "io/host_policy.hpp"
#include "session/steering.hpp"

namespace p4chain::proto {
class Pool;
}

namespace p4chain {

struct Pool {
  explicit Pool(const proto::Pool& pool);

  std::vector<Address> addresses;
  uint16_t first_port;
  uint16_t last_port;
  // For when it is exhausted.
  std::unique_ptr<SharedTokenBucket> alerts;
  std::string alert_text;
};

struct Service {
  uint8_t protocol;
  Endpoint endpoint;

  auto operator<=>(const Service&) const = default;
};

struct Translation {
  Endpoint inside;
  Endpoint outside;
};

class Mappings {
 public:
  // 0 stands for none, so that a zeroed session block holds no mapping.
  using Handle = uint32_t;

  // A mapping as it goes to another core.
  struct Lease {
    Address inside;
    Address outside;
    uint16_t inside_port;
    uint16_t outside_port;
    uint8_t protocol;
    uint8_t port;
    bool holds_port;
  };

  // The mappings outlast a plan, and follow the latest.
  void follow(const Steering& steering, const std::set<Service>& reserved, const HostPolicy& host) {
    steering_ = &steering;
    host_ = &host;
    reserved_ = &reserved;
  }

  // A host keeps one address of the pool for all its sessions.
  [[nodiscard]] const Address& address_for(const Flow& flow, const Pool& pool) const;
  // Gives `flow` its outside source, or gives 0 if the pool has no port for the bucket at all.
  Handle acquire(Flow& flow, const Pool& pool);
  // The same for a session from an earlier plan, whose source ended as `wanted`. If its inside end
  // has only another mapping, `prefers_existing` takes that in place of making the wanted one.
  Handle reclaim(Flow& flow, const Pool& pool, const Endpoint& wanted, bool prefers_existing);
  [[nodiscard]] Lease lease_of(Handle handle) const;
  Handle take_over(const Lease& lease);
  // For a session that must leave from another port. Gives 0 if the mapping stays with others.
  Handle move(Handle handle, uint16_t port);
  void release(Handle handle);
  void expect_release(Handle handle) const { prefetch(&mappings_[handle]); }
  [[nodiscard]] std::optional<Translation> addressed_by(const Flow& flow) const;

  [[nodiscard]] bool may_serve(const Flow& flow, const Endpoint& outside) const;
  // Offers the bucket's ports from a hashed start, those of the flow's parity first.
  // Gives the one that is taken, or 0.
  template <typename Takes>
  uint16_t find_port(const Flow& flow, const Pool& pool, const Address& address, uint32_t start,
                     Takes takes) const {
    const uint32_t stride = 2 * steering_->buckets();
    for (const uint32_t parity : {flow.src_port % 2U, 1 - (flow.src_port % 2U)}) {
      const uint32_t first =
          pool.first_port + (((2 * flow.bucket) + parity - pool.first_port) % stride);
      const uint32_t count = first > pool.last_port ? 0 : ((pool.last_port - first) / stride) + 1;
      uint32_t port = count == 0 ? 0 : first + (start % count * stride);
      // Going on from there would make the first port after the kernel's easy to guess.
      for (unsigned tries = 0;
           count != 0 && tries < MOST_STARTS &&
           host_->keeps(flow.family, {.address = address, .port = static_cast<uint16_t>(port)});
           ++tries) {
        start = (start * 0x9E37'79B1U) + 1;
        port = first + ((start >> 8U) % count * stride);
      }
      for (uint32_t left = count; left != 0; --left) {
        if (takes(static_cast<uint16_t>(port))) {
          return static_cast<uint16_t>(port);
        }
        port = port + stride > pool.last_port ? first : port + stride;
      }
    }
    return 0;
  }

 private:
  static constexpr unsigned MOST_STARTS = 8;

  // One protocol's ports on one outside address.
  struct Outside {
    uint8_t protocol;
    Address address;

    bool operator==(const Outside&) const = default;
  };

  struct OutsideHash {
    uint64_t operator()(const Outside& outside) const {
      return endpoint_hash(outside.address, outside.protocol, 0);
    }
  };

  struct Mapping {
    Address inside_address;
    uint16_t inside_port;
    uint16_t outside_port;
    uint32_t outside : 23;
    uint32_t holds_port : 1;
    uint32_t port : 8;
    uint32_t users;  // 0 if it is free
    uint32_t hash;
  };

  [[nodiscard]] Translation ends_of(const Mapping& mapping) const;
  uint32_t outside_for(uint8_t protocol, const Address& address);
  [[nodiscard]] bool may_give(const Flow& flow, const Pool& pool, const Endpoint& outside) const;
  [[nodiscard]] uint32_t hash_of(const Flow& flow) const;
  [[nodiscard]] static uint32_t outside_hash(uint32_t outside, uint16_t port);
  // Unless another does.
  void hold_port(Handle handle);
  void free_port(Handle handle);
  template <typename Suits>
  [[nodiscard]] Handle find(const Flow& flow, uint32_t hash, Suits suits) const;
  Handle create(const Flow& flow, uint32_t hash, uint32_t outside, uint16_t port,
                bool wants_to_hold = true);
  Handle use(Handle handle, Flow& flow);

  const Steering* steering_ = nullptr;
  const HostPolicy* host_ = nullptr;
  const std::set<Service>* reserved_ = nullptr;
  std::vector<Mapping> mappings_{1};
  std::vector<Handle> free_;
  HashIndex by_inside_;
  HashIndex by_outside_;  // only those that hold their ports
  std::vector<Outside> outsides_;
  std::vector<std::bitset<UINT16_MAX + 1>> held_ports_;  // for each of those
  HashMap<Outside, uint32_t, OutsideHash> outside_numbers_{{}};
};

}  // namespace p4chain
