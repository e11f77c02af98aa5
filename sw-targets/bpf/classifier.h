// Finds the first row that a key passes. Each value of each tested byte has a bit for every row, so
// a lookup is an AND of bit vectors, 512 rows at a time. classifier.py fills the maps.
#pragma once

#include "frame.h"

enum { BLOCK_WORDS = 8, BLOCK_ROWS = 512, MOST_BLOCKS = 32, NO_ROW = -1 };

struct block {
  __u32 first_vector;
  __u32 first_row;
  __u8 columns;  // 0 after a family's last block
  __u8 offsets[55];
};

MAP(blocks);   // MOST_BLOCKS for IPv4, and then as many for IPv6
MAP(vectors);  // by block, column and value

// The verifier's stack holds no variable offsets, so the key lies in a map.
union scratch {
  struct key key;
  __u8 bytes[64];
};

MAP(scratch);

static __always_inline union scratch* zeroed_scratch(void) {
  const __u32 first = 0;
  union scratch* own = bpf_map_lookup_elem(&scratch, &first);
  if (own) {
    __builtin_memset(own, 0, sizeof own->key);
  }
  return own;
}

static __always_inline int lowest_bit(__u64 word) {
  word = (word & -word) - 1;
  word -= (word >> 1) & 0x5555555555555555;
  word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333);
  return (int)((((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56);
}

// Not static, so that the verifier follows it once and not for every block.
__noinline int search_block(const union scratch* own, const struct block* block) {
  if (!own || !block) {
    return NO_ROW;
  }
  __u64 left[BLOCK_WORDS] = {~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
  for (__u32 column = 0; column < sizeof(struct key) && column < block->columns; ++column) {
    const __u32 place =
        block->first_vector + (column * 256) + own->bytes[block->offsets[column] & 63];
    const __u64* vector = bpf_map_lookup_elem(&vectors, &place);
    if (!vector) {
      return NO_ROW;
    }
    __u64 any = 0;
#pragma unroll
    for (int word = 0; word < BLOCK_WORDS; ++word) {
      any |= left[word] &= vector[word];
    }
    if (!any) {
      return NO_ROW;
    }
  }
#pragma unroll
  for (int word = 0; word < BLOCK_WORDS; ++word) {
    if (left[word]) {
      return (int)block->first_row + (word * 64) + lowest_bit(left[word]);
    }
  }
  return NO_ROW;
}

__noinline int first_row(const union scratch* own) {
  if (!own) {
    return NO_ROW;
  }
  const __u32 first = own->key.family == IPV6 ? MOST_BLOCKS : 0;
  for (__u32 step = 0; step < MOST_BLOCKS; ++step) {
    const __u32 number = first + step;
    const struct block* block = bpf_map_lookup_elem(&blocks, &number);
    if (!block || block->columns == 0) {
      break;
    }
    const int row = search_block(own, block);
    if (row != NO_ROW) {
      return row;
    }
  }
  return NO_ROW;
}
