#include "pipeline/table.hpp"

#include <nmmintrin.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/prefetch.hpp"

namespace p4chain {
namespace {

// Below this a table's bit vectors stay in the first-level cache, and a cache of keys gains
// nothing.
constexpr uint32_t MIN_CACHED_ENTRIES = 64;
constexpr size_t MAX_CACHED_WORDS = 12;

uint64_t word_at(const uint8_t* bytes, size_t word) {
  uint64_t value = 0;
  memcpy(&value, bytes + (word * sizeof value), sizeof value);
  return value;
}

void byte_tests(const TableImage& image, uint32_t row, std::vector<ByteTest>& tests) {
  tests.clear();
  for (size_t offset = 0; offset < image.key_size(); ++offset) {
    const unsigned wild = image.mask(row)[offset] ^ 0xFFU;
    if (wild != 0xFF) {
      ByteTest& test = tests.emplace_back(ByteTest{.offset = offset});
      test.allow(image.key(row)[offset]);
      for (unsigned bits = wild; bits != 0; bits = (bits - 1) & wild) {
        test.allow(image.key(row)[offset] | bits);
      }
    }
  }
}

void add_tested(std::vector<TestedBits>& packed, size_t word, uint64_t mask) {
  for (TestedBits& host : packed) {
    for (int rotation = 0; rotation < 64 && host.second_mask == 0; ++rotation) {
      if ((host.mask & std::rotl(mask, rotation)) == 0) {
        host = {.word = host.word,
                .mask = host.mask,
                .second_word = word,
                .second_mask = mask,
                .rotation = rotation};
        return;
      }
    }
  }
  packed.push_back({.word = word, .mask = mask});
}

}  // namespace

Table::Table(const TableImage& image, unsigned direct_bits)
    : key_words_(image.key_size() / 8), entry_words_(1 + (image.data_size() / 8)) {
  const uint32_t count = image.entries();
  std::vector<uint64_t> tested(key_words_);
  std::vector<ByteTest> tests;
  for (uint32_t row = 0; row <= count; ++row) {
    entries_.push_back((uint64_t{image.action(row)} * 2) + (row < count ? 1 : 0));
    for (size_t word = 1; word < entry_words_; ++word) {
      entries_.push_back(word_at(image.data(row), word - 1));
    }
  }
  for (uint32_t row = 0; row < count; ++row) {
    for (size_t word = 0; word < key_words_; ++word) {
      tested[word] |= word_at(image.mask(row), word);
      if (count <= TableView::MAX_SCANNED) {
        patterns_.push_back(word_at(image.mask(row), word));
        patterns_.push_back(word_at(image.key(row), word));
      }
    }
    byte_tests(image, row, tests);
    classifier_.add_row(tests);
  }
  classifier_.finish();
  for (size_t word = 0; word < key_words_; ++word) {
    if (tested[word] != 0) {
      add_tested(tested_, word, tested[word]);
    }
  }
  if (direct_bits != 0) {
    for (uint64_t key = 0; key >> direct_bits == 0; ++key) {
      const uint64_t* found =
          entry(classifier_.first_match(reinterpret_cast<const uint8_t*>(&key)));
      by_key_.insert(by_key_.end(), found, found + entry_words_);
    }
  }
}

TableSearcher::TableSearcher(std::shared_ptr<const Table> table) : table_(std::move(table)) {
  const size_t words = table_->tested_.size();
  if (table_->by_key_.empty() && table_->classifier_.rows() >= MIN_CACHED_ENTRIES && words != 0 &&
      words <= MAX_CACHED_WORDS) {
    cache_ = std::make_unique<Pages<uint64_t>>(CACHE_SETS * (((WAYS * (words + 1)) + 7) / 8 * 8));
  }
}

TableView TableSearcher::view() {
  constexpr auto cached = []<size_t... Index>(std::index_sequence<Index...>) {
    return std::array{&search_cached<Index + 1>...};
  }(std::make_index_sequence<MAX_CACHED_WORDS>());
  return {.count = table_->classifier_.rows(),
          .entry_words = static_cast<uint32_t>(table_->entry_words_),
          .patterns = table_->patterns_.data(),
          .entries = table_->entries_.data(),
          .by_key = table_->by_key_.data(),
          .search = cache_ ? cached.at(table_->tested_.size() - 1) : &search,
          .searcher = this};
}

uint32_t TableSearcher::classify(const uint64_t* key) const {
  return table_->classifier_.first_match(reinterpret_cast<const uint8_t*>(key));
}

void TableSearcher::search(const TableView& view, const uint64_t* keys, uint32_t count,
                           const uint64_t** found) {
  const auto& self = *static_cast<const TableSearcher*>(view.searcher);
  for (uint32_t index = 0; index < count; ++index) {
    found[index] = self.table_->entry(self.classify(keys + (index * self.table_->key_words_)));
  }
}

template <size_t Words>
void TableSearcher::search_cached(const TableView& view, const uint64_t* keys, uint32_t count,
                                  const uint64_t** found) {
  struct Way {
    std::array<uint64_t, Words> key;
    const uint64_t* entry;  // null while empty
  };
  struct alignas(64) Set : std::array<Way, WAYS> {};
  const auto& self = *static_cast<const TableSearcher*>(view.searcher);
  const Table& table = *self.table_;
  std::array<std::array<uint64_t, Words>, MAX_BURST> masked;
  std::array<Set*, MAX_BURST> sets;
  std::array<TestedBits, Words> tested;
  std::copy_n(table.tested_.begin(), Words, tested.begin());
  for (uint32_t index = 0; index < count; ++index) {
    uint64_t hash = 0;
#pragma GCC unroll 12
    for (size_t word = 0; word < Words; ++word) {
      masked[index][word] = tested[word].of(keys + (index * table.key_words_));
      hash = _mm_crc32_u64(hash, masked[index][word]);
    }
    sets[index] = reinterpret_cast<Set*>(self.cache_->data()) + (hash % CACHE_SETS);
    for (size_t line = 0; line < sizeof(Set); line += 64) {
      prefetch(reinterpret_cast<const char*>(sets[index]) + line);
    }
  }
  for (uint32_t index = 0; index < count; ++index) {
    Set& set = *sets[index];
    const auto entry_in = [&](const Way& way) {
      uint64_t difference = 0;
#pragma GCC unroll 12
      for (size_t word = 0; word < Words; ++word) {
        difference |= way.key[word] ^ masked[index][word];
      }
      return difference == 0 ? way.entry : nullptr;
    };
    const uint64_t* newer = entry_in(set[0]);
    const uint64_t* older = entry_in(set[1]);
    found[index] = newer != nullptr ? newer : older;
    if (found[index] == nullptr) [[unlikely]] {
      found[index] = table.entry(self.classify(keys + (index * table.key_words_)));
      set[1] = std::exchange(set[0], Way{masked[index], found[index]});
    }
    prefetch(found[index]);
    prefetch(found[index] + table.entry_words_ - 1);
  }
}

}  // namespace p4chain
