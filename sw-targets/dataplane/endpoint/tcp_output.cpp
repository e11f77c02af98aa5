// Which segments a connection sends, and what they say.
#include "endpoint/tcp.hpp"

namespace p4chain::endpoint {
namespace {

constexpr uint64_t LARGEST_BUFFER = 4 << 20;
constexpr uint64_t LEAST_SEND_BUFFER = 16 << 10;
// So that one connection cannot take all the packet buffers.
constexpr unsigned MOST_FRAMES_AT_ONCE = 256;

uint64_t largest_buffer(const ControlBlock& block) {
  return std::min<uint64_t>(block.context.limits.session_bytes / 8, LARGEST_BUFFER);
}

bool has_spare_memory(const stream::Context& context) {
  return context.account.used() < context.limits.session_bytes / 4 &&
         stream::Account::total() < context.limits.total_bytes / 2;
}

// The buffer doubles each time that a reader has kept up with a buffer's worth.
void tune_buffer(ControlBlock& block) {
  Receiving& receive = block.receive;
  if (receive.early.next >= receive.grown_at + receive.buffer && receive.bytes.empty()) {
    receive.grown_at = receive.early.next;
    const uint64_t wanted =
        has_spare_memory(block.context) ? 2 * receive.buffer : receive.buffer / 2;
    receive.buffer = static_cast<uint32_t>(std::clamp<uint64_t>(
        wanted, FIRST_BUFFER, block.scales ? largest_buffer(block) : FIRST_BUFFER));
  }
}

// It never moves left, nor right by less than is worth a segment.
uint64_t edge_to_offer(const ControlBlock& block) {
  const Receiving& receive = block.receive;
  const uint64_t edge = receive.early.next - receive.bytes.size() + receive.buffer;
  const uint64_t step = std::min<uint64_t>(receive.buffer / 2, receive.mss);
  return std::max(edge >= receive.edge + step ? edge : receive.edge, receive.early.next);
}

bool owes_window(const ControlBlock& block) {
  const Receiving& receive = block.receive;
  const uint64_t edge = edge_to_offer(block);
  return !block.has_ended() && edge > receive.edge &&
         edge - receive.early.next >= 2 * (receive.edge - receive.early.next);
}

Control control_at(const ControlBlock& block, uint64_t offset, uint8_t flags, uint64_t now) {
  const Receiving& receive = block.receive;
  return {.seq = block.send.start + static_cast<uint32_t>(offset),
          .ack = (flags & ACK) != 0 ? receive.start + static_cast<uint32_t>(receive.early.next) : 0,
          .flags = flags,
          .has_timestamps = block.uses_timestamps,
          .timestamp = block.clock(now),
          .echo = receive.timestamp};
}

// Also takes note that the other end has been told.
Control acknowledging(ControlBlock& block, uint64_t offset, uint64_t now) {
  Receiving& receive = block.receive;
  Control control = control_at(block, offset, ACK, now);
  control.flags |= receive.echoes_mark ? stream::ECN_ECHO : 0;
  receive.edge = edge_to_offer(block);
  control.window = static_cast<uint16_t>((receive.edge - receive.early.next) >> receive.scale);
  const auto tell = [&](Span span) {
    control.sacks.add(receive.start + static_cast<uint32_t>(span.start),
                      receive.start + static_cast<uint32_t>(span.end));
    return control.sacks.count < stream::Sacks::MOST;
  };
  if (const Span duplicate = std::exchange(receive.duplicate, {});
      block.uses_sack && duplicate.end != 0) {
    tell(duplicate);
  }
  if (block.uses_sack && !receive.early.empty()) {
    receive.early.each_run(tell);
  }
  receive.told = receive.early.next;
  receive.untold_segments = 0;
  receive.owes_ack = false;
  block.timing.ack_at = NEVER;
  return control;
}

// Sends a frame from the start of the span, and gives where that ends.
uint64_t send_span(ControlBlock& block, Span span, Wire& wire) {
  Sending& send = block.send;
  const bool is_new = span.start >= send.next;
  Control control = acknowledging(block, span.start, wire.now);
  const uint32_t headers = block.envelope.header_size(control);
  const uint32_t segment = send.mss - (headers - block.envelope.header_size({}));
  const Offloads offloads = block.side < stream::SIDES ? wire.offloads[block.side] : Offloads{};
  const uint64_t wanted = std::min(span.end, send.data_end()) - span.start;
  uint64_t most = segment;
  if (offloads.largest > headers + segment && wanted > segment &&
      segment >= offloads.least_segment) {
    most = (offloads.largest - headers) / segment * segment;
  }
  const auto count = static_cast<uint32_t>(std::min(wanted, most));
  const bool has_fin = span.start + count == send.fin && span.end > send.fin;
  control.flags |= has_fin ? FIN : 0;
  if (count != 0 && span.start + count == send.data_end()) {
    control.flags |= stream::PUSH;
  }
  if (block.uses_ecn && is_new && count != 0 && std::exchange(send.owes_reduced, false)) {
    control.flags |= stream::WINDOW_REDUCED;
  }
  block.envelope.set_takes_marks(block.uses_ecn && is_new);
  const bool is_for_card = count > segment || (offloads.sums && count != 0);
  if (!emit_segment(block.envelope, control, wire, block.side,
                    {.bytes = &send.bytes, .at = span.start - send.base(), .count = count},
                    !is_for_card)) {
    return span.start;
  }
  if (is_for_card) {
    wire.leave_to_card(static_cast<uint16_t>(segment));
  }
  send.last_time = wire.now;
  return span.start + count + (has_fin ? 1 : 0);
}

bool send_repair(ControlBlock& block, Span span, Wire& wire) {
  span.end = std::min({span.end, span.start + block.full_segment(),
                       block.send.edge >= block.send.fin ? NEVER : block.send.edge});
  if (span.start >= span.end) {
    return false;
  }
  block.timing.timed_at = NEVER;  // Karn's rule
  const uint64_t end = send_span(block, span, wire);
  block.recovery.repaired = std::max(block.recovery.repaired, end);
  block.recovery.repaired_before = block.send.next;
  return end != span.start;
}

// How many new bytes are worth sending, if the congestion window has this much room.
uint64_t ready_bytes(const ControlBlock& block, uint64_t room) {
  const Sending& send = block.send;
  const uint64_t waiting = send.data_end() - send.next;
  const uint64_t allowed = std::min(waiting, send.edge - std::min(send.edge, send.next));
  const uint64_t count = std::min(allowed, room);
  // Nagle's rule, in Minshall's form: only one small segment may be under way.
  const bool holds_small = block.options.nagle && send.small_end > send.acked && send.fin == NEVER;
  if (count == waiting && !holds_small) {
    return count;
  }
  const bool is_all_allowed = count == allowed && count != waiting;
  return is_all_allowed && count < block.full_segment() &&
                 (send.is_overdue || 2 * count >= send.largest_window)
             ? count
             : count / block.full_segment() * block.full_segment();
}

bool send_new(ControlBlock& block, uint64_t room, Wire& wire) {
  Sending& send = block.send;
  if (send.next > send.data_end()) {
    return false;
  }
  Span span{.start = send.next, .end = send.next + ready_bytes(block, room)};
  span.end += span.end == send.fin ? 1 : 0;
  send.next = span.end != span.start ? send_span(block, span, wire) : span.start;
  if (send.next == span.start) {
    return false;
  }
  if (span.start == send.acked) {
    block.timing.timer = NEVER;
    block.timing.waiting_since = wire.now;
  }
  if (block.timing.timed_at == NEVER) {
    block.timing.timed_at = wire.now;
    block.timing.timed_offset = send.next;
  }
  if (send.next == send.data_end() && (send.next - span.start) % block.full_segment() != 0) {
    send.small_end = send.next;
  }
  if (send.next > send.fin) {
    block.state = block.state == State::close_wait ? State::last_ack : State::fin_wait_1;
  }
  return true;
}

// For a lost tail, which no later segment would show (RFC 8985).
void send_probe(ControlBlock& block, Wire& wire) {
  const Sending& send = block.send;
  Recovery& recovery = block.recovery;
  if (!recovery.sacked.empty() || send.acked < recovery.until) {
    send_repair(block, recovery.sacked.first_hole({.start = send.acked, .end = send.next}), wire);
  } else if (!send_new(block, block.full_segment(), wire)) {
    const uint64_t start = send.next - std::min<uint64_t>(send.flight(), block.full_segment());
    const uint64_t repaired = recovery.repaired;
    send_repair(block, {.start = start, .end = send.next}, wire);
    recovery.repaired = repaired;
  }
}

void send_data(ControlBlock& block, Wire& wire) {
  Sending& send = block.send;
  Recovery& recovery = block.recovery;
  if (send.flight() == 0 && wire.now > send.last_time + retransmission_timeout(block.timing)) {
    block.congestion->on_idle();
  }
  if (std::exchange(recovery.owes_probe, false) && send.flight() != 0) {
    send_probe(block, wire);
  }
  bool goes_on = true;
  for (unsigned frames = 0; goes_on && frames < MOST_FRAMES_AT_ONCE; ++frames) {
    const uint64_t window = block.congestion->window;
    const uint64_t room = window - std::min(window, pipe_of(block));
    const bool is_urgent = std::exchange(recovery.is_urgent, false);
    if (const Span hole = next_repair(block); hole.start < hole.end) {
      goes_on = (is_urgent || room >= block.full_segment()) && send_repair(block, hole, wire);
    } else {
      goes_on = send_new(block, room, wire);
    }
  }
  send.is_overdue = false;
}

void send_reset(ControlBlock& block, Wire& wire) {
  Control control{.seq = block.send.start + static_cast<uint32_t>(block.send.next),
                  .ack = block.receive.start + static_cast<uint32_t>(block.receive.early.next),
                  .flags = RST | ACK};
  emit_segment(block.envelope, control, wire, block.side);
}

}  // namespace

void transmit(ControlBlock& block, Wire& wire) {
  if (block.state == State::closed || block.state == State::listen) {
    if (std::exchange(block.owes_reset, false)) {
      send_reset(block, wire);
    }
    return;
  }
  if (block.is_synchronized()) {
    tune_buffer(block);
    if (block.send.acked < block.send.data_end() || block.send.acked == block.send.fin) {
      send_data(block, wire);
    }
    if (block.receive.owes_ack || owes_window(block)) {
      emit_segment(block.envelope, acknowledging(block, block.send.next, wire.now), wire,
                   block.side);
    }
  } else if (block.send.next == 0 || block.recovery.is_urgent || block.receive.owes_ack) {
    block.timing.timed_at = block.send.next == 0 ? wire.now : NEVER;
    block.timing.timed_offset = block.send.next = 1;
    block.recovery.is_urgent = block.receive.owes_ack = false;
    send_syn(block, wire);
  }
  arm_timer(block, wire.now);
}

void send_syn(ControlBlock& block, Wire& wire) {
  const bool is_first = block.state == State::syn_sent;
  Control control = control_at(block, 0, is_first ? SYN : SYN | ACK, wire.now);
  if (block.uses_ecn) {
    control.flags |= is_first ? stream::ECN_ECHO | stream::WINDOW_REDUCED : stream::ECN_ECHO;
  }
  control.window = FIRST_BUFFER;
  control.offer = {.mss = block.receive.mss,
                   .scale = static_cast<int8_t>(block.scales ? block.receive.scale : -1),
                   .allows_sack = block.uses_sack};
  emit_segment(block.envelope, control, wire, block.side);
}

void send_nudge(ControlBlock& block, Wire& wire) {
  emit_segment(block.envelope, acknowledging(block, block.send.acked - 1, wire.now), wire,
               block.side);
}

void answer_with_reset(ControlBlock& block, const Segment& segment, Wire& wire) {
  if ((segment.flags & RST) != 0) {
    return;
  }
  const auto length = static_cast<uint32_t>(segment.payload().size()) + (segment.flags & FIN) +
                      ((segment.flags & SYN) != 0 ? 1 : 0);
  emit_segment(block.envelope,
               (segment.flags & ACK) != 0
                   ? Control{.seq = segment.ack, .flags = RST}
                   : Control{.ack = segment.seq + length, .flags = RST | ACK},
               wire, block.side);
}

// Enough to refill the windows, and little for a reader that has stopped.
size_t send_buffer(const ControlBlock& block) {
  const Sending& send = block.send;
  const uint64_t window = send.edge - std::min(send.edge, send.acked);
  const uint64_t usable = std::min<uint64_t>(2 * uint64_t{block.congestion->window}, window);
  const uint64_t most = has_spare_memory(block.context) ? largest_buffer(block) : FIRST_BUFFER;
  return std::min(usable + LEAST_SEND_BUFFER, most);
}

}  // namespace p4chain::endpoint
