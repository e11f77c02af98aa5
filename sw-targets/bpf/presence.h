// How the cores tell the guard which flows may have a session: a count for each hash.
// It is C to the guard and C++ to the cores.
#pragma once

#include <linux/types.h>

enum { PRESENCE_BITS = 22 };

struct presence {
  __u64 quiet_until;  // on the monotonic clock: while a trace runs, the guard drops nothing
  __u64 seed;
  __u64 turn;  // odd while sessions are between two cores, and so in no count
  __u16 counts[1U << PRESENCE_BITS];  // NOLINT(modernize-avoid-c-arrays)
};

static inline __u64 presence_step(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
  return hash ^ (hash >> 32U);
}

// All in host order, with IPv4 in the top of the high half.
static inline __u64 presence_place(__u64 seed, __u64 src_high, __u64 src_low, __u64 dst_high,
                                   __u64 dst_low) {
  const __u64 hash = presence_step(presence_step(seed, src_high), src_low);
  return presence_step(presence_step(hash, dst_high), dst_low) >> (64U - PRESENCE_BITS);
}

static inline __u64 presence_seed(__u64 seed, __u64 protocol, __u64 src_port, __u64 dst_port) {
  return presence_step(seed, protocol << 32U | src_port << 16U | dst_port);
}
