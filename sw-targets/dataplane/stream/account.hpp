// The memory that one session's streams take, and that all of this process take.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace p4chain::stream {

class Account {
 public:
  Account() = default;
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account() { tell_others(); }

  void add(ptrdiff_t bytes) {
    used_ += bytes;
    ptrdiff_t& own = untold();
    own += bytes;
    if (own > GRAIN || own < -GRAIN) {
      tell_others();
    }
  }

  static void tell_others() {
    told().fetch_add(std::exchange(untold(), 0), std::memory_order_relaxed);
  }

  [[nodiscard]] ptrdiff_t used() const { return used_; }
  // It is off by up to a grain for each other thread.
  static ptrdiff_t total() { return told().load(std::memory_order_relaxed) + untold(); }

 private:
  static constexpr ptrdiff_t GRAIN = 256 << 10;

  static std::atomic<ptrdiff_t>& told() {
    static constinit std::atomic<ptrdiff_t> bytes = 0;
    return bytes;
  }

  static ptrdiff_t& untold() {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local ptrdiff_t bytes = 0;
    return bytes;
  }

  ptrdiff_t used_ = 0;
};

// Memory that something else allocates.
class Charge {
 public:
  explicit Charge(Account& account, size_t bytes = 0) : account_(account) { set(bytes); }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { set(0); }

  void set(size_t bytes) {
    if (bytes != bytes_) {
      account_.add(static_cast<ptrdiff_t>(bytes - std::exchange(bytes_, bytes)));
    }
  }

 private:
  Account& account_;
  size_t bytes_ = 0;
};

}  // namespace p4chain::stream
