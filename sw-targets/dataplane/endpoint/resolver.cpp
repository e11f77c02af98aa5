// Names to addresses, by the hosts file and resolv.conf. One thread runs c-ares for all cores.
#include <ares.h>
#include <netdb.h>
#include <poll.h>
#include <resolv.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "endpoint/proxy.hpp"

namespace p4chain::endpoint {
namespace {

constexpr size_t MOST_QUERIES = 64;
constexpr size_t MOST_ADDRESSES = 8;
constexpr size_t LONGEST_NAME = 255;
constexpr uint64_t ANSWER_PATIENCE = 30 * SECOND;
// While queries are open, the thread looks this often for new ones and for time-outs.
constexpr int RESOLVER_TICK_MILLISECONDS = 2;

struct NameQuery {
  [[nodiscard]] int family() const { return is_ipv6 ? AF_INET6 : AF_INET; }

  // `Node` is the C library's or c-ares's.
  template <typename Node>
  void answer(const Node* node) {
    const size_t at = is_ipv6 ? offsetof(sockaddr_in6, sin6_addr) : offsetof(sockaddr_in, sin_addr);
    for (; node != nullptr && hosts.size() < MOST_ADDRESSES; node = node->ai_next) {
      if (node->ai_family == family()) {
        memcpy(hosts.emplace_back(Host{.address = {}, .port = port}).address.data(),
               reinterpret_cast<const char*>(node->ai_addr) + at, is_ipv6 ? 16 : 4);
      }
    }
    is_answered = true;
  }

  // With this flag, the C library reads no file and asks nobody.
  void answer_if_numeric() {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = AI_NUMERICHOST;
    if (addrinfo* found = nullptr; getaddrinfo(name.c_str(), nullptr, &hints, &found) == 0) {
      answer(found);
      freeaddrinfo(found);
    }
  }

  std::string name;
  uint16_t port = 0;
  bool is_ipv6 = false;
  std::vector<Host> hosts;  // the resolver's until it is answered
  std::atomic<bool> is_answered = false;
};

// A query with a channel of its own. So it sees the files as they are now, and has a source port
// that a forger cannot learn from other queries.
class NameLookup {
 public:
  explicit NameLookup(std::shared_ptr<NameQuery> query) : query_(std::move(query)) {
    ares_options options{};
    options.timeout = RES_TIMEOUT * 1000;
    // c-ares 1.18 overlooks `timeout` and `attempts`, and would double each further wait.
    if (struct __res_state settings{}; res_ninit(&settings) == 0) {
      options.timeout = std::max(settings.retrans, 1) * 1000;
      attempts_ = settings.retry;
      res_nclose(&settings);
    }
    options.tries = 1;
    options.sock_state_cb = on_socket;
    options.sock_state_cb_data = this;
    if (ares_init_options(&channel_, &options,
                          ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB) !=
        ARES_SUCCESS) {
      channel_ = nullptr;
      query_->is_answered = true;
    }
  }
  NameLookup(const NameLookup&) = delete;
  NameLookup& operator=(const NameLookup&) = delete;
  ~NameLookup() {
    if (channel_ != nullptr) {
      ares_destroy(channel_);
    }
  }

  // Goes on as far as it can without waiting. Gives whether it is done.
  bool advance() {
    if (is_asking_) {
      poll(sockets_.data(), sockets_.size(), 0);
      for (const pollfd& each : std::vector(sockets_)) {
        ares_process_fd(channel_, (each.revents & ~POLLOUT) != 0 ? each.fd : ARES_SOCKET_BAD,
                        (each.revents & POLLOUT) != 0 ? each.fd : ARES_SOCKET_BAD);
      }
      ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    }
    while (!is_asking_ && !query_->is_answered) {
      is_asking_ = true;
      ares_addrinfo_hints hints{};
      hints.ai_family = query_->family();
      hints.ai_socktype = SOCK_STREAM;
      ares_getaddrinfo(channel_, query_->name.c_str(), nullptr, &hints, on_result, this);
    }
    return query_->is_answered;
  }

