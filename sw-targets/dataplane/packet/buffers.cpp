#include "packet/buffers.hpp"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>

#include "shared.hpp"

namespace p4chain {
namespace {

constexpr std::array<uint32_t, 3> ROOMS{Buffers::SMALL_FRAME, 10240, MAX_FRAME + 256};

}  // namespace

Buffers::Buffers(unsigned cores, unsigned small_count) {
  static std::atomic<unsigned> serial;
  const std::array<unsigned, 3> counts{small_count, 2048 + (cores * 128), 128 + (cores * 64)};
  const std::array<unsigned, 3> cached{256, 32, 0};
  // Without huge pages no hardware reads the buffers, so they may cross pages and lie close
  // together.
  const unsigned flags = rte_eal_has_hugepages() != 0 ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
  for (size_t size = 0; size < pools_.size(); ++size) {
    const std::string name = "frames" + std::to_string(serial++);
    const auto room = static_cast<uint16_t>(ROOMS[size] + RTE_PKTMBUF_HEADROOM);
    pools_[size] =
        rte_mempool_create(name.c_str(), counts[size], sizeof(rte_mbuf) + room, cached[size],
                           sizeof(rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, nullptr,
                           rte_pktmbuf_init, nullptr, SOCKET_ID_ANY, flags);
    if (pools_[size] == nullptr) {
      throw std::runtime_error(std::string("cannot allocate packet buffers: ") +
                               rte_strerror(rte_errno));
    }
  }
}

Buffers::~Buffers() {
  for (rte_mempool* pool : pools_) {
    rte_mempool_free(pool);
  }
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
