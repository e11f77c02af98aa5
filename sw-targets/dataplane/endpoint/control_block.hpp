// All that TCP knows of one connection. Offsets count from the SYN, and never wrap.
#pragma once

#include "endpoint/congestion.hpp"
#include "sdk/service.hpp"
#include "stream/scoreboard.hpp"
#include "stream/segment.hpp"
#include "stream/stack.hpp"

namespace p4chain::endpoint {

using stream::Control;
using stream::Rope;
using stream::Segment;
using stream::Span;
using stream::Wire;

inline constexpr uint64_t MILLISECOND = SECOND / 1000;

enum class State : uint8_t {
  closed,
  listen,
  syn_sent,
  syn_received,
  established,
  close_wait,
  fin_wait_1,
  fin_wait_2,
  closing,
  last_ack,
  time_wait,
};

// A class of the chain file's `tcp`.
struct TcpOptions {
  Congestion::Maker congestion;
  uint32_t keepalive_seconds;
  uint16_t ack_delay_milliseconds;
  bool nagle;
  bool ecn;
};

// Where a connection's segments go.
struct Way {
  Flow flow;  // as they enter the rest of the chain
  uint32_t mtu;
  TcpOptions options;
};

struct Sending {
  [[nodiscard]] uint64_t base() const { return std::max<uint64_t>(acked, 1); }
  [[nodiscard]] uint64_t data_end() const { return fin != NEVER ? fin : base() + bytes.size(); }
  [[nodiscard]] uint64_t flight() const { return next - acked; }

  Rope bytes;  // from base() on
  uint64_t acked = 0;
  uint64_t next = 0;
  uint64_t edge = 0;       // of the peer's window
  uint64_t window_at = 0;  // the peer's offset that last told it
  uint64_t fin = NEVER;
  uint64_t small_end = 0;  // of the last segment that was not full
  uint64_t last_time = 0;
  uint32_t start = 0;
  uint32_t largest_window = 0;
  uint16_t mss = 0;  // with the options
  uint8_t scale = 0;
  bool is_overdue = false;  // a timer wants what waits for a larger window sent now
  bool owes_reduced = false;
};

struct Recovery {
  stream::Scoreboard sacked;
  uint64_t lost_before = 0;
  uint64_t repaired = 0;         // the holes before it have been sent again
  uint64_t repaired_before = 0;  // `next` at the latest repair
  uint64_t until = 0;            // losses before it are of one event
  uint64_t marks_until = 0;
  uint32_t duplicates = 0;  // without SACK
  bool is_after_timeout = false;
  bool is_urgent = false;  // one repair goes out, whatever the window
  bool owes_probe = false;
  bool has_probed = false;
};

struct Receiving {
  Receiving(stream::Account& account, Rope& unread) : bytes(unread), early(account) {}

  Rope& bytes;
  stream::Reassembly early;  // its `next` is RCV.NXT
  uint64_t edge = 0;
  uint64_t told = 0;  // by the latest acknowledgement
  uint64_t fin = NEVER;
  uint64_t grown_at = 0;
  Span duplicate{};  // to tell of once (RFC 2883)
  uint32_t start = 0;
  uint32_t buffer = 0;
  uint32_t timestamp = 0;
  uint16_t mss = 0;
  uint8_t scale = 0;
  uint8_t untold_segments = 0;
  bool owes_ack = false;
  bool echoes_mark = false;
};

// Times are nanoseconds.
struct Timing {
  uint64_t round_trip = 0;
  uint64_t variation = 0;
  uint64_t timed_offset = 0;
  uint64_t timed_at = NEVER;
  uint64_t timer = NEVER;  // to send again, to probe, or to close
  uint64_t ack_at = NEVER;
  uint64_t heard_at = 0;
  uint64_t waiting_since = 0;
  uint64_t challenged_at = 0;
  uint32_t clock_offset = 0;
  uint8_t backoff = 0;
  uint8_t keepalives = 0;
};

struct ControlBlock {
  ControlBlock(stream::Context& shared, unsigned own_side, Rope& unread)
      : context(shared), receive(shared.account, unread), side(static_cast<uint8_t>(own_side)) {}

  [[nodiscard]] bool is_synchronized() const { return state >= State::established; }
  [[nodiscard]] bool is_over() const { return state == State::closed || state == State::time_wait; }
  [[nodiscard]] bool has_ended() const { return receive.early.next > receive.fin; }
  [[nodiscard]] uint32_t full_segment() const {
    return send.mss - (uses_timestamps ? stream::TIMESTAMPS_SIZE : 0);
  }
  [[nodiscard]] uint32_t clock(uint64_t now) const {
    return timing.clock_offset + static_cast<uint32_t>(now / MILLISECOND);
  }

  stream::Context& context;
  std::unique_ptr<Congestion> congestion;
  TcpOptions options{};
  Sending send;
  Recovery recovery;
  Receiving receive;
  Timing timing;
  stream::Envelope envelope;
  State state = State::closed;
  Fault fault = Fault::none;
  uint8_t side;  // that its segments travel
  bool scales = false;
  bool uses_sack = false;
  bool uses_timestamps = false;
  bool uses_ecn = false;
  bool is_orphan = false;  // nobody reads it any more
  bool owes_reset = false;
};

}  // namespace p4chain::endpoint
