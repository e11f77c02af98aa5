// What a segment goes through, in the order of RFC 9293. A stage gives whether it goes on.
#include "endpoint/tcp.hpp"

namespace p4chain::endpoint {
namespace {

constexpr uint64_t CHALLENGE_PAUSE = 100 * MILLISECOND;
constexpr uint64_t TIMESTAMP_LIFE = uint64_t{24} * 86400 * SECOND;

int64_t offset_of(uint32_t number, uint32_t start, uint64_t near) {
  return static_cast<int64_t>(near) +
         static_cast<int32_t>(number - start - static_cast<uint32_t>(near));
}

int64_t length_of(const Arrival& arrival) {
  return static_cast<int64_t>(arrival.segment.payload().size()) + (arrival.flags & FIN);
}

// The rate is each connection's own: a shared one would tell outsiders of others.
bool challenge(ControlBlock& block, Arrival& arrival) {
  if (arrival.wire.now >= block.timing.challenged_at + CHALLENGE_PAUSE) {
    block.timing.challenged_at = arrival.wire.now;
    block.receive.owes_ack = true;
  }
  arrival.is_refused = true;
  return false;
}

void linger(ControlBlock& block, uint64_t now) {
  block.state = State::time_wait;
  block.timing.timer = now + LINGER_TIME;
}

// RFC 7323
bool check_timestamp(ControlBlock& block, Arrival& arrival) {
  const Segment& segment = arrival.segment;
  if (!block.uses_timestamps || (arrival.flags & (RST | SYN)) != 0) {
    return true;
  }
  arrival.is_refused = !segment.has_timestamps;
  const bool is_old = static_cast<int32_t>(segment.timestamp - block.receive.timestamp) < 0 &&
                      arrival.wire.now < block.timing.heard_at + TIMESTAMP_LIFE;
  return segment.has_timestamps && (!is_old || challenge(block, arrival));
}

// RFC 5961, and RFC 1337 for TIME-WAIT.
bool check_reset(ControlBlock& block, Arrival& arrival) {
  if ((arrival.flags & RST) == 0) {
    return true;
  }
  const Receiving& receive = block.receive;
  arrival.is_refused = true;
  if (block.state == State::time_wait) {
    return false;
  }
  if (std::cmp_equal(arrival.at, receive.early.next)) {
    arrival.is_refused = false;
    close(block, block.is_synchronized() ? Fault::reset : Fault::refused);
  } else if (std::cmp_greater(arrival.at, receive.early.next) &&
             std::cmp_less(arrival.at, receive.edge)) {
    challenge(block, arrival);
  }
  return false;
}

bool check_syn(ControlBlock& block, Arrival& arrival) {
  if ((arrival.flags & SYN) == 0) {
    return true;
  }
  if (block.state != State::syn_received || arrival.at != 0) {
    return challenge(block, arrival);
  }
  // The same again, or the answer to ours.
  arrival.at = 1;
  block.receive.owes_ack = true;
  return (arrival.flags & ACK) != 0;
}

bool check_sequence(ControlBlock& block, Arrival& arrival) {
  Receiving& receive = block.receive;
  const auto next = static_cast<int64_t>(receive.early.next);
  const int64_t length = length_of(arrival);
  if (arrival.at + std::max<int64_t>(length, 1) > next &&
      std::cmp_less_equal(arrival.at, std::max(receive.edge, receive.early.next))) {
    return true;
  }
  if (length == 0 || arrival.at > next || arrival.at < 1) {
    return challenge(block, arrival);
  }
  // Our acknowledgement was lost, or is late.
  receive.duplicate = {.start = static_cast<uint64_t>(arrival.at),
                       .end = static_cast<uint64_t>(arrival.at + length)};
  receive.owes_ack = true;
  if (block.state == State::time_wait && (arrival.flags & FIN) != 0) {
    linger(block, arrival.wire.now);
  }
  return false;
}

bool check_ack(ControlBlock& block, Arrival& arrival) {
  const Sending& send = block.send;
  if ((arrival.flags & ACK) == 0) {
    arrival.is_refused = true;
    return false;
  }
  if (block.state == State::syn_received) {
    if (arrival.acked != 1 || send.next == 0) {
      answer_with_reset(block, arrival.segment, arrival.wire);
      arrival.is_refused = true;
      return false;
    }
    establish(block);
  }
  // RFC 5961
  return (std::cmp_less_equal(arrival.acked, send.next) &&
          std::cmp_greater_equal(arrival.acked + send.largest_window, send.acked)) ||
         challenge(block, arrival);
}

bool note_life(ControlBlock& block, Arrival& arrival) {
  if (arrival.segment.has_timestamps && std::cmp_less_equal(arrival.at, block.receive.told)) {
    block.receive.timestamp = arrival.segment.timestamp;
  }
  block.timing.heard_at = arrival.wire.now;
  block.timing.keepalives = 0;
  return true;
}

bool take_ack(ControlBlock& block, Arrival& arrival) {
  if (std::cmp_less(arrival.acked, block.send.acked)) {
    return true;
  }
  take_acknowledgement(block, arrival);
  if (block.send.acked <= block.send.fin) {
    return true;
  }
  if (block.state == State::fin_wait_1) {
    block.state = State::fin_wait_2;
  } else if (block.state == State::closing) {
    linger(block, arrival.wire.now);
  } else if (block.state == State::last_ack) {
    close(block, Fault::none);
  }
  return block.state != State::closed;
}

bool take_window(ControlBlock& block, Arrival& arrival) {
  Sending& send = block.send;
  if (std::cmp_less(arrival.acked, send.acked)) {
    return true;
  }
  const bool is_syn = (arrival.flags & SYN) != 0;
  const uint32_t window = uint32_t{arrival.segment.window} << (is_syn ? 0 : send.scale);
  if (std::cmp_greater_equal(arrival.at, send.window_at) || send.acked + window > send.edge) {
    if (send.edge <= send.acked && window != 0 && !block.is_over()) {
      block.timing.timer = NEVER;
      block.timing.backoff = 0;
    }
    send.edge = send.acked + window;
    send.window_at = std::max<int64_t>(arrival.at, static_cast<int64_t>(send.window_at));
    send.largest_window = std::max(send.largest_window, window);
  }
  // A reader may take its time, but nobody waits for an orphan's.
  if (window == 0 && !block.is_orphan) {
    block.timing.waiting_since = arrival.wire.now;
  }
  return true;
}

// RFC 3168, and RFC 8257
bool take_marks(ControlBlock& block, Arrival& arrival) {
  Receiving& receive = block.receive;
  if (!block.uses_ecn || arrival.segment.payload().empty()) {
    return true;
  }
  const bool is_marked = arrival.segment.has_met_congestion();
  if (!block.congestion->echoes_each_mark()) {
    const bool is_answered = (arrival.flags & stream::WINDOW_REDUCED) != 0;
    receive.echoes_mark = is_marked || (receive.echoes_mark && !is_answered);
  } else if (is_marked != receive.echoes_mark) {
    if (receive.told != receive.early.next) {
      receive.owes_ack = true;
      transmit(block, arrival.wire);
    }
    receive.echoes_mark = is_marked;
    receive.owes_ack = true;
  }
  return true;
}

bool take_data(ControlBlock& block, Arrival& arrival) {
  Receiving& receive = block.receive;
  const std::string_view all = arrival.segment.payload();
  if (all.empty() || block.has_ended()) {
    return true;
  }
  if (block.is_orphan && block.state == State::fin_wait_2) {
    abort(block, Fault::reset);
    return false;
  }
  const auto next = static_cast<int64_t>(receive.early.next);
  const auto limit = static_cast<int64_t>(std::min(receive.edge, receive.fin));
  const int64_t start = std::max(arrival.at, next);
  const int64_t end = std::min(arrival.at + static_cast<int64_t>(all.size()), limit);
  const std::string_view bytes = start < end ? all.substr(start - arrival.at, end - start) : "";
  if (start == next && receive.early.empty()) [[likely]] {
    receive.bytes.append(block.context.account, bytes);
    receive.early.next += bytes.size();
    receive.owes_ack |= bytes.size() != all.size() || ++receive.untold_segments > 1;
  } else {
    receive.early.add(start, bytes);
    receive.early.take(receive.bytes, SIZE_MAX);
    receive.owes_ack = true;
  }
  if (block.timing.ack_at == NEVER) {
    block.timing.ack_at = arrival.wire.now + (block.options.ack_delay_milliseconds * MILLISECOND);
    receive.owes_ack |= block.options.ack_delay_milliseconds == 0;
  }
  return true;
}

bool take_fin(ControlBlock& block, Arrival& arrival) {
  Receiving& receive = block.receive;
  if ((arrival.flags & FIN) != 0) {
    const auto at = static_cast<uint64_t>(arrival.at + length_of(arrival) - 1);
    if (receive.fin == NEVER && at >= receive.early.highest() && at <= receive.edge) {
      receive.fin = at;
    }
    receive.owes_ack = true;
  }
  if (receive.early.next != receive.fin) {
    return true;
  }
  ++receive.early.next;
  receive.owes_ack = true;
  if (block.state == State::fin_wait_2) {
    linger(block, arrival.wire.now);
  } else {
    block.state = block.state == State::fin_wait_1 ? State::closing : State::close_wait;
  }
  return true;
}

template <auto... Stages>
void pass_through(ControlBlock& block, Arrival& arrival) {
  static_cast<void>((Stages(block, arrival) && ...));
}

}  // namespace

bool take_segment(ControlBlock& block, const Segment& segment, Wire& wire) {
  Arrival arrival{.segment = segment,
                  .wire = wire,
                  .at = offset_of(segment.seq, block.receive.start, block.receive.early.next),
                  .acked = offset_of(segment.ack, block.send.start, block.send.acked),
                  .flags = segment.flags};
  if (block.state == State::closed) {
    // A new SYN is taken when it comes again, once the session's other connections are done.
    if ((segment.flags & SYN) == 0 || block.fault != Fault::none) {
      answer_with_reset(block, segment, wire);
    }
    return false;
  }
  if (block.state == State::listen) {  // its function has not accepted it yet
    return !check_reset(block, arrival) ? !arrival.is_refused : arrival.at == 0;
  }
  if (block.state != State::syn_sent || take_in_syn_sent(block, arrival)) {
    pass_through<check_timestamp, check_reset, check_syn, check_sequence, check_ack, note_life,
                 take_ack, take_window, take_marks, take_data, take_fin>(block, arrival);
  }
  return !arrival.is_refused;
}

// RFC 5927: only an error about bytes under way counts, and none ends an open connection.
void take_error(ControlBlock& block, uint32_t seq, const uint8_t* icmp) {
  Sending& send = block.send;
  const int64_t at = offset_of(seq, send.start, send.acked);
  if (block.is_over() || std::cmp_less(at, send.acked) || std::cmp_greater_equal(at, send.next)) {
    return;
  }
  const uint8_t family = block.envelope.flow.family;
  const uint32_t mtu = stream::mtu_in(icmp, family);
  if (mtu == 0 && block.state == State::syn_sent) {
    close(block, Fault::unreachable);
  } else if (mtu != 0 && block.is_synchronized()) {
    const uint32_t mss = std::max(mtu, 576U) - block.envelope.ip_size() - stream::TCP_HEADER_SIZE;
    if (mss < send.mss) {
      send.mss = static_cast<uint16_t>(mss);
      block.congestion->mss = block.full_segment();
      assume_all_lost(block);
    }
  }
}

void shut(ControlBlock& block) { block.send.fin = block.send.data_end(); }

void abort(ControlBlock& block, Fault fault) {
  if (!block.is_over()) {
    block.owes_reset = block.state != State::syn_sent;
    close(block, fault);
  }
}

void close(ControlBlock& block, Fault fault) {
  block.state = State::closed;
  block.fault = fault;
  block.send.bytes.clear();
  block.recovery.sacked.clear();
}

}  // namespace p4chain::endpoint
