// What a worker has found out about a packet that belongs to another bucket than its tag said.
#pragma once

#include <optional>

#include "ports/tag.hpp"
#include "worker/mappings.hpp"

namespace p4chain {

struct Detour {
  uint8_t port;
  uint32_t bucket;
  uint32_t own_fields = 0;
  std::optional<Key> datagram_key{};
  std::optional<Translation> hairpin{};
};

// A detour between servers. They run one version on one architecture, so it travels as it lies.
struct DetourNote {
  NoteHead head;
  uint8_t has_key;
  uint8_t has_hairpin;
  uint32_t own_fields;
  Key key;
  Translation hairpin;

  static DetourNote of(const Detour& detour) {
    DetourNote note;
    memset(static_cast<void*>(&note), 0, sizeof note);
    note.head = {.errand = Errand::session, .port = detour.port};
    note.has_key = detour.datagram_key ? 1 : 0;
    note.has_hairpin = detour.hairpin ? 1 : 0;
    note.own_fields = detour.own_fields;
    note.key = detour.datagram_key.value_or(note.key);
    note.hairpin = detour.hairpin.value_or(note.hairpin);
    return note;
  }

  [[nodiscard]] Detour detour(uint32_t bucket) const {
    return {.port = head.port,
            .bucket = bucket,
            .own_fields = own_fields,
            .datagram_key = has_key != 0 ? std::optional(key) : std::nullopt,
            .hairpin = has_hairpin != 0 ? std::optional(hairpin) : std::nullopt};
  }
};

static_assert(sizeof(DetourNote) <= DETOUR_NOTE_SIZE && std::is_trivially_copyable_v<DetourNote>);

}  // namespace p4chain
