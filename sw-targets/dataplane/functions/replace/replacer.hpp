// Puts other bytes in the place of each match, from the left, and never looks at what it has put.
#pragma once

#include <optional>

#include "stream/regex.hpp"
#include "stream/stack.hpp"

namespace p4chain::stream {

class Replace final : public StreamFunction {
 public:
  struct Part {
    std::string text;
    std::optional<size_t> group;  // follows the text
  };

  // A match of the pattern may be `window` bytes long.
  Replace(Regex pattern, std::vector<Part> parts, size_t window);
  Replace(std::string literal, std::string substitute);

  [[nodiscard]] std::unique_ptr<Handler> open(const Connection& connection) const override;

 private:
  class LiteralHandler;
  class RegexHandler;

  // So many first bytes are the same in the literal and its substitute. They need not be held.
  [[nodiscard]] size_t common_start() const { return shorter_starts_.size() - 1; }

  std::string literal_;
  // For each length of those, the next shorter one that they end with.
  std::vector<uint16_t> shorter_starts_{0};
  std::array<size_t, 2> rare_{};
  std::optional<Regex> pattern_;
  std::vector<Part> parts_;
  size_t window_ = 0;
};

}  // namespace p4chain::stream
