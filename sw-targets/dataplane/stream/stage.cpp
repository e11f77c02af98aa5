#include "stream/stage.hpp"

#include "packet/checksum.hpp"
#include "stream/editing_tcp.hpp"
#include "stream/ordered_tcp.hpp"

namespace p4chain::stream {
namespace {

constexpr uint32_t UDP_HEADER_SIZE = 8;

bool is_same(const Rope& rope, std::string_view bytes) {
  return rope.size() == bytes.size() && (bytes.empty() || rope.piece(0) == bytes);
}

}  // namespace

Stage::Stage(const Limits& limits, bool is_turned)
    : FilterChain(limits, {}), charge_(context.account), stack_(context) {
  stack_.is_turned = is_turned;
}

void Stage::add(Use use) {
  level_ = std::max(level_, use.level);
  stack_.is_duplex = use.flow.protocol == TCP;
  uses_.push_back(std::move(use));
  open(static_cast<unsigned>(uses_.size() - 1));
}

void Stage::open(unsigned author) {
  const Use& use = uses_[author];
  charge_.set(sizeof *this + (use.flow.protocol == TCP ? sizeof(EditingTcp) : 0) +
              (uses_.size() * BYTES_PER_FUNCTION));
  open_in(stack_, http_, *this, author);
}

void Stage::connect(const std::array<Flow, SIDES>& flows) {
  flows_ = flows;
  start_tcp();
}

void Stage::start_tcp() {
  if (level_ == Level::ordered) {
    tcp_ = std::make_unique<OrderedTcp>(context, stack_, flows_);
  } else if (level_ != Level::state) {
    tcp_ = std::make_unique<EditingTcp>(context, stack_, flows_);
  }
  set_reply(flows_[1], mtus_);
}

void Stage::set_reply(const Flow& flow, const std::array<uint32_t, SIDES>& mtus) {
  flows_[1] = flow;
  mtus_ = mtus;
  if (tcp_) {
    tcp_->set_reply(flow);
    tcp_->set_mtu(0, mtus[0]);
    tcp_->set_mtu(1, mtus[1]);
  }
}

Drop Stage::take_segment(unsigned side, uint8_t* frame, const Headers& headers, Wire& wire) {
  Segment segment(frame, headers);
  rejects_ = false;
  context.now = wire.now;
  if (is_aside_) [[unlikely]] {
    wire.keep(segment.end());
    return Drop::none;
  }
  if (reason_ != Drop::none) [[unlikely]] {
    // An end may not have believed the reset, or may have missed it.
    if ((segment.flags & RST) != 0 && reason_ == Drop::stream_reset) {
      segment.cut_all_payload();
      wire.keep(segment.end());
      return Drop::none;
    }
    rejects_ = context.fate == Fate::reset;
    return reason_;
  }
  return tcp_ ? take_in_order(side, segment, wire) : take_as_it_comes(side, segment, wire);
}

Drop Stage::take_in_order(unsigned side, Segment& segment, Wire& wire) {
  if (tcp_->is_superseded_by(side, segment)) [[unlikely]] {
    const std::unique_ptr<Tcp> earlier = std::move(tcp_);
    let_go();
    for (unsigned author = 0; author < uses_.size(); ++author) {
      open(author);
    }
    start_tcp();
    tcp_->succeed(*earlier, side);
  }
  if (const Drop fault = tcp_->receive(side, segment, wire); fault != Drop::none) {
    return fault;
  }
  if (tcp_->is_reset) [[unlikely]] {
    context.fate = Fate::reset;
    reason_ = Drop::stream_reset;
    let_go();
    return Drop::none;
  }
  return context.fate != Fate::open || context.is_over_limit() ? settle(wire) : Drop::none;
}

Drop Stage::take_as_it_comes(unsigned side, Segment& segment, Wire& wire) {
  stack_.input().append(context.account, segment.payload());
  stack_.run_alone(side, {});
  stack_.output(side).clear();
  if (context.fate != Fate::open) {
    return settle(wire);
  }
  wire.keep(segment.end());
  return Drop::none;
}

Drop Stage::settle(Wire& wire) {
  if (context.fate != Fate::open) {
    reason_ = context.account.used() > context.limits.session_bytes ? Drop::stream_limit : reason();
  } else if (context.limits.passes_beyond && tcp_->can_step_aside()) {
    is_aside_ = true;
  } else {
    context.fate = Fate::reset;
    reason_ = Drop::stream_limit;
  }
  if (context.fate == Fate::reset && tcp_) {
    tcp_->abort(wire);
  }
  rejects_ = context.fate == Fate::reset && !tcp_;
  let_go();
  return reason_;
}

void Stage::let_go() {
  tcp_.reset();
  stack_.clear();
  http_ = nullptr;
  charge_.set(sizeof *this);
}

void Stage::archive(Archive& archive) {
  archive.account = &context.account;
  archive(context.author, context.fate, context.is_unreadable, context.needs_handshake, flows_,
          mtus_, reason_, is_aside_);
  if (!archive.agreed(!stack_.authors().empty())) {
    let_go();
    return;
  }
  if (std::ranges::any_of(uses_, &Use::is_pinned)) {
    archive.is_pinned = true;
    return;
  }
  stack_.archive(archive);
  if (archive.agreed(tcp_ != nullptr) && archive.is_reading()) {
    start_tcp();
  }
  if (tcp_) {
    tcp_->archive(archive);
  }
}

void Stage::tick(Wire& wire, bool is_final) {
  if (tcp_) {
    context.now = wire.now;
    tcp_->tick(wire, is_final);
    if (context.fate != Fate::open) {
      settle(wire);
    }
  }
}

Drop Stage::take_datagram(unsigned side, const uint8_t* frame, const Headers& headers, Wire& wire,
                          size_t first) {
  const bool is_udp = headers.flow.protocol == UDP;
  const uint32_t start = headers.transport_header_end;
  const uint32_t end =
      is_udp ? headers.transport + static_cast<uint32_t>(load<2>(frame + headers.transport + 4))
             : headers.end;
  const std::string_view payload(reinterpret_cast<const char*>(frame) + start, end - start);
  context.is_unreadable = false;
  stack_.input().append(context.account, payload);
  stack_.run_alone(side, {.is_ended = true}, first);
  Rope result;
  result.take(stack_.output(side));
  rejects_ = context.fate == Fate::reset;
  if (std::exchange(context.fate, Fate::open) != Fate::open) {
    return reason();
  }
  if (!is_udp || is_same(result, payload)) {
    wire.keep(headers.end);
    return Drop::none;
  }
  const bool has_checksum = load<2>(frame + headers.transport + 6) != 0;
  if (has_checksum && context.limits.checks_sums && !is_checksum_right(frame, headers, end)) {
    return Drop::stream_checksum;
  }
  if (start + result.size() > MAX_FRAME) {
    return Drop::oversize;
  }
  const auto size = static_cast<uint32_t>(result.size());
  const std::span<uint8_t> made = wire.blank(side, start + size);
  if (made.empty()) {
    return Drop::queue_full;
  }
  std::copy_n(frame, start, made.begin());
  result.copy(0, size, reinterpret_cast<char*>(made.data()) + start);
  set_ip_end(made.data(), headers, start + size);
  store<2>(&made[headers.transport + 4], UDP_HEADER_SIZE + size);
  if (has_checksum) {
    fill_transport_checksum(&made[headers.transport], UDP_HEADER_SIZE + size, UDP, headers.flow.src,
                            headers.flow.dst);
  }
  return Drop::none;
}

void Stage::take_error(unsigned side, uint8_t* frame, const Headers& headers, const Headers& quote,
                       Wire& wire) {
  if (tcp_ && quote.transport + 8 <= headers.end) {
    uint8_t* icmp = frame + headers.transport;
    uint8_t* field = frame + quote.transport + 4;
    const auto quoted = static_cast<uint32_t>(load<4>(field));
    const uint32_t known =
        tcp_->take_error(1 - side, quoted, mtu_in(icmp, headers.flow.family), wire);
    if (known != quoted) {
      store<4>(field, known);
      adjust_checksum(icmp + 2, gain(quoted, known), true);
    }
  }
  wire.keep(headers.end);
}

}  // namespace p4chain::stream
