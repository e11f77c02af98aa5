#include "stream/filter_chain.hpp"

namespace p4chain::stream {
namespace {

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

}  // namespace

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

void open_in(Stack& stack, HttpLayer*& http, FilterChain& chain, unsigned author) {
  const Use& use = chain.use(author);
  const Connection connection = connection_of(use.flow, stack.is_turned);
  std::unique_ptr<Handler> handler;
  if (use.bytes) {
    handler = handler_of(*use.bytes, connection);
    http = nullptr;
  } else if (http == nullptr || stack.is_turned) {
    auto layer = std::make_unique<HttpLayer>(chain.context);
    http = layer.get();
    handler = std::move(layer);
  }
  if (use.http) {
    http->add(*use.http, connection, author);
  }
  if (handler) {
    stack.add({.handler = std::move(handler),
               .author = author,
               .level = use.level,
               .directions = use.bytes ? use.directions : BOTH_DIRECTIONS,
               .is_movable = !use.is_pinned});
  }
}

}  // namespace p4chain::stream
