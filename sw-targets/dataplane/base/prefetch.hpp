#pragma once

#include <cstddef>

namespace p4chain {

// GCC takes its own builtin for having no effect, and removes a loop that only prefetches.
inline void prefetch(const void* address) { asm volatile("prefetcht0 (%0)" : : "r"(address)); }

// Takes the line away from other cores, so that a write need not ask for it again.
inline void prefetch_to_write(const void* address) {
  asm volatile("prefetchw (%0)" : : "r"(address));
}

inline void prefetch(const void* start, size_t size) {
  for (size_t at = 0; at < size; at += 64) {
    prefetch(static_cast<const char*>(start) + at);
  }
}

// Takes fewer instructions, and may fetch a little more.
inline void prefetch_long(const void* start, size_t size) {
  const char* line = static_cast<const char*>(start);
  for (const char* end = line + size; line < end; line += 256) {
    asm volatile("prefetcht0 (%0); prefetcht0 64(%0); prefetcht0 128(%0); prefetcht0 192(%0)"
                 :
                 : "r"(line));
  }
}

}  // namespace p4chain
