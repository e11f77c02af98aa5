#include "worker/fragments.hpp"

#include <algorithm>
#include <utility>

namespace p4chain {

void Fragments::Datagram::note(uint32_t start, uint32_t stop) {
  auto next = seen.upper_bound(stop);
  while (next != seen.begin() && std::prev(next)->second >= start) {
    start = std::min(start, std::prev(next)->first);
    stop = std::max(stop, std::prev(next)->second);
    seen.erase(std::prev(next));
  }
  if (seen.size() < MAX_STRETCHES) {
    seen.emplace(start, stop);
  }
}

bool Fragments::Datagram::is_complete() const {
  return size != 0 && seen.begin()->first == 0 && seen.begin()->second >= size;
}

Fragments::Released Fragments::accept(const Packet& packet, const Headers& headers,
                                      uint32_t second) {
  const uint32_t start = headers.fragment_offset;
  const uint32_t stop = start + headers.end - headers.fragment_start;
  if (stop > UINT16_MAX || stop == start) {
    output_.drop(packet, Drop::bad_fragment);
    return {};
  }
  const Key key = key_of(packet, headers);
  const auto datagram = datagram_of(key, headers, second);
  if (start == 0) {
    datagram->key = key;
    datagram->header_size = headers.transport_header_end - headers.fragment_start;
  } else if (!datagram->key && datagram->held.size() == MAX_HELD_PER_DATAGRAM) {
    output_.drop(packet, Drop::fragment_limit);
    return {};
  }
  datagram->note(start, stop);
  datagram->size = headers.more_fragments ? datagram->size : stop;
  if (const std::optional<Key> first = datagram->key) {
    Released released{.key = *first, .number = datagram->number, .packets = {}};
    release(*datagram, packet, headers.fragment_offset, released);
    if (datagram->is_complete()) {
      forget(datagram, Drop::none);
    }
    return released;
  }
  datagram->held.push_back({.frame = {packet.data, packet.data + packet.size},
                            .position = packet.position,
                            .offset = headers.fragment_offset});
  held_bytes_ += packet.size;
  Buffers::release(packet);
  while (held_bytes_ > MAX_HELD_BYTES) {
    forget(oldest_first_.begin(), Drop::fragment_limit);
  }
  return {};
}

Fragments::Queue::iterator Fragments::datagram_of(const Key& key, const Headers& headers,
                                                  uint32_t second) {
  const Name name{.src = headers.flow.src,
                  .dst = headers.flow.dst,
                  .id = headers.fragment_id,
                  .vlan = key.vlan,
                  .inner_vlan = key.inner_vlan,
                  .port = key.port,
                  .family = key.family,
                  .protocol = key.family == FAMILY_IPV4 ? key.protocol : uint8_t{0}};
  if (const auto found = by_name_.find(name); found != by_name_.end()) {
    return found->second;
  }
  if (by_name_.size() == MAX_DATAGRAMS) {
    forget(oldest_first_.begin(), Drop::fragment_limit);
  }
  return by_name_[name] =
             oldest_first_.insert(oldest_first_.end(), {.name = name,
                                                        .started = second,
                                                        .bucket = headers.flow.bucket,
                                                        .number = ids_.next(headers.flow.bucket)});
}

// A fragment that overlaps the transport header could change the ports after the check (RFC 1858).
void Fragments::release(Datagram& datagram, const Packet& packet, uint16_t offset,
                        Released& released) {
  Packet cause = packet;
  if (offset != 0 && offset < datagram.header_size) {
    output_.drop(packet, Drop::bad_fragment);
  } else {
    released.packets.push_back(packet);
  }
  for (const Held& held : std::exchange(datagram.held, {})) {
    held_bytes_ -= held.frame.size();
    cause.position = held.position;
    if (held.offset < datagram.header_size) {
      output_.count_drop(held.position, Drop::bad_fragment);
    } else if (const auto copy = buffers_.copy_of(held.frame, cause)) {
      released.packets.push_back(*copy);
    } else {
      output_.count_drop(held.position, Drop::queue_full);
    }
  }
}

void Fragments::Datagram::archive(stream::Archive& archive) {
  archive(name, bucket, number, key, header_size, size, seen, held);
  archive.second(started);
}

void Fragments::move(stream::Archive& archive, uint32_t bucket) {
  std::vector<Datagram> moving;
  for (auto next = oldest_first_.begin(); !archive.is_reading() && next != oldest_first_.end();) {
    if (const auto datagram = next++; datagram->bucket == bucket) {
      moving.push_back(*datagram);
      forget(datagram, Drop::none);
    }
  }
  archive(moving, ids_.count_of(bucket));
  for (Datagram& datagram : moving) {
    if (archive.is_reading() && by_name_.size() < MAX_DATAGRAMS &&
        !by_name_.contains(datagram.name)) {
      for (const Held& held : datagram.held) {
        held_bytes_ += held.frame.size();
      }
      by_name_[datagram.name] = oldest_first_.insert(oldest_first_.end(), datagram);
    }
  }
}

void Fragments::expire(uint64_t second) {
  while (!oldest_first_.empty() &&
         second > uint64_t{oldest_first_.front().started} + FRAGMENT_TIMEOUT_SECONDS) {
    forget(oldest_first_.begin(), Drop::fragment_timeout);
  }
}

void Fragments::forget(Queue::iterator datagram, Drop reason) {
  for (const Held& held : datagram->held) {
    held_bytes_ -= held.frame.size();
    if (reason != Drop::none) {
      output_.count_drop(held.position, reason);
    }
  }
  by_name_.erase(datagram->name);
  oldest_first_.erase(datagram);
}

}  // namespace p4chain
