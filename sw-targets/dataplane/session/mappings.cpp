#include "session/mappings.hpp"

#include <algorithm>

#include "p4chain/proto/functions.pb.h"
#include "packet/messages.hpp"

namespace p4chain {

Pool::Pool(const proto::Pool& pool)
    : addresses(each_of(pool.addresses(), address_from)),
      first_port(Narrowed{pool.first_port()}),
      last_port(Narrowed{pool.last_port()}),
      alerts(std::make_unique<SharedTokenBucket>(allowance_from(pool.alerts()))),
      alert_text(pool.alert_text()) {}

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

const Address& Mappings::address_for(const Flow& flow, const Pool& pool) const {
  if (pool.addresses.size() == 1) {
    return pool.addresses.front();
  }
  const auto choice = static_cast<uint32_t>(endpoint_hash(flow.src, 0, steering_->seed()));
  return pool.addresses[choice % static_cast<uint32_t>(pool.addresses.size())];
}

Mappings::Start Mappings::expect_acquire(const Flow& flow, const Pool& pool) const {
  const uint32_t hash = hash_of(flow);
  by_inside_.prefetch_slot(hash);
  const Address& address = address_for(flow, pool);
  const uint32_t* outside = outside_numbers_.find({.protocol = flow.protocol, .address = address});
  if (outside != nullptr) {
    held_ports_[*outside].expect(2 * flow.bucket);
  }
  const auto [first, count] = ports_of(flow, pool, flow.src_port % 2U);
  const uint32_t port = count == 0 ? 0 : first + (hash % count * 2 * steering_->buckets());
  return {.flow = &flow,
          .pool = &pool,
          .address = &address,
          .outside = outside != nullptr ? *outside : NO_OUTSIDE,
          .hash = hash,
          .port = static_cast<uint16_t>(port)};
}

[[gnu::flatten]] Mappings::Handle Mappings::acquire(Flow& flow, const Pool& pool,
                                                    const Start* expected) {
  Start own;
  if (expected == nullptr || expected->pool != &pool || expected->flow->src != flow.src ||
      expected->flow->src_port != flow.src_port || expected->flow->protocol != flow.protocol)
      [[unlikely]] {
    own = expect_acquire(flow, pool);
    expected = &own;
  }
  const Start& start = *expected;
  const Address& address = *start.address;
  const Handle existing = find(flow, start.hash, [&](const Endpoint& given) {
    return given.address == address && steering_->bucket_of_port(given.port) == flow.bucket;
  });
  if (existing != 0) {
    return use(existing, flow);
  }
  const uint32_t outside =
      start.outside != NO_OUTSIDE ? start.outside : outside_for(flow.protocol, address);
  const bool is_free = start.port != 0 && !held_ports_[outside].has(start.port) &&
                       may_serve(flow, {.address = address, .port = start.port});
  const uint16_t port = is_free ? start.port : search_port(flow, pool, start, outside);
  if (port == 0) {
    return 0;
  }
  const Handle handle = create(flow, start.hash, outside, port);
  mappings_[handle].users = 1;
  flow.src = address;
  flow.src_port = port;
  return handle;
}

uint16_t Mappings::search_port(const Flow& flow, const Pool& pool, const Start& start,
                               uint32_t outside) const {
  const auto is_usable = [&](uint16_t port) {
    return may_serve(flow, {.address = *start.address, .port = port});
  };
  const auto is_free = [&](uint16_t port) {
    return !held_ports_[outside].has(port) && is_usable(port);
  };
  const uint16_t port = find_port(flow, pool, *start.address, start.hash, is_free);
  return port != 0 ? port : find_port(flow, pool, *start.address, start.hash, is_usable);
}

Mappings::Handle Mappings::reclaim(Flow& flow, const Pool& pool, const Endpoint& wanted,
                                   bool prefers_existing) {
  const auto is_allowed = [&](const Endpoint& outside) { return may_give(flow, pool, outside); };
  const auto is_wanted = [&](const Endpoint& end) { return end == wanted && is_allowed(end); };
  Handle handle = find(flow, hash_of(flow), is_wanted);
  // A later function may have rewritten the source again.
  const Handle existing = handle != 0 ? handle : find(flow, hash_of(flow), is_allowed);
  if (handle == 0 && is_allowed(wanted) && (existing == 0 || !prefers_existing)) {
    handle = create(flow, hash_of(flow), outside_for(flow.protocol, wanted.address), wanted.port);
  }
  return use(handle != 0 ? handle : existing, flow);
}

Mappings::Lease Mappings::lease_of(Handle handle) const {
  const Mapping& mapping = mappings_[handle];
  const Outside& outside = outsides_[mapping.outside];
  return {.inside = mapping.inside_address,
          .outside = outside.address,
          .inside_port = mapping.inside_port,
          .outside_port = mapping.outside_port,
          .protocol = outside.protocol,
          .port = static_cast<uint8_t>(mapping.port),
          .holds_port = mapping.holds_port != 0};
}

Mappings::Handle Mappings::take_over(const Lease& lease) {
  Flow flow{};
  flow.src = lease.inside;
  flow.src_port = lease.inside_port;
  flow.protocol = lease.protocol;
  flow.port = lease.port;
  const Endpoint wanted{.address = lease.outside, .port = lease.outside_port};
  Handle handle = find(flow, hash_of(flow), [&](const Endpoint& end) { return end == wanted; });
  if (handle == 0) {
    handle = create(flow, hash_of(flow), outside_for(lease.protocol, lease.outside), wanted.port,
                    lease.holds_port);
  }
  return use(handle, flow);
}

Mappings::Handle Mappings::move(Handle handle, uint16_t port) {
  if (mappings_[handle].users != 1) {
    release(handle);
    return 0;
  }
  free_port(handle);
  mappings_[handle].outside_port = port;
  mappings_[handle].holds_port = hold_port(handle, mappings_[handle].outside, port) ? 1 : 0;
  return handle;
}

// Pools that share an address share its mappings, so the range of ports does not count.
bool Mappings::may_give(const Flow& flow, const Pool& pool, const Endpoint& outside) const {
  return std::ranges::binary_search(pool.addresses, outside.address) && may_serve(flow, outside);
}

bool Mappings::may_serve(const Flow& flow, const Endpoint& outside) const {
  return steering_->bucket_of_port(outside.port) == flow.bucket &&
         !host_->keeps(flow.family, outside) &&
         !reserved_->contains({.protocol = flow.protocol, .endpoint = outside});
}

Mappings::Handle Mappings::create(const Flow& flow, uint32_t hash, uint32_t outside, uint16_t port,
                                  bool wants_to_hold) {
  by_inside_.make_room(1, [this] {
    for (Handle handle = 1; handle < mappings_.size(); ++handle) {
      if (mappings_[handle].users != 0) {
        by_inside_.insert(mappings_[handle].hash, handle);
      }
    }
  });
  auto handle = static_cast<Handle>(mappings_.size());
  if (free_.empty()) {
    mappings_.emplace_back();
  } else {
    handle = free_.back();
    free_.pop_back();
  }
  const bool holds = wants_to_hold && hold_port(handle, outside, port);
  mappings_[handle] = {.inside_address = flow.src,
                       .inside_port = flow.src_port,
                       .outside_port = port,
                       .outside = outside & 0x7F'FFFFU,
                       .holds_port = holds ? 1U : 0U,
                       .port = flow.port,
                       .users = 0,
                       .hash = hash};
  by_inside_.insert(hash, handle);
  return handle;
}

bool Mappings::hold_port(Handle handle, uint32_t outside, uint16_t port) {
  if (held_ports_[outside].has(port)) {
    return false;
  }
  held_ports_[outside].add(port);
  if (by_outside_) {
    by_outside_->make_room(1, [this] { index_holders(); });
    by_outside_->insert(outside_hash(outside, port), handle);
  }
  return true;
}

void Mappings::index_holders() {
  for (Handle handle = 1; handle < mappings_.size(); ++handle) {
    if (const Mapping& mapping = mappings_[handle]; mapping.holds_port != 0) {
      by_outside_->insert(outside_hash(mapping.outside, mapping.outside_port), handle);
    }
  }
}

void Mappings::free_port(Handle handle) {
  if (Mapping& mapping = mappings_[handle]; mapping.holds_port != 0) {
    held_ports_[mapping.outside].remove(mapping.outside_port);
    if (by_outside_) {
      by_outside_->erase(outside_hash(mapping.outside, mapping.outside_port), handle);
    }
    mapping.holds_port = 0;
  }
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

void Mappings::expect_release(std::span<const Handle> handles) const {
  for (const Handle handle : handles) {
    prefetch(&mappings_[handle]);
  }
  for (const Handle handle : handles) {
    if (const Mapping& mapping = mappings_[handle]; mapping.users == 1) {
      by_inside_.prefetch_slot(mapping.hash);
      held_ports_[mapping.outside].expect(mapping.outside_port);
      if (by_outside_) {
        by_outside_->prefetch_slot(outside_hash(mapping.outside, mapping.outside_port));
      }
    }
  }
}

[[gnu::flatten]] void Mappings::release(Handle handle) {
  if (Mapping& mapping = mappings_[handle]; handle != 0 && --mapping.users == 0) {
    free_port(handle);
    by_inside_.erase(mapping.hash, handle);
    free_.push_back(handle);
  }
}

std::optional<Translation> Mappings::addressed_by(const Flow& flow) {
  const uint32_t* outside = outside_numbers_.find({.protocol = flow.protocol, .address = flow.dst});
  if (outside == nullptr || !held_ports_[*outside].has(flow.dst_port)) {
    return std::nullopt;
  }
  if (!by_outside_) {
    by_outside_ = std::make_unique<HashIndex>(mappings_.size());
    index_holders();
  }
  return ends_of(
      mappings_[by_outside_->find(outside_hash(*outside, flow.dst_port), [&](Handle each) {
        return mappings_[each].outside == *outside && mappings_[each].outside_port == flow.dst_port;
      })]);
}

uint32_t Mappings::outside_for(uint8_t protocol, const Address& address) {
  const Outside outside{.protocol = protocol, .address = address};
  const uint32_t* known = outside_numbers_.find(outside);
  return known != nullptr ? *known : add_outside(outside);
}

uint32_t Mappings::add_outside(const Outside& outside) {
  outsides_.push_back(outside);
  held_ports_.emplace_back();
  return outside_numbers_[outside] = static_cast<uint32_t>(outsides_.size() - 1);
}

}  // namespace p4chain
