// What a function that ends connections is written against. It ships with the package.
#pragma once

#include <chrono>
#include <vector>

#include "stream_function.hpp"
#include "task.hpp"

namespace p4chain::endpoint {

using Duration = std::chrono::nanoseconds;
using stream::Connection;
using stream::Host;
using stream::Options;

inline constexpr uint64_t NEVER = UINT64_MAX;

enum class Fault : uint8_t { none, refused, unreachable, forbidden, timed_out, reset, insecure };

// One end of a connection, as the data plane keeps it. Use it through a Socket.
class Channel {
 public:
  Fault fault = Fault::none;
  bool is_open = false;    // the handshake is done
  bool has_ended = false;  // the other end sends no more

  [[nodiscard]] virtual size_t size() const = 0;
  [[nodiscard]] virtual std::string_view piece(size_t at) const = 0;
  virtual void consume(size_t count) = 0;
  [[nodiscard]] virtual size_t room() const = 0;
  virtual void send(std::string_view bytes) = 0;
  virtual void send(Channel& from, size_t count) = 0;
  [[nodiscard]] virtual bool is_flushed() const = 0;
  virtual void shut() = 0;
  virtual void reset() = 0;
  virtual void release() = 0;

 protected:
  ~Channel() = default;
};

class Condition {
 public:
  [[nodiscard]] virtual bool is_met() const = 0;

 protected:
  ~Condition() = default;
};

class Scheduler {
 public:
  // In nanoseconds since 1970.
  [[nodiscard]] virtual uint64_t now() const = 0;
  virtual void park(std::coroutine_handle<> coroutine, const Condition& until,
                    uint64_t deadline) = 0;

 protected:
  ~Scheduler() = default;
};

// Awaiting it gives `result()`, once `test()` holds or the deadline has passed.
template <typename Test, typename Result>
class [[nodiscard]] Until final : Condition {
 public:
  Until(Scheduler& scheduler, uint64_t deadline, Test test, Result result)
      : scheduler_(scheduler), deadline_(deadline), test_(test), result_(result) {}

  [[nodiscard]] bool await_ready() const { return test_(); }
  void await_suspend(std::coroutine_handle<> coroutine) {
    scheduler_.park(coroutine, *this, deadline_);
  }
  auto await_resume() { return result_(); }

 private:
  [[nodiscard]] bool is_met() const override { return test_(); }

  Scheduler& scheduler_;
  uint64_t deadline_;
  Test test_;
  Result result_;
};

// Going out of scope closes it, once what was written has been sent.
class Socket {
  template <typename Test, typename Result>
  auto until(Test test, Result result) {
    return Until(*scheduler_, deadline_, test, result);
  }

 public:
  Socket() = default;
  Socket(Scheduler& scheduler, Channel& channel) : scheduler_(&scheduler), channel_(&channel) {}

  // If not, it is false and takes no other call.
  [[nodiscard]] bool exists() const { return channel_ != nullptr; }
  // Whether it is open and has not failed.
  explicit operator bool() const { return channel_ && channel_->is_open && !is_broken(); }
  [[nodiscard]] Fault fault() const { return channel_->fault; }
  [[nodiscard]] bool is_broken() const { return channel_->fault != Fault::none; }
  // Whether nothing will come beyond size().
  [[nodiscard]] bool has_ended() const { return channel_->has_ended || is_broken(); }
  // Its waits give up from then on.
  void expire_in(Duration time) { deadline_ = scheduler_->now() + time.count(); }
  void expire_never() { deadline_ = NEVER; }

  // These two give false if it fails first.
  auto writable() {
    return until([this] { return is_writable(); }, [this] { return room() != 0; });
  }
  auto flushed() {
    return until([this] { return is_flushed(); }, [this] { return is_flushed() && !is_broken(); });
  }

  // Gives some bytes, or none at the end.
  auto read(size_t most = 1 << 16) {
    return until([this] { return is_readable(); },
                 [this, most] { return take(std::min(most, size())); });
  }
  // Gives whether all was taken.
  Task<bool> write(std::string_view bytes) {
    while (!bytes.empty()) {
      const bool has_room = co_await writable();
      if (!has_room) {
        co_return false;
      }
      const std::string_view part = bytes.substr(0, room());
      channel_->send(part);
      bytes.remove_prefix(part.size());
    }
    co_return !is_broken();
  }
  // Sends a FIN, and gives whether the other end has got all before it.
  auto close() {
    shut();
    return flushed();
  }

  // Without copies. Gives whether so many bytes are there; up to 32 KiB are sure to fit.
  auto readable(size_t least = 1) {
    return until([this, least] { return size() >= least || has_ended(); },
                 [this, least] { return size() >= least; });
  }
  [[nodiscard]] bool is_readable() const { return size() != 0 || has_ended(); }
  [[nodiscard]] size_t size() const { return channel_->size(); }
  // The bytes from `at` on, as far as they lie in one piece.
  [[nodiscard]] std::string_view piece(size_t at = 0) const { return channel_->piece(at); }
  void consume(size_t count) { channel_->consume(count); }
  // Moves what has come to the other socket, as far as that has room. Gives how much.
  size_t forward(Socket& to, size_t most = SIZE_MAX) {
    const size_t count = std::min({most, size(), to.room()});
    to.channel_->send(*channel_, count);
    return count;
  }
  [[nodiscard]] std::string copy(size_t count) const {
    std::string bytes;
    while (bytes.size() < std::min(count, size())) {
      bytes += piece(bytes.size()).substr(0, count - bytes.size());
    }
    return bytes;
  }
  std::string take(size_t count) {
    std::string bytes = copy(count);
    consume(bytes.size());
    return bytes;
  }

