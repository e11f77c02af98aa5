// One core's NAT mappings: one outside endpoint for an inside one, whatever it talks to
// (RFC 4787). A port's number names its bucket, so no two cores can give out the same one.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <vector>

#include "base/hash_index.hpp"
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
};

struct Translation {
  Endpoint inside;
  Endpoint outside;
};

class Mappings {
 public:
  // 0 stands for none, so that a zeroed session block holds no mapping.
  using Handle = uint32_t;

  Mappings(const Steering& steering, const std::vector<Service>& reserved)
      : steering_(steering), reserved_(reserved) {}

  // Gives `flow` its outside source, or gives 0 if the bucket has no port left.
  Handle acquire(Flow& flow, const Pool& pool);
  void release(Handle handle);
  [[nodiscard]] std::optional<Translation> addressed_by(const Flow& flow) const;

 private:
  static constexpr Handle RESERVED = ~0U;

  struct Mapping {
    Translation ends;
    uint32_t bucket;
    uint8_t port;
    uint8_t protocol;
    uint32_t users;
    uint32_t hash;
    Handle* outside_slot;
  };

  using ByPort = std::vector<Handle>;

  ByPort& ports_of(uint8_t protocol, const Address& address);
  [[nodiscard]] uint16_t free_port(const ByPort& taken, const Flow& flow, const Pool& pool,
                                   uint32_t start) const;

  const Steering& steering_;
  const std::vector<Service>& reserved_;
  std::vector<Mapping> mappings_{1};
  std::vector<Handle> free_;
  HashIndex by_inside_;
  std::map<std::pair<uint8_t, Address>, ByPort> by_outside_;
};

}  // namespace p4chain
