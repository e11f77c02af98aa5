// Retransmission (RFC 6298), probes of a closed window, delayed acknowledgements and keep-alives.
#include "endpoint/tcp.hpp"

namespace p4chain::endpoint {
namespace {

// RFC 6298's second would make a data centre crawl. This is Linux's.
constexpr uint64_t LEAST_TIMEOUT = 200 * MILLISECOND;
constexpr uint64_t LEAST_PROBE_TIME = 10 * MILLISECOND;
constexpr uint64_t USUAL_ACK_DELAY = 50 * MILLISECOND;
constexpr uint64_t PATIENCE = 120 * SECOND;
constexpr uint64_t HANDSHAKE_PATIENCE = 60 * SECOND;
constexpr uint64_t KEEPALIVE_PAUSE = 15 * SECOND;
constexpr uint8_t MOST_KEEPALIVES = 8;
constexpr uint8_t MOST_BACKOFF = 10;

bool is_blocked(const Sending& send) {
  return send.edge <= send.acked && send.acked != 0 && send.acked < send.data_end();
}

bool may_probe(const ControlBlock& block) {
  return block.is_synchronized() && block.uses_sack && block.send.flight() != 0 &&
         !block.recovery.has_probed && block.timing.backoff == 0 && !is_blocked(block.send);
}

uint64_t keepalive_at(const ControlBlock& block) {
  const uint64_t idle = block.options.keepalive_seconds * SECOND;
  if (idle == 0 || block.timing.timer != NEVER) {
    return NEVER;
  }
  return block.timing.heard_at + idle + (block.timing.keepalives * std::min(idle, KEEPALIVE_PAUSE));
}

void keep_alive(ControlBlock& block, Wire& wire) {
  if (block.timing.keepalives++ == MOST_KEEPALIVES) {
    abort(block, Fault::timed_out);
  } else {
    send_nudge(block, wire);
  }
}

void time_out(ControlBlock& block, Wire& wire) {
  Sending& send = block.send;
  Timing& timing = block.timing;
  if (may_probe(block)) {
    block.recovery.owes_probe = block.recovery.has_probed = true;
    return;
  }
  if (!block.is_synchronized()) {
    block.recovery.is_urgent = true;
  } else if (is_blocked(send)) {
    assume_all_lost(block);
    send_nudge(block, wire);
  } else if (send.flight() == 0) {
    send.is_overdue = true;
    return;
  } else {
    block.congestion->on_timeout(send.flight(), send.acked >= block.recovery.until);
    assume_all_lost(block);
    // The window may have shrunk.
    block.recovery.is_urgent = true;
  }
  timing.backoff = std::min<uint8_t>(timing.backoff + 1, MOST_BACKOFF);
}

}  // namespace

void note_round_trip(Timing& timing, uint64_t sample) {
  sample = std::max<uint64_t>(sample, 1);
  if (timing.round_trip == 0) {
    timing.round_trip = sample;
    timing.variation = sample / 2;
  } else {
    const auto [low, high] = std::minmax(sample, timing.round_trip);
    timing.variation = ((3 * timing.variation) + high - low) / 4;
    timing.round_trip = ((7 * timing.round_trip) + sample) / 8;
  }
  timing.backoff = 0;
}

uint64_t retransmission_timeout(const Timing& timing) {
  const uint64_t first = timing.round_trip == 0
                             ? SECOND
                             : timing.round_trip + std::max(4 * timing.variation, LEAST_TIMEOUT);
  return std::min(first << timing.backoff, LINGER_TIME);
}

void arm_timer(ControlBlock& block, uint64_t now) {
  const Sending& send = block.send;
  Timing& timing = block.timing;
  if (timing.timer != NEVER) {
    return;
  }
  if (block.state == State::fin_wait_2) {
    timing.timer = block.is_orphan ? now + LINGER_TIME : NEVER;
  } else if (may_probe(block)) {
    const uint64_t delay =
        send.flight() <= block.full_segment() ? USUAL_ACK_DELAY : LEAST_PROBE_TIME;
    timing.timer = now + std::min((2 * timing.round_trip) + delay, retransmission_timeout(timing));
  } else if (send.acked < send.data_end() || send.acked == send.fin) {
    timing.timer = now + retransmission_timeout(timing);
  }
}

uint64_t due(const ControlBlock& block) {
  if (block.state == State::closed || block.state == State::listen) {
    return NEVER;
  }
  return std::min({block.timing.timer, block.timing.ack_at, keepalive_at(block)});
}

void run_timers(ControlBlock& block, Wire& wire) {
  Timing& timing = block.timing;
  if (due(block) > wire.now) {
    return;
  }
  block.receive.owes_ack |= timing.ack_at <= wire.now;
  if (keepalive_at(block) <= wire.now) {
    keep_alive(block, wire);
  } else if (timing.timer <= wire.now) {
    timing.timer = NEVER;
    if (block.state == State::time_wait) {
      close(block, Fault::none);
    } else if (!block.is_synchronized() && wire.now >= timing.waiting_since + HANDSHAKE_PATIENCE) {
      close(block, Fault::timed_out);
    } else if (block.state == State::fin_wait_2 || wire.now >= timing.waiting_since + PATIENCE) {
      abort(block, Fault::timed_out);
    } else {
      time_out(block, wire);
    }
  }
}

}  // namespace p4chain::endpoint
