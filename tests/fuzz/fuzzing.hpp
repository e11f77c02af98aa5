// What the fuzz targets share.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "stream/ips/rule_set.hpp"
#include "stream/replace.hpp"
#include "stream/stage.hpp"

namespace p4chain::stream {

inline constexpr Limits FUZZ_LIMITS{.total_bytes = 1 << 30,
                                    .session_bytes = 4 << 20,
                                    .passes_beyond = false,
                                    .checks_sums = false,
                                    .idle_time = 1'000'000'000};

inline void require(bool condition, const char* what) {
  if (!condition) {
    std::fprintf(stderr, "broken: %s\n", what);
    std::abort();
  }
}

}  // namespace p4chain::stream
