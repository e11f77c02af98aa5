// The short way through each layer. Every test comes before the first change, but for that of the
// functions, whose work the stack keeps for the long way.
#include "stream/editing_tcp.hpp"
#include "stream/ordered_tcp.hpp"
#include "stream/stage.hpp"

namespace p4chain::stream {

bool SteadySegment::read(uint8_t* whole, bool is_ipv6) {
  frame = whole;
  tcp = frame + (is_ipv6 ? AFTER_IPV6 : AFTER_IPV4);
  const uint8_t* end = is_ipv6 ? tcp + load<2>(frame + ETHERNET_SIZE + 4)
                               : frame + ETHERNET_SIZE + load<2>(frame + ETHERNET_SIZE + 2);
  payload = tcp + ((tcp[12] >> 4U) * size_t{4});
  size = static_cast<uint32_t>(end - payload);
  seq = static_cast<uint32_t>(load<4>(tcp + 4));
  ack = static_cast<uint32_t>(load<4>(tcp + 8));
  window = static_cast<uint16_t>(load<2>(tcp + 14));
  has_timestamps =
      option_size() == TIMESTAMPS_SIZE && load<4>(tcp + TCP_HEADER_SIZE) == TIMESTAMPS_HEAD;
  timestamp = has_timestamps ? static_cast<uint32_t>(load<4>(tcp + TCP_HEADER_SIZE + 4)) : 0;
  return (tcp[13] & ~PUSH) == ACK && (has_timestamps || option_size() == 0);
}

bool SteadySegment::follows(const SteadySegment& earlier) const {
  return seq == earlier.seq + earlier.size && size != 0 && size <= earlier.size &&
         ack == earlier.ack && window == earlier.window &&
         has_timestamps == earlier.has_timestamps && timestamp == earlier.timestamp;
}

uint32_t SteadySegment::option_size() const {
  return static_cast<uint32_t>(payload - tcp) - TCP_HEADER_SIZE;
}

void SteadySegment::set(uint32_t new_seq, uint32_t new_ack, uint16_t new_window) const {
  if (new_seq != seq || new_ack != ack || new_window != window) {
    store<4>(tcp + 4, new_seq);
    store<4>(tcp + 8, new_ack);
    store<2>(tcp + 14, new_window);
    adjust_checksum(tcp + 16,
                    gain(uint64_t{seq} + ack + window, uint64_t{new_seq} + new_ack + new_window));
  }
}

bool SteadySegment::has_right_checksum(uint64_t payload_sum) const {
  // The addresses stand just before the TCP header.
  const uint64_t addresses =
      tcp == frame + AFTER_IPV4 ? word_sum<8>(tcp - 8) : word_sum<32>(tcp - 32);
  const uint64_t header = has_timestamps ? word_sum<TCP_HEADER_SIZE + TIMESTAMPS_SIZE>(tcp)
                                         : word_sum<TCP_HEADER_SIZE>(tcp);
  return is_checksum_right(addresses + TCP + (payload - tcp) + size, header + payload_sum,
                           tcp + 16);
}

SteadyOutcome Stage::take_steady(unsigned side, std::span<uint8_t* const> frames, bool is_ipv6,
                                 uint64_t now) {
  std::array<SteadySegment, LONGEST_TRAIN> segments;
  if (!tcp_ || !segments[0].read(frames[0], is_ipv6)) {
    return {};
  }
  const uint32_t step = segments[0].size;
  uint32_t size = step;
  size_t count = 1;
  if (stack_.is_skimming(side)) {
    while (count < frames.size() && size == count * step && size + step <= Rope::LARGEST_USUAL &&
           segments[count].read(frames[count], is_ipv6) &&
           segments[count].follows(segments[count - 1])) {
      size += segments[count++].size;
    }
  }
  const SteadyOutcome outcome = tcp_->take_steady(side, {{segments.data(), count}, size}, now);
  return outcome.passed != 0 || count == 1
             ? outcome
             : tcp_->take_steady(side, {{segments.data(), 1}, step}, now);
}

bool Tcp::is_expected(unsigned side, const SteadySegment& segment) const {
  const auto is_settled = [&](const Sender& each) {
    return each.has_syn && each.fin == NEVER && each.early.empty() &&
           each.has_timestamps == segment.has_timestamps;
  };
  const Sender& sender = senders_[side];
  return is_settled(senders_[0]) && is_settled(senders_[1]) &&
         segment.seq == sender.number_of(sender.early.next) &&
         (!segment.has_timestamps ||
          static_cast<int32_t>(segment.timestamp - sender.timestamp) >= 0);
}

bool Tcp::pass_bytes(unsigned side, const Train& train, Rope& unacked) {
  Rope& input = stack_.input();
  auto* copy = reinterpret_cast<uint8_t*>(input.extend(context_.account, train.size));
  unacked.expect_drop();
  for (const SteadySegment& segment : train.segments) {
    const uint64_t sum = copy_and_sum(segment.payload, segment.size, copy);
    copy += segment.size;
    if (context_.limits.checks_sums && !segment.has_right_checksum(sum)) {
      input.clear();
      return false;
    }
  }
  if (!context_.is_over_limit() && stack_.skim(side, train.segments.front().size)) [[likely]] {
    unacked.take(input);
  } else if (train.segments.size() == 1 && stack_.run_ahead(side)) {
    unacked.take(stack_.output(side));
  } else {
    input.clear();
    return false;
  }
  return true;
}

bool Tcp::pass_whole(unsigned side, const Train& train, Rope& unacked) {
  const SteadySegment& last = train.segments.back();
  if (train.size != 0 ? !pass_bytes(side, train, unacked)
                      : context_.is_over_limit() ||
                            (context_.limits.checks_sums && !last.has_right_checksum(0))) {
    return false;
  }
  Sender& sender = senders_[side];
  sender.early.next += train.size;
  sender.timestamp = last.has_timestamps ? last.timestamp : sender.timestamp;
  sender.ack = last.ack;
  sender.window = last.window;
  return true;
}

[[gnu::flatten]] SteadyOutcome OrderedTcp::take_steady(unsigned side, const Train& train,
                                                       uint64_t /*now*/) {
  const SteadySegment& first = train.segments.front();
  const Sender& other = senders_[1 - side];
  if (!is_expected(side, first) || unacked_[side].size() + train.size > window_limit() ||
      std::cmp_greater(other.offset_of(first.ack, other.early.next), other.early.next) ||
      !pass_whole(side, train, unacked_[side])) {
    return {};
  }
  take_ack(1 - side, first.ack);
  const uint16_t window = window_within_limit(side, first.window);
  for (const SteadySegment& segment : train.segments) {
    segment.set(segment.seq, segment.ack, window);
  }
  senders_[side].envelope.learn(train.segments.back().frame, ETHERNET_SIZE);
  return {.passed = static_cast<uint32_t>(train.segments.size())};
}

[[gnu::flatten]] SteadyOutcome EditingTcp::take_steady(unsigned side, const Train& train,
                                                       uint64_t now) {
  const SteadySegment& first = train.segments.front();
  Sender& sender = senders_[side];
  const Sender& other = senders_[1 - side];
  Outflow& out = outflows_[side];
  Outflow& back = outflows_[1 - side];
  const auto acked = static_cast<uint64_t>(other.offset_of(first.ack, back.acked));
  const auto is_calm = [](const Outflow& each) {
    return each.backlog() == 0 && !each.has_holes() && !each.has_fin && each.told == each.announced;
  };
  if (!is_expected(side, first) || !is_calm(out) || !is_calm(back) || ecn_flags_[side] != 0 ||
      syn_times_[1 - side] != 0 || acked < back.acked || acked > back.sent ||
      first.ip_size() > out.mtu || train.size > MOST_PER_RUN ||
      sender.envelope.bears_congestion()) {
    return {};
  }
  // A bare acknowledgement must be news to the sender, and more bytes must fit the window.
  const bool may_go_on =
      train.size == 0 ? acked != back.acked && (uses_sack_ || back.map.in_until(acked) > back.told)
                      : !out.has_shifted || out.end() + train.size <= out.acked + out.window;
  if (!may_go_on || !pass_whole(side, train, out.bytes)) {
    return {};
  }
  take_window(1 - side, first.window);
  if (back.acknowledge(acked, now) != 0) {
    set_timer(1 - side, now);
  }
  back.announced = back.told;
  const uint16_t window = window_for(1 - side);
  for (const SteadySegment& segment : train.segments) {
    segment.set(sender.number_of(out.sent) + (segment.seq - first.seq), other.number_of(back.told),
                window);
  }
  const SteadySegment& last = train.segments.back();
  sender.envelope.learn(last.frame, ETHERNET_SIZE);
  if (train.size != 0) {
    sender.envelope.forget_congestion();
    pushes_[side] = (last.tcp[13] & PUSH) != 0;
    out.largest_segment = std::max(out.largest_segment, first.size + first.option_size());
    out.note_sent(out.sent + first.size, now);
    out.map.add({.in = sender.early.next, .out = out.end() + train.size});
    out.sent = out.end();
    out.idle_at = NEVER;
  }
  return {.passed = static_cast<uint32_t>(train.segments.size()), .has_timer = back.due != NEVER};
}

}  // namespace p4chain::stream
