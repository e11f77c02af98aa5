#include "packet/checksum.hpp"

#include "base/clones.hpp"

namespace p4chain {
namespace {

using Words = uint64_t __attribute__((vector_size(32)));

constexpr size_t AT_ONCE = 4 * sizeof(Words);

// The halves of 64-bit words are summed apart, so that no carry is lost.
struct Summer {
  Words whole{};
  Words high{};

  template <bool Copies>
  void add(const uint8_t* bytes, size_t size, uint8_t* copy) {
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
      for (size_t part = 0; part < AT_ONCE; part += sizeof(Words)) {
        add_at(at + part);
      }
    }
    for (; at != size; at += sizeof(Words)) {
      add_at(at);
    }
  }

  [[nodiscard]] uint64_t sum() const {
    const Words halves = whole - (high << 32U) + high;
    return uint64_t{fold(halves[0] + halves[1] + halves[2] + halves[3])} << 8U;
  }
};

FOR_EACH_PROCESSOR uint64_t sum_by_vectors(const uint8_t* bytes, size_t size) {
  Summer summer;
  summer.add<false>(bytes, size, nullptr);
  return summer.sum();
}

FOR_EACH_PROCESSOR uint64_t copy_by_vectors(const uint8_t* bytes, size_t size, uint8_t* copy) {
  const size_t rest = size % sizeof(Words);
  Summer summer;
  summer.add<true>(bytes, size - rest, copy);
  memcpy(copy + size - sizeof(Words), bytes + size - sizeof(Words), sizeof(Words));
  return summer.sum() + word_sum(bytes + size - rest, rest);
}

}  // namespace

uint64_t block_sum(const uint8_t* bytes, size_t size) { return sum_by_vectors(bytes, size); }

uint64_t copy_and_sum(const uint8_t* bytes, size_t size, uint8_t* copy) {
  if (size >= sizeof(Words)) {
    return copy_by_vectors(bytes, size, copy);
  }
  memcpy(copy, bytes, size);
  return word_sum(bytes, size);
}

}  // namespace p4chain
