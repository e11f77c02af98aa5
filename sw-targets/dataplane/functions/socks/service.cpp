#include "functions/socks/service.hpp"

#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace p4chain::endpoint {
namespace {

using namespace std::string_view_literals;

constexpr auto REQUEST_TIME = std::chrono::seconds(30);
constexpr auto TIME_PER_ADDRESS = std::chrono::seconds(10);
constexpr size_t LONGEST_WORD = 255;
constexpr char CONNECT = 1;

// As version 5 has them.
enum class Reply : char {
  granted,
  forbidden = 2,
  no_network,
  no_host,
  refused,
  timed_out,
  bad_command,
  bad_family
};

struct Target {
  Host host{};
  bool is_ipv6 = false;
  std::optional<std::string> name{};
  Reply reply = Reply::granted;
};

using Digest = std::array<uint8_t, SHA256_DIGEST_LENGTH>;

Digest digest_of(std::string_view password) {
  Digest digest{};
  SHA256(reinterpret_cast<const uint8_t*>(password.data()), password.size(), digest.data());
  return digest;
}

// Once the client has ended or broken the rules, it gives zeros.
class Fields {
 public:
  explicit Fields(Socket& client) : client_(client) {}

  Task<std::string> bytes(size_t count) {
    if (is_whole) {
      is_whole = co_await client_.readable(count);
    }
    co_return is_whole ? client_.take(count) : std::string(count, '\0');
  }

  Task<std::string> counted() {
    const std::string size = co_await bytes(1);
    co_return co_await bytes(static_cast<uint8_t>(size[0]));
  }

  Task<std::string> until_zero() {
    for (std::string word;; is_whole &= word.size() <= LONGEST_WORD) {
      const std::string letter = co_await bytes(1);
      if (letter[0] == '\0') {
        co_return word;
      }
      word += letter;
    }
  }

  Task<> port_of(Host& host) {
    const std::string port = co_await bytes(2);
    host.port =
        static_cast<uint16_t>(static_cast<uint8_t>(port[0]) << 8U | static_cast<uint8_t>(port[1]));
  }

  Task<> address_of(Host& host, size_t size) {
    const std::string address = co_await bytes(size);
    std::copy_n(address.begin(), size, host.address.begin());
  }

  bool is_whole = true;

 private:
  Socket& client_;
};

Reply reply_for(Fault fault) {
  switch (fault) {
    case Fault::none:
      return Reply::granted;
    case Fault::forbidden:
      return Reply::forbidden;
    case Fault::unreachable:
      return Reply::no_network;
    case Fault::timed_out:
      return Reply::timed_out;
    default:
      return Reply::refused;
  }
}

Task<Socket> reach(Call& call, Target& target) {
  std::vector<Host> hosts{target.host};
  if (target.reply != Reply::granted) {
    co_return {};
  }
  if (target.name) {
    hosts = co_await call.resolve(*target.name, target.host.port);
    target.reply = Reply::no_host;
  } else if (target.is_ipv6 != call.connection().is_ipv6) {
    target.reply = Reply::bad_family;
    co_return {};
  }
  for (const Host& host : hosts) {
    Socket server = co_await call.connect(host, hosts.size() > 1 ? TIME_PER_ADDRESS : REQUEST_TIME);
    target.reply = reply_for(server.fault());
    if (server) {
      co_return server;
    }
  }
  co_return {};
}

class SocksServer final : public Service {
 public:
  explicit SocksServer(const std::map<std::string, std::string>& users) {
    for (const auto& [name, password] : users) {
      users_.emplace(name, digest_of(password));
    }
  }

  Task<> serve(Call& call) const override {
    Socket client = co_await call.accept();
    Socket server = co_await negotiate(call, client);
    if (server) {
      co_await call.relay(client, server);
    }
  }

 private:
  Task<Socket> negotiate(Call& call, Socket& client) const {
    client.expire_in(REQUEST_TIME);
    Fields fields(client);
    Target target;
    const std::string version = co_await fields.bytes(1);
    if (version[0] == 4) {
      co_await read_version_4(fields, target);
    } else if (version[0] == 5) {
      co_await greet(call, client, fields);
      co_await read_version_5(fields, target);
    }
    if (!fields.is_whole || (version[0] != 4 && version[0] != 5)) {
      co_return {};
    }
    client.expire_never();
    Socket server = co_await reach(call, target);
    // The address that the server sees is for later functions to choose, so it is told as zeros.
    std::string reply(version[0] == 4 ? "\0\x5B\0\0\0\0\0\0"sv : "\5\0\0\1\0\0\0\0\0\0"sv);
    reply[1] = version[0] == 5 ? static_cast<char>(target.reply) : server ? '\x5A' : '\x5B';
    co_await client.write(reply);
    co_return server;
  }

  Task<> read_version_4(Fields& fields, Target& target) const {
    const std::string command = co_await fields.bytes(1);
    co_await fields.port_of(target.host);
    co_await fields.address_of(target.host, 4);
    co_await fields.until_zero();  // a user's name, which proves nothing
    const auto& address = target.host.address;
    if (address[0] == 0 && address[1] == 0 && address[2] == 0 && address[3] != 0) {
      target.name = co_await fields.until_zero();
    }
    if (command[0] != CONNECT || !users_.empty()) {
      target.reply = Reply::forbidden;
    }
  }

  Task<> greet(Call& call, Socket& client, Fields& fields) const {
    const std::string methods = co_await fields.counted();
    const std::string_view choice = users_.empty() ? "\5\0"sv : "\5\2"sv;
    fields.is_whole &= methods.find(choice[1]) != std::string::npos;
    co_await client.write(fields.is_whole ? choice : "\5\xFF"sv);
    if (users_.empty() || !fields.is_whole) {
      co_return;
    }
    const std::string version = co_await fields.bytes(1);
    const std::string name = co_await fields.counted();
    const std::string password = co_await fields.counted();
    const Digest given = digest_of(password);
    const auto user = users_.find(name);
    const bool is_known =
        user != users_.end() && CRYPTO_memcmp(given.data(), user->second.data(), given.size()) == 0;
    if (fields.is_whole && !is_known) {
      call.alert("a wrong SOCKS name or password");
    }
    fields.is_whole &= is_known && version[0] == 1;
    co_await client.write(fields.is_whole ? "\1\0"sv : "\1\1"sv);
  }

  static Task<> read_version_5(Fields& fields, Target& target) {
    const std::string head = co_await fields.bytes(4);
    fields.is_whole &= head[0] == 5;
    target.is_ipv6 = head[3] == 4;
    if (head[3] == 3) {
      target.name = co_await fields.counted();
    } else if (head[3] == 1 || target.is_ipv6) {
      co_await fields.address_of(target.host, target.is_ipv6 ? 16 : 4);
    } else {
      target.reply = Reply::bad_family;
      co_return;
    }
    co_await fields.port_of(target.host);
    target.reply = head[1] == CONNECT ? Reply::granted : Reply::bad_command;
  }

  std::map<std::string, Digest> users_;
};

}  // namespace

std::shared_ptr<const Service> make_socks_service(const std::map<std::string, std::string>& users) {
  return std::make_shared<SocksServer>(users);
}

}  // namespace p4chain::endpoint