  [[nodiscard]] size_t room() const { return *this ? channel_->room() : 0; }
  [[nodiscard]] bool is_writable() const { return room() != 0 || is_broken(); }
  [[nodiscard]] bool is_flushed() const { return channel_->is_flushed() || is_broken(); }
  void shut() { channel_->shut(); }
  void reset() { channel_->reset(); }
  [[nodiscard]] Channel& channel() const { return *channel_; }

 private:
  struct Release {
    void operator()(Channel* channel) const { channel->release(); }
  };

  Scheduler* scheduler_ = nullptr;
  std::unique_ptr<Channel, Release> channel_;
  uint64_t deadline_ = NEVER;
};

// One client's connection, and all that is done for it. It stays on one core at a time.
class Call : public Scheduler {
 public:
  static constexpr Duration FOREVER = Duration::max();
  static constexpr size_t MAX_CONNECTIONS = 64;

  [[nodiscard]] virtual Connection connection() const = 0;
  virtual void alert(std::string_view message) = 0;

  // Completes the handshake. Returning before this refuses the client.
  Task<Socket> accept() { return opened(answer(), FOREVER); }
  // To where the client wanted to go, through the rest of the chain. It ends an earlier such one.
  Task<Socket> connect(Duration timeout = std::chrono::seconds(30)) {
    return opened(dial_onward(), timeout);
  }
  // To another host of the client's family, through the whole chain, as if the client had.
  Task<Socket> connect(const Host& host, Duration timeout = std::chrono::seconds(30)) {
    return opened(dial(host), timeout);
  }
  // For many at once: these give a socket that is not open yet.
  virtual Channel& dial(const Host& host) = 0;
  virtual Channel& dial_onward() = 0;
  // The name's addresses in the client's family, by this machine's resolver.
  virtual Task<std::vector<Host>> resolve(std::string name, uint16_t port) = 0;

  // Gives whether `test`, which may look at any of the call's sockets, has come to hold.
  template <typename Test>
  auto until(Test test, Duration timeout = FOREVER) {
    return Until(*this, timeout == FOREVER ? NEVER : now() + timeout.count(), test, test);
  }
  auto sleep(Duration time) {
    return until([] { return false; }, time);
  }

  // Passes on bytes and ends, both ways, until both have ended or one has failed.
  Task<> relay(Socket& one, Socket& other) {
    struct Way {
      [[nodiscard]] bool is_due() const {
        return from.size() != 0 ? to.is_writable() : !is_done && from.has_ended();
      }

      Socket& from;
      Socket& to;
      bool is_done = false;
    };
    for (std::array<Way, 2> ways{{{.from = one, .to = other}, {.from = other, .to = one}}};
         !ways[0].is_done || !ways[1].is_done;) {
      co_await until([&] { return ways[0].is_due() || ways[1].is_due(); });
      for (Way& way : ways) {
        way.from.forward(way.to);
        way.from.consume(way.to.is_broken() ? way.from.size() : 0);
        if (way.from.size() == 0 && way.from.is_broken()) {
          co_await until([&] { return way.to.is_flushed(); }, std::chrono::seconds(30));
          way.to.reset();
          co_return;
        }
        if (way.from.size() == 0 && way.from.has_ended() && !std::exchange(way.is_done, true)) {
          way.to.shut();
        }
      }
    }
  }

 protected:
  ~Call() = default;
  virtual Channel& answer() = 0;

 private:
  Task<Socket> opened(Channel& channel, Duration timeout) {
    Socket socket(*this, channel);
    const bool is_over =
        co_await until([&] { return channel.is_open || socket.is_broken(); }, timeout);
    if (!is_over) {
      socket.reset();
      channel.fault = Fault::timed_out;
    }
    co_return socket;
  }
};

// All cores share it, and it outlives its calls.
class Service {
 public:
  virtual ~Service() = default;
  // For each connection, from its SYN on. An exception resets all of the call's connections.
  virtual Task<> serve(Call& call) const = 0;
};

// What a library exports as `p4chain_service`. Its parts are as in stream::Export.
struct Export {
  static constexpr uint32_t VERSION = 1;

  uint32_t version;
  Service* (*make)(const char* const* options, char* error);
  void (*destroy)(Service* service);

  template <typename Own>
  static constexpr Export of() noexcept {
    return {.version = VERSION,
            .make = stream::Export::made<Service, Own>,
            .destroy = [](Service* service) { delete service; }};
  }
};

}  // namespace p4chain::endpoint

#define P4CHAIN_SERVICE(Own)                                                                     \
  extern "C"                                                                                     \
      [[gnu::visibility("default")]] constinit const p4chain::endpoint::Export p4chain_service = \
          p4chain::endpoint::Export::of<Own>()
