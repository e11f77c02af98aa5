// The elements' copies of the cores' token buckets.
#pragma once

#include "p4chain/bucket.hpp"

namespace elements {

// A bucket's id names its one slot. While another holds that, its flows stay on the cores.
template <unsigned SLOTS>
class Meters {
 public:
  bool holds(uint64_t id, Time now) const {
    return slots_[id % SLOTS].id == id && now < slots_[id % SLOTS].until;
  }

  void install(const Meter& meter, Time now, Time until) {
    Slot& slot = slots_[meter.id % SLOTS];
    if (slot.id != meter.id && now < slot.until) {
      return;
    }
    slot.bucket.fill(slot.allowance, now);
    const Wide debt = Wide(meter.debt[0]) << 64U | Wide(meter.debt[1]);
    // The core has yet to hear of what other flows have just taken.
    const bool knows_more = holds(meter.id, now) && meter.is_shared && slot.bucket.debt > debt;
    slot.bucket = {knows_more ? slot.bucket.debt : debt, now};
    slot.id = meter.id;
    slot.allowance = meter.allowance;
    slot.counts_bytes = meter.counts_bytes;
    slot.until = until;
  }

  void renew(uint64_t id, Time now, Time until) {
    if (holds(id, now)) {
      slots_[id % SLOTS].until = until;
    }
  }

  // A core has let a frame pass.
  void debit(uint64_t id, unsigned length, Time now) {
    Slot& slot = slots_[id % SLOTS];
    if (holds(id, now)) {
      slot.bucket.fill(slot.allowance, now);
      slot.bucket.debt += product(slot.counts_bytes ? length : 1, slot.allowance.period);
    }
  }

  // `is_news` is set if the cores knew the bucket until now.
  bool take(uint64_t id, unsigned length, Time now, bool& is_news) {
    Slot& slot = slots_[id % SLOTS];
    const bool passes = slot.bucket.take(slot.allowance, slot.counts_bytes ? length : 1, now);
    is_news = is_news || (passes && !slot.is_unreported);
    slot.is_unreported = slot.is_unreported || passes;
    return passes;
  }

  void report(uint64_t id, Time now, uint64_t (&debt)[2]) {
    Slot& slot = slots_[id % SLOTS];
    if (slot.id == id) {
      slot.bucket.fill(slot.allowance, now);
      debt[0] = slot.bucket.debt.range(127, 64).to_uint64();
      debt[1] = slot.bucket.debt.to_uint64();
      slot.is_unreported = false;
    }
  }

 private:
  struct Slot {
    uint64_t id;
    Allowance allowance;
    Bucket bucket;
    Time until;
    bool counts_bytes;
    bool is_unreported;
  };

  Slot slots_[SLOTS];
};

}  // namespace elements
