// A four-way cuckoo table that gives each key a number, and forgets it at a deadline.
#pragma once

#include "p4chain/hash.hpp"
#include "p4chain/queue.hpp"

namespace elements {

// An entry on its way to another slot lies in a register that lookups see too, so none is ever
// lost.
template <unsigned KEY_WORDS, unsigned ENTRIES>
class Cuckoo {
 public:
  using Key = Words<KEY_WORDS>;

  struct Claim {
    uint32_t number;  // from 1 to ENTRIES; 0 if the table is full
    bool is_new;
  };

  Cuckoo() {
#pragma HLS array_partition variable = slots_ complete dim = 1
#pragma HLS aggregate variable = slots_
#pragma HLS aggregate variable = moving_
  }

  uint32_t find(const Key& key, Time now) const {
    const uint32_t number = number_of(key);
    return is_live(number, now) ? number : 0;
  }

  bool is_live(uint32_t number, Time now) const { return now < deadlines_[number]; }

  // Whether `claim` may be called. If not, call `tend`.
  bool is_ready(Time now) const { return kicks_left_ == 0 && (has_room() || !is_sweep_due(now)); }

  Claim claim(const Key& key, Time now, Time deadline) {
    uint32_t number = number_of(key);
    const bool is_new = !is_live(number, now);
    if (number == 0 && has_room()) {
      number = free_.empty() ? count_ + 1 : free_.read();
      ++count_;
      moving_ = {key, number};
      kicks_left_ = MAX_KICKS;
    }
    set_deadline(number, deadline);
    return {number, is_new};
  }

  void set_deadline(uint32_t number, Time deadline) {
    deadlines_[number] = number == 0 ? 0 : deadline;
  }

  // One step of the work in the background.
  void tend(Time now) {
    if (kicks_left_ != 0) {
      kick();
    } else if (is_sweep_due(now)) {
      sweep(now);
    }
  }

  bool is_busy() const { return kicks_left_ != 0 || swept_ != 0; }
  uint32_t size() const { return count_; }

 private:
  static constexpr unsigned WAYS = 4;
  static constexpr unsigned ROWS = ENTRIES / WAYS;
  static constexpr unsigned MAX_KICKS = 1000;
  static_assert(ROWS != 0 && ROWS <= 65536 && (ENTRIES & (ENTRIES - 1)) == 0,
                "the entries must be a power of two from 4 to 262144");

  struct Slot {
    Key key;
    uint32_t number;
  };

  static unsigned row_of(uint64_t hash, unsigned way) { return (hash >> (16 * way)) % ROWS; }

  bool has_room() const { return moving_.number == 0 && count_ < ENTRIES; }
  bool is_sweep_due(Time now) const { return swept_ != 0 || (count_ != 0 && now >= next_sweep_); }

  uint32_t number_of(const Key& key) const {
    const uint64_t hash = key.hash();
    uint32_t number = moving_.key == key ? moving_.number : 0;
    for (unsigned way = 0; way < WAYS; ++way) {
      const Slot& slot = slots_[way][row_of(hash, way)];
      number |= slot.key == key ? slot.number : 0;
    }
    return number;
  }

  void kick() {
    const uint64_t hash = moving_.key.hash();
    dice_ = dice_ * 5 + 0x9E3779B9U;
    unsigned chosen = (last_way_ + 1 + (dice_ >> 16U) % (WAYS - 1)) % WAYS;
    for (unsigned way = 0; way < WAYS; ++way) {
      chosen = slots_[way][row_of(hash, way)].number == 0 ? way : chosen;
    }
    const Slot evicted = slots_[chosen][row_of(hash, chosen)];
    slots_[chosen][row_of(hash, chosen)] = moving_;
    moving_ = evicted;
    last_way_ = chosen;
    kicks_left_ = evicted.number == 0 ? 0 : kicks_left_ - 1;
  }

  void sweep(Time now) {
    next_sweep_ = swept_ == 0 ? now + SECOND : next_sweep_;
    if (swept_ < ENTRIES) {
      free_if_overdue(slots_[swept_ % WAYS][swept_ / WAYS], now);
      ++swept_;
    } else {
      free_if_overdue(moving_, now);
      kicks_left_ = moving_.number == 0 ? 0 : MAX_KICKS;
      swept_ = 0;
    }
  }

  void free_if_overdue(Slot& slot, Time now) {
    if (slot.number != 0 && !is_live(slot.number, now)) {
      free_.write(slot.number);
      slot.number = 0;
      --count_;
    }
  }

  Slot slots_[WAYS][ROWS];
  Time deadlines_[ENTRIES + 1];
  Queue<uint32_t, ENTRIES> free_;
  Slot moving_;
  Time next_sweep_;
  uint32_t count_;
  uint32_t swept_;
  uint32_t kicks_left_;
  uint32_t dice_;
  unsigned last_way_;
};

}  // namespace elements
