// A function with this mark is compiled twice, and the loader picks the one for the processor.
// Only the file that defines it may call it. All that it calls is inlined, unless marked otherwise.
#pragma once

// The sanitizers cannot run the resolver that picks between the clones.
#if defined(__SANITIZE_ADDRESS__) || defined(__clang__)
#define FOR_EACH_PROCESSOR
#else
#define FOR_EACH_PROCESSOR [[gnu::flatten, gnu::target_clones("arch=x86-64-v3", "default")]]
#endif
