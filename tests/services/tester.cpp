// A service for the tests. Its option `mode` says what it does.
#include <service.hpp>
#include <stdexcept>

using namespace p4chain::endpoint;

class Tester final : public Service {
 public:
  explicit Tester(const Options& options) : mode_(options.at("mode")) {}

  Task<> serve(Call& call) const override {
    if (mode_ == "relay") {
      return relay(call);
    }
    if (mode_ == "careful") {
      return connect_first(call);
    }
    return mode_ == "gather" ? gather(call) : obey(call);
  }

 private:
  static Task<> relay(Call& call) {
    Socket client = co_await call.accept();
    if (client) {
      Socket server = co_await call.connect(std::chrono::minutes(5));
      co_await call.relay(client, server);
    }
  }

  static Task<> connect_first(Call& call) {
    Socket server = co_await call.connect(std::chrono::seconds(5));
    if (server) {
      Socket client = co_await call.accept();
      co_await call.relay(client, server);
    }
  }

  // Dials as many ports of 198.51.100.7 as the client's first byte says, all at once, and passes on
  // what they say in the order in which it comes.
  static Task<> gather(Call& call) {
    Socket client = co_await call.accept();
    const std::string count = co_await client.read(1);
    std::vector<Socket> servers;
    for (uint16_t port = 1; !count.empty() && port <= static_cast<uint8_t>(count[0]); ++port) {
      servers.emplace_back(call, call.dial({.address = {198, 51, 100, 7}, .port = port}));
    }
    while (!servers.empty()) {
      co_await call.until([&] { return std::ranges::any_of(servers, &Socket::is_readable); });
      for (Socket& server : servers) {
        server.forward(client);
        if (server.is_broken()) {
          co_await client.write("!");
        }
      }
      std::erase_if(servers, [](Socket& server) { return server.has_ended(); });
    }
  }

  // Each byte from the client is an order.
  static Task<> obey(Call& call) {
    Socket client = co_await call.accept();
    for (std::string order; order != "q";) {
      order = co_await client.read(1);
      if (order == "t") {
        throw std::runtime_error("as told");
      }
      if (order == "s") {
        co_await call.sleep(std::chrono::seconds(3));
      } else if (order == "e") {
        client.expire_in(std::chrono::seconds(2));
      } else if (order == "a") {
        call.alert("as told");
      } else if (order == "d") {
        co_await client.write(std::string(1 << 20, 'd'));
      }
      order = order.empty() ? "q" : order;
      co_await client.write(order);
    }
  }

  std::string mode_;
};

P4CHAIN_SERVICE(Tester);
