// A match table of the tuned engine.
#pragma once

#include <bit>
#include <memory>
#include <vector>

#include "base/classifier.hpp"
#include "base/pages.hpp"
#include "pipeline/engine.hpp"

namespace p4chain {

// One word of a cached key: the tested bits of a key word, and of a second that fits between them.
struct TestedBits {
  size_t word;
  uint64_t mask;
  size_t second_word = 0;
  uint64_t second_mask = 0;
  int rotation = 0;

  [[nodiscard]] uint64_t of(const uint64_t* key) const {
    return (key[word] & mask) | std::rotl(key[second_word] & second_mask, rotation);
  }
};

// Never changes, so all cores share it.
class Table {
 public:
  Table(const TableImage& image, unsigned direct_bits);

  [[nodiscard]] const uint64_t* entry(uint32_t row) const { return &entries_[row * entry_words_]; }

 private:
  friend class TableSearcher;

  size_t key_words_;
  size_t entry_words_;
  std::vector<uint64_t> patterns_;
  std::vector<uint64_t> entries_;
  std::vector<uint64_t> by_key_;
  Classifier classifier_;
  // Keys that agree on the bits that some entry tests share a place in a cache.
  std::vector<TestedBits> tested_;
};

// One core's way into a table, with its cache of recent keys.
class TableSearcher {
 public:
  explicit TableSearcher(std::shared_ptr<const Table> table);

  [[nodiscard]] TableView view();

 private:
  static constexpr size_t CACHE_SETS = size_t{1} << 16U;
  static constexpr size_t WAYS = 2;

  static void search(const TableView& view, const uint64_t* keys, uint32_t count,
                     const uint64_t** found);
  template <size_t Words>
  static void search_cached(const TableView& view, const uint64_t* keys, uint32_t count,
                            const uint64_t** found);
  [[nodiscard]] uint32_t classify(const uint64_t* key) const;

  std::shared_ptr<const Table> table_;
  std::unique_ptr<Pages<uint64_t>> cache_;
};

}  // namespace p4chain
