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
  pushes = (tcp[13] & PUSH) != 0;
  has_timestamps =
      option_size() == TIMESTAMPS_SIZE && load<4>(tcp + TCP_HEADER_SIZE) == TIMESTAMPS_HEAD;
  timestamp = has_timestamps ? static_cast<uint32_t>(load<4>(tcp + TCP_HEADER_SIZE + 4)) : 0;
  return (tcp[13] & ~PUSH) == ACK && (has_timestamps || option_size() == 0);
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
      tcp == frame + AFTER_IPV4 ? word_sum(tcp - 8, 8) : word_sum(tcp - 32, 32);
  const uint64_t options = has_timestamps ? word_sum(tcp + TCP_HEADER_SIZE, TIMESTAMPS_SIZE) : 0;
  return is_checksum_right(addresses + TCP + (payload - tcp) + size,
                           word_sum(tcp, TCP_HEADER_SIZE) + options + payload_sum, tcp + 16);
}

Steadiness Stage::take_steady(unsigned side, uint8_t* frame, bool is_ipv6, uint64_t now) {
  SteadySegment segment;
  return tcp_ && segment.read(frame, is_ipv6) ? tcp_->take_steady(side, segment, now)
                                              : Steadiness::unsteady;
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

bool Tcp::pass_whole(unsigned side, const SteadySegment& segment, Rope& unacked) {
  Rope& input = stack_.input();
  uint64_t sum = 0;
  if (segment.size != 0) {
    char* copy = input.extend(context_.account, segment.size);
    sum = copy_and_sum(segment.payload, segment.size, reinterpret_cast<uint8_t*>(copy));
    unacked.expect_drop();
  }
  if (context_.limits.checks_sums && !segment.has_right_checksum(sum)) {
    input.clear();
    return false;
  }
  if (segment.size == 0 ? context_.is_over_limit() : !stack_.run_ahead(side)) {
    return false;
  }
  unacked.take(stack_.output(side), segment.size);
  Sender& sender = senders_[side];
  sender.early.next += segment.size;
  sender.envelope.learn(segment.frame, ETHERNET_SIZE);
  sender.timestamp = segment.has_timestamps ? segment.timestamp : sender.timestamp;
  sender.ack = segment.ack;
  sender.window = segment.window;
  return true;
}

Steadiness OrderedTcp::take_steady(unsigned side, const SteadySegment& segment, uint64_t /*now*/) {
  const Sender& other = senders_[1 - side];
  if (!is_expected(side, segment) || unacked_[side].size() + segment.size > window_limit() ||
      std::cmp_greater(other.offset_of(segment.ack, other.early.next), other.early.next) ||
      !pass_whole(side, segment, unacked_[side])) {
    return Steadiness::unsteady;
  }
  take_ack(1 - side, segment.ack);
  segment.set(segment.seq, segment.ack, window_within_limit(side, segment.window));
  return Steadiness::passed;
}

Steadiness EditingTcp::take_steady(unsigned side, const SteadySegment& segment, uint64_t now) {
  Sender& sender = senders_[side];
  const Sender& other = senders_[1 - side];
  Outflow& out = outflows_[side];
  Outflow& back = outflows_[1 - side];
  const auto acked = static_cast<uint64_t>(other.offset_of(segment.ack, back.acked));
  const auto is_calm = [](const Outflow& each) {
    return each.backlog() == 0 && !each.has_holes() && !each.has_fin && each.told == each.announced;
  };
  if (!is_expected(side, segment) || !is_calm(out) || !is_calm(back) || ecn_flags_[side] != 0 ||
      syn_times_[1 - side] != 0 || acked < back.acked || acked > back.sent ||
      segment.ip_size() > out.mtu || segment.size > MOST_PER_RUN) {
    return Steadiness::unsteady;
  }
  // A bare acknowledgement must be news to the sender, and more bytes must fit the window.
  const bool may_go_on =
      segment.size == 0
          ? acked != back.acked && (uses_sack_ || back.map.in_until(acked) > back.told)
          : !out.has_shifted || out.end() + segment.size <= out.acked + out.window;
  if (!may_go_on || !pass_whole(side, segment, out.bytes)) {
    return Steadiness::unsteady;
  }
  take_window(1 - side, segment.window);
  if (back.acknowledge(acked, now) != 0) {
    set_timer(1 - side, now);
  }
  back.announced = back.told;
  segment.set(sender.number_of(out.sent), other.number_of(back.told), window_for(1 - side));
  if (segment.size != 0) {
    out.largest_segment = std::max(out.largest_segment, segment.size + segment.option_size());
    pushes_[side] = segment.pushes;
    out.map.add({.in = sender.early.next, .out = out.end() + segment.size});
    out.note_sent(out.end(), now);
    out.idle_at = NEVER;
    sender.envelope.forget_congestion();
  }
  return back.due == NEVER ? Steadiness::passed : Steadiness::passed_with_timer;
}

}  // namespace p4chain::stream
