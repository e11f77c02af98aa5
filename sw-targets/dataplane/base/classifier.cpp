#include "base/classifier.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/clones.hpp"

namespace p4chain {

void Classifier::add_row(std::span<const ByteTest> tests) {
  const uint64_t row = uint64_t{1} << (rows_ % 64);
  for (const ByteTest& test : tests) {
    const auto column = static_cast<size_t>(
        std::ranges::find(columns_, test.offset, &Column::offset) - columns_.begin());
    if (column == columns_.size()) {
      columns_.push_back({.offset = test.offset, .blocks = {}, .summary = {}});
      pending_.emplace_back();
    }
    pending_[column].tested |= row;
    for (size_t word = 0; word < test.allowed.size(); ++word) {
      for (uint64_t left = test.allowed[word]; left != 0; left &= left - 1) {
        pending_[column].allowed[(word * 64) + std::countr_zero(left)] |= row;
      }
    }
  }
  if (++rows_ % 64 == 0) {
    store_pending();
  }
}

void Classifier::store_pending() {
  const size_t word = (rows_ - 1) / 64;
  blocks_ = (word / BLOCK_WORDS) + 1;
  for (size_t column = 0; column < columns_.size(); ++column) {
    std::vector<Block>& blocks = columns_[column].blocks;
    blocks.resize(blocks_ * VALUES);
    for (size_t value = 0; value < VALUES; ++value) {
      blocks[((blocks_ - 1) * VALUES) + value].words[word % BLOCK_WORDS] =
          pending_[column].allowed[value] | ~pending_[column].tested;
    }
    pending_[column] = {};
  }
}

void Classifier::finish() {
  if (rows_ % 64 != 0) {
    store_pending();
  }
  pending_ = {};
  for (Column& column : columns_) {
    column.summary.resize((blocks_ + 63) / 64 * VALUES);
    for (size_t index = 0; index < column.blocks.size(); ++index) {
      const size_t block = index / VALUES;
      if (column.blocks[index].words != std::array<uint64_t, BLOCK_WORDS>{}) {
        column.summary[(block / 64 * VALUES) + (index % VALUES)] |= uint64_t{1} << (block % 64);
      }
    }
  }
}

FOR_EACH_PROCESSOR uint32_t Classifier::search(const uint8_t* key) const {
  using Vector = uint64_t __attribute__((vector_size(sizeof(Block))));
  std::array<const Block*, MAX_KEY_SIZE> firsts;  // for each column, the first block of its value
  for (size_t group = 0; group * 64 < blocks_; ++group) {
    uint64_t candidates = ~0ULL;
    const Block** end = firsts.data();
#pragma GCC unroll 4
    for (const Column& column : columns_) {
      const uint8_t value = key[column.offset];
      candidates &= column.summary[(group * VALUES) + value];
      *end++ = &column.blocks[value];
    }
    for (; candidates != 0; candidates &= candidates - 1) {
      const size_t block = (group * 64) + std::countr_zero(candidates);
      Vector passing = ~Vector{};
#pragma GCC unroll 4
      for (const Block* first : std::span(firsts.data(), end)) {
        Vector allowed;
        memcpy(&allowed, first + (block * VALUES), sizeof allowed);
        passing &= allowed;
      }
      for (size_t word = 0; word < BLOCK_WORDS; ++word) {
        if (passing[word] != 0) {
          // Rows past the last have no tests, so they stand for a miss.
          const size_t row =
              (((block * BLOCK_WORDS) + word) * 64) + std::countr_zero(passing[word]);
          return std::min(static_cast<uint32_t>(row), rows_);
        }
      }
    }
  }
  return rows_;
}

bool Classifier::may_match(const uint8_t* key, const uint8_t* known) const {
  for (uint32_t word = 0; word * 64 < rows_; ++word) {
    uint64_t passing = rows_ - (word * 64) >= 64 ? ~0ULL : (1ULL << (rows_ % 64)) - 1;
    for (const Column& column : columns_) {
      const Block& block = column.blocks[(word / BLOCK_WORDS * VALUES) + key[column.offset]];
      passing &= known[column.offset] != 0 ? block.words[word % BLOCK_WORDS] : ~0ULL;
    }
    if (passing != 0) {
      return true;
    }
  }
  return false;
}

uint32_t Classifier::first_match(const uint8_t* key) const { return search(key); }

}  // namespace p4chain
