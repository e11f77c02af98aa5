// Spins until SIGTERM, and then prints for how many seconds its CPU did something else.
#include <x86intrin.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <iostream>

namespace {

// Several turns of the loop, and less than any interrupt.
constexpr uint64_t LEAST_GAP_CYCLES = 300;

volatile std::sig_atomic_t is_over = 0;

}  // namespace

int main() {
  if (std::signal(SIGTERM, [](int /*signal*/) { is_over = 1; }) == SIG_ERR) {
    return 1;
  }
  const auto started = std::chrono::steady_clock::now();
  const uint64_t first = __rdtsc();
  std::cout << "ready\n" << std::flush;
  uint64_t last = __rdtsc();
  uint64_t away = 0;
  for (bool was_over = false; !was_over;) {
    was_over = is_over != 0;
    const uint64_t now = __rdtsc();
    away += now - last > LEAST_GAP_CYCLES ? now - last : 0;
    last = now;
  }
  const std::chrono::duration<double> whole = std::chrono::steady_clock::now() - started;
  std::cout << whole.count() * static_cast<double>(away) / static_cast<double>(last - first)
            << '\n';
}
