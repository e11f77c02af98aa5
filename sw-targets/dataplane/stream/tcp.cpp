#include "stream/tcp.hpp"

namespace p4chain::stream {

Tcp::Tcp(Context& context, Stack& stack, const std::array<Flow, SIDES>& flows)
    : context_(context), stack_(stack), senders_{Sender(context.account), Sender(context.account)} {
  for (unsigned side = 0; side < SIDES; ++side) {
    senders_[side].envelope.flow = flows[side];
  }
}

Drop Tcp::receive(unsigned side, Segment& segment, Wire& wire) {
  // Its bytes would stay the first to have come, and later leave with a right checksum.
  if (context_.limits.checks_sums && !segment.has_right_checksum()) {
    return Drop::stream_checksum;
  }
  Sender& sender = senders_[side];
  if (!sender.is_seen) {
    learn(side, segment);
    stack_.run(side, {});
    if (context_.fate != Fate::open) {
      sender.start = sender.has_start ? sender.start : segment.seq;
      return Drop::none;
    }
  }
  if ((segment.flags & (SYN | RST)) == SYN) [[unlikely]] {
    take_syn(side, segment, wire);
    return Drop::none;
  }
  if (context_.needs_handshake && !segment.payload().empty() && !scale_of(side)) [[unlikely]] {
    return Drop::stream_window;
  }
  if (!sender.has_start && (!segment.payload().empty() || (segment.flags & FIN) != 0)) {
    sender.has_start = true;
    sender.start = segment.seq;
  }
  return take(side, segment, wire);
}

// Data on a SYN is cut off. Its sender sends it again, as when a server does not do Fast Open.
void Tcp::take_syn(unsigned side, Segment& segment, Wire& wire) {
  Sender& sender = senders_[side];
  const bool is_unanswered = !senders_[1 - side].is_seen && sender.early.highest() == 0;
  if (!sender.has_start || (sender.has_syn && is_unanswered)) {
    sender.has_start = sender.has_syn = true;
    sender.start = segment.seq + 1;
    sender.offer = segment.offer;
    sender.has_timestamps = false;
    learn(side, segment);
  } else if (segment.seq + 1 != sender.start && (segment.flags & ACK) == 0) {
    rival_ = {.side = side,
              .start = segment.seq + 1,
              .offer = segment.offer,
              .has_timestamps = segment.has_timestamps,
              .timestamp = segment.timestamp};
  }
  segment.cut_all_payload();
  on_syn(side, segment, wire);
  wire.keep(segment.end());
}

bool Tcp::is_superseded_by(unsigned side, const Segment& segment) const {
  return rival_ && rival_->side != side && (segment.flags & (SYN | ACK | RST)) == (SYN | ACK) &&
         segment.ack == rival_->start;
}

void Tcp::succeed(const Tcp& earlier, unsigned side) {
  Sender& sender = senders_[1 - side];
  const Syn syn = earlier.rival_.value_or(Syn{});
  sender.envelope = earlier.senders_[1 - side].envelope;
  sender.is_seen = sender.has_start = sender.has_syn = true;
  sender.start = syn.start;
  sender.offer = syn.offer;
  sender.has_timestamps = syn.has_timestamps;
  sender.timestamp = syn.timestamp;
}

void Tcp::learn(unsigned side, const Segment& segment) {
  Sender& sender = senders_[side];
  sender.envelope.learn(segment);
  if (Sender& other = senders_[1 - side]; !other.is_seen) [[unlikely]] {
    other.envelope.mirror(sender.envelope);
    other.timestamp = segment.echo;
    other.window = segment.window;
  }
  if (segment.has_timestamps &&
      (!sender.has_timestamps || static_cast<int32_t>(segment.timestamp - sender.timestamp) > 0)) {
    sender.has_timestamps = true;
    sender.timestamp = segment.timestamp;
  }
  sender.ack = (segment.flags & ACK) != 0 ? segment.ack : sender.ack;
  sender.window = segment.window;
  sender.is_seen = true;
}

std::string_view Tcp::note_fin(Sender& sender, const Segment& segment, int64_t at) {
  const std::string_view payload = segment.payload();
  const int64_t end = at + static_cast<int64_t>(payload.size());
  if ((segment.flags & FIN) != 0 && sender.fin == NEVER &&
      std::cmp_greater_equal(end, sender.early.highest())) {
    sender.fin = static_cast<uint64_t>(end);
  }
  if (std::cmp_less_equal(end, sender.fin)) {
    return payload;
  }
  return payload.substr(0, std::max<int64_t>(static_cast<int64_t>(sender.fin) - at, 0));
}

std::optional<unsigned> Tcp::scale_of(unsigned side) const {
  if (!senders_[0].has_syn || !senders_[1].has_syn) {
    return std::nullopt;
  }
  return std::min(senders_[0].offer.scale, senders_[1].offer.scale) < 0
             ? 0
             : senders_[side].offer.scale;
}

uint64_t Tcp::window_limit() const { return context_.limits.session_bytes / 4; }

uint16_t Tcp::window_within_limit(unsigned side, uint16_t window) const {
  const std::optional<unsigned> scale = scale_of(side);
  return scale ? static_cast<uint16_t>(std::min<uint64_t>(window, window_limit() >> *scale))
               : window;
}

bool Tcp::uses_timestamps() const {
  return std::ranges::all_of(
      senders_, [](const Sender& sender) { return sender.has_timestamps || !sender.is_seen; });
}

bool Tcp::emit(unsigned side, const Control& control, Wire& wire, const Rope* bytes, size_t at,
               uint32_t count) {
  return emit_segment(senders_[side].envelope, control, wire, side,
                      {.bytes = bytes, .at = at, .count = count});
}

// An end takes a reset only at the very byte that it waits for (RFC 5961).
void Tcp::abort(Wire& wire) {
  for (unsigned side = 0; side < SIDES; ++side) {
    const Sender& sender = senders_[side];
    const Sender& other = senders_[1 - side];
    const Span expected = expected_by_receiver(side);
    Control control{.seq = sender.has_start ? sender.number_of(expected.end) : other.ack,
                    .ack = other.number_of(other.early.next),
                    .flags = RST | ACK};
    emit(side, control, wire);
    if (sender.has_start && expected.start != expected.end) {
      control.seq = sender.number_of(expected.start);
      emit(side, control, wire);
    }
  }
}

}  // namespace p4chain::stream
