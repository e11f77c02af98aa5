// All that a translated pipeline shares with the switch. It ships with the package, because a
// pipeline that arrives over P4Runtime is compiled against it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

struct rte_mbuf;

namespace p4chain {

inline constexpr uint32_t MAX_BURST = 64;
inline constexpr uint16_t DISCARD = 511;

struct Handoff;

struct Packet {
  uint8_t* data;
  uint32_t size;
  uint16_t port;  // the switch port that it came by, and after the pipeline the one it goes to
  rte_mbuf* buffer;
  uint64_t time;      // nanoseconds
  uint64_t position;  // in a replay; live, see io/uplinks.hpp
  Handoff* handoff;   // owned; set only while a worker hands it to another
};

// Big-endian numbers of up to eight bytes.
template <size_t Size>
inline uint64_t load(const uint8_t* bytes) {
  if constexpr (Size == 1) {
    return *bytes;
  } else if constexpr (Size == 2) {
    uint16_t value = 0;
    memcpy(&value, bytes, Size);
    return __builtin_bswap16(value);
  } else if constexpr (Size == 4) {
    uint32_t value = 0;
    memcpy(&value, bytes, Size);
    return __builtin_bswap32(value);
  } else if constexpr (Size == 8) {
    uint64_t value = 0;
    memcpy(&value, bytes, Size);
    return __builtin_bswap64(value);
  } else {
    constexpr size_t head = Size > 4 ? 4 : 2;
    return (load<head>(bytes) << (8 * (Size - head))) | load<Size - head>(bytes + head);
  }
}

template <size_t Size>
inline void store(uint8_t* bytes, uint64_t value) {
  if constexpr (Size == 1) {
    *bytes = static_cast<uint8_t>(value);
  } else if constexpr (Size <= 4) {
    // For a swap of 16 bits, gcc may go through the stack.
    const uint32_t swapped = __builtin_bswap32(static_cast<uint32_t>(value) << (32 - (8 * Size)));
    memcpy(bytes, &swapped, Size);
  } else if constexpr (Size == 6) {
    const uint64_t swapped = __builtin_bswap64(value << 16U);
    const auto head = static_cast<uint32_t>(swapped);
    const auto tail = static_cast<uint16_t>(swapped >> 32U);
    memcpy(bytes, &head, sizeof head);
    memcpy(bytes + sizeof head, &tail, sizeof tail);
  } else {
    const uint64_t swapped = __builtin_bswap64(value << (64 - (8 * Size)));
    memcpy(bytes, &swapped, Size);
  }
}

inline uint64_t at_most(uint64_t value, uint64_t limit) { return value < limit ? value : limit; }

inline uint16_t switch_port(uint64_t port) { return static_cast<uint16_t>(at_most(port, DISCARD)); }

// One core's view of a table. An entry is its action, doubled, plus 1 for a hit, and then a word
// for each parameter.
struct TableView {
  static constexpr uint32_t MAX_SCANNED = 8;

  uint32_t count;
  uint32_t entry_words;
  const uint64_t* patterns;  // a mask and a value for each key word of each entry, best first
  const uint64_t* entries;   // in the same order, and then the default
  const uint64_t* by_key;    // for a short exact key, the entry of every value
  void (*search)(const TableView& table, const uint64_t* keys, uint32_t count,
                 const uint64_t** found);
  void* searcher;
};

// A core's turn at the registers that the program both reads and writes, which all cores share.
struct RegisterTurn {
  uint64_t* const* registers;  // null until it has begun
  void (*wait)(RegisterTurn& turn);
  uint64_t* const* to_peek_at;  // the same, at any time
  bool has_peeked;
};

struct ProgramContext {
  const TableView* tables;
  uint64_t* const* registers;  // the core's own
  RegisterTurn* turn;
};

inline uint64_t* const* shared_registers(const ProgramContext& context) {
  if (context.turn->registers == nullptr) {
    context.turn->wait(*context.turn);
  }
  return context.turn->registers;
}

// Reads one of those with no turn.
inline uint64_t peek(const ProgramContext& context, size_t array, uint64_t index) {
  context.turn->has_peeked = true;
  return __atomic_load_n(&context.turn->to_peek_at[array][index], __ATOMIC_ACQUIRE);
}

using Program = void (*)(const ProgramContext& context, Packet* packets, uint32_t count);

template <size_t EntryWords>
inline const uint64_t* find_directly(const TableView& table, const uint64_t* key) {
  return table.by_key + (*key * EntryWords);
}

template <size_t Words>
[[gnu::always_inline]] inline const uint64_t* find(const TableView& table, const uint64_t* key) {
  if (table.count > TableView::MAX_SCANNED) [[unlikely]] {
    // A copy, so that the key itself can stay in registers.
    uint64_t copy[Words];  // NOLINT(modernize-avoid-c-arrays)
    memcpy(copy, key, sizeof copy);
    const uint64_t* found = nullptr;
    table.search(table, copy, 1, &found);
    return found;
  }
  const uint64_t* pattern = table.patterns;
  const uint64_t* entry = table.entries;
  for (uint32_t left = table.count; left != 0; --left) {
    uint64_t difference = 0;
#pragma GCC unroll 16
    for (size_t word = 0; word < Words; ++word) {
      difference |= (key[word] & pattern[2 * word]) ^ pattern[(2 * word) + 1];
    }
    if (difference == 0) {
      break;
    }
    pattern += 2 * Words;
    entry += table.entry_words;
  }
  return entry;
}

}  // namespace p4chain
