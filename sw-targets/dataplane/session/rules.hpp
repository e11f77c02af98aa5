// A first-match list of expressions, for the packets that the pipeline left undecided.
#pragma once

#include <vector>

#include "base/classifier.hpp"
#include "shared.hpp"

namespace p4chain::proto {
class Classifier;
}

namespace p4chain {

class Rules {
 public:
  explicit Rules(const proto::Classifier& classifier);

  // Gives size() if nothing matches.
  [[nodiscard]] uint32_t first_match(const Key& key) const {
    return item_of_row_[classifier_.first_match(reinterpret_cast<const uint8_t*>(&key))];
  }
  // Whether any item could match a key like this in the bytes that are not 0 in `known`.
  [[nodiscard]] bool may_match(const Key& key, const Key& known) const {
    return classifier_.may_match(reinterpret_cast<const uint8_t*>(&key),
                                 reinterpret_cast<const uint8_t*>(&known));
  }
  [[nodiscard]] uint32_t size() const { return item_of_row_.back(); }

 private:
  Classifier classifier_;
  std::vector<uint32_t> item_of_row_;
};

}  // namespace p4chain
