#include "switch/core_queues.hpp"

#include <rte_ring.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "worker/handoff.hpp"

namespace p4chain {
namespace {

static_assert(MAX_CORES <= 64);

constexpr unsigned ROOM_OF_A_RECEIVER = 2048;
constexpr unsigned SMALLEST_RING = 4 * MAX_BURST;

}  // namespace

CoreQueues::CoreQueues(unsigned cores)
    : cores_(cores, {.outboxes = std::vector<std::vector<Packet>>(cores)}),
      finished_(cores),
      ring_size_(
          std::max(SMALLEST_RING, std::bit_floor(ROOM_OF_A_RECEIVER / std::max(1U, cores - 1)))),
      ring_bytes_(sizeof(rte_ring) + (ring_size_ * sizeof(Packet))),
      rings_(ring_bytes_ * cores * cores, false) {
  for (unsigned pair = 0; pair < cores * cores; ++pair) {
    rte_ring_init(ring(pair / cores, pair % cores), "", ring_size_, RING_F_SP_ENQ | RING_F_SC_DEQ);
  }
}

CoreQueues::~CoreQueues() {
  const auto release = [](Packet packet) {
    detach(packet);
    Buffers::release(packet);
  };
  for (unsigned core = 0; core < cores_.size(); ++core) {
    for (const std::vector<Packet>& outbox : cores_[core].outboxes) {
      std::ranges::for_each(outbox, release);
    }
    cores_[core].is_swamped = false;
    for (Packet packet{}; receive(core, {&packet, 1}) != 0;) {
      release(packet);
    }
  }
}

rte_ring* CoreQueues::ring(unsigned sender, unsigned receiver) const {
  return reinterpret_cast<rte_ring*>(&rings_[((receiver * cores_.size()) + sender) * ring_bytes_]);
}

CoreSet CoreQueues::send(unsigned sender, const std::function<void(Packet packet)>& discard) {
  Own& own = cores_[sender];
  CoreSet served = 0;
  size_t waiting = 0;
  for (CoreSet left = std::exchange(own.unsent, 0); left != 0; left &= left - 1) {
    const unsigned receiver = std::countr_zero(left);
    const CoreSet bit = CoreSet{1} << receiver;
    std::vector<Packet>& outbox = own.outboxes[receiver];
    const unsigned taken =
        rte_ring_sp_enqueue_burst_elem(ring(sender, receiver), outbox.data(), sizeof(Packet),
                                       static_cast<unsigned>(outbox.size()), nullptr);
    outbox.erase(outbox.begin(), outbox.begin() + taken);
    if ((own.peers & bit) == 0) {
      std::ranges::for_each(outbox, discard);
      outbox.clear();
    }
    served |= taken != 0 ? bit : 0;
    own.unsent |= outbox.empty() ? 0 : bit;
    waiting += outbox.size();
  }
  if (own.is_swamped != (waiting > ring_size_)) [[unlikely]] {
    own.is_swamped = !own.is_swamped;
    swamped_.fetch_xor(CoreSet{1} << sender, std::memory_order_relaxed);
  }
  return served;
}

size_t CoreQueues::receive(unsigned receiver, std::span<Packet> packets) {
  Own& own = cores_[receiver];
  size_t count = 0;
  for (size_t left = cores_.size(); left != 0 && count == 0; --left) {
    own.last_sender = own.last_sender + 1 == cores_.size() ? 0 : own.last_sender + 1;
    if (!own.is_swamped || (own.peers >> own.last_sender & 1U) != 0) {
      count = rte_ring_sc_dequeue_burst_elem(ring(own.last_sender, receiver), packets.data(),
                                             sizeof(Packet), static_cast<unsigned>(packets.size()),
                                             nullptr);
    }
  }
  own.has_received |= count != 0;
  return count;
}

void CoreQueues::note_finished(unsigned receiver) {
  cores_[receiver].has_received = false;
  for (unsigned sender = 0; sender < cores_.size(); ++sender) {
    const uint32_t place = ring(sender, receiver)->cons.tail;
    finished_[receiver][sender].store(place, std::memory_order_release);
  }
}

bool CoreQueues::have_peers_finished(unsigned sender) {
  Own& own = cores_[sender];
  for (unsigned receiver = 0; receiver < cores_.size(); ++receiver) {
    if ((own.peers >> receiver & 1U) != 0 &&
        finished_[receiver][sender] != ring(sender, receiver)->prod.tail) {
      return false;
    }
  }
  own.is_awaiting = false;
  return true;
}

bool CoreQueues::is_empty(unsigned receiver) const {
  for (unsigned sender = 0; sender < cores_.size(); ++sender) {
    if (rte_ring_empty(ring(sender, receiver)) == 0) {
      return false;
    }
  }
  return true;
}

bool CoreQueues::is_idle() const {
  for (unsigned core = 0; core < cores_.size(); ++core) {
    if (has_unsent(core) || !is_empty(core)) {
      return false;
    }
  }
  return true;
}

}  // namespace p4chain
