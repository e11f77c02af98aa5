// What the fuzz targets share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "functions/ips/rule_set.hpp"
#include "functions/replace/replacer.hpp"
#include "p4chain/functions/ips/settings.pb.h"
#include "packet/messages.hpp"
#include "stream/stage.hpp"

namespace p4chain::stream {

inline constexpr Limits FUZZ_LIMITS{.total_bytes = 1 << 30,
                                    .session_bytes = 4 << 20,
                                    .passes_beyond = false,
                                    .checks_sums = false,
                                    .idle_time = 1'000'000'000};

// Numbers come from the end of the fuzzer's bytes, and texts from their start.
class Input {
 public:
  Input(const uint8_t* data, size_t size) : rest_(reinterpret_cast<const char*>(data), size) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  bool flag() { return byte() % 2 != 0; }
  uint32_t below(size_t limit) { return byte() % limit; }

  uint8_t byte() {
    const uint8_t value = empty() ? 0 : rest_.back();
    rest_.remove_suffix(empty() ? 0 : 1);
    return value;
  }

  // As far as a '`'.
  std::string_view text(size_t most = SIZE_MAX) {
    const std::string_view front = rest_.substr(0, std::min(rest_.find('`'), most));
    rest_.remove_prefix(std::min(front.size() + 1, rest_.size()));
    return front;
  }

 private:
  std::string_view rest_;
};

inline const RuleSet& rules() {
  static const RuleSet set = [] {
    std::ifstream file(std::getenv("FUZZ_RULES"));  // NOLINT(concurrency-mt-unsafe)
    const std::string settings(std::istreambuf_iterator<char>(file), {});
    return RuleSet(parsed<proto::ips::Settings>(settings), 1);
  }();
  return set;
}

inline void require(bool condition, const char* what) {
  if (!condition) {
    std::fprintf(stderr, "broken: %s\n", what);
    std::abort();
  }
}

}  // namespace p4chain::stream
