// Stream functions after one that ends the connection. They need no TCP layer of their own.
#include "endpoint/proxy.hpp"

namespace p4chain::endpoint {
namespace {

constexpr auto FLUSH_TIME = std::chrono::seconds(30);

class Filters {
 public:
  Filters(ProxyStage& stage, Socket& client, Socket& server)
      : context_(stage.proxy.context), stack_(context_), sockets_{&client, &server} {
    Proxy& proxy = stage.proxy;
    stream::HttpLayer* http = nullptr;
    stack_.is_duplex = true;
    unsigned author = stage.author;
    for (; author < proxy.size() && !proxy.use(author).service; ++author) {
      open_in(stack_, http, proxy, author);
    }
    charge_.set(sizeof *this + ((author - stage.author) * stream::BYTES_PER_FUNCTION));
  }

  [[nodiscard]] bool is_over() const { return stack_.has_ended(0) && stack_.has_ended(1); }
  [[nodiscard]] bool is_holding() const { return stack_.is_holding(0) || stack_.is_holding(1); }
  [[nodiscard]] bool is_due(unsigned side) const {
    const Socket& from = *sockets_[side];
    if (from.size() == 0) {
      return from.is_broken() || (from.has_ended() && !stack_.has_ended(side));
    }
    return sockets_[1 - side]->is_writable() || stack_.has_ended(side);
  }

  // Gives whether the connection goes on.
  bool run(unsigned side, bool is_idle) {
    Socket& from = *sockets_[side];
    const bool takes = is_due(side);
    if (takes && from.size() == 0 && from.is_broken()) {
      return false;
    }
    if (takes || (is_idle && stack_.is_holding(side))) {
      stack_.input().take(pipe_of(from.channel()).in, takes ? from.size() : 0);
      stack_.run(side, {.is_ended = takes && from.channel().has_ended, .is_idle = !takes});
    }
    for (unsigned way = 0; way < stream::SIDES && context_.fate == stream::Fate::open; ++way) {
      pipe_of(sockets_[1 - way]->channel()).send(stack_.output(way));
      if (stack_.has_ended(way)) {
        sockets_[1 - way]->shut();
      }
    }
    return context_.fate == stream::Fate::open;
  }

 private:
  stream::Context& context_;
  stream::Charge charge_{context_.account};
  stream::Stack stack_;
  std::array<Socket*, stream::SIDES> sockets_;
};

}  // namespace

Task<> run_filters(ProxyStage& stage) {
  Socket server = co_await stage.connect();
  if (!server) {
    co_return;
  }
  Socket client = co_await stage.accept();
  Filters filters(stage, client, server);
  const Duration wait(stage.proxy.context.limits.idle_time);
  while (!filters.is_over()) {
    const bool is_due = co_await stage.until([&] { return filters.is_due(0) || filters.is_due(1); },
                                             filters.is_holding() ? wait : Call::FOREVER);
    if (!filters.run(0, !is_due) || !filters.run(1, !is_due)) {
      co_await stage.until([&] { return client.is_flushed() && server.is_flushed(); }, FLUSH_TIME);
      client.reset();
      server.reset();
      break;
    }
  }
}

}  // namespace p4chain::endpoint
