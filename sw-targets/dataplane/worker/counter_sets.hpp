// The counters that a flow entry's packets add to are the same for many entries. So a core adds
// each packet only to its entry's set, and a report needs no look at the entries.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace p4chain {

// Of one plan, for all cores.
class CounterSets {
 public:
  static constexpr size_t MOST = 4096;

  std::optional<uint16_t> number_of(const std::vector<uint32_t>& counters) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = numbers_.find(counters); found != numbers_.end()) {
      return found->second;
    }
    if (sets_.size() == MOST) {
      return std::nullopt;
    }
    const auto added = numbers_.emplace(counters, static_cast<uint16_t>(sets_.size())).first;
    sets_.push_back(&added->first);
    return added->second;
  }

  const std::vector<uint32_t>& operator[](uint16_t number) {
    const std::scoped_lock lock(mutex_);
    return *sets_[number];
  }

 private:
  std::mutex mutex_;
  std::map<std::vector<uint32_t>, uint16_t> numbers_;
  std::vector<const std::vector<uint32_t>*> sets_;
};

}  // namespace p4chain
