#pragma once

#include <cstddef>

namespace p4chain {

// GCC takes its own builtin for having no effect, and removes a loop that only prefetches.
inline void prefetch(const void* address) { asm volatile("prefetcht0 (%0)" : : "r"(address)); }

inline void prefetch(const void* start, size_t size) {
#pragma GCC unroll 4
  for (size_t at = 0; at < size; at += 64) {
    prefetch(static_cast<const char*>(start) + at);
  }
}

}  // namespace p4chain
