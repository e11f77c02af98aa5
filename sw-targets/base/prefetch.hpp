#pragma once

namespace p4chain {

// GCC takes its own builtin for having no effect, and removes a loop that only prefetches.
inline void prefetch(const void* address) { asm volatile("prefetcht0 (%0)" : : "r"(address)); }

}  // namespace p4chain
