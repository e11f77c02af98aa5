// Finds the first row whose tests a key passes, where each test allows a set of values for one
// byte. Every value of every tested byte has a bit for each row, so a lookup is an AND of bit
// vectors, 256 rows at a time, and a summary of those blocks skips the hopeless ones. Masks and
// ranges both fit, and building takes time in proportion to the rows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace p4chain {

struct ByteTest {
  size_t offset = 0;
  std::array<uint64_t, 4> allowed{};

  void allow(unsigned value) { allowed[value / 64] |= uint64_t{1} << (value % 64); }
};

class Classifier {
 public:
  static constexpr size_t MAX_KEY_SIZE = 256;

  void add_row(std::span<const ByteTest> tests);
  void finish();

  // Gives rows() if no row matches.
  [[nodiscard]] uint32_t first_match(const uint8_t* key) const;
  // Whether any row passes the tests of those bytes that are not 0 in `known`.
  [[nodiscard]] bool may_match(const uint8_t* key, const uint8_t* known) const;
  [[nodiscard]] uint32_t rows() const { return rows_; }

 private:
  static constexpr size_t VALUES = 256;
  static constexpr size_t BLOCK_WORDS = 4;

  struct alignas(32) Block {
    std::array<uint64_t, BLOCK_WORDS> words{~0ULL, ~0ULL, ~0ULL, ~0ULL};
  };

  struct Column {
    size_t offset;
    std::vector<Block> blocks;      // by block, then value
    std::vector<uint64_t> summary;  // by 64 blocks, then value
  };

  // The rows since the last multiple of 64, for one column.
  struct Pending {
    uint64_t tested = 0;
    std::array<uint64_t, VALUES> allowed{};
  };

  void store_pending();
  // Has clones, which only its own file may know.
  [[nodiscard]] uint32_t search(const uint8_t* key) const;

  std::vector<Column> columns_;
  std::vector<Pending> pending_;
  uint32_t rows_ = 0;
  size_t blocks_ = 0;
};

}  // namespace p4chain
