// TCP for an end point (RFC 9293), as small stages over a control block. Only `transmit` sends, but
// for the resets that answer a stray segment.
#pragma once

#include "endpoint/control_block.hpp"

namespace p4chain::endpoint {

inline constexpr uint32_t FIRST_BUFFER = 0xFFFF;
inline constexpr uint16_t LEAST_MSS = 88;
inline constexpr uint64_t LINGER_TIME = 60 * SECOND;

// A segment on its way through the stages.
struct Arrival {
  const Segment& segment;
  Wire& wire;
  int64_t at;     // the offset of its first byte, or of its SYN
  int64_t acked;  // the offset that it acknowledges
  uint8_t flags;
  bool is_refused = false;
};

// tcp_opening.cpp. The block's envelope must have its link header.
void listen(ControlBlock& block, const Way& way);
// Its numbers come after those of `earlier`, if that had the same ends.
void connect(ControlBlock& block, const Way& way, uint64_t now, const ControlBlock* earlier);
// Gives whether a connection has begun. Without room, a SYN gets a cookie.
bool take_in_listen(ControlBlock& block, const Segment& segment, Wire& wire, bool has_room);
void accept(ControlBlock& block);
bool take_in_syn_sent(ControlBlock& block, Arrival& arrival);
void establish(ControlBlock& block);

// tcp_input.cpp. Gives whether the segment was acceptable.
bool take_segment(ControlBlock& block, const Segment& segment, Wire& wire);
// An ICMP error quotes our sequence number `seq`.
void take_error(ControlBlock& block, uint32_t seq, const uint8_t* icmp);
void shut(ControlBlock& block);
void abort(ControlBlock& block, Fault fault);
// With no word to the other end.
void close(ControlBlock& block, Fault fault);

// tcp_recovery.cpp
void take_acknowledgement(ControlBlock& block, const Arrival& arrival);
void assume_all_lost(ControlBlock& block);
// The bytes that are thought to be in the network (RFC 6675).
uint64_t pipe_of(const ControlBlock& block);
Span next_repair(const ControlBlock& block);

// tcp_output.cpp
void transmit(ControlBlock& block, Wire& wire);
void send_syn(ControlBlock& block, Wire& wire);
// An old number, which makes the other end tell where it stands.
void send_nudge(ControlBlock& block, Wire& wire);
void answer_with_reset(ControlBlock& block, const Segment& segment, Wire& wire);
// How many bytes it may hold that are not acknowledged.
size_t send_buffer(const ControlBlock& block);

// tcp_timers.cpp
uint64_t due(const ControlBlock& block);
void run_timers(ControlBlock& block, Wire& wire);
void arm_timer(ControlBlock& block, uint64_t now);
void note_round_trip(Timing& timing, uint64_t sample);
uint64_t retransmission_timeout(const Timing& timing);

}  // namespace p4chain::endpoint
