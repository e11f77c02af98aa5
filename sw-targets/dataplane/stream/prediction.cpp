// The short way through each layer. What the functions do with a segment that they turn out not to
// pass, the stack keeps for the long way; nothing else changes before it is sure to pass.
#include "base/clones.hpp"
#include "packet/vector_sum.hpp"
#include "stream/editing_tcp.hpp"
#include "stream/ordered_tcp.hpp"
#include "stream/stage.hpp"

namespace p4chain::stream {

bool PredictedSegment::read(uint8_t* whole, bool is_ipv6) {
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

bool PredictedSegment::follows(const PredictedSegment& earlier) const {
  return seq == earlier.seq + earlier.size && size != 0 && size <= earlier.size &&
         ack == earlier.ack && window == earlier.window &&
         has_timestamps == earlier.has_timestamps && timestamp == earlier.timestamp;
}

uint32_t PredictedSegment::option_size() const {
  return static_cast<uint32_t>(payload - tcp) - TCP_HEADER_SIZE;
}

void PredictedSegment::set(uint32_t new_seq, uint32_t new_ack, uint16_t new_window) const {
  if (new_seq != seq || new_ack != ack || new_window != window) {
    store<4>(tcp + 4, new_seq);
    store<4>(tcp + 8, new_ack);
    store<2>(tcp + 14, new_window);
    adjust_checksum(tcp + 16,
                    gain(uint64_t{seq} + ack + window, uint64_t{new_seq} + new_ack + new_window));
  }
}

bool PredictedSegment::has_right_checksum(uint64_t payload_sum) const {
  // The addresses stand just before the TCP header.
  const uint64_t addresses =
      tcp == frame + AFTER_IPV4 ? word_sum<8>(tcp - 8) : word_sum<32>(tcp - 32);
  const uint64_t header = has_timestamps ? word_sum<TCP_HEADER_SIZE + TIMESTAMPS_SIZE>(tcp)
                                         : word_sum<TCP_HEADER_SIZE>(tcp);
  return is_checksum_right(addresses + TCP + (payload - tcp) + size, header + payload_sum,
                           tcp + 16);
}

template <unsigned Side>
bool Stage::form(Train<Side>& train, std::span<uint8_t* const> frames, bool is_ipv6) const {
  if (!train.all[0].read(frames[0], is_ipv6)) {
    return false;
  }
  const uint32_t step = train.first().size;
  uint32_t size = step;
  uint32_t count = 1;
  while (count < frames.size() && stack_.is_skimming(Side) && size == count * step &&
         size + step <= Rope::LARGEST_USUAL && train.all[count].read(frames[count], is_ipv6) &&
         train.all[count].follows(train.all[count - 1])) {
    size += train.all[count++].size;
  }
  train.count = count;
  train.size = size;
  return true;
}

template <unsigned Side>
bool Stage::copy_in(const Train<Side>& train) {
  auto* copy = reinterpret_cast<uint8_t*>(stack_.input().extend(context.account, train.size));
  for (const PredictedSegment& segment : train.segments()) {
    const uint64_t sum = copy_and_sum(segment.payload, segment.size, copy);
    copy += segment.size;
    if (context.limits.checks_sums && !segment.has_right_checksum(sum)) {
      stack_.input().clear();
      return false;
    }
  }
  return true;
}

// It may shorten the train.
template <unsigned Side>
bool Stage::passes_functions(Train<Side>& train) {
  if (!context.is_over_limit() && stack_.would_pass(Side, train.first().size)) [[likely]] {
    stack_.note_passed(Side);
    return true;
  }
  train.count = 1;
  train.size = train.first().size;
  return stack_.run_ahead(Side, train.size);
}

template <typename Layer, unsigned Side>
FOR_EACH_PROCESSOR PredictedOutcome Stage::take_train(std::span<uint8_t* const> frames,
                                                      bool is_ipv6, uint64_t now) {
  auto& layer = static_cast<Layer&>(*tcp_);
  Train<Side> train;
  if (!form(train, frames, is_ipv6) || !layer.admits(train)) {
    return {};
  }
  const bool passes = train.size == 0
                          ? !context.is_over_limit() &&
                                (!context.limits.checks_sums || train.first().has_right_checksum(0))
                          : !stack_.is_holding(Side) && copy_in(train) && passes_functions(train);
  if (!passes) {
    return {};
  }
  const bool has_timer = layer.pass(train, now);
  return {.passed = train.count, .has_timer = has_timer};
}

PredictedOutcome Stage::take_predicted(unsigned side, std::span<uint8_t* const> frames,
                                       bool is_ipv6, uint64_t now) {
  if (!tcp_) {
    return {};
  }
  context.now = now;
  if (level_ == Level::ordered) {
    return side == 0 ? take_train<OrderedTcp, 0>(frames, is_ipv6, now)
                     : take_train<OrderedTcp, 1>(frames, is_ipv6, now);
  }
  return side == 0 ? take_train<EditingTcp, 0>(frames, is_ipv6, now)
                   : take_train<EditingTcp, 1>(frames, is_ipv6, now);
}

template <unsigned Side>
bool Tcp::is_expected(const Train<Side>& train) const {
  const PredictedSegment& first = train.first();
  const auto is_settled = [&](const Sender& each) {
    return each.has_syn && each.fin == NEVER && each.early.empty() &&
           each.has_timestamps == first.has_timestamps;
  };
  const Sender& sender = senders_[Side];
  return is_settled(senders_[0]) && is_settled(senders_[1]) &&
         first.seq == sender.number_of(sender.early.next) &&
         (!first.has_timestamps || static_cast<int32_t>(first.timestamp - sender.timestamp) >= 0);
}

template <unsigned Side>
void Tcp::learn(const Train<Side>& train, Rope& unacked) {
  const PredictedSegment& last = train.last();
  Sender& sender = senders_[Side];
  unacked.take(stack_.input());
  sender.early.next += train.size;
  sender.envelope.learn(last.frame, ETHERNET_SIZE);
  sender.timestamp = last.has_timestamps ? last.timestamp : sender.timestamp;
  sender.ack = last.ack;
  sender.window = last.window;
}

template <unsigned Side>
bool OrderedTcp::admits(const Train<Side>& train) const {
  const Sender& other = senders_[1 - Side];
  const Rope& unacked = unacked_[Side];
  unacked.expect_drop();
  return is_expected(train) && unacked.size() + train.size <= window_limit() &&
         std::cmp_less_equal(other.offset_of(train.first().ack, other.early.next),
                             other.early.next);
}

template <unsigned Side>
bool OrderedTcp::pass(const Train<Side>& train, uint64_t /*now*/) {
  learn(train, unacked_[Side]);
  take_ack(1 - Side, train.first().ack);
  const uint16_t window = window_within_limit(Side, train.first().window);
  for (const PredictedSegment& segment : train.segments()) {
    segment.set(segment.seq, segment.ack, window);
  }
  return false;
}

template <unsigned Side>
bool EditingTcp::admits(const Train<Side>& train) const {
  const Outflow& out = outflows_[Side];
  const Outflow& back = outflows_[1 - Side];
  const auto acked =
      static_cast<uint64_t>(senders_[1 - Side].offset_of(train.first().ack, back.acked));
  const auto is_calm = [](const Outflow& each) {
    return each.backlog() == 0 && !each.has_holes() && !each.has_fin && each.told == each.announced;
  };
  if (!is_expected(train) || !is_calm(out) || !is_calm(back) || ecn_flags_[Side] != 0 ||
      syn_times_[1 - Side] != 0 || acked < back.acked || acked > back.sent ||
      train.first().ip_size() > out.mtu || train.size > MOST_PER_RUN ||
      senders_[Side].envelope.bears_congestion()) {
    return false;
  }
  if (train.size == 0) {
    // It must be news to the sender.
    return acked != back.acked && (uses_sack_ || back.map.in_until(acked) > back.told);
  }
  out.bytes.expect_drop();
  return !out.has_shifted || out.end() + train.size <= out.acked + out.window;
}

template <unsigned Side>
bool EditingTcp::pass(const Train<Side>& train, uint64_t now) {
  const PredictedSegment& first = train.first();
  Sender& sender = senders_[Side];
  const Sender& other = senders_[1 - Side];
  Outflow& out = outflows_[Side];
  Outflow& back = outflows_[1 - Side];
  learn(train, out.bytes);
  take_window(1 - Side, first.window);
  if (const uint64_t acked = other.offset_of(first.ack, back.acked);
      acked != back.acked || first.window == 0) {
    back.acknowledge(acked, now);
    set_timer(1 - Side, now);
    back.announced = back.told;
  }
  const uint32_t shift = sender.number_of(out.sent) - first.seq;
  const uint32_t ack = other.number_of(back.told);
  // With no timer running, it owns no bytes that would take up the room.
  const uint16_t window =
      back.due == NEVER ? window_within_limit(Side, first.window) : window_for(1 - Side);
  for (const PredictedSegment& segment : train.segments()) {
    segment.set(segment.seq + shift, ack, window);
  }
  if (train.size != 0) {
    sender.envelope.forget_congestion();
    pushes_[Side] = (train.last().tcp[13] & PUSH) != 0;
    out.largest_segment = std::max(out.largest_segment, first.size + first.option_size());
    out.note_sent(out.sent + first.size, now);
    out.map.add({.in = sender.early.next, .out = out.end() + train.size});
    out.sent = out.end();
  }
  return back.due != NEVER;
}

}  // namespace p4chain::stream
