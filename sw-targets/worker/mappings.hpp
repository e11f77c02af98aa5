// One core's NAT mappings: one outside endpoint for an inside one, whatever it talks to
// (RFC 4787). A port's number names its bucket, so no two cores can give out the same one.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <vector>

#include "base/hash_map.hpp"
#include "worker/steering.hpp"

namespace p4chain {

struct Pool {
  explicit Pool(const nlohmann::json& options);

  std::vector<Address> addresses;
  uint16_t first_port;
  uint16_t last_port;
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
  };

  // The mappings outlast a plan, and follow the latest.
  void follow(const Steering& steering, const std::set<Service>& reserved) {
    steering_ = &steering;
    reserved_ = &reserved;
  }

  // Gives `flow` its outside source, or gives 0 if the bucket has no port left.
  Handle acquire(Flow& flow, const Pool& pool);
  // The same for a session from an earlier plan, whose source ended as `wanted`.
  Handle reclaim(Flow& flow, const Pool& pool, const Endpoint& wanted);
  [[nodiscard]] Lease lease_of(Handle handle) const;
  // Gives 0 if another has its outside end.
  Handle take_over(const Lease& lease);
  void release(Handle handle);
  void expect_release(Handle handle) const { prefetch(&mappings_[handle]); }
  [[nodiscard]] std::optional<Translation> addressed_by(const Flow& flow) const;

 private:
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
    uint32_t outside : 24;
    uint32_t port : 8;
    uint32_t users;  // 0 if it is free
    uint32_t hash;
  };

  [[nodiscard]] Translation ends_of(const Mapping& mapping) const;
  uint32_t outside_for(uint8_t protocol, const Address& address);
  [[nodiscard]] uint16_t free_port(uint32_t outside, const Flow& flow, const Pool& pool,
                                   uint32_t start) const;
  [[nodiscard]] bool may_give(const Flow& flow, const Pool& pool, const Endpoint& outside) const;
  [[nodiscard]] bool may_serve(const Flow& flow, const Endpoint& outside) const;
  [[nodiscard]] uint32_t hash_of(const Flow& flow) const;
  [[nodiscard]] static uint32_t outside_hash(uint32_t outside, uint16_t port);
  [[nodiscard]] Handle holder_of(uint32_t outside, uint16_t port) const;
  void enter(Handle handle);
  template <typename Suits>
  [[nodiscard]] Handle find(const Flow& flow, uint32_t hash, Suits suits) const;
  Handle create(const Flow& flow, uint32_t hash, uint32_t outside, uint16_t port);
  Handle use(Handle handle, Flow& flow);

  const Steering* steering_ = nullptr;
  const std::set<Service>* reserved_ = nullptr;
  std::vector<Mapping> mappings_{1};
  std::vector<Handle> free_;
  HashIndex by_inside_;
  HashIndex by_outside_;
  std::vector<Outside> outsides_;
  HashMap<Outside, uint32_t, OutsideHash> outside_numbers_{{}};
};

}  // namespace p4chain
