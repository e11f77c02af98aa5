#include "stream/ip_reassembly.hpp"

#include <algorithm>

#include "packet/checksum.hpp"

namespace p4chain::stream {
namespace {

constexpr uint8_t FRAGMENT_HEADER = 44;
constexpr uint32_t FRAGMENT_HEADER_SIZE = 8;

// In IPv6, the place of the byte that names the header at `at`.
uint32_t naming_byte(const uint8_t* frame, uint32_t network, uint32_t at) {
  uint32_t naming = network + 6;
  for (uint32_t next = network + 40; next < at; next += 8 + (8U * frame[next + 1])) {
    naming = next;
  }
  return naming;
}

void set_lengths(Frame& frame, const Headers& headers, uint16_t fragment_field) {
  uint8_t* ip = &frame[headers.network];
  if (headers.flow.family == FAMILY_IPV6) {
    store<2>(ip + 4, frame.size() - headers.network - 40);
    return;
  }
  store<2>(ip + 2, frame.size() - headers.network);
  store<2>(ip + 6, fragment_field);
  fill_ipv4_checksum(ip);
}

}  // namespace

std::optional<IpReassembly::Whole> IpReassembly::add(const uint8_t* frame, const Headers& headers,
                                                     uint32_t second) {
  const Flow& flow = headers.flow;
  while (account_.used() > MAX_BYTES) {
    forget(oldest_first_.begin());
    ++given_up_;
  }
  const Name name{flow.src, flow.dst, headers.fragment_id, flow.vlans, flow.port, flow.protocol};
  const auto [place, is_new] = by_name_.try_emplace(name);
  if (is_new) {
    place->second = oldest_first_.emplace(oldest_first_.end(), account_, name, second);
  }
  Datagram& datagram = *place->second;
  datagram.bucket = flow.bucket;
  const uint32_t size = headers.end - headers.fragment_start;
  datagram.bytes.add(headers.fragment_offset,
                     {reinterpret_cast<const char*>(frame) + headers.fragment_start, size});
  datagram.largest = std::max(datagram.largest, headers.end - headers.network);
  if (headers.fragment_offset == 0 && datagram.head.empty()) {
    datagram.head.assign(frame, frame + headers.fragment_start);
    datagram.headers = headers;
  }
  if (!headers.more_fragments && !datagram.size) {
    datagram.size = headers.fragment_offset + size;
  }
  if (datagram.head.empty() || !datagram.size || datagram.bytes.ready_bytes() < *datagram.size) {
    return std::nullopt;
  }
  Whole whole = whole_of(datagram);
  forget(place->second);
  return whole;
}

IpReassembly::Whole IpReassembly::whole_of(Datagram& datagram) {
  const Headers& headers = datagram.headers;
  const uint32_t size = datagram.size.value_or(0);
  Frame frame = std::move(datagram.head);
  if (frame.size() + size > MAX_FRAME) {
    return {};
  }
  if (headers.flow.family == FAMILY_IPV6) {
    const uint32_t at = headers.fragment_start - FRAGMENT_HEADER_SIZE;
    frame[naming_byte(frame.data(), headers.network, at)] = frame[at];
    frame.resize(at);
  }
  frame.resize(frame.size() + size);
  datagram.bytes.overlay(0, size, reinterpret_cast<char*>(frame.data() + frame.size() - size));
  set_lengths(frame, headers, 0);
  return {.frame = std::move(frame),
          .cutting = {.most = datagram.largest, .id = headers.fragment_id}};
}

void IpReassembly::forget(std::list<Datagram>::iterator datagram) {
  by_name_.erase(datagram->name);
  oldest_first_.erase(datagram);
}

void IpReassembly::move(Archive& archive, uint32_t bucket) {
  const auto carry = [&](Datagram& datagram) {
    std::apply(archive, datagram.name);
    archive(datagram.bytes, datagram.head, datagram.headers, datagram.size, datagram.largest);
    archive.second(datagram.started);
  };
  if (archive.is_reading()) {
    while (archive.agreed(false)) {
      const auto datagram = oldest_first_.emplace(oldest_first_.end(), account_, Name{}, 0);
      datagram->bucket = bucket;
      carry(*datagram);
      if (!by_name_.emplace(datagram->name, datagram).second) {
        oldest_first_.erase(datagram);
      }
    }
    return;
  }
  for (auto next = oldest_first_.begin(); next != oldest_first_.end();) {
    if (const auto datagram = next++; datagram->bucket == bucket) {
      archive.agreed(true);
      carry(*datagram);
      forget(datagram);
    }
  }
  archive.agreed(false);
}

size_t IpReassembly::expire(uint64_t second) {
  while (!oldest_first_.empty() &&
         oldest_first_.front().started + FRAGMENT_TIMEOUT_SECONDS < second) {
    forget(oldest_first_.begin());
    ++given_up_;
  }
  return std::exchange(given_up_, 0);
}

std::vector<Frame> fragments_of(const uint8_t* frame, const Headers& headers, Cutting cutting) {
  const bool is_ipv6 = headers.flow.family == FAMILY_IPV6;
  Frame head(frame, frame + headers.transport);
  if (is_ipv6) {
    uint8_t& next = head[naming_byte(frame, headers.network, headers.transport)];
    const uint8_t protocol = std::exchange(next, FRAGMENT_HEADER);
    head.resize(head.size() + FRAGMENT_HEADER_SIZE);
    head[headers.transport] = protocol;
    store<4>(&head[headers.transport + 4], cutting.id);
  } else {
    store<2>(&head[headers.network + 4], cutting.id);
  }
  // The first must hold the whole transport header.
  const auto used = static_cast<uint32_t>(head.size()) - headers.network;
  const uint32_t step = (std::max(cutting.most, used + 64) - used) / 8 * 8;
  const uint32_t size = headers.end - headers.transport;
  std::vector<Frame> fragments;
  for (uint32_t start = 0; start < size; start += step) {
    Frame& fragment = fragments.emplace_back(head);
    const uint8_t* bytes = frame + headers.transport + start;
    fragment.insert(fragment.end(), bytes, bytes + std::min(step, size - start));
    const bool has_more = start + step < size;
    if (is_ipv6) {
      store<2>(&fragment[headers.transport + 2], start | (has_more ? 1U : 0U));
    }
    set_lengths(fragment, headers,
                static_cast<uint16_t>((start / 8) | (has_more ? MORE_FRAGMENTS : 0U)));
  }
  return fragments;
}

}  // namespace p4chain::stream
