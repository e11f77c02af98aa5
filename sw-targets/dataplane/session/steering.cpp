#include "session/steering.hpp"

#include <algorithm>

#include "p4chain/proto/plan.pb.h"
#include "packet/messages.hpp"

namespace p4chain {

Block block_from(const proto::Block& block) {
  return {.first = Narrowed{block.first()}, .mask = Narrowed{block.mask()}};
}

Steering::Roles::Roles(const proto::Steering::Side& side) : rules(side.classifier()) {
  for (const proto::Steering::Role& role : side.roles()) {
    roles.push_back({.rank = Narrowed{role.rank()}, .block = block_from(role.block())});
  }
  roles.emplace_back();
}

const Steering::Role& Steering::Roles::of(const Flow& flow) const {
  Key key{};
  set_flow(key, flow);
  return roles[rules.first_match(key)];
}

Steering::Steering(const proto::Steering& steering)
    : seed_(steering.seed()),
      buckets_(steering.buckets()),
      source_(steering.source()),
      destination_(steering.destination()) {}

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
