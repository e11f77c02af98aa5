// A map that only grows, in two arrays. Unlike std::unordered_map, a lookup follows no pointers.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "base/hash_index.hpp"

namespace p4chain {

template <typename Key, typename Value, typename Hash>
class HashMap {
 public:
  explicit HashMap(Hash hash) : hash_(hash) {}

  [[nodiscard]] size_t size() const { return items_.size(); }
  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.end(); }

  [[nodiscard]] uint32_t hash_of(const Key& key) const { return static_cast<uint32_t>(hash_(key)); }
  // Before lookups of the keys with these hashes, so that their cache misses overlap.
  void prefetch_all(std::span<const uint32_t> hashes) const {
    for (const uint32_t hash : hashes) {
      index_.prefetch_slot(hash);
    }
    for (const uint32_t hash : hashes) {
      if (const uint32_t place = index_.guess(hash); place != HashIndex::NONE) {
        prefetch(&items_[place], sizeof items_[place]);
      }
    }
  }

  // A result lasts until a key is added.
  [[nodiscard]] const Value* find(const Key& key) const { return find(key, hash_of(key)); }
  [[nodiscard]] const Value* find(const Key& key, uint32_t hash) const {
    const uint32_t place =
        index_.find(hash, [&](uint32_t found) { return items_[found].first == key; });
    return place == HashIndex::NONE ? nullptr : &items_[place].second;
  }

  Value* find(const Key& key) { return find(key, hash_of(key)); }
  Value* find(const Key& key, uint32_t hash) {
    return const_cast<Value*>(std::as_const(*this).find(key, hash));
  }

  Value& operator[](const Key& key) {
    if (Value* known = find(key)) {
      return *known;
    }
    index_.make_room(1, [this] {
      for (uint32_t place = 0; place < items_.size(); ++place) {
        index_.insert(hash_of(items_[place].first), place);
      }
    });
    index_.insert(hash_of(key), static_cast<uint32_t>(items_.size()));
    return items_.emplace_back(key, Value{}).second;
  }

 private:
  Hash hash_;
  HashIndex index_;
  std::vector<std::pair<Key, Value>> items_;
};

}  // namespace p4chain