  [[nodiscard]] const std::vector<pollfd>& sockets() const { return sockets_; }

 private:
  static void on_socket(void* lookup, ares_socket_t socket, int reads, int writes) {
    std::vector<pollfd>& sockets = static_cast<NameLookup*>(lookup)->sockets_;
    std::erase_if(sockets, [&](const pollfd& each) { return each.fd == socket; });
    if (const int events = (reads != 0 ? POLLIN : 0) | (writes != 0 ? POLLOUT : 0)) {
      sockets.push_back({.fd = socket, .events = static_cast<short>(events), .revents = 0});
    }
  }

  static void on_result(void* lookup, int status, int /*timeouts*/, ares_addrinfo* found) {
    auto& self = *static_cast<NameLookup*>(lookup);
    self.is_asking_ = false;
    const bool may_pass =
        status == ARES_ETIMEOUT || status == ARES_ESERVFAIL || status == ARES_ECONNREFUSED;
    if (!may_pass || --self.attempts_ <= 0) {
      self.query_->answer(found != nullptr ? found->nodes : nullptr);
    }
    if (found != nullptr) {
      ares_freeaddrinfo(found);
    }
  }

  std::shared_ptr<NameQuery> query_;
  std::vector<pollfd> sockets_;
  ares_channel channel_ = nullptr;
  int attempts_ = RES_DFLRETRY;
  bool is_asking_ = false;
};

class Resolver {
 public:
  Resolver() {
    std::thread([this] { run(); }).detach();
  }

  // Never waits. Gives false if the caller must try again later.
  bool submit(const std::shared_ptr<NameQuery>& query) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || open_ == MOST_QUERIES) {
      return false;
    }
    submitted_.push_back(query);
    ++open_;
    has_work_.notify_one();
    return true;
  }

 private:
  [[noreturn]] void run() {
    // A core started this thread, which must not stay on that core's CPU.
    if (cpu_set_t cpus; sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0) {
      sched_setaffinity(0, sizeof cpus, &cpus);
    }
    ares_library_init(ARES_LIB_INIT_ALL);
    for (std::list<NameLookup> lookups;;) {
      for (std::shared_ptr<NameQuery>& query : take_submitted()) {
        lookups.emplace_back(std::move(query));
      }
      open_ -= lookups.remove_if([](NameLookup& lookup) { return lookup.advance(); });
      std::vector<pollfd> sockets;
      for (const NameLookup& lookup : lookups) {
        sockets.insert(sockets.end(), lookup.sockets().begin(), lookup.sockets().end());
      }
      poll(sockets.data(), sockets.size(), lookups.empty() ? 0 : RESOLVER_TICK_MILLISECONDS);
    }
  }

  // Sleeps while no query is open.
  std::vector<std::shared_ptr<NameQuery>> take_submitted() {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return open_ != 0; });
    return std::exchange(submitted_, {});
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<std::shared_ptr<NameQuery>> submitted_;
  std::atomic<size_t> open_ = 0;
};

bool submit_query(const std::shared_ptr<NameQuery>& query) {
  try {
    static auto* const resolver = new Resolver;  // its thread lasts as long as the process
    return resolver->submit(query);
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace

Task<std::vector<Host>> ProxyStage::resolve(std::string name, uint16_t port) {
  if (name.empty() || name.size() > LONGEST_NAME || name.find('\0') != std::string::npos) {
    co_return {};
  }
  const auto query = std::make_shared<NameQuery>();
  query->name = std::move(name);
  query->port = port;
  query->is_ipv6 = connection().is_ipv6;
  query->answer_if_numeric();
  if (proxy.context.is_replay) {
    co_return query->hosts;
  }
  bool is_submitted = false;
  for (const uint64_t end = now() + ANSWER_PATIENCE; now() < end && !query->is_answered;) {
    is_submitted = is_submitted || submit_query(query);
    co_await sleep(std::chrono::milliseconds(1));
  }
  co_return query->is_answered ? query->hosts : std::vector<Host>();
}

}  // namespace p4chain::endpoint
