#include "stream/stage.hpp"

#include "packet/checksum.hpp"
#include "stream/editing_tcp.hpp"
#include "stream/ordered_tcp.hpp"

namespace p4chain::stream {
namespace {

constexpr size_t BYTES_PER_FUNCTION = 512;
constexpr uint32_t UDP_HEADER_SIZE = 8;

Connection connection_of(const Flow& flow, bool is_turned) {
  const auto host = [](const Address& address, uint16_t port) {
    Host end{.address = {}, .port = port};
    address.write(FAMILY_IPV6, end.address.data());
    return end;
  };
  const Ends ends = is_turned ? flow.ends().reversed() : flow.ends();
  return {.client = host(ends.src, ends.src_port),
          .server = host(ends.dst, ends.dst_port),
          .is_ipv6 = flow.family == FAMILY_IPV6,
          .protocol = flow.protocol};
}

class Refuser final : public MovableHandler {
 public:
  void on_data(Stream& stream) override { stream.reset(); }
  void archive(Archive& archive, Context& /*context*/) override { archive.is_pinned = true; }
};

std::unique_ptr<Handler> handler_of(const StreamFunction& function, const Connection& connection) {
  try {
    return function.open(connection);
  } catch (...) {
    return std::make_unique<Refuser>();
  }
}

bool is_same(const Rope& rope, std::string_view bytes) {
  return rope.size() == bytes.size() && (bytes.empty() || rope.piece(0) == bytes);
}

// The MTU that a "too big" names, or 0.
uint32_t mtu_in(const uint8_t* icmp, uint8_t family) {
  if (family == FAMILY_IPV4) {
    return load<2>(icmp) == 0x0304 ? static_cast<uint32_t>(load<2>(icmp + 6)) : 0;
  }
  return icmp[0] == 2 ? static_cast<uint32_t>(std::max<uint64_t>(load<4>(icmp + 4), 1280)) : 0;
}

}  // namespace

Stage::Stage(const Limits& limits, bool is_turned)
    : context{.limits = limits}, charge_(context.account), stack_(context) {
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
  const Connection connection = connection_of(use.flow, stack_.is_turned);
  charge_.set(sizeof *this + (use.flow.protocol == TCP ? sizeof(EditingTcp) : 0) +
              (uses_.size() * BYTES_PER_FUNCTION));
  std::unique_ptr<Handler> handler;
  if (use.bytes) {
    handler = handler_of(*use.bytes, connection);
    http_ = nullptr;
  } else if (http_ == nullptr || stack_.is_turned) {
    auto layer = std::make_unique<HttpLayer>(context);
    http_ = layer.get();
    handler = std::move(layer);
  }
  if (use.http) {
    http_->add(*use.http, connection, author);
  }
  if (handler) {
    stack_.add({.handler = std::move(handler),
                .author = author,
                .level = use.level,
                .directions = use.bytes ? use.directions : BOTH_DIRECTIONS});
  }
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
  return context.fate != Fate::open || is_over_limit() ? settle(wire) : Drop::none;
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

bool Stage::is_over_limit() const {
  const ptrdiff_t used = context.account.used();
  // Those that take next to nothing are not to blame.
  return used > context.limits.session_bytes ||
         (used > SMALL_SESSION_BYTES && Account::total() > context.limits.total_bytes);
}

Drop Stage::settle(Wire& wire) {
  if (context.fate != Fate::open) {
    reason_ = context.account.used() > context.limits.session_bytes ? Drop::stream_limit
                                                                    : uses_[context.author].reason;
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
  archive(context.author, context.fate, context.needs_handshake, flows_, mtus_, reason_, is_aside_);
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
  stack_.input().append(context.account, payload);
  stack_.run_alone(side, {.is_ended = true}, first);
  Rope result;
  result.take(stack_.output(side));
  rejects_ = context.fate == Fate::reset;
  if (std::exchange(context.fate, Fate::open) != Fate::open) {
    return uses_[context.author].reason;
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
