#include "worker/mappings.hpp"

#include <algorithm>

#include "worker/json_values.hpp"

namespace p4chain {

Pool::Pool(const Json& options)
    : first_port(options.at("ports").at(0)), last_port(options.at("ports").at(1)) {
  for (const Json& address : options.at("addresses")) {
    addresses.push_back(address_from(address));
  }
}

uint32_t Mappings::hash_of(const Flow& flow) const {
  return static_cast<uint32_t>(endpoint_hash(flow.src, flow.src_port, steering_->seed()));
}

uint32_t Mappings::outside_hash(uint32_t outside, uint16_t port) {
  return static_cast<uint32_t>(((uint64_t{outside} << 16U | port) * 0x9E37'79B9'7F4A'7C15ULL) >>
                               32U);
}

Translation Mappings::ends_of(const Mapping& mapping) const {
  return {.inside = {.address = mapping.inside_address, .port = mapping.inside_port},
          .outside = {.address = outsides_[mapping.outside].address, .port = mapping.outside_port}};
}

template <typename Suits>
Mappings::Handle Mappings::find(const Flow& flow, uint32_t hash, Suits suits) const {
  const Handle handle = by_inside_.find(hash, [&](Handle candidate) {
    const Mapping& mapping = mappings_[candidate];
    return mapping.inside_address == flow.src && mapping.inside_port == flow.src_port &&
           mapping.port == flow.port && outsides_[mapping.outside].protocol == flow.protocol &&
           suits(ends_of(mapping).outside);
  });
  return handle == HashIndex::NONE ? 0 : handle;
}

Mappings::Handle Mappings::acquire(Flow& flow, const Pool& pool) {
  const uint32_t hash = hash_of(flow);
  by_inside_.prefetch_slot(hash);
  // A host keeps one address of the pool for all its sessions.
  const auto choice = static_cast<uint32_t>(endpoint_hash(flow.src, 0, steering_->seed()));
  const Address& address = pool.addresses[choice % pool.addresses.size()];
  const uint32_t outside = outside_for(flow.protocol, address);
  Handle handle = find(flow, hash, [&](const Endpoint& given) {
    return given.address == address && steering_->bucket_of_port(given.port) == flow.bucket;
  });
  if (handle == 0) {
    const uint16_t port = free_port(outside, flow, pool, hash);
    handle = port == 0 ? 0 : create(flow, hash, outside, port);
  }
  return use(handle, flow);
}

Mappings::Handle Mappings::reclaim(Flow& flow, const Pool& pool, const Endpoint& wanted) {
  const auto is_allowed = [&](const Endpoint& outside) { return may_give(flow, pool, outside); };
  const auto is_wanted = [&](const Endpoint& end) { return end == wanted && is_allowed(end); };
  Handle handle = find(flow, hash_of(flow), is_wanted);
  if (handle == 0 && is_allowed(wanted)) {
    const uint32_t outside = outside_for(flow.protocol, wanted.address);
    if (holder_of(outside, wanted.port) == 0) {
      handle = create(flow, hash_of(flow), outside, wanted.port);
    }
  }
  // A later function may have rewritten the source again.
  return use(handle != 0 ? handle : find(flow, hash_of(flow), is_allowed), flow);
}

Mappings::Lease Mappings::lease_of(Handle handle) const {
  const Mapping& mapping = mappings_[handle];
  const Outside& outside = outsides_[mapping.outside];
  return {.inside = mapping.inside_address,
          .outside = outside.address,
          .inside_port = mapping.inside_port,
          .outside_port = mapping.outside_port,
          .protocol = outside.protocol,
          .port = static_cast<uint8_t>(mapping.port)};
}

Mappings::Handle Mappings::take_over(const Lease& lease) {
  Flow flow{};
  flow.src = lease.inside;
  flow.src_port = lease.inside_port;
  flow.protocol = lease.protocol;
  flow.port = lease.port;
  const Endpoint wanted{.address = lease.outside, .port = lease.outside_port};
  const uint32_t outside = outside_for(lease.protocol, lease.outside);
  return use(holder_of(outside, wanted.port) == 0
                 ? create(flow, hash_of(flow), outside, wanted.port)
                 : find(flow, hash_of(flow), [&](const Endpoint& end) { return end == wanted; }),
             flow);
}

// Pools that share an address share its mappings, so the range of ports does not count.
bool Mappings::may_give(const Flow& flow, const Pool& pool, const Endpoint& outside) const {
  return std::ranges::binary_search(pool.addresses, outside.address) && may_serve(flow, outside);
}

bool Mappings::may_serve(const Flow& flow, const Endpoint& outside) const {
  return steering_->bucket_of_port(outside.port) == flow.bucket &&
         !reserved_->contains({.protocol = flow.protocol, .endpoint = outside});
}

Mappings::Handle Mappings::create(const Flow& flow, uint32_t hash, uint32_t outside,
                                  uint16_t port) {
  // Both hold the same handles, and so are full at the same time.
  by_outside_.make_room(1, [] {});
  by_inside_.make_room(1, [this] {
    for (Handle handle = 1; handle < mappings_.size(); ++handle) {
      if (mappings_[handle].users != 0) {
        enter(handle);
      }
    }
  });
  if (free_.empty()) {
    free_.push_back(static_cast<Handle>(mappings_.size()));
    mappings_.emplace_back();
  }
  const Handle handle = free_.back();
  free_.pop_back();
  mappings_[handle] = {.inside_address = flow.src,
                       .inside_port = flow.src_port,
                       .outside_port = port,
                       .outside = outside & 0xFF'FFFFU,
                       .port = flow.port,
                       .users = 0,
                       .hash = hash};
  enter(handle);
  return handle;
}

void Mappings::enter(Handle handle) {
  const Mapping& mapping = mappings_[handle];
  by_inside_.insert(mapping.hash, handle);
  by_outside_.insert(outside_hash(mapping.outside, mapping.outside_port), handle);
}

Mappings::Handle Mappings::use(Handle handle, Flow& flow) {
  if (handle != 0) {
    Mapping& mapping = mappings_[handle];
    ++mapping.users;
    flow.src = outsides_[mapping.outside].address;
    flow.src_port = mapping.outside_port;
  }
  return handle;
}

void Mappings::release(Handle handle) {
  if (Mapping& mapping = mappings_[handle]; handle != 0 && --mapping.users == 0) {
    by_outside_.erase(outside_hash(mapping.outside, mapping.outside_port), handle);
    by_inside_.erase(mapping.hash, handle);
    free_.push_back(handle);
  }
}

Mappings::Handle Mappings::holder_of(uint32_t outside, uint16_t port) const {
  const Handle handle = by_outside_.find(outside_hash(outside, port), [&](Handle each) {
    return mappings_[each].outside == outside && mappings_[each].outside_port == port;
  });
  return handle == HashIndex::NONE ? 0 : handle;
}

std::optional<Translation> Mappings::addressed_by(const Flow& flow) const {
  const uint32_t* outside = outside_numbers_.find({.protocol = flow.protocol, .address = flow.dst});
  const Handle handle = outside == nullptr ? 0 : holder_of(*outside, flow.dst_port);
  return handle == 0 ? std::nullopt : std::optional(ends_of(mappings_[handle]));
}

uint32_t Mappings::outside_for(uint8_t protocol, const Address& address) {
  const Outside outside{.protocol = protocol, .address = address};
  if (const uint32_t* known = outside_numbers_.find(outside)) {
    return *known;
  }
  outsides_.push_back(outside);
  return outside_numbers_[outside] = static_cast<uint32_t>(outsides_.size() - 1);
}

// Tries the bucket's ports from a hashed start, those of the inside port's parity first.
uint16_t Mappings::free_port(uint32_t outside, const Flow& flow, const Pool& pool,
                             uint32_t start) const {
  const uint32_t stride = 2 * steering_->buckets();
  for (const uint32_t parity : {flow.src_port % 2U, 1 - (flow.src_port % 2U)}) {
    const uint32_t first =
        pool.first_port + (((2 * flow.bucket) + parity - pool.first_port) % stride);
    const uint32_t count = first > pool.last_port ? 0 : ((pool.last_port - first) / stride) + 1;
    for (uint32_t tried = 0; tried < count; ++tried) {
      const auto port = static_cast<uint16_t>(first + (((start % count) + tried) % count * stride));
      if (holder_of(outside, port) == 0 &&
          may_serve(flow, {.address = outsides_[outside].address, .port = port})) {
        return port;
      }
    }
  }
  return 0;
}

}  // namespace p4chain
