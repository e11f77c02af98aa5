// Maps 32-bit hashes to small numbers. The caller keeps the keys and says which number is the
// right one. Linear probing at most half full, so a lookup is nearly always one cache line.
#pragma once

#include <cstdint>
#include <vector>

#include "base/prefetch.hpp"

namespace p4chain {

class HashIndex {
 public:
  static constexpr uint32_t NONE = ~0U;

  template <typename IsRight>
  [[nodiscard]] uint32_t find(uint32_t hash, IsRight is_right) const {
    for (uint32_t at = hash & mask_; slots_[at].value != NONE; at = (at + 1) & mask_) {
      if (slots_[at].hash == hash && is_right(slots_[at].value)) {
        return slots_[at].value;
      }
    }
    return NONE;
  }

  void prefetch_slot(uint32_t hash) const { prefetch(&slots_[hash & mask_]); }

  void insert(uint32_t hash, uint32_t value) {
    if (++count_ > mask_ / 2) {
      std::vector<Slot> old(slots_.size() * 2);
      old.swap(slots_);
      mask_ = (mask_ * 2) + 1;
      for (const Slot& slot : old) {
        if (slot.value != NONE) {
          place(slot);
        }
      }
    }
    place({.hash = hash, .value = value});
  }

  // The pair must be there.
  void erase(uint32_t hash, uint32_t value) {
    uint32_t hole = hash & mask_;
    while (slots_[hole].value != value) {
      hole = (hole + 1) & mask_;
    }
    // Moves back each later slot that the hole would cut off from its home.
    for (uint32_t at = (hole + 1) & mask_; slots_[at].value != NONE; at = (at + 1) & mask_) {
      if (((at - slots_[at].hash) & mask_) >= ((at - hole) & mask_)) {
        slots_[hole] = slots_[at];
        hole = at;
      }
    }
    slots_[hole] = {};
    --count_;
  }

 private:
  static constexpr uint32_t FIRST_SIZE = 1024;

  struct Slot {
    uint32_t hash = 0;
    uint32_t value = NONE;
  };

  void place(const Slot& slot) {
    uint32_t at = slot.hash & mask_;
    while (slots_[at].value != NONE) {
      at = (at + 1) & mask_;
    }
    slots_[at] = slot;
  }

  std::vector<Slot> slots_{FIRST_SIZE};
  uint32_t mask_ = FIRST_SIZE - 1;
  uint32_t count_ = 0;
};

}  // namespace p4chain
