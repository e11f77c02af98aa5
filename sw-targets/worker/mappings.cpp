#include "worker/mappings.hpp"

#include "worker/json_values.hpp"

namespace p4chain {

Pool::Pool(const Json& options)
    : first_port(options.at("ports").at(0)), last_port(options.at("ports").at(1)) {
  for (const Json& address : options.at("addresses")) {
    addresses.push_back(address_from(address));
  }
}

Mappings::Handle Mappings::acquire(Flow& flow, const Pool& pool) {
  // A host keeps one address of the pool for all its sessions.
  const auto choice = static_cast<uint32_t>(endpoint_hash(flow.src, 0, steering_.seed()));
  const Address& address = pool.addresses[choice % pool.addresses.size()];
  const Endpoint inside{.address = flow.src, .port = flow.src_port};
  const auto hash = static_cast<uint32_t>(endpoint_hash(flow.src, flow.src_port, steering_.seed()));
  Handle handle = by_inside_.find(hash, [&](Handle candidate) {
    const Mapping& mapping = mappings_[candidate];
    return mapping.ends.inside == inside && mapping.ends.outside.address == address &&
           mapping.bucket == flow.bucket && mapping.port == flow.port &&
           mapping.protocol == flow.protocol;
  });
  if (handle == HashIndex::NONE) {
    ByPort& taken = ports_of(flow.protocol, address);
    const uint16_t port = free_port(taken, flow, pool, hash);
    if (port == 0) {
      return 0;
    }
    if (free_.empty()) {
      free_.push_back(static_cast<Handle>(mappings_.size()));
      mappings_.emplace_back();
    }
    handle = taken[port] = free_.back();
    free_.pop_back();
    mappings_[handle] = {.ends = {.inside = inside, .outside = {.address = address, .port = port}},
                         .bucket = flow.bucket,
                         .port = flow.port,
                         .protocol = flow.protocol,
                         .users = 0,
                         .hash = hash,
                         .outside_slot = &taken[port]};
    by_inside_.insert(hash, handle);
  }
  ++mappings_[handle].users;
  flow.src = address;
  flow.src_port = mappings_[handle].ends.outside.port;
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
  return handle == 0 || handle == RESERVED ? std::nullopt : std::optional(mappings_[handle].ends);
}

Mappings::ByPort& Mappings::ports_of(uint8_t protocol, const Address& address) {
  ByPort& ports = by_outside_[{protocol, address}];
  if (ports.empty()) {
    ports.resize(size_t{1} << 16U);
    for (const Service& service : reserved_) {
      if (service.protocol == protocol && service.endpoint.address == address) {
        ports[service.endpoint.port] = RESERVED;
      }
    }
  }
  return ports;
}

// Tries the bucket's ports from a hashed start, those of the inside port's parity first.
uint16_t Mappings::free_port(const ByPort& taken, const Flow& flow, const Pool& pool,
                             uint32_t start) const {
  const uint32_t stride = 2 * steering_.buckets();
  for (const uint32_t parity : {flow.src_port % 2U, 1 - (flow.src_port % 2U)}) {
    const uint32_t first =
        pool.first_port + (((2 * flow.bucket) + parity - pool.first_port) % stride);
    const uint32_t count = first > pool.last_port ? 0 : ((pool.last_port - first) / stride) + 1;
    for (uint32_t tried = 0; tried < count; ++tried) {
      const uint32_t port = first + (((start % count) + tried) % count * stride);
      if (taken[port] == 0) {
        return static_cast<uint16_t>(port);
      }
    }
  }
  return 0;
}

}  // namespace p4chain
