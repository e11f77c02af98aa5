// The packets that cores hand to each other. Each pair has a ring, so that one busy sender takes no
// room from another.
//
// What a ring cannot take stays in the sender's outbox, and the sender takes nothing from its
// devices meanwhile. Overload thus shows in the NIC's counters, and no work is wasted. A core never
// stops reading the rings of those who wait for it, so no two can wait for each other.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <span>
#include <vector>

#include "base/pages.hpp"
#include "packet/buffers.hpp"

struct rte_ring;

namespace p4chain {

// A bit for each core.
using CoreSet = uint64_t;

class CoreQueues {
 public:
  static constexpr CoreSet ALL = ~CoreSet{0};

  explicit CoreQueues(unsigned cores);
  ~CoreQueues();
  CoreQueues(const CoreQueues&) = delete;
  CoreQueues& operator=(const CoreQueues&) = delete;

  // While the cores are paused. A core waits only for its peers, which are all at first, so that a
  // chain with cores of its own holds up no other.
  void set_peers(unsigned core, CoreSet peers) { cores_[core].peers = peers; }

  // Each of these is called by the first core that it names, or while that is paused.
  void put(unsigned sender, unsigned receiver, std::span<const Packet> packets) {
    Own& own = cores_[sender];
    own.outboxes[receiver].insert(own.outboxes[receiver].end(), packets.begin(), packets.end());
    own.unsent |= CoreSet{packets.empty() ? 0U : 1U} << receiver;
  }
  // Moves the outboxes into the rings, and gives the cores that have got packets. What does not
  // fit, and is for no peer, goes to `discard`.
  CoreSet send(unsigned sender, const std::function<void(Packet packet)>& discard);
  [[nodiscard]] bool has_unsent(unsigned sender) const { return cores_[sender].unsent != 0; }
  // The sender takes nothing from its devices until its peers have finished all that it has handed
  // them.
  void await_peers(unsigned sender) { cores_[sender].is_awaiting = true; }
  [[nodiscard]] bool may_poll(unsigned core) {
    return !has_unsent(core) && (!cores_[core].is_awaiting || have_peers_finished(core)) &&
           (swamped_.load(std::memory_order_relaxed) & cores_[core].peers) == 0;
  }
  // From one sender, and from each in turn.
  size_t receive(unsigned receiver, std::span<Packet> packets);
  [[nodiscard]] unsigned last_sender(unsigned receiver) const {
    return cores_[receiver].last_sender;
  }
  // All that it has received has left it.
  void finish(unsigned receiver) {
    if (cores_[receiver].has_received) {
      note_finished(receiver);
    }
  }
  [[nodiscard]] bool is_empty(unsigned receiver) const;
  // While all cores are paused: whether any packet is on its way.
  [[nodiscard]] bool is_idle() const;

 private:
  struct alignas(64) Own {
    std::vector<std::vector<Packet>> outboxes;
    CoreSet unsent = 0;
    CoreSet peers = ALL;
    unsigned last_sender = 0;
    bool is_swamped = false;
    bool is_awaiting = false;
    bool has_received = false;  // since it last finished
  };

  [[nodiscard]] rte_ring* ring(unsigned sender, unsigned receiver) const;
  void note_finished(unsigned receiver);
  bool have_peers_finished(unsigned sender);

  std::vector<Own> cores_;
  // By receiver and sender: how far in their ring.
  std::vector<std::array<std::atomic<uint32_t>, 8 * sizeof(CoreSet)>> finished_;
  unsigned ring_size_;
  size_t ring_bytes_;
  Pages<uint8_t> rings_;
  // A core that hands on what it was handed cannot slow its input by itself. When its outboxes
  // outgrow a ring, its peers stop polling too.
  alignas(64) std::atomic<CoreSet> swamped_ = 0;
};

}  // namespace p4chain
