// One session: its flows, and how far its connection has come.
#pragma once

#include <array>

#include "packet/packed_flow.hpp"

namespace p4chain {

inline constexpr unsigned FORWARD = 0;
inline constexpr unsigned REPLY = 1;

struct SessionStatus {
  static constexpr uint8_t REPLIED = 1;
  static constexpr uint8_t CONFIRMED = 2;
  static constexpr uint8_t RESET = 4;
  static constexpr uint8_t FINISHED_FORWARD = 8;
  static constexpr uint8_t FINISHED = FINISHED_FORWARD * 3;
  static constexpr uint8_t SYN_SENT = 32;  // no more is known of it than the client's SYN

  uint32_t last_seen = 0;
  uint16_t service_path = 0;
  uint8_t state = 0;
  bool has_streams = false;

  [[nodiscard]] bool is_closed() const {
    return (state & RESET) != 0 || (state & FINISHED) == FINISHED;
  }
  [[nodiscard]] bool is_sheddable() const { return is_closed() || (state & CONFIRMED) == 0; }
  // Whether packets of this direction without SYN, FIN or RST leave the state as it is.
  [[nodiscard]] bool is_settled(unsigned direction) const {
    return (state | direction) == 0 || (state & (CONFIRMED | RESET)) == CONFIRMED;
  }
};

// As it is shown, and as it goes from one table to another.
struct Session : SessionStatus {
  std::array<Flow, 2> flows{};  // as each direction arrives
};

// As it lies in a table, followed by the functions' block. With a NAT and a counter, that makes one
// cache line.
struct SessionRecord : SessionStatus {
  static constexpr size_t SIZE = 44;

  std::array<PackedFlow, 2> flows;
  uint8_t bucket;
  uint8_t cached_in;  // a bit for each executor and direction that has a flow entry
  // For each direction, the packets that its owner has seen since the state last changed.
  std::array<uint8_t, 2> repeats;

  uint8_t* block() { return reinterpret_cast<uint8_t*>(this) + SIZE; }
};

static_assert(SessionRecord::SIZE == sizeof(SessionStatus) + (2 * sizeof(PackedFlow)) + 1 + 1 + 2);

}  // namespace p4chain
