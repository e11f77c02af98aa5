// Checksums of many bytes. They are quick only within a function FOR_EACH_PROCESSOR.
#pragma once

#include "packet/checksum.hpp"

namespace p4chain {

inline constexpr size_t VECTOR_SIZE = 32;

// Of a multiple of the vector's size. Words' halves are summed apart, so that no carry is lost.
template <bool Copies>
uint64_t vector_sum(const uint8_t* bytes, size_t size, uint8_t* copy) {
  using Words = uint64_t __attribute__((vector_size(VECTOR_SIZE)));
  constexpr size_t AT_ONCE = 4 * VECTOR_SIZE;
  Words whole{};
  Words high{};
  const auto add_at = [&](size_t at) {
    Words words;
    memcpy(&words, bytes + at, sizeof words);
    if constexpr (Copies) {
      memcpy(copy + at, &words, sizeof words);
    }
    whole += words;
    high += words >> 32U;
  };
  size_t at = 0;
  for (; at != size / AT_ONCE * AT_ONCE; at += AT_ONCE) {
    add_at(at);
    add_at(at + VECTOR_SIZE);
    add_at(at + (2 * VECTOR_SIZE));
    add_at(at + (3 * VECTOR_SIZE));
  }
  for (; at != size; at += VECTOR_SIZE) {
    add_at(at);
  }
  const Words halves = whole - (high << 32U) + high;
  return uint64_t{fold(halves[0] + halves[1] + halves[2] + halves[3])} << 8U;
}

inline uint64_t copy_and_sum(const uint8_t* bytes, size_t size, uint8_t* copy) {
  if (size < VECTOR_SIZE) {
    memcpy(copy, bytes, size);
    return word_sum(bytes, size);
  }
  const size_t rest = size % VECTOR_SIZE;
  memcpy(copy + size - VECTOR_SIZE, bytes + size - VECTOR_SIZE, VECTOR_SIZE);
  return vector_sum<true>(bytes, size - rest, copy) + word_sum(bytes + size - rest, rest);
}

}  // namespace p4chain
