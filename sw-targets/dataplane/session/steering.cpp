#include "session/steering.hpp"

#include <algorithm>

#include "packet/json_values.hpp"

namespace p4chain {

Block block_from(const Json& pair) { return {.first = pair.at(0), .mask = pair.at(1)}; }

Steering::Roles::Roles(const Json& side) : rules(side.at("classifier")) {
  for (const Json& role : side.at("roles")) {
    roles.push_back({.rank = role.at(0), .block = block_from(role.at(1))});
  }
  roles.emplace_back();
}

const Steering::Role& Steering::Roles::of(const Flow& flow) const {
  Key key{};
  set_flow(key, flow);
  return roles[rules.first_match(key)];
}

Steering::Steering(const Json& plan)
    : seed_(plan.at("seed")),
      buckets_(plan.at("buckets")),
      source_(plan.at("roles").at("src")),
      destination_(plan.at("roles").at("dst")) {}

uint32_t Steering::bucket_of(const Flow& flow) const {
  const Role& source = source_.of(flow);
  const Role& destination = destination_.of(flow);
  const uint8_t highest = std::max(source.rank, destination.rank);
  if (highest == ROLE_POOL) {
    return bucket_of_port(destination.rank == ROLE_POOL ? flow.dst_port : flow.src_port);
  }
  const uint64_t hash =
      (source.rank == highest ? endpoint_hash(flow.src, flow.src_port, seed_) : 0) +
      (destination.rank == highest ? endpoint_hash(flow.dst, flow.dst_port, seed_) : 0);
  return bucket_of_hash(
      highest == ROLE_SERVICE ? 0 : hash,
      destination.block.first > source.block.first ? destination.block : source.block);
}

uint32_t Steering::bucket_of_source(const Flow& flow) const {
  return bucket_of_hash(endpoint_hash(flow.src, flow.src_port, seed_), source_.of(flow).block);
}

}  // namespace p4chain
