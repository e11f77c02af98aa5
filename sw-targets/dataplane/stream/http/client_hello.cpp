#include "stream/http/client_hello.hpp"

namespace p4chain::stream {
namespace {

constexpr size_t RECORD_HEAD_BYTES = 5;

// Beyond the end, everything is empty or 0.
class TlsReader {
 public:
  explicit TlsReader(std::string_view bytes) : rest(bytes) {}

  std::string_view take(size_t count) {
    const std::string_view front = rest.substr(0, count);
    rest.remove_prefix(front.size());
    return front;
  }

  size_t number(size_t bytes) {
    size_t value = 0;
    for (const char byte : take(bytes)) {
      value = value << 8U | static_cast<unsigned char>(byte);
    }
    return value;
  }

  TlsReader part(size_t length_bytes) { return TlsReader(take(number(length_bytes))); }

  std::string_view rest;
};

std::string name_in_hello(TlsReader hello) {
  hello.take(2 + 32);                            // the version and the random
  for (const size_t length_bytes : {1, 2, 1}) {  // the session, the ciphers, the compressions
    hello.part(length_bytes);
  }
  for (TlsReader extensions = hello.part(2); !extensions.rest.empty();) {
    const size_t type = extensions.number(2);
    if (TlsReader names = extensions.part(2).part(2); type == 0 && names.number(1) == 0) {
      return std::string(names.part(2).rest);
    }
  }
  return "";
}

}  // namespace

std::optional<std::string> server_name_in(std::string_view bytes) {
  std::string message;
  for (TlsReader records(bytes); !records.rest.empty();) {
    if (records.rest[0] != TLS_HANDSHAKE || (records.rest.size() > 1 && records.rest[1] != 3)) {
      return "";
    }
    if (records.rest.size() < RECORD_HEAD_BYTES) {
      break;
    }
    records.take(RECORD_HEAD_BYTES - 2);
    message += records.part(2).rest;
    if (TlsReader reader(message); message.size() >= 4) {
      if (reader.number(1) != 1) {
        return "";
      }
      if (const size_t size = reader.number(3); reader.rest.size() >= size) {
        return name_in_hello(TlsReader(reader.take(size)));
      }
    }
  }
  return std::nullopt;
}

}  // namespace p4chain::stream
