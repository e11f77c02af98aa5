// Maps 32-bit hashes to small numbers. The caller keeps the keys and says which number is the
// right one. A cache line holds twelve numbers with a byte of each one's hash, and one instruction
// compares those bytes, so a lookup is nearly always one line and no mispredicted branch.
#pragma once

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>

#include "base/pages.hpp"
#include "base/prefetch.hpp"

namespace p4chain {

class HashIndex {
 public:
  static constexpr uint32_t NONE = ~0U;

  HashIndex() { start_over(FIRST_LINES); }
  explicit HashIndex(size_t room) {
    start_over(std::bit_ceil(FIRST_LINES + static_cast<uint32_t>(room / MEAN_PLACES_TAKEN)));
  }

  template <typename IsRight>
  [[nodiscard, gnu::always_inline]] uint32_t find(uint32_t hash, IsRight is_right) const {
    for (uint32_t step = 0; step <= mask_; ++step) {
      const Line& line = lines_[(hash + step) & mask_];
      for (unsigned places = line.places_with(mark_of(hash)); places != 0; places &= places - 1) {
        if (const uint32_t value = line.values[std::countr_zero(places)]; is_right(value)) {
          return value;
        }
      }
      if (line.passed_by == 0) {
        break;
      }
    }
    return NONE;
  }

  [[nodiscard, gnu::always_inline]] uint32_t guess(uint32_t hash) const {
    return find(hash, [](uint32_t) { return true; });
  }

  void prefetch_slot(uint32_t hash) const { prefetch(&lines_[hash & mask_]); }

  // It has too little of each hash to grow by itself. So when it is full it starts over, twice as
  // large, and `insert_all` must give it everything again.
  template <typename InsertAll>
  void make_room(uint32_t count, InsertAll insert_all) {
    if (count_ + count > (uint64_t{mask_} + 1) * MEAN_PLACES_TAKEN) [[unlikely]] {
      start_over(2 * (mask_ + 1));
      insert_all();
    }
  }

  void insert(uint32_t hash, uint32_t value) {
    Line* line = &lines_[hash & mask_];
    for (uint32_t at = hash; line->places_with(FREE) == 0; line = &lines_[++at & mask_]) {
      ++line->passed_by;
    }
    const int place = std::countr_zero(line->places_with(FREE));
    line->marks[place] = mark_of(hash);
    line->values[place] = value;
    ++count_;
  }

  // The pair must be there.
  void erase(uint32_t hash, uint32_t value) {
    --count_;
    for (uint32_t at = hash;; --lines_[at++ & mask_].passed_by) {
      Line& line = lines_[at & mask_];
      for (unsigned places = line.places_with(mark_of(hash)); places != 0; places &= places - 1) {
        if (const int place = std::countr_zero(places); line.values[place] == value) {
          line.marks[place] = FREE;
          return;
        }
      }
    }
  }

 private:
  static constexpr uint32_t FIRST_LINES = 64;
  static constexpr unsigned PLACES = 12;
  static constexpr unsigned MEAN_PLACES_TAKEN = 9;
  static constexpr uint8_t FREE = 0;

  struct alignas(64) Line {
    std::array<uint8_t, PLACES> marks;
    uint32_t passed_by;  // how many found it full, and lie in a later one
    std::array<uint32_t, PLACES> values;

    // A bit for each.
    [[nodiscard]] unsigned places_with(uint8_t mark) const {
      const __m128i all = _mm_load_si128(reinterpret_cast<const __m128i*>(this));
      const int same =
          _mm_movemask_epi8(_mm_cmpeq_epi8(all, _mm_set1_epi8(static_cast<char>(mark))));
      return static_cast<unsigned>(same) & ((1U << PLACES) - 1);
    }
  };

  static uint8_t mark_of(uint32_t hash) { return static_cast<uint8_t>(std::max(hash >> 24U, 1U)); }

  [[gnu::noinline]] void start_over(uint32_t lines) {
    memory_ = std::make_unique<Pages<Line>>(lines);
    lines_ = memory_->data();
    mask_ = lines - 1;
    count_ = 0;
  }

  Line* lines_ = nullptr;
  uint32_t mask_ = 0;
  uint32_t count_ = 0;
  std::unique_ptr<Pages<Line>> memory_;
};

}  // namespace p4chain
