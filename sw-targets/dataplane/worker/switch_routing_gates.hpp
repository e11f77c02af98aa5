// Hands flows without a session back to a P4 switch that routes them, once their earlier packets
// have left this core (p4src/routing_gate.p4).
#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "worker/state.hpp"
#include "worker/switch_gate.hpp"
#include "worker/switch_pause.hpp"

namespace p4chain {

class RoutingGates {
 public:
  // It takes over a tagged packet.
  using Forward = std::function<void(const Packet& packet)>;

  RoutingGates(WorkerState& state, Forward forward) : state_(state), forward_(std::move(forward)) {}
  ~RoutingGates();
  RoutingGates(const RoutingGates&) = delete;
  RoutingGates& operator=(const RoutingGates&) = delete;

  // Takes over the tagged packet that the gate has held, or an empty one that has only its tag.
  void take(const SwitchGate& told, const Packet& packet);
  // Before the core handles tagged packets that no gate has held.
  void will_handle(std::span<const Packet> packets) {
    if (parked_ != 0) [[unlikely]] {
      end_pauses_of(packets);
    }
  }
  // Between bursts.
  void flush() {
    if (!due_.empty()) [[unlikely]] {
      send_orders();
    }
  }
  void tick();
  // Before buckets move or the plan changes.
  void end_pauses();

 private:
  // One that is closed.
  struct Gate {
    uint64_t position;  // of its packets, which names the link to their switch
    uint32_t bucket;
    uint16_t cell;
    uint32_t ticket;  // the latest
    uint64_t known_since;
    uint64_t heard_at = 0;
    int32_t lost = 0;                      // packets, on their way here
    bool has_held = false;                 // a packet, since the last order to open
    bool is_forced = false;                // it opens whatever is still on its way here
    bool is_due = false;                   // it is in `due_`
    std::optional<uint64_t> ordered_at{};  // while the answer is awaited
    uint32_t ticket_at_order = 0;
    AckPause pause{};
    std::vector<Packet> parked{};
  };

  void send_orders();
  void send_order(const Gate& gate, uint8_t order);
  void force(Gate& gate);
  void end_order(Gate& gate);
  void forward_or_park(Gate& gate, const Packet& packet);
  void end_pause(Gate& gate);
  void end_pauses_of(std::span<const Packet> packets);

  WorkerState& state_;
  Forward forward_;
  std::unordered_map<uint64_t, Gate> gates_;    // by link and cell
  std::deque<uint64_t> due_;                    // those that may need an order
  std::unordered_map<uint64_t, Gate*> paused_;  // by the session hashes of their parked packets
  size_t awaited_ = 0;
  size_t parked_ = 0;
  uint64_t next_review_ = 0;
};

}  // namespace p4chain
