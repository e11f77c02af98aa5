#include "packet/buffers.hpp"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

#include "shared.hpp"

namespace p4chain {
namespace {

constexpr std::array<uint32_t, 3> ROOMS{Buffers::SMALL_FRAME, 10240, MAX_FRAME + 256};
constexpr std::array<unsigned, 3> CACHED{256, 32, 0};
static_assert(Rings::ANY_NODE == SOCKET_ID_ANY);

size_t size_for(uint32_t frame) {
  return std::ranges::lower_bound(ROOMS.begin(), ROOMS.end() - 1, frame) - ROOMS.begin();
}

rte_mempool* make_pool(int node, size_t size, unsigned count) {
  static std::atomic<unsigned> serial;
  // Without huge pages no hardware reads the buffers, so they may cross pages and lie close
  // together.
  const unsigned flags = rte_eal_has_hugepages() != 0 ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
  const unsigned bytes = sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + ROOMS[size];
  // Another node's memory is only slower.
  for (const int socket : {node, SOCKET_ID_ANY}) {
    const std::string name = "frames" + std::to_string(serial++);
    if (rte_mempool* pool = rte_mempool_create(
            name.c_str(), count, bytes, CACHED[size], sizeof(rte_pktmbuf_pool_private),
            rte_pktmbuf_pool_init, nullptr, rte_pktmbuf_init, nullptr, socket, flags)) {
      return pool;
    }
  }
  throw std::runtime_error("cannot allocate " + std::to_string(uint64_t{count} * bytes >> 20U) +
                           " MB of packet buffers" + (flags == 0 ? " in huge pages: " : ": ") +
                           rte_strerror(rte_errno));
}

}  // namespace

Buffers::Buffers(unsigned cores, unsigned small_count)
    : spare_{small_count, 2048 + (cores * 128), 128 + (cores * 64)} {
  try {
    make_room({});
  } catch (const std::runtime_error&) {
    free_pools();
    throw;
  }
}

Buffers::~Buffers() { free_pools(); }

void Buffers::free_pools() {
  for (const auto& [kind, pool] : by_kind_) {
    rte_mempool_free(pool);
  }
  std::ranges::for_each(outgrown_, rte_mempool_free);
}

void Buffers::make_room(std::span<const Rings> devices) {
  const int home = devices.empty() ? Rings::ANY_NODE : devices.front().node;
  std::map<Kind, unsigned> counts;
  for (size_t size = 0; size < pools_.size(); ++size) {
    counts[{home, size}] = spare_[size];
  }
  std::set<Kind> received_into;
  for (const Rings& device : devices) {
    const Kind kind{device.node, size_for(device.largest_received)};
    received_into.insert(kind);
    counts.try_emplace(kind, spare_[kind.second]).first->second += device.receiving;
  }
  // A frame stays in the buffer that it came in, however small it is and wherever it goes.
  for (auto& [kind, count] : counts) {
    for (const Rings& device : devices) {
      if (received_into.contains(kind) || kind.second <= size_for(device.largest_sent)) {
        count += device.sending;
      }
    }
  }

  pools_ = {};
  for (const auto& [kind, pool] : std::exchange(by_kind_, {})) {
    if (counts.contains(kind) && pool->size >= counts[kind]) {
      by_kind_[kind] = pool;
    } else {
      outgrown_.push_back(pool);
    }
  }
  for (rte_mempool* pool : std::exchange(outgrown_, {})) {
    if (rte_mempool_full(pool) != 0) {
      rte_mempool_free(pool);
    } else {
      outgrown_.push_back(pool);
    }
  }
  for (const auto& [kind, count] : counts) {
    if (!by_kind_.contains(kind)) {
      by_kind_.emplace(kind, make_pool(kind.first, kind.second, count));
    }
  }
  for (size_t size = 0; size < pools_.size(); ++size) {
    pools_[size] = by_kind_.at({home, size});
  }
}

rte_mempool* Buffers::pool_to_receive(const Rings& device) const {
  return by_kind_.at({device.node, size_for(device.largest_received)});
}

rte_mempool* Buffers::pool_for(uint32_t size) const {
  for (size_t index = 0; index < pools_.size(); ++index) {
    if (size <= ROOMS[index]) {
      return pools_[index];
    }
  }
  return nullptr;
}

bool Buffers::allocate(Packet& packet, uint32_t size) const {
  rte_mempool* pool = pool_for(size);
  packet.buffer = pool == nullptr ? nullptr : rte_pktmbuf_alloc(pool);
  if (packet.buffer == nullptr) {
    return false;
  }
  packet.data = rte_pktmbuf_mtod(packet.buffer, uint8_t*);
  packet.size = size;
  packet.handoff = nullptr;
  return true;
}

bool Buffers::allocate_small(std::span<Packet> burst) const {
  std::array<rte_mbuf*, MAX_BURST> buffers;
  if (rte_pktmbuf_alloc_bulk(pools_[0], buffers.data(), static_cast<unsigned>(burst.size())) != 0) {
    return false;
  }
  for (rte_mbuf** next = buffers.data(); Packet& packet : burst) {
    packet.buffer = *next++;
    packet.data = rte_pktmbuf_mtod(packet.buffer, uint8_t*);
    packet.handoff = nullptr;
  }
  return true;
}

bool Buffers::fill(Packet& packet, std::span<const uint8_t> frame) const {
  const bool has_buffer = allocate(packet, static_cast<uint32_t>(frame.size()));
  if (has_buffer) {
    std::copy_n(frame.data(), frame.size(), packet.data);
  }
  return has_buffer;
}

std::optional<Packet> Buffers::blank(uint32_t size, const Packet& cause) const {
  Packet packet = cause;
  return allocate(packet, size) ? std::optional(packet) : std::nullopt;
}

std::optional<Packet> Buffers::copy_of(std::span<const uint8_t> frame, const Packet& cause) const {
  Packet packet = cause;
  return fill(packet, frame) ? std::optional(packet) : std::nullopt;
}

void Buffers::leave_to_card(const Packet& packet, uint16_t segment_size) {
  packet.buffer->ol_flags |= RTE_MBUF_F_TX_TCP_CKSUM;
  packet.buffer->tso_segsz = segment_size;
}

uint16_t Buffers::left_to_card(const Packet& packet) {
  return (packet.buffer->ol_flags & RTE_MBUF_F_TX_TCP_CKSUM) != 0 ? packet.buffer->tso_segsz : 0;
}

void Buffers::release(const Packet& packet) { rte_pktmbuf_free(packet.buffer); }

void Buffers::release_burst(std::span<const Packet> packets) {
  std::array<rte_mbuf*, MAX_BURST> buffers;
  std::ranges::transform(packets, buffers.begin(), &Packet::buffer);
  rte_pktmbuf_free_bulk(buffers.data(), static_cast<unsigned>(packets.size()));
}

}  // namespace p4chain
