#include "endpoint/proxy.hpp"

#include <atomic>

namespace p4chain::endpoint {
namespace {

// Stages that keep waking each other go on at the next tick.
constexpr unsigned MOST_ROUNDS = 1000;
constexpr size_t BYTES_PER_STAGE = 512;
constexpr uint64_t FAIR_PROGRESS = 16 << 10;

constinit std::atomic<uint32_t> half_open = 0;

}  // namespace

Proxy::Proxy(const stream::Limits& limits)
    : FilterChain(limits, {}), charge_(context.account, sizeof *this), client_(context, BACK) {}

Proxy::~Proxy() { count_half_open(false); }

void Proxy::count_half_open(bool is_half_open) {
  if (std::exchange(is_half_open_, is_half_open) != is_half_open) {
    half_open.fetch_add(is_half_open ? 1 : -1U, std::memory_order_relaxed);
  }
}

TcpPipe* Proxy::pipe_for(Side side, const Flow& dialled) {
  if (side == BACK) {
    return &client_;
  }
  TcpPipe* latest = nullptr;
  for (TcpPipe& pipe : others_) {
    if (pipe.block.side == side && (side == ONWARD || pipe.block.envelope.flow == dialled)) {
      latest = &pipe;
    }
  }
  return latest;
}

// Gives whether the other stages are to see it too.
bool Proxy::take_first(const Segment& segment) {
  ControlBlock& block = client_.block;
  stream::Envelope arrived;
  arrived.learn(segment);
  block.envelope.mirror(arrived);
  listen(block, around_->way_back());
  const bool has_room = half_open.load(std::memory_order_relaxed) < context.limits.backlog;
  has_begun_ = take_in_listen(block, segment, around_->wire, has_room);
  if (has_begun_) {
    stages_.emplace_back(*this, 0, client_);
    moved_at_ = now();
  }
  return has_begun_ && block.state != State::listen;
}

Drop Proxy::take(Side side, const Flow& dialled, uint8_t* frame, const Headers& headers,
                 const Headers* quote, Surroundings& around) {
  around_ = &around;
  TcpPipe* pipe = pipe_for(side, dialled);
  if (pipe == nullptr || context.fate == stream::Fate::dropped) {
    return reason_ != Drop::none ? reason_ : Drop::stream_reset;
  }
  Drop drop = Drop::none;
  if (quote != nullptr) {
    if (quote->transport + 8 <= headers.end && has_begun_) {
      take_error(pipe->block, static_cast<uint32_t>(load<4>(frame + quote->transport + 4)),
                 frame + headers.transport);
    }
  } else if (const Segment segment(frame, headers);
             context.limits.checks_sums && !segment.has_right_checksum()) {
    return Drop::stream_checksum;
  } else if (has_begun_ || take_first(segment)) {
    const bool was_closed = pipe->block.state == State::closed;
    if (!take_segment(pipe->block, segment, around.wire)) {
      drop = was_closed ? Drop::stream_reset : Drop::stream_window;
    }
  } else if ((segment.flags & (SYN | ACK | RST)) != SYN) {
    drop = Drop::stream_reset;
  }
  pipe->refresh();
  settle();
  return reason_ != Drop::none ? reason_ : drop;
}

void Proxy::fail_dial(const Flow& flow, Fault fault, Surroundings& around) {
  around_ = &around;
  if (TcpPipe* pipe = pipe_for(DIALLED, flow); pipe != nullptr && !pipe->block.is_over()) {
    close(pipe->block, fault);
    pipe->refresh();
    settle();
  }
}

void Proxy::tick(Surroundings& around) {
  around_ = &around;
  const auto tend = [&](TcpPipe& pipe) {
    run_timers(pipe.block, around.wire);
    pipe.refresh();
  };
  tend(client_);
  std::ranges::for_each(others_, tend);
  settle();
}

void Proxy::evict(Surroundings& around) {
  around_ = &around;
  stop(Drop::stream_limit, true);
  settle();
}

// Gives whether any had something to do.
bool Proxy::run_stages() {
  bool has_run = false;
  for (auto stage = stages_.begin();
       stage != stages_.end() && context.fate == stream::Fate::open;) {
    context.author = stage->author;
    try {
      has_run |= stage->run();
    } catch (...) {
      context.fate = stream::Fate::reset;
    }
    stage = stage->is_done() ? stages_.erase(stage) : std::next(stage);
  }
  return has_run;
}

void Proxy::settle() {
  context.now = now();
  unsigned rounds = 0;
  while (++rounds < MOST_ROUNDS && run_stages()) {
  }
  is_hurried_ = rounds == MOST_ROUNDS;
  if (reason_ == Drop::none && context.fate != stream::Fate::open) {
    stop(reason(), context.fate == stream::Fate::reset);
  } else if (reason_ == Drop::none && context.is_over_limit()) {
    stop(Drop::stream_limit, true);
  }
  uint64_t moved = 0;
  const auto serve = [&](TcpPipe& pipe) {
    if (pipe.is_released) {
      pipe.in.clear();
    }
    transmit(pipe.block, around_->wire);
    moved += pipe.block.send.acked;
    if (pipe.block.timing.timer == NEVER) {
      pipe.in.shrink();
      pipe.block.send.bytes.shrink();
    }
  };
  serve(client_);
  std::ranges::for_each(others_, serve);
  if (moved - moved_ >= FAIR_PROGRESS) {
    moved_ = moved;
    moved_at_ = now();
  }
  count_half_open(has_begun_ && phase() == Phase::opening);
  forget_ended();
}

void Proxy::stop(Drop reason, bool tells) {
  reason_ = reason;
  context.fate = tells ? stream::Fate::reset : stream::Fate::dropped;
  const auto end = [&](TcpPipe& pipe) {
    pipe.reset();
    pipe.in.clear();
    pipe.block.owes_reset &= tells;
    close(pipe.block, Fault::reset);
  };
  end(client_);
  std::ranges::for_each(others_, end);
  stages_.clear();
}

void Proxy::forget_ended() {
  // The latest onward one stays, for the numbers of the next.
  const TcpPipe* latest = pipe_for(ONWARD, {});
  const bool is_crowded = others_.size() > 2 * Call::MAX_CONNECTIONS;
  others_.remove_if([&](const TcpPipe& pipe) {
    return pipe.is_released && &pipe != latest &&
           (is_crowded ? pipe.block.is_over() : pipe.block.state == State::closed);
  });
  pairs_.remove_if([](const Pair& pair) { return pair.near.is_released && pair.far.is_released; });
  charge_.set(sizeof *this + (others_.size() * sizeof(TcpPipe)) + (pairs_.size() * sizeof(Pair)) +
              (stages_.size() * BYTES_PER_STAGE) + (uses_.size() * sizeof(stream::Use)));
}

uint64_t Proxy::due() const {
  if (context.fate == stream::Fate::dropped) {
    return NEVER;  // its session goes on refusing packets
  }
  bool is_left = !stages_.empty() || client_.block.state > State::listen;
  uint64_t earliest = is_hurried_ ? 1 : endpoint::due(client_.block);
  for (const TcpPipe& pipe : others_) {
    earliest = std::min(earliest, endpoint::due(pipe.block));
    is_left |= pipe.block.state != State::closed;
  }
  for (const ProxyStage& stage : stages_) {
    earliest = std::min(earliest, stage.due());
  }
  return is_left ? std::max<uint64_t>(earliest, 1) : 0;
}

Proxy::Phase Proxy::phase() const {
  const auto is_over = [](const TcpPipe& pipe) { return pipe.block.is_over(); };
  if (is_over(client_) && std::ranges::all_of(others_, is_over)) {
    return Phase::closed;
  }
  return client_.is_open ? Phase::open : Phase::opening;
}

TcpPipe& Proxy::new_pipe(Side side) {
  TcpPipe& pipe = others_.emplace_back(context, side);
  pipe.block.envelope.mirror(client_.block.envelope);
  return pipe;
}

Pipe& Proxy::open_stage(unsigned author) {
  if (author < uses_.size()) {
    Pair& pair = pairs_.emplace_back(context.account);
    stages_.emplace_back(*this, author, pair.far);
    return pair.near;
  }
  TcpPipe* earlier = pipe_for(ONWARD, {});
  if (earlier != nullptr) {
    earlier->reset();
    close(earlier->block, Fault::reset);
  }
  const std::optional<Way> way = around_->way_onward();
  TcpPipe& pipe = new_pipe(way ? ONWARD : DIALLED);
  if (way) {
    connect(pipe.block, *way, now(), earlier != nullptr ? &earlier->block : nullptr);
  } else {
    pipe.fault = Fault::unreachable;
  }
  return pipe;
}

Pipe& Proxy::dial(const Endpoint& to) {
  const auto open = std::ranges::count_if(others_, [](auto& own) { return !own.block.is_over(); });
  Way way{};
  const Fault fault = std::cmp_less(open, Call::MAX_CONNECTIONS)
                          ? around_->find_way(
                                to, [this](const Flow& flow) { return has_dialled(flow); }, way)
                          : Fault::unreachable;
  TcpPipe& pipe = new_pipe(DIALLED);
  pipe.fault = fault;
  if (fault == Fault::none) {
    connect(pipe.block, way, now(), nullptr);
  }
  return pipe;
}

}  // namespace p4chain::endpoint
