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

template <typename Suits>
Mappings::Handle Mappings::find(const Flow& flow, uint32_t hash, Suits suits) const {
  const Endpoint inside{.address = flow.src, .port = flow.src_port};
  const Handle handle = by_inside_.find(hash, [&](Handle candidate) {
    const Mapping& mapping = mappings_[candidate];
    return mapping.ends.inside == inside && mapping.port == flow.port &&
           mapping.protocol == flow.protocol && suits(mapping.ends.outside);
  });
  return handle == HashIndex::NONE ? 0 : handle;
}

Mappings::Handle Mappings::acquire(Flow& flow, const Pool& pool) {
  // A host keeps one address of the pool for all its sessions.
  const auto choice = static_cast<uint32_t>(endpoint_hash(flow.src, 0, steering_->seed()));
  const Address& address = pool.addresses[choice % pool.addresses.size()];
  const uint32_t hash = hash_of(flow);
  Handle handle = find(flow, hash, [&](const Endpoint& outside) {
    return outside.address == address && steering_->bucket_of_port(outside.port) == flow.bucket;
  });
  if (handle == 0) {
    const uint16_t port = free_port(ports_of(flow.protocol, address), flow, pool, address, hash);
    handle = port == 0 ? 0 : create(flow, {.address = address, .port = port});
  }
  return use(handle, flow);
}

Mappings::Handle Mappings::reclaim(Flow& flow, const Pool& pool, const Endpoint& wanted) {
  const auto is_allowed = [&](const Endpoint& outside) { return may_give(flow, pool, outside); };
  const auto is_wanted = [&](const Endpoint& end) { return end == wanted && is_allowed(end); };
  Handle handle = find(flow, hash_of(flow), is_wanted);
  if (handle == 0 && is_allowed(wanted) &&
      ports_of(flow.protocol, wanted.address)[wanted.port] == 0) {
    handle = create(flow, wanted);
  }
  // A later function may have rewritten the source again.
  return use(handle != 0 ? handle : find(flow, hash_of(flow), is_allowed), flow);
}

// Pools that share an address share its mappings, so the range of ports does not count.
bool Mappings::may_give(const Flow& flow, const Pool& pool, const Endpoint& outside) const {
  return std::ranges::binary_search(pool.addresses, outside.address) &&
         steering_->bucket_of_port(outside.port) == flow.bucket &&
         !reserved_->contains({.protocol = flow.protocol, .endpoint = outside});
}

Mappings::Handle Mappings::create(const Flow& flow, const Endpoint& outside) {
  if (free_.empty()) {
    free_.push_back(static_cast<Handle>(mappings_.size()));
    mappings_.emplace_back();
  }
  Handle& slot = ports_of(flow.protocol, outside.address)[outside.port] = free_.back();
  free_.pop_back();
  mappings_[slot] = {
      .ends = {.inside = {.address = flow.src, .port = flow.src_port}, .outside = outside},
      .port = flow.port,
      .protocol = flow.protocol,
      .users = 0,
      .hash = hash_of(flow),
      .outside_slot = &slot};
  by_inside_.insert(mappings_[slot].hash, slot);
  return slot;
}

Mappings::Handle Mappings::use(Handle handle, Flow& flow) {
  if (handle != 0) {
    ++mappings_[handle].users;
    flow.src = mappings_[handle].ends.outside.address;
    flow.src_port = mappings_[handle].ends.outside.port;
  }
  return handle;
}

void Mappings::release(Handle handle) {
  if (handle != 0 && --mappings_[handle].users == 0) {
    *mappings_[handle].outside_slot = 0;
    by_inside_.erase(mappings_[handle].hash, handle);
    free_.push_back(handle);
  }
}

std::optional<Translation> Mappings::addressed_by(const Flow& flow) const {
  const auto ports = by_outside_.find({flow.protocol, flow.dst});
  const Handle handle = ports == by_outside_.end() ? 0 : ports->second[flow.dst_port];
  return handle == 0 ? std::nullopt : std::optional(mappings_[handle].ends);
}

Mappings::ByPort& Mappings::ports_of(uint8_t protocol, const Address& address) {
  ByPort& ports = by_outside_[{protocol, address}];
  ports.resize(size_t{1} << 16U);
  return ports;
}

// Tries the bucket's ports from a hashed start, those of the inside port's parity first.
uint16_t Mappings::free_port(const ByPort& taken, const Flow& flow, const Pool& pool,
                             const Address& address, uint32_t start) const {
  const uint32_t stride = 2 * steering_->buckets();
  for (const uint32_t parity : {flow.src_port % 2U, 1 - (flow.src_port % 2U)}) {
    const uint32_t first =
        pool.first_port + (((2 * flow.bucket) + parity - pool.first_port) % stride);
    const uint32_t count = first > pool.last_port ? 0 : ((pool.last_port - first) / stride) + 1;
    for (uint32_t tried = 0; tried < count; ++tried) {
      const auto port = static_cast<uint16_t>(first + (((start % count) + tried) % count * stride));
      if (taken[port] == 0 && may_give(flow, pool, {.address = address, .port = port})) {
        return port;
      }
    }
  }
  return 0;
}

}  // namespace p4chain
