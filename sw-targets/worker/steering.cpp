#include "worker/steering.hpp"

#include <algorithm>

#include "worker/json_values.hpp"

namespace p4chain {

Steering::Roles::Roles(const Json& side) : rules(side.at("classifier")) {
  side.at("roles").get_to(roles);
  roles.push_back(ROLE_PLAIN);
}

Steering::Steering(const Json& plan)
    : seed_(plan.at("seed")),
      owners_(plan.at("bucket_owners").get<std::vector<unsigned>>()),
      source_(plan.at("roles").at("src")),
      destination_(plan.at("roles").at("dst")) {}

uint32_t Steering::bucket_of(const Flow& flow) const {
  Key key{};
  set_flow(key, flow);
  const uint8_t source = source_.of(key);
  const uint8_t destination = destination_.of(key);
  const uint8_t highest = std::max(source, destination);
  if (highest == ROLE_POOL) {
    return bucket_of_port(destination == ROLE_POOL ? flow.dst_port : flow.src_port);
  }
  if (highest == ROLE_SERVICE) {
    return 0;
  }
  return bucket_of_hash(
      (source == highest ? endpoint_hash(flow.src, flow.src_port, seed_) : 0) +
      (destination == highest ? endpoint_hash(flow.dst, flow.dst_port, seed_) : 0));
}

}  // namespace p4chain
