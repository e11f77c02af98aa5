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

  uint32_t last_seen = 0;
  uint16_t lane = 0;
  uint8_t state = 0;
  bool has_streams = false;

  [[nodiscard]] bool is_closed() const {
    return (state & RESET) != 0 || (state & FINISHED) == FINISHED;
  }
  [[nodiscard]] bool is_sheddable() const { return is_closed() || (state & CONFIRMED) == 0; }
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
  uint16_t bucket;
  // For each direction, the epoch of the pipeline's tables that last sent it here.
  std::array<uint8_t, 2> steered_in;

  uint8_t* block() { return reinterpret_cast<uint8_t*>(this) + SIZE; }
};

static_assert(SessionRecord::SIZE == sizeof(SessionStatus) + (2 * sizeof(PackedFlow)) + 2 + 2);

// A table, since no branch predictor can follow a mix of protocols and directions.
class Transitions {
 public:
  constexpr Transitions() {
    for (unsigned index = 0; index < after_.size(); ++index) {
      after_[index] = work_out(index % STATES, index / STATES % EVENTS, index / STATES / EVENTS);
    }
  }

  static constexpr unsigned event_of(uint8_t protocol, uint8_t tcp_flags) {
    const unsigned of_tcp = 0U - unsigned{protocol == TCP};
    return (tcp_flags & (FIN | RST | ACK) & of_tcp) | (NOT_TCP & ~of_tcp);
  }

  [[nodiscard]] constexpr uint8_t after(uint8_t state, unsigned direction, unsigned event) const {
    return after_[(((direction * EVENTS) + event) * STATES) + state];
  }

 private:
  using Status = SessionStatus;

  static constexpr unsigned STATES = 32;
  static constexpr unsigned EVENTS = 32;
  static constexpr unsigned NOT_TCP = 8;

  static constexpr uint8_t work_out(unsigned state, unsigned event, unsigned direction) {
    state |= direction == REPLY ? Status::REPLIED : 0U;
    const bool replied = (state & Status::REPLIED) != 0;
    if (event == NOT_TCP) {
      return replied ? Status::REPLIED | Status::CONFIRMED : 0;
    }
    state |= replied && direction == FORWARD && (event & ACK) != 0 ? Status::CONFIRMED : 0U;
    state |= (event & FIN) != 0 ? unsigned{Status::FINISHED_FORWARD} << direction : 0U;
    // Traffic after a reset shows that the ends did not believe it (RFC 7857).
    return static_cast<uint8_t>((state & ~unsigned{Status::RESET}) |
                                ((event & RST) != 0 ? Status::RESET : 0U));
  }

  std::array<uint8_t, size_t{2} * EVENTS * STATES> after_{};
};

inline constexpr Transitions TRANSITIONS;

}  // namespace p4chain
