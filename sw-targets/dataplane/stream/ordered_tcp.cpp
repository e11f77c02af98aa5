#include "stream/ordered_tcp.hpp"

namespace p4chain::stream {

Drop OrderedTcp::take(unsigned side, Segment& segment, Wire& wire) {
  Sender& sender = senders_[side];
  Reassembly& early = sender.early;
  const int64_t at = sender.has_start ? sender.offset_of(segment.seq, early.next) : 0;
  const size_t size = segment.payload().size();
  if ((segment.flags & RST) != 0) [[unlikely]] {
    is_reset = sender.has_start && std::cmp_equal(at, early.next + (sender.has_ended ? 1 : 0));
    segment.cut_all_payload();
    wire.keep(segment.end());
    return Drop::none;
  }
  if (std::cmp_greater(at + static_cast<int64_t>(size), early.next + window_limit())) [[unlikely]] {
    // With no acknowledgements to go by, nothing else tells that a gap will stay.
    if (senders_[1 - side].is_seen) {
      return Drop::stream_window;
    }
    skip_to(side, static_cast<uint64_t>(at));
  }
  learn(side, segment);
  if ((segment.flags & ACK) != 0 && senders_[1 - side].has_start) {
    take_ack(1 - side, segment.ack);
  }
  if (std::cmp_equal(at, early.next) && early.empty() && sender.fin == NEVER) [[likely]] {
    stack_.input().append(context_.account, note_fin(sender, segment, at));
    early.next += size;
  } else if (sender.has_start) {
    take_unusual(side, segment, at);
  }
  deliver(side);
  if (const uint16_t window = window_within_limit(side, segment.window); window != segment.window) {
    segment.set_window(window);
  }
  if (context_.fate == Fate::open) {
    wire.keep(segment.end());
  }
  return Drop::none;
}

void OrderedTcp::take_unusual(unsigned side, Segment& segment, int64_t at) {
  Sender& sender = senders_[side];
  const Rope& unacked = unacked_[side];
  const auto size = static_cast<int64_t>(segment.payload().size());
  const auto kept = static_cast<int64_t>(note_fin(sender, segment, at).size());
  const auto oldest = static_cast<int64_t>(sender.early.next - unacked.size());
  // Bytes from just before a connection was picked up may have been lost, and must get through.
  const bool is_earlier = !sender.has_syn && at + size <= 0 && std::cmp_less(-at, window_limit());
  if (size == 0 || is_earlier) {
    return;
  }
  const int64_t front = std::clamp<int64_t>(oldest - at, 0, kept);
  if (front == kept) {
    // What is left is like a keep-alive, which makes the receiver tell where it stands.
    segment.cut_all_payload();
    if (Control bare = static_cast<Control&>(segment); (bare.flags & FIN) != 0) {
      bare.seq += static_cast<uint32_t>(size);
      segment.set(bare);
    }
    return;
  }
  if (front != 0 || kept != size) {
    segment.cut_payload(static_cast<uint32_t>(front), static_cast<uint32_t>(size - kept));
  }
  const auto start = static_cast<uint64_t>(at + front);
  const std::string given(segment.payload());
  sender.early.add(start, given);
  if (start < sender.early.next) {
    unacked.copy(start - oldest, std::min<size_t>(given.size(), sender.early.next - start),
                 segment.writable_payload());
  }
  if (!sender.early.overlay(start, given.size(), segment.writable_payload())) {
    segment.cut_all_payload();
  } else if (segment.payload() != given) {
    segment.mend();
  }
}

void OrderedTcp::take_ack(unsigned side, uint32_t number) {
  const Reassembly& early = senders_[side].early;
  const int64_t acked = senders_[side].offset_of(number, early.next);
  // The receiver has bytes that did not come this way, or that a capture lacks.
  if (std::cmp_greater(acked, early.next) && std::cmp_less_equal(acked, early.highest() + 1)) {
    skip_to(side, std::min<uint64_t>(acked, early.highest()));
  }
  Rope& unacked = unacked_[side];
  const int64_t beyond = static_cast<int64_t>(early.next) - acked;
  if (beyond >= -1 && std::cmp_less(beyond, unacked.size())) {
    unacked.drop(unacked.size() - std::max<int64_t>(beyond, 0));
  }
}

void OrderedTcp::skip_to(unsigned side, uint64_t offset) {
  Reassembly& early = senders_[side].early;
  while (early.next < offset && context_.fate == Fate::open) {
    unacked_[side].clear();
    early.skip_towards(offset);
    deliver(side);
  }
}

void OrderedTcp::deliver(unsigned side) {
  Sender& sender = senders_[side];
  Rope& unacked = unacked_[side];
  Rope& input = stack_.input();
  sender.early.take(input, SIZE_MAX);
  const bool ends = sender.early.next >= sender.fin && !std::exchange(sender.has_ended, true);
  if (input.empty() && !ends) {
    return;
  }
  unacked.share(input, 0, input.size());
  unacked.expect_drop();
  // No sender has more than a window under way.
  unacked.drop(unacked.size() - std::min<size_t>(unacked.size(), window_limit()));
  stack_.run(side, {.is_ended = ends});
  stack_.output(side).clear();
}

Span OrderedTcp::expected_by_receiver(unsigned side) const {
  const uint64_t next = senders_[side].early.next;
  return {.start = next - unacked_[side].size(), .end = next};
}

}  // namespace p4chain::stream
