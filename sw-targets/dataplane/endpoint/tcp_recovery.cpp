// What acknowledgements tell of loss and congestion: RFC 6675 with SACK, and RFC 6582 without.
#include "endpoint/tcp.hpp"

namespace p4chain::endpoint {
namespace {

constexpr uint32_t DUPLICATES_FOR_LOSS = 3;

bool is_recovering(const ControlBlock& block) { return block.send.acked < block.recovery.until; }

void measure(ControlBlock& block, const Arrival& arrival) {
  Timing& timing = block.timing;
  const uint64_t now = arrival.wire.now;
  if (timing.timed_at != NEVER && std::cmp_greater_equal(arrival.acked, timing.timed_offset)) {
    note_round_trip(timing, now - std::min(now, std::exchange(timing.timed_at, NEVER)));
  } else if (timing.timed_at == NEVER && block.uses_timestamps && arrival.segment.has_timestamps) {
    // Only the echo can tell which copy of a segment has arrived.
    if (const uint64_t age = (block.clock(now) - arrival.segment.echo) * MILLISECOND;
        age < LINGER_TIME) {
      note_round_trip(timing, age);
    }
  }
}

void advance(ControlBlock& block, const Arrival& arrival) {
  Sending& send = block.send;
  Recovery& recovery = block.recovery;
  Congestion& congestion = *block.congestion;
  const auto acked = static_cast<uint64_t>(arrival.acked);
  const uint64_t bytes = std::min(acked, send.data_end()) - std::min(send.base(), send.data_end());
  const bool may_grow = (!is_recovering(block) || recovery.is_after_timeout) &&
                        send.acked >= recovery.marks_until &&
                        2 * send.flight() >= congestion.window;
  measure(block, arrival);
  send.bytes.drop(bytes);
  send.acked = acked;
  recovery.sacked.acknowledge(acked);
  recovery.has_probed = false;
  const auto segments = static_cast<uint32_t>(bytes / block.full_segment());
  recovery.duplicates -=
      is_recovering(block) ? std::min(recovery.duplicates, segments) : recovery.duplicates;
  block.timing.timer = NEVER;
  block.timing.waiting_since = arrival.wire.now;
  if (bytes == 0) {
    return;
  }
  const Progress progress{.bytes = bytes,
                          .acked = acked,
                          .sent = send.next,
                          .now = arrival.wire.now,
                          .round_trip = block.timing.round_trip,
                          .is_marked = (arrival.flags & stream::ECN_ECHO) != 0};
  congestion.observe(progress);
  if (may_grow && !(block.uses_ecn && progress.is_marked)) {
    congestion.grow(progress);
  }
}

// These two give the offset before which all that has not arrived is lost.
uint64_t loss_by_sacks(ControlBlock& block, const Arrival& arrival) {
  const Sending& send = block.send;
  Recovery& recovery = block.recovery;
  const stream::Sacks& sacks = arrival.segment.sacks;
  const auto offset = [&](size_t edge) {
    return send.acked + (sacks.edges[edge] - arrival.segment.ack);
  };
  for (size_t next = 0; next < sacks.count; ++next) {
    Span got{.start = offset(2 * next), .end = offset((2 * next) + 1)};
    if (got.start > send.acked && got.start < got.end && got.end <= send.next) {
      recovery.sacked.add(got);
    }
  }
  const uint64_t highest = recovery.sacked.highest();
  // Bytes that left after the repairs have arrived, and those have not.
  if (highest > recovery.repaired_before + block.full_segment()) {
    recovery.repaired = send.acked;
  }
  // No more will follow to tell (RFC 5827).
  const bool is_last = highest == send.next && send.next >= std::min(send.data_end(), send.edge);
  return is_last ? highest
                 : recovery.sacked.overtaken_by((DUPLICATES_FOR_LOSS - 1) * block.full_segment());
}

uint64_t loss_by_duplicates(ControlBlock& block, const Arrival& arrival, bool has_advanced) {
  const Sending& send = block.send;
  Recovery& recovery = block.recovery;
  const bool is_duplicate =
      !has_advanced && send.flight() != 0 && arrival.segment.payload().empty() &&
      (arrival.flags & FIN) == 0 &&
      send.acked + (uint64_t{arrival.segment.window} << send.scale) == send.edge;
  if (is_duplicate && uint64_t{recovery.duplicates} * block.full_segment() < send.flight()) {
    ++recovery.duplicates;
  }
  const bool is_lost =
      is_recovering(block) ? has_advanced : recovery.duplicates >= DUPLICATES_FOR_LOSS;
  recovery.is_urgent |= is_lost && !recovery.is_after_timeout;
  return is_lost ? std::min(send.acked + block.full_segment(), send.next) : 0;
}

}  // namespace

void take_acknowledgement(ControlBlock& block, const Arrival& arrival) {
  Sending& send = block.send;
  Recovery& recovery = block.recovery;
  const bool has_advanced = std::cmp_greater(arrival.acked, send.acked);
  if (has_advanced) {
    advance(block, arrival);
  }
  const uint64_t lost = block.uses_sack ? loss_by_sacks(block, arrival)
                                        : loss_by_duplicates(block, arrival, has_advanced);
  recovery.lost_before = std::max(recovery.lost_before, lost);
  const bool has_reduced = send.acked < recovery.marks_until;
  if (lost > send.acked && !is_recovering(block)) {
    if (!has_reduced) {
      block.congestion->on_loss(send.flight());
    }
    recovery.until = send.next;
    recovery.is_after_timeout = false;
    recovery.is_urgent = send.owes_reduced = true;
  } else if (block.uses_ecn && (arrival.flags & (stream::ECN_ECHO | SYN)) == stream::ECN_ECHO &&
             !has_reduced && !is_recovering(block)) {
    block.congestion->on_mark(block.congestion->window);
    recovery.marks_until = send.next + 1;
    send.owes_reduced = true;
  }
}

void assume_all_lost(ControlBlock& block) {
  Recovery& recovery = block.recovery;
  recovery.sacked.clear();  // the receiver may have let go of them (RFC 2018)
  recovery.lost_before = recovery.until = block.send.next;
  recovery.repaired = block.send.acked;
  recovery.duplicates = 0;
  recovery.is_after_timeout = true;
}

uint64_t pipe_of(const ControlBlock& block) {
  const Sending& send = block.send;
  const Recovery& recovery = block.recovery;
  const auto missing = [&](Span span) {
    return span.start < span.end ? span.end - span.start - recovery.sacked.bytes_in(span) : 0;
  };
  const uint64_t sent = missing({.start = send.acked, .end = send.next});
  const uint64_t gone =
      missing({.start = std::max(send.acked, recovery.repaired), .end = recovery.lost_before}) +
      (uint64_t{recovery.duplicates} * block.full_segment());
  return sent - std::min(sent, gone);
}

Span next_repair(const ControlBlock& block) {
  const Recovery& recovery = block.recovery;
  return recovery.sacked.first_hole(
      {.start = std::max(block.send.acked, recovery.repaired), .end = recovery.lost_before});
}

}  // namespace p4chain::endpoint
