// What a worker has found out about a packet that belongs to another bucket than its tag said.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "io/tag.hpp"
#include "session/mappings.hpp"
#include "worker/switch_gate.hpp"

namespace p4chain {

struct Handoff {
  uint8_t port;
  uint32_t bucket;
  uint32_t own_fields = 0;
  std::optional<Key> datagram_key{};
  uint32_t datagram_number = 0;
  std::optional<Translation> hairpin{};
  uint16_t association = 0;  // the name of the one that it came by, if it came through a tunnel
  bool is_report = false;    // it is no packet, but a message from the elements
  bool is_barrier = false;   // another such message, which follows the bucket's packets
  bool is_pinned = false;    // its session has stayed here, and another server has the bucket
  // A switch has sent this. The packet is empty, or else is one that it held, and has its tag.
  std::optional<SwitchGate> gate{};
};

// A packet owns its hand-off while it goes from core to core.
inline void attach(Packet& packet, const Handoff& handoff) {
  packet.handoff = std::make_unique<Handoff>(handoff).release();
}
inline bool has_handoff(const Packet& packet) { return packet.handoff != nullptr; }
inline std::unique_ptr<Handoff> detach(Packet& packet) {
  return std::unique_ptr<Handoff>(std::exchange(packet.handoff, nullptr));
}

// A hand-off between servers. They run one version on one architecture, so it travels as it lies.
struct HandoffNote {
  uint8_t port;
  bool has_key;
  bool has_hairpin;
  bool is_barrier;
  uint32_t own_fields;
  Key key;
  Translation hairpin;
  uint16_t association;
  uint32_t datagram_number;

  static HandoffNote of(const Handoff& handoff) {
    HandoffNote note;
    memset(static_cast<void*>(&note), 0, sizeof note);
    note.port = handoff.port;
    note.has_key = handoff.datagram_key.has_value();
    note.has_hairpin = handoff.hairpin.has_value();
    note.is_barrier = handoff.is_barrier;
    note.own_fields = handoff.own_fields;
    note.key = handoff.datagram_key.value_or(note.key);
    note.hairpin = handoff.hairpin.value_or(note.hairpin);
    note.association = handoff.association;
    note.datagram_number = handoff.datagram_number;
    return note;
  }

  [[nodiscard]] Handoff handoff(uint32_t bucket) const {
    return {.port = port,
            .bucket = bucket,
            .own_fields = own_fields,
            .datagram_key = has_key ? std::optional(key) : std::nullopt,
            .datagram_number = datagram_number,
            .hairpin = has_hairpin ? std::optional(hairpin) : std::nullopt,
            .association = association,
            .is_barrier = is_barrier};
  }
};

static_assert(sizeof(HandoffNote) <= HANDOFF_NOTE_SIZE &&
              std::is_trivially_copyable_v<HandoffNote>);

}  // namespace p4chain
