// Tallies by address in bounded memory. When it is full it forgets the lighter half, so a tally is
// never too high, and a heavy address's is exact from when it became heavy.
#pragma once

#include <algorithm>

#include "base/hash_map.hpp"
#include "packet/hash.hpp"
#include "worker/function.hpp"

namespace p4chain::monitor {

// An address as the key of a table.
inline Flow host(uint8_t family, const Address& address) {
  return {.src = address, .dst = {}, .family = family};
}

class Ranking {
 public:
  using Entry = std::pair<Flow, Tally>;

  Ranking(size_t capacity, bool by_bytes, uint64_t seed)
      : capacity_(capacity), by_bytes_(by_bytes), hash_{seed}, tallies_(hash_) {}

  [[nodiscard]] uint64_t weight(const Tally& tally) const {
    return by_bytes_ ? tally.bytes : tally.packets;
  }
  [[nodiscard]] uint64_t weight_of(const Flow& address) const {
    const Tally* tally = tallies_.find(address);
    return tally != nullptr ? weight(*tally) : 0;
  }
  Tally* find(const Flow& address) { return tallies_.find(address); }

  // Gives its weight now.
  uint64_t add(const Flow& address, uint64_t packets, uint64_t bytes) {
    if (tallies_.size() == capacity_ && find(address) == nullptr) {
      const std::vector<Entry> kept = heaviest(capacity_ / 2);
      clear();
      for (const auto& [other, tally] : kept) {
        tallies_[other] = tally;
      }
    }
    Tally& tally = tallies_[address];
    tally.add(packets, bytes);
    return weight(tally);
  }

  // In no order.
  [[nodiscard]] std::vector<Entry> heaviest(size_t most) const {
    std::vector<Entry> entries(tallies_.begin(), tallies_.end());
    if (entries.size() > most) {
      std::nth_element(
          entries.begin(), entries.begin() + static_cast<ptrdiff_t>(most), entries.end(),
          [&](const Entry& a, const Entry& b) { return weight(a.second) > weight(b.second); });
      entries.resize(most);
    }
    return entries;
  }

  void clear() { tallies_ = Tallies(hash_); }

 private:
  using Tallies = HashMap<Flow, Tally, FlowHash>;

  size_t capacity_;
  bool by_bytes_;
  FlowHash hash_;
  Tallies tallies_;
};

}  // namespace p4chain::monitor
