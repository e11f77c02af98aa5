// A coroutine that starts when it is awaited. It ships with the package, for services of your own.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace p4chain::endpoint {

template <typename T>
struct Outcome {
  void return_value(T given) { value.emplace(std::move(given)); }
  T take() { return std::move(*value); }  // NOLINT(bugprone-unchecked-optional-access)

  std::optional<T> value;
};

template <>
struct Outcome<void> {
  void return_void() {}
  void take() {}
};

template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : Outcome<T> {
    struct Return : std::suspend_always {
      [[nodiscard]] std::coroutine_handle<> await_suspend(
          std::coroutine_handle<> /*ending*/) const noexcept {
        return caller;
      }

      std::coroutine_handle<> caller;
    };

    Task get_return_object() { return Task(*this); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    Return final_suspend() noexcept { return {{}, caller}; }
    void unhandled_exception() { error = std::current_exception(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr error;
  };

  Task() = default;
  Task(Task&& other) noexcept : own_(std::exchange(other.own_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(own_, other.own_);
    return *this;
  }
  ~Task() {
    if (own_) {
      own_.destroy();
    }
  }

  // One that ends at once returns like a function, so a loop of those needs no deeper stack.
  bool await_ready() {
    own_.resume();
    return is_done();
  }
  void await_suspend(std::coroutine_handle<> caller) { own_.promise().caller = caller; }
  T await_resume() {
    if (own_.promise().error) {
      std::rethrow_exception(own_.promise().error);
    }
    return own_.promise().take();
  }
  [[nodiscard]] bool is_done() const { return own_.done(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Task(promise_type& promise) : own_(Handle::from_promise(promise)) {}

  Handle own_;
};

}  // namespace p4chain::endpoint
