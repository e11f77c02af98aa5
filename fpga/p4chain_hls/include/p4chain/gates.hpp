// Keeps flow entries from overtaking the packets that are on their way through a core.
#pragma once

#include "p4chain/barriers.hpp"
#include "p4chain/hash.hpp"
#include "p4chain/headers.hpp"

namespace elements {

enum class GateState : uint8_t { open, closed, dropping };

// What the gates know a packet by.
struct Passage {
  uint64_t flow;   // a hash
  uint64_t hosts;  // a hash of what its fragments would show too
  Path path;
  uint32_t entry;  // that takes this flow and no other, or 0
  bool hides_flow;

  static Passage of(const Headers& packet, uint8_t port, const Path& path, uint32_t entry) {
    Words<FLOW_WORDS> flow = words_of(packet.flow);
    Words<FLOW_WORDS> hosts = flow;
    flow.word[4] |= uint64_t{port} << 56U;
    hosts.word[4] = port;
    return {flow.hash() | 1U, hosts.hash(), path, entry,
            packet.is_ip() && (packet.is_fragment || !packet.has_transport())};
  }
};

// A flow's gate is open once a barrier is back that has followed the flow's latest packet to its
// core. An entry for one flow has a gate of its own. Other flows share gates by a hash, within
// their bucket, which can only make them wait longer.
template <unsigned ENTRIES>
class Gates {
 public:
  Barriers barriers;

  Gates() {
#pragma HLS aggregate variable = own_
#pragma HLS aggregate variable = shared_
#pragma HLS aggregate variable = hidden_
  }

  // For a packet that its entry could finish. A flow that leaves no gap stays on its core, unless
  // that is losing packets anyway. Dropping them for one round trip then makes the gap.
  GateState state_for(const Passage& packet, Time now) const {
    const Gate gate = gate_of(packet);
    const Serial drained = barriers.drained(packet.path);
    const bool was_open = gate.open_to == packet.flow;
    const Serial gone = was_open && gate.passed > drained ? gate.passed : drained;
    if ((was_open || gate.left <= drained) && latest_hidden(packet) <= gone &&
        (!packet.path.is_opened || unopened_ <= gone)) {
      return GateState::open;
    }
    const bool has_no_gap = gate.followers == WITHOUT_GAP || drained < gate.dropping_since;
    return has_no_gap && barriers.is_losing(packet.path, now) ? GateState::dropping
                                                              : GateState::closed;
  }

  void note_finished(const Passage& packet) {
    Gate gate = gate_of(packet);
    gate.open_to = packet.flow;
    gate.passed = barriers.latest();
    gate.followers = gate.left <= barriers.drained(packet.path) ? 0 : gate.followers;
    set_gate(packet, gate);
  }

  void note_dropped(const Passage& packet) {
    Gate gate = gate_of(packet);
    gate.dropping_since = gate.followers == WITHOUT_GAP ? barriers.latest() : gate.dropping_since;
    gate.followers = 0;
    set_gate(packet, gate);
  }

  // It goes to a core. A follower does so only because its gate is closed.
  void note_left(const Passage& packet, bool is_follower) {
    const Serial serial = barriers.count(packet.path);
    close(shared_[shared_place(packet)], packet, serial, is_follower && packet.entry == 0);
    close(own_[packet.entry], packet, serial, is_follower);
    if (packet.hides_flow) {
      Hidden& hidden = hidden_[packet.hosts % HOST_PAIRS];
      hidden = {packet.hosts, serial, hidden.hosts == packet.hosts ? hidden.others : hidden.latest};
    }
  }

  // The packet just left is one that a core will open, so it could be of any flow in its tunnel.
  void note_unopened() { unopened_ = barriers.latest(); }

  // Any packet so far could be of a new entry's flow.
  void reset(uint32_t entry) { own_[entry] = {barriers.latest(), 0, 0, 0, 0}; }

 private:
  static constexpr unsigned SHARED_PER_BUCKET = 64;
  static constexpr unsigned HOST_PAIRS = 4096;
  static constexpr uint16_t WITHOUT_GAP = 16384;

  struct Gate {
    Serial left;       // the latest packet that went to a core
    uint64_t open_to;  // a flow that has left none since `passed`, when all of its own were gone
    Serial passed;
    Serial dropping_since;
    uint16_t followers;  // in a row
  };

  // The packets whose ports cannot be seen, which close the gates of all flows between their hosts.
  struct Hidden {
    uint64_t hosts;
    Serial latest;
    Serial others;  // the latest of any other hosts with this place
  };

  static unsigned shared_place(const Passage& packet) {
    return packet.path.bucket % MAX_BUCKETS * SHARED_PER_BUCKET +
           (packet.flow >> 32U) % SHARED_PER_BUCKET;
  }

  Gate gate_of(const Passage& packet) const {
    const Gate own = own_[packet.entry];
    const Gate shared = shared_[shared_place(packet)];
    return packet.entry != 0 ? own : shared;
  }

  void set_gate(const Passage& packet, const Gate& gate) {
    if (packet.entry != 0) {
      own_[packet.entry] = gate;
    } else {
      shared_[shared_place(packet)] = gate;
    }
  }

  static void close(Gate& gate, const Passage& packet, Serial serial, bool is_follower) {
    gate.left = serial;
    gate.open_to = gate.open_to == packet.flow ? 0 : gate.open_to;
    gate.followers = is_follower ? least(gate.followers + 1, WITHOUT_GAP) : 0;
  }

  Serial latest_hidden(const Passage& packet) const {
    const Hidden& hidden = hidden_[packet.hosts % HOST_PAIRS];
    return hidden.hosts == packet.hosts ? hidden.latest : hidden.others;
  }

  Gate own_[ENTRIES + 1];
  Gate shared_[MAX_BUCKETS * SHARED_PER_BUCKET];
  Hidden hidden_[HOST_PAIRS];
  Serial unopened_;
};

}  // namespace elements
