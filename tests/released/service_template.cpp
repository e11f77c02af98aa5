// An echo server:
//   - plugin: {load: NAME, service: "tcp 10.0.0.1:7", options: {greeting: "hello\n"}}
#include <service.hpp>

using namespace p4chain::endpoint;

class Echo final : public Service {
 public:
  explicit Echo(const Options& options)
      : greeting_(options.contains("greeting") ? options.at("greeting") : "") {}

  // One coroutine for each connection, so its variables are that connection's state.
  Task<> serve(Call& call) const override {
    Socket client = co_await call.accept();
    co_await client.write(greeting_);
    while (client) {
      const std::string bytes = co_await client.read();
      if (bytes.empty()) {
        break;
      }
      co_await client.write(bytes);
    }
    co_await client.close();
  }

 private:
  std::string greeting_;
};

P4CHAIN_SERVICE(Echo);
