// What a worker has found out about a packet that belongs to another bucket than its tag said.
#pragma once

#include <optional>

#include "io/tag.hpp"
#include "worker/mappings.hpp"

namespace p4chain {

struct Detour {
  uint8_t port;
  uint32_t bucket;
  uint32_t own_fields = 0;
  std::optional<Key> datagram_key{};
  uint32_t datagram_number = 0;
  std::optional<Translation> hairpin{};
  uint16_t association = 0;  // the name of the one that it came by, if it came through a tunnel
  bool is_report = false;    // it is no packet, but a message from the elements
  bool is_pinned = false;    // its session has stayed here, and another server has the bucket
};

// A detour between servers. They run one version on one architecture, so it travels as it lies.
struct DetourNote {
  uint8_t port;
  bool has_key;
  bool has_hairpin;
  uint32_t own_fields;
  Key key;
  Translation hairpin;
  uint16_t association;
  uint32_t datagram_number;

  static DetourNote of(const Detour& detour) {
    DetourNote note;
    memset(static_cast<void*>(&note), 0, sizeof note);
    note.port = detour.port;
    note.has_key = detour.datagram_key.has_value();
    note.has_hairpin = detour.hairpin.has_value();
    note.own_fields = detour.own_fields;
    note.key = detour.datagram_key.value_or(note.key);
    note.hairpin = detour.hairpin.value_or(note.hairpin);
    note.association = detour.association;
    note.datagram_number = detour.datagram_number;
    return note;
  }

  [[nodiscard]] Detour detour(uint32_t bucket) const {
    return {.port = port,
            .bucket = bucket,
            .own_fields = own_fields,
            .datagram_key = has_key ? std::optional(key) : std::nullopt,
            .datagram_number = datagram_number,
            .hairpin = has_hairpin ? std::optional(hairpin) : std::nullopt,
            .association = association};
  }
};

static_assert(sizeof(DetourNote) <= DETOUR_NOTE_SIZE && std::is_trivially_copyable_v<DetourNote>);

}  // namespace p4chain
