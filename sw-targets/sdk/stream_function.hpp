// What a stream function is written against. It ships with the package, for functions of your own.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace p4chain::stream {

// What a function needs of TCP. Each costs more than the one before.
enum class Level : uint8_t {
  state,    // each packet's payload as it comes, retransmissions too
  ordered,  // each byte once, in order. Bytes after a gap may have gone on already.
  held,     // no byte goes on before the function passes it
  resized,  // the function may also insert, remove, reply and close
};

enum Direction : uint8_t { TO_SERVER, TO_CLIENT };

// As the function's place in the chain sees it. An IPv4 address fills the first four bytes.
struct Host {
  std::array<uint8_t, 16> address;
  uint16_t port;
};

struct Connection {
  Host client;
  Host server;
  bool is_ipv6;
  uint8_t protocol;
};

// The bytes of one direction that the function has not dealt with yet. It works from their front.
// Those that it leaves are held, and it sees them again when more have come.
class Stream {
 public:
  static constexpr size_t NOWHERE = std::string_view::npos;

  Direction direction = TO_SERVER;
  bool is_ended = false;  // no more will come; always so for a datagram. What is left then passes.
  bool is_idle = false;   // bytes have been held for a while, and the sender may be waiting

  [[nodiscard]] virtual size_t size() const = 0;
  // The bytes from `at` on, as far as they lie in one piece. Nothing is copied.
  [[nodiscard]] virtual std::string_view piece(size_t at) const = 0;

  virtual void pass(size_t count) = 0;
  virtual void remove(size_t count) = 0;
  virtual void insert(std::string_view bytes) = 0;
  // Sends bytes back to the sender. Only on a TCP stream itself, like `close`.
  virtual void reply(std::string_view bytes) = 0;
  // Ends both directions with a FIN, after what has been passed.
  virtual void close() = 0;
  // These two end the connection at once, or drop the datagram: with an answer, and in silence.
  virtual void reset() = 0;
  virtual void drop() = 0;
  virtual void alert(std::string_view message) = 0;

  [[nodiscard]] std::string copy(size_t at, size_t count) const {
    std::string bytes;
    while (bytes.size() < count && at + bytes.size() < size()) {
      bytes += piece(at + bytes.size()).substr(0, count - bytes.size());
    }
    return bytes;
  }

  // How many bytes of `text` stand at `at`, before the first difference or the end.
  [[nodiscard]] size_t shared_with(std::string_view text, size_t at = 0) const {
    size_t same = 0;
    while (same < text.size() && at + same < size()) {
      const std::string_view bytes = piece(at + same);
      const auto [differs, _] = std::ranges::mismatch(bytes, text.substr(same));
      same += static_cast<size_t>(differs - bytes.begin());
      if (differs != bytes.end()) {
        break;
      }
    }
    return same;
  }

  // Where `text` first stands, or could once more bytes have come. Gives size() if nowhere.
  [[nodiscard]] size_t find(std::string_view text) const {
    for (size_t start = 0; start < size() && !text.empty();) {
      const std::string_view bytes = piece(start);
      for (size_t at = bytes.find(text[0]); at != NOWHERE; at = bytes.find(text[0], at + 1)) {
        const size_t same = shared_with(text, start + at);
        if (same == text.size() || start + at + same == size()) {
          return start + at;
        }
      }
      start += bytes.size();
    }
    return size();
  }

 protected:
  ~Stream() = default;
};

// A function's state for one session or one HTTP body. One core calls it at a time.
class Handler {
 public:
  virtual ~Handler() = default;
  // Also called, perhaps with no bytes, for each direction's first packet and at its end.
  // An exception resets the connection.
  virtual void on_data(Stream& stream) = 0;
};

// All cores share it, and it outlives its handlers.
class StreamFunction {
 public:
  virtual ~StreamFunction() = default;
  [[nodiscard]] virtual std::unique_ptr<Handler> open(const Connection& connection) const = 0;
};

using Options = std::map<std::string, std::string>;

// What a library exports as `p4chain_function`.
struct Export {
  static constexpr uint32_t VERSION = 1;
  static constexpr size_t ERROR_BYTES = 256;

  uint32_t version;
  Level level;
  // Takes keys and values in turn, and then null. Gives null and a message if it refuses them.
  StreamFunction* (*make)(const char* const* options, char* error);
  void (*destroy)(StreamFunction* function);

  template <typename Base, typename Own>
  static Base* made(const char* const* words, char* error) {
    try {
      Options options;
      for (; *words != nullptr; words += 2) {
        options.emplace(words[0], words[1]);
      }
      return new Own(options);
    } catch (const std::exception& refusal) {
      std::string_view(refusal.what()).copy(error, ERROR_BYTES - 1);
      return nullptr;
    }
  }

  // Each session gets a copy of the one handler that the options make.
  template <typename Own>
  static constexpr Export of(Level level) noexcept {
    struct Copier final : StreamFunction {
      explicit Copier(const Options& options) : original(options) {}

      [[nodiscard]] std::unique_ptr<Handler> open(const Connection& connection) const override {
        auto handler = std::make_unique<Own>(original);
        if constexpr (requires { handler->on_open(connection); }) {
          handler->on_open(connection);
        }
        return handler;
      }

      Own original;
    };
    return {.version = VERSION,
            .level = level,
            .make = made<StreamFunction, Copier>,
            .destroy = [](StreamFunction* function) { delete function; }};
  }
};

}  // namespace p4chain::stream

#define P4CHAIN_FUNCTION(Own, level)                                                            \
  extern "C"                                                                                    \
      [[gnu::visibility("default")]] constinit const p4chain::stream::Export p4chain_function = \
          p4chain::stream::Export::of<Own>(p4chain::stream::Level::level)
