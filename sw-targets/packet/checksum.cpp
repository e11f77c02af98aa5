#include "packet/checksum.hpp"

#include "base/clones.hpp"

namespace p4chain {
namespace {

using Words = uint64_t __attribute__((vector_size(32)));

// Swapping the bytes of each word only swaps those of their sum.
template <bool Copies>
FOR_EACH_PROCESSOR uint64_t sum_by_vectors(const uint8_t* bytes, size_t size, uint8_t* copy) {
  Words whole{};
  Words high{};
#pragma GCC unroll 4
  for (size_t at = 0; at < size; at += sizeof(Words)) {
    Words words;
    memcpy(&words, bytes + at, sizeof words);
    if constexpr (Copies) {
      memcpy(copy + at, &words, sizeof words);
    }
    whole += words;
    high += words >> 32U;
  }
  const Words halves = whole - (high << 32U) + high;
  return __builtin_bswap16(
      static_cast<uint16_t>(fold(halves[0] + halves[1] + halves[2] + halves[3])));
}

}  // namespace

uint64_t block_sum(const uint8_t* bytes, size_t size) {
  return sum_by_vectors<false>(bytes, size, nullptr);
}

uint64_t copy_and_sum(const uint8_t* bytes, size_t size, uint8_t* copy) {
  const size_t whole = size / sizeof(Words) * sizeof(Words);
  memcpy(copy + whole, bytes + whole, size - whole);
  return sum_by_vectors<true>(bytes, whole, copy) + word_sum(bytes + whole, size - whole);
}

}  // namespace p4chain
