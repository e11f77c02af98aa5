// What the editing layer sends.
#include "stream/editing_tcp.hpp"

namespace p4chain::stream {
namespace {

constexpr uint32_t LEAST_MSS = 64;

}  // namespace

void EditingTcp::finish(Turn& turn) {
  if (context_.fate != Fate::open) {
    return;
  }
  for (const unsigned side : {turn.carrier_side, 1 - turn.carrier_side}) {
    Outflow& out = outflows_[side];
    if (out.backlog() != 0 || out.has_holes()) {
      send_due(side, turn);
    }
    const Outflow& other = outflows_[1 - side];
    if (turn.must_speak[side] || other.told != other.announced) {
      send_bare(side, static_cast<int64_t>(out.sent), turn);
    }
    set_timer(side, turn.wire.now);
  }
}

void EditingTcp::send_due(unsigned side, Turn& turn) {
  Outflow& out = outflows_[side];
  for (Span repair = out.next_repair(); repair.start < repair.end && turn.budget[side] != 0;
       repair = out.next_repair()) {
    out.note_repaired(send(side, repair, turn));
  }
  uint64_t limit = out.end();
  if (!senders_[1 - side].is_seen || turn.ignores_window) {
    turn.budget[side] = out.backlog();
  } else if (out.has_shifted && scale_of(side) &&
             out.end() - out.acked > out.map.last().in - out.map.in_until(out.acked)) {
    // The sender has kept to the window, but the bytes have become more.
    limit = out.data_end() <= out.acked + out.window ? limit : out.acked + out.window;
    // A sliver can wait for the acknowledgements that are still to come (RFC 9293, 3.8.6.2.1).
    if (limit != out.end() && out.sent != out.acked && limit > out.sent) {
      limit -= (limit - out.sent) % mss_of(side);
    }
  }
  if (out.sent < limit) {
    out.note_sent(send(side, {.start = out.sent, .end = limit}, turn), turn.wire.now);
  }
  // With nobody to acknowledge them, as in a capture of one direction, they would pile up.
  if (!senders_[1 - side].is_seen && out.sent - out.acked > window_limit()) {
    const uint64_t told = out.told;
    out.acknowledge(out.sent - window_limit(), turn.wire.now);
    out.announced += out.told - told;
  }
}

uint64_t EditingTcp::send(unsigned side, Span span, Turn& turn) {
  const Outflow& out = outflows_[side];
  const uint32_t mss = mss_of(side);
  while (span.start < span.end && turn.budget[side] != 0) {
    const uint64_t data_end = std::min(span.end, out.data_end());
    const uint64_t end = data_end - span.start > mss ? span.start + mss : span.end;
    if (!send_one(side, {.start = span.start, .end = end}, turn)) {
      turn.budget[side] = 0;
      break;
    }
    turn.budget[side] -= std::min(turn.budget[side], end - span.start);
    span.start = end;
  }
  return span.start;
}

bool EditingTcp::send_one(unsigned side, Span span, Turn& turn) {
  const Outflow& out = outflows_[side];
  const Span data{.start = span.start, .end = std::min(span.end, out.data_end())};
  Control control = control_for(side, turn);
  control.seq = senders_[side].number_of(span.start);
  control.flags |= span.end != data.end ? FIN : 0;
  if (data.end == out.data_end() && (pushes_[side] || out.has_shifted)) {
    control.flags |= PUSH;
  }
  if (!reuse_carrier(side, control, data, turn)) {
    // SACK blocks would take the payload's room, so they follow by themselves.
    const bool has_sacks = std::exchange(control.sacks, {}).count != 0;
    if (!emit(side, control, turn.wire, &out.bytes, data.start - out.base(),
              static_cast<uint32_t>(data.end - data.start))) {
      return false;
    }
    if (has_sacks && turn.must_speak[side]) {
      return true;
    }
  }
  senders_[side].envelope.forget_congestion();
  note_spoken(side, turn);
  return true;
}

void EditingTcp::send_bare(unsigned side, int64_t offset, Turn& turn) {
  const Sender& sender = senders_[side];
  Control control = control_for(side, turn);
  control.seq = sender.number_of(static_cast<uint64_t>(offset));
  if (!sender.has_start) {
    const bool is_own = turn.carrier != nullptr && turn.carrier_side == side;
    control.seq = is_own ? turn.carrier->seq : senders_[1 - side].ack;
  }
  if (reuse_carrier(side, control, {}, turn) || emit(side, control, turn.wire)) {
    note_spoken(side, turn);
  }
}

// A packet that needs no more than other numbers stays what it was in all else.
bool EditingTcp::reuse_carrier(unsigned side, const Control& control, Span data, Turn& turn) {
  Segment* carrier = turn.carrier;
  const size_t size = data.end - data.start;
  if (carrier == nullptr || turn.carrier_side != side || carrier->payload().size() != size ||
      carrier->sacks != control.sacks || carrier->has_foreign_options ||
      carrier->end() - carrier->headers().network > outflows_[side].mtu) {
    return false;
  }
  const Outflow& out = outflows_[side];
  const bool is_untouched =
      size != 0 && carried_.size() == size &&
      carried_.piece(0).data() == out.bytes.piece(data.start - out.base()).data() &&
      out.bytes.piece(data.start - out.base()).size() >= size;
  for (size_t done = 0; done < size && !is_untouched;) {
    const std::string_view piece =
        out.bytes.piece(data.start - out.base() + done).substr(0, size - done);
    if (piece != carrier->payload().substr(done, piece.size())) {
      out.bytes.copy(data.start - out.base(), size, carrier->writable_payload());
      carrier->mend();
      break;
    }
    done += piece.size();
  }
  Control wanted = control;
  wanted.flags = (control.flags & ~(PUSH | ACK)) | (carrier->flags & (PUSH | ACK));
  carrier->set(wanted);
  turn.wire.keep(std::exchange(turn.carrier, nullptr)->end());
  return true;
}

Control EditingTcp::control_for(unsigned side, const Turn& turn) const {
  const Sender& other = senders_[1 - side];
  Control control{
      .ack = other.has_start ? other.number_of(outflows_[1 - side].told) : senders_[side].ack,
      .window = window_for(1 - side),
      .flags = static_cast<uint8_t>(ACK | ecn_flags_[side])};
  control.has_timestamps = uses_timestamps();
  control.timestamp = senders_[side].timestamp;
  control.echo = other.timestamp;
  if (!other.has_start && turn.carrier != nullptr && turn.carrier_side == side) {
    control.sacks = turn.carrier->sacks;
  } else if (turn.carrier_side == side && turn.mapped_sacks.count != 0 && other.early.empty()) {
    control.sacks = turn.mapped_sacks;
  } else if (uses_sack_ && !other.early.empty()) {
    other.early.each_run([&](Span run) {
      if (run.start > outflows_[1 - side].told) {
        control.sacks.add(other.number_of(run.start), other.number_of(run.end));
      }
      return control.sacks.count < Sacks::MOST;
    });
  }
  return control;
}

// The room that the receiver has after all that the sender knows to have arrived.
uint16_t EditingTcp::window_for(unsigned side) const {
  const Outflow& out = outflows_[side];
  const std::optional<unsigned> scale = scale_of(1 - side);
  if (!scale || !senders_[side].has_start) {
    return senders_[1 - side].window;
  }
  const uint64_t room = std::min(out.window, window_limit());
  const uint64_t taken = std::max(out.owned_end(), out.acked) - out.acked;
  return static_cast<uint16_t>(
      std::min<uint64_t>((room - std::min(room, taken)) >> *scale, 0xFFFF));
}

uint32_t EditingTcp::mss_of(unsigned side) const {
  const Sender& sender = senders_[side];
  const Outflow& out = outflows_[side];
  const uint32_t offered = senders_[1 - side].offer.mss;
  const uint32_t assumed = sender.envelope.flow.family == FAMILY_IPV4 ? 536 : 1220;
  const uint32_t headers = sender.envelope.ip_size() + TCP_HEADER_SIZE;
  const uint32_t most = std::min(std::max(offered != 0 ? offered : assumed, out.largest_segment),
                                 out.mtu - std::min(out.mtu, headers));
  return std::max(most, LEAST_MSS) - (uses_timestamps() ? TIMESTAMPS_SIZE : 0);
}

void EditingTcp::note_spoken(unsigned side, Turn& turn) {
  outflows_[1 - side].announced = outflows_[1 - side].told;
  turn.must_speak[side] = false;
  ecn_flags_[side] &= ECN_ECHO;
}

}  // namespace p4chain::stream
