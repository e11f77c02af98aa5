#include "stream/editing_tcp.hpp"

namespace p4chain::stream {
namespace {

constexpr uint64_t WINDOW_SLACK = 1 << 16;
constexpr uint32_t FIRST_BURST = 10;  // segments
constexpr uint32_t LONGEST_BURST = 64;
constexpr uint32_t LEAST_MTU = 552;

}  // namespace

// An end that used other options, such as Multipath TCP, could get bytes past the functions.
void EditingTcp::on_syn(unsigned side, Segment& segment, Wire& wire) {
  if (segment.has_foreign_options) {
    segment.blank_foreign_options();
  }
  Outflow& other = outflows_[1 - side];
  if (other.end() == 0 && senders_[side].start == segment.seq + 1) {
    other.window = other.largest_window = segment.window;
    if (const uint64_t asked = std::exchange(syn_times_[1 - side], 0); asked != 0) {
      other.note_round_trip(wire.now - std::min(wire.now, asked));
    }
    syn_times_[side] = wire.now;
  }
  uses_sack_ = senders_[0].offer.allows_sack && senders_[1].offer.allows_sack;
}

Drop EditingTcp::take(unsigned side, Segment& segment, Wire& wire) {
  Sender& sender = senders_[side];
  if ((segment.flags & RST) != 0) [[unlikely]] {
    take_reset(side, segment, wire);
    return Drop::none;
  }
  const int64_t at = sender.has_start ? sender.offset_of(segment.seq, sender.early.next) : 0;
  const int64_t ahead = at - static_cast<int64_t>(sender.early.next);
  const uint64_t reach = scale_of(side) ? outflows_[side].largest_window + WINDOW_SLACK : NEVER;
  if (std::cmp_greater(ahead, std::min(reach, window_limit())) ||
      std::cmp_greater(-ahead, 2 * window_limit())) [[unlikely]] {
    return Drop::stream_window;
  }
  Turn turn{.wire = wire, .carrier = &segment, .carrier_side = side};
  const bool has_data = !segment.payload().empty() || (segment.flags & FIN) != 0;
  turn.must_speak[side] = !has_data || segment.window != sender.window;
  ecn_flags_[side] =
      (ecn_flags_[side] & WINDOW_REDUCED) | (segment.flags & (ECN_ECHO | WINDOW_REDUCED));
  if ((segment.flags & ACK) != 0 && senders_[1 - side].has_start) {
    take_ack(1 - side, segment, turn);
  }
  learn(side, segment);
  if (has_data) {
    take_data(side, segment, at, turn);
  } else if (sender.has_start && std::cmp_less(at, outflows_[side].told)) {
    take_again(side, {}, turn);
  }
  if (senders_[1 - side].early.is_ready()) [[unlikely]] {
    deliver(1 - side, turn);
  }
  finish(turn);
  carried_.clear();
  return Drop::none;
}

void EditingTcp::take_reset(unsigned side, Segment& segment, Wire& wire) {
  const Sender& sender = senders_[side];
  const Outflow& out = outflows_[side];
  Control control = static_cast<Control&>(segment);
  segment.cut_all_payload();
  if (sender.has_start) {
    const uint64_t next = out.map.last().in;
    const int64_t at = sender.offset_of(segment.seq, next);
    // An end that has gone answers with the number that it was last told.
    is_reset = std::cmp_equal(at, next) || std::cmp_equal(at, out.announced);
    control.seq = sender.number_of(is_reset ? out.sent : out.sent + 1);
    if (is_reset && out.acked != out.sent) {
      emit(side, {.seq = sender.number_of(out.acked), .flags = RST}, wire);
    }
  }
  if ((segment.flags & ACK) != 0 && outflows_[1 - side].has_shifted) {
    control.ack = senders_[1 - side].number_of(outflows_[1 - side].told);
  }
  segment.set(control);
  wire.keep(segment.end());
}

void EditingTcp::take_ack(unsigned side, const Segment& segment, Turn& turn) {
  Outflow& out = outflows_[side];
  const int64_t offset = senders_[side].offset_of(segment.ack, out.acked);
  if (std::cmp_less(offset, out.acked) || std::cmp_greater(offset, out.sent + window_limit())) {
    return;
  }
  if (std::cmp_greater(offset, out.sent) && context_.is_replay) [[unlikely]] {
    skip_gap(side, offset, turn);
  }
  const bool has_same_window = segment.window == senders_[1 - side].window;
  const uint32_t mss = mss_of(side);
  take_window(side, segment.window);
  if (syn_times_[side] != 0) [[unlikely]] {
    out.note_round_trip(turn.wire.now -
                        std::min(turn.wire.now, std::exchange(syn_times_[side], 0)));
  }
  const uint64_t arrived = out.acknowledge(std::min<uint64_t>(offset, out.sent), turn.wire.now);
  turn.budget[side] = arrived;
  if (segment.sacks.count != 0) {
    take_sacks(side, segment, turn);
  } else if (arrived == 0 && out.acked != out.sent && has_same_window &&
             segment.payload().empty()) {
    out.note_duplicate(mss);
    turn.budget[side] = mss;
  }
  // Slow start, and in a loss one segment for each that has left the network.
  turn.budget[side] = std::min<uint64_t>(turn.budget[side] * (out.has_holes() ? 1 : 2),
                                         uint64_t{LONGEST_BURST} * mss);
  if (out.acked == out.sent) {
    turn.budget[side] = std::max<uint64_t>(turn.budget[side], uint64_t{FIRST_BURST} * mss);
  }
  // An end that a function has cut off may be gone. Without SACK, a repeat would mean a loss.
  const bool is_mute = stack_.is_closed() || (arrived != 0 && has_same_window && !uses_sack_);
  if (out.told == out.announced && is_mute) {
    turn.must_speak[1 - side] = false;
  }
}

// A captured receiver has had bytes that the capture lacks. It counts as the sender does.
void EditingTcp::skip_gap(unsigned side, uint64_t acked, Turn& turn) {
  Reassembly& early = senders_[side].early;
  Outflow& out = outflows_[side];
  if (early.empty() || early.is_ready() || acked <= early.next || out.backlog() != 0 ||
      out.has_fin) {
    return;
  }
  const uint64_t before = early.next;
  early.skip_towards(acked);
  out.acknowledge(out.end(), turn.wire.now);
  out.map.add({.in = early.next, .out = out.end() + (early.next - before)});
  out.acked = out.sent = out.end();
  out.told = early.next;
}

void EditingTcp::take_sacks(unsigned side, const Segment& segment, Turn& turn) {
  const Sender& sender = senders_[side];
  Outflow& out = outflows_[side];
  uses_sack_ = true;
  for (size_t n = 0; n < segment.sacks.count; ++n) {
    const int64_t start = sender.offset_of(segment.sacks.edges[2 * n], out.acked);
    const int64_t end = sender.offset_of(segment.sacks.edges[(2 * n) + 1], out.acked);
    if (start < 0 || start >= end || std::cmp_greater(end, out.sent)) {
      continue;
    }
    Span block{.start = static_cast<uint64_t>(start), .end = static_cast<uint64_t>(end)};
    const bool is_duplicate = block.end <= out.acked;
    turn.budget[side] += out.note_sack(block, mss_of(side));
    if (out.has_shifted) {
      block = {.start = out.map.in_from(block.start), .end = out.map.in_until(block.end)};
    }
    if (is_duplicate ? !out.has_shifted : out.told < block.start && block.start < block.end) {
      turn.mapped_sacks.add(sender.number_of(block.start), sender.number_of(block.end));
      turn.must_speak[1 - side] = true;
    }
  }
}

void EditingTcp::take_data(unsigned side, const Segment& segment, int64_t at, Turn& turn) {
  Sender& sender = senders_[side];
  Reassembly& early = sender.early;
  Outflow& out = outflows_[side];
  const std::string_view payload = note_fin(sender, segment, at);
  const int64_t end = at + static_cast<int64_t>(payload.size()) + (segment.flags & FIN);
  out.largest_segment =
      std::max(out.largest_segment, static_cast<uint32_t>(payload.size()) + segment.option_size());
  pushes_[side] = (segment.flags & PUSH) != 0;
  if (std::cmp_equal(at, early.next) && early.empty() && out.backlog() == 0 && !sender.has_ended &&
      payload.size() <= MOST_PER_RUN) [[likely]] {
    stack_.input().append(context_.account, payload);
    early.next += payload.size();
    carried_.share(stack_.input(), 0, payload.size());
    out.bytes.expect_drop();
    deliver(side, turn);
    return;
  }
  const uint64_t known = out.map.last().in;
  const bool had_gap = !early.empty() && !early.is_ready();
  // First, since the segment may then go on with other bytes in it.
  const size_t before_start = std::min<size_t>(payload.size(), std::max<int64_t>(-at, 0));
  early.add(std::max<int64_t>(at, 0), payload.substr(before_start));
  if (std::cmp_less(at, known)) {
    take_again(side,
               {.start = static_cast<uint64_t>(std::max<int64_t>(at, 0)),
                .end = std::min<uint64_t>(std::max<int64_t>(end, 0), known)},
               turn);
  }
  deliver(side, turn);
  // The receiver does not see the gap, so the sender must hear of it from us. All that lies before
  // what we report becomes ours, or the sender would take bytes under way for lost.
  if (had_gap || std::cmp_greater(at, early.next)) {
    own(side);
    turn.must_speak[1 - side] = true;
  }
}

// The bytes that came of this input the first time go again.
void EditingTcp::take_again(unsigned side, Span span, Turn& turn) {
  Outflow& out = outflows_[side];
  bool has_sent = false;
  if (span.end > out.told) {
    Span rest{.start = out.map.out_from(std::max(span.start, out.told)),
              .end = out.map.out_until(span.end)};
    turn.budget[side] = std::max<uint64_t>(
        turn.budget[side], (span.end - span.start) + (uint64_t{FIRST_BURST} * mss_of(side)));
    for (Span hole = out.first_hole(rest); hole.start < hole.end; hole = out.first_hole(rest)) {
      rest.start = send(side, hole, turn) == hole.end ? hole.end : rest.end;
      has_sent = true;
    }
    out.note_repaired(0);
  }
  if (has_sent) {
    return;
  }
  // A receiver that has had the FIN may be gone.
  if (stack_.is_closed() || out.acked < out.owned_end() ||
      (out.has_fin && out.acked == out.end())) {
    turn.must_speak[1 - side] = true;
  } else {
    // Like a keep-alive, this makes the receiver tell where it stands.
    send_bare(side, static_cast<int64_t>(out.acked) - 1, turn);
  }
}

void EditingTcp::deliver(unsigned side, Turn& turn) {
  Sender& sender = senders_[side];
  Rope& input = stack_.input();
  const bool is_heard = senders_[1 - side].is_seen && !turn.ignores_window;
  do {
    if (input.empty() && (outflows_[side].backlog() <= window_limit() / 4 || !is_heard)) {
      sender.early.take(input, MOST_PER_RUN);
    }
    const bool ends = sender.early.next >= sender.fin && !std::exchange(sender.has_ended, true);
    if (input.empty() && !ends) {
      return;
    }
    run_functions(side, {.is_ended = ends}, turn);
  } while (context_.fate == Fate::open && sender.early.is_ready());
}

void EditingTcp::run_functions(unsigned side, Cue cue, Turn& turn) {
  stack_.run(side, cue);
  if (context_.fate != Fate::open) {
    return;
  }
  for (const unsigned each : {side, 1 - side}) {
    Sender& sender = senders_[each];
    Outflow& out = outflows_[each];
    Rope& output = stack_.output(each);
    const bool ends = stack_.has_ended(each) && !out.has_fin;
    if (each != side && output.empty() && !ends) [[likely]] {
      break;
    }
    if (!std::exchange(sender.has_start, true)) {
      sender.start = senders_[1 - each].ack;
    }
    if (out.has_fin) {
      output.clear();
    }
    const OffsetMap::Point before = out.map.last();
    const OffsetMap::Point after{.in = sender.early.next + (sender.has_ended ? 1 : 0),
                                 .out = before.out + output.size() + (ends ? 1 : 0)};
    const uint64_t taken = after.in - before.in;
    const uint64_t made = after.out - before.out;
    out.bytes.take(output);
    out.has_fin |= ends;
    out.has_shifted |= after.in != after.out;
    if (taken + made != 0) {
      out.map.add(after);
    }
    const uint64_t mss = mss_of(each);
    const uint64_t burst = std::max(FIRST_BURST * mss, turn.budget[each] + (2 * taken));
    turn.budget[each] = std::min(burst, LONGEST_BURST * mss);
    // Nothing would bring an answer to held bytes, and one segment cannot stand for many.
    if (made == 0 || made > taken + (2 * mss)) {
      own(each);
      out.told = out.acked == after.out ? after.in : out.told;
    }
    out.idle_at =
        stack_.is_holding(each) && !cue.is_idle ? turn.wire.now + context_.limits.idle_time : NEVER;
  }
}

// Never its FIN: the sender could then forget the connection while we still need it.
void EditingTcp::own(unsigned side) {
  outflows_[side].told = std::max(outflows_[side].told, senders_[side].early.next);
}

void EditingTcp::tick(Wire& wire, bool is_final) {
  Turn turn{.wire = wire, .ignores_window = is_final};
  for (unsigned side = 0; side < SIDES && context_.fate == Fate::open; ++side) {
    Outflow& out = outflows_[side];
    if (is_final) {
      deliver(side, turn);
    }
    if (out.idle_at <= wire.now || (is_final && out.idle_at != NEVER)) {
      // A sender that waits for room, or whose bytes were lost, has more to say.
      const bool is_kept_waiting =
          senders_[1 - side].is_seen && (out.acked != out.end() || window_for(side) == 0);
      if (is_final || (senders_[side].early.empty() && !is_kept_waiting)) {
        run_functions(side, {.is_idle = true}, turn);
      } else {
        out.idle_at = wire.now + context_.limits.idle_time;
      }
    }
    if (out.due <= wire.now && !is_final) {
      time_out(side, turn);
    }
  }
  finish(turn);
}

void EditingTcp::time_out(unsigned side, Turn& turn) {
  Outflow& out = outflows_[side];
  turn.budget[side] = mss_of(side);
  if (!out.note_timeout()) {
    context_.fate = Fate::reset;
  } else if (const Span repair = out.next_repair(); repair.start == repair.end) {
    send_bare(side, static_cast<int64_t>(out.acked) - 1, turn);
  }
}

uint32_t EditingTcp::take_error(unsigned side, uint32_t seq, uint32_t mtu, Wire& wire) {
  const Sender& sender = senders_[side];
  Outflow& out = outflows_[side];
  const int64_t offset = sender.offset_of(seq, out.acked);
  if (!sender.has_start || std::cmp_less(offset, out.acked) || std::cmp_greater(offset, out.sent)) {
    return seq;
  }
  if (mtu != 0 && std::max(mtu, LEAST_MTU) < out.mtu) {
    set_mtu(side, std::max(mtu, LEAST_MTU));
    own(side);
    out.note_all_lost();
    Turn turn{.wire = wire};
    turn.budget[side] = uint64_t{FIRST_BURST} * mss_of(side);
    finish(turn);
  }
  return sender.number_of(std::max(out.told, out.map.in_until(static_cast<uint64_t>(offset))));
}

void EditingTcp::set_mtu(unsigned side, uint32_t mtu) {
  outflows_[side].mtu = std::min(outflows_[side].mtu, mtu);
}

uint64_t EditingTcp::due() const {
  return std::min({outflows_[0].due, outflows_[0].idle_at, outflows_[1].due, outflows_[1].idle_at});
}

Span EditingTcp::expected_by_receiver(unsigned side) const {
  const Outflow& out = outflows_[side];
  return {.start = out.acked, .end = out.sent};
}

bool EditingTcp::can_step_aside() const {
  return std::ranges::all_of(std::array{0, 1}, [this](int side) {
    const Outflow& out = outflows_[side];
    return !out.has_shifted && out.told <= out.acked && out.backlog() == 0 &&
           senders_[side].early.empty();
  });
}

}  // namespace p4chain::stream
