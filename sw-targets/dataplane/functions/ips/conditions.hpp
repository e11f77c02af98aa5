// A rule's `content` and `pcre` on one buffer, with their positions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stream/regex.hpp"

namespace p4chain::stream {

struct Condition {
  std::string text;  // in lower case if it ignores case
  std::optional<Regex> regex;
  bool is_negated = false;
  bool ignores_case = false;
  bool is_relative = false;  // to the end of the match before it
  bool is_at_start = false;  // a regex that must match where its search starts
  bool is_at_end = false;
  int64_t from = 0;
  std::optional<int64_t> reach;  // from there, for its end
};

// The part of a buffer that is still known.
struct Text {
  std::string_view bytes;
  uint64_t start = 0;
};

enum class Finding : uint8_t { no, yes, too_hard };

Finding test_all(std::span<const Condition> conditions, Text text);

}  // namespace p4chain::stream
