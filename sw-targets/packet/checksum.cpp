#include "packet/checksum.hpp"

#include "base/clones.hpp"

namespace p4chain {
namespace {

// Swapping the bytes of each word only swaps those of their sum.
FOR_EACH_PROCESSOR uint64_t sum_by_vectors(const uint8_t* bytes, size_t size) {
  using Words = uint64_t __attribute__((vector_size(32)));
  Words whole{};
  Words high{};
  for (size_t at = 0; at < size; at += sizeof(Words)) {
    Words words;
    memcpy(&words, bytes + at, sizeof words);
    whole += words;
    high += words >> 32U;
  }
  const Words halves = whole - (high << 32U) + high;
  return __builtin_bswap16(
      static_cast<uint16_t>(fold(halves[0] + halves[1] + halves[2] + halves[3])));
}

}  // namespace

uint64_t block_sum(const uint8_t* bytes, size_t size) { return sum_by_vectors(bytes, size); }

}  // namespace p4chain
