#include "functions/ips/conditions.hpp"

#include <algorithm>
#include <cstring>

#include "stream/http/head.hpp"

namespace p4chain::stream {
namespace {

// A match that leads nowhere is given up for a later one, so many times in all.
constexpr unsigned MAX_TRIES = 10'000;
constexpr int64_t NO_MATCH = -1;

// Places count from the start of the known bytes.
class Search {
 public:
  explicit Search(Text text) : text_(text), size_(static_cast<int64_t>(text.bytes.size())) {}

  bool holds(std::span<const Condition> conditions, int64_t previous) {
    if (conditions.empty()) {
      return true;
    }
    const Condition& own = conditions.front();
    const auto rest = conditions.subspan(1);
    const int64_t base = own.is_relative ? previous : start();
    int64_t from = base + own.from;
    const int64_t limit = own.reach ? std::min(from + *own.reach, size_) : size_;
    if (own.is_negated) {
      return next_end(own, base, from, limit) == NO_MATCH && holds(rest, previous);
    }
    for (int64_t end = 0; (end = next_end(own, base, from, limit)) != NO_MATCH;) {
      if (holds(rest, end)) {
        return true;
      }
      is_too_hard |= ++tries_ > MAX_TRIES;
      if (is_too_hard || !could_later_match_help(own, rest)) {
        break;
      }
    }
    return false;
  }

  [[nodiscard]] int64_t start() const { return -static_cast<int64_t>(text_.start); }

  bool is_too_hard = false;

 private:
  // One that may lie anywhere after this has had all its chances.
  static bool could_later_match_help(const Condition& own, std::span<const Condition> rest) {
    const Condition& next = rest.front();
    return next.is_negated || (next.is_relative && (next.reach || next.regex || own.regex));
  }

  // Moves `from` past the start of the match.
  int64_t next_end(const Condition& own, int64_t base, int64_t& from, int64_t limit) {
    if (own.regex) {
      return next_regex_end(own, *own.regex, base, from);
    }
    const auto length = static_cast<int64_t>(own.text.size());
    from = std::max<int64_t>({from, 0, own.is_at_end ? size_ - length : 0});
    if (from + length > limit) {
      return NO_MATCH;
    }
    if (own.ignores_case && lowered_.size() != text_.bytes.size()) {
      lowered_ = lowered(text_.bytes);
    }
    const char* bytes = own.ignores_case ? lowered_.data() : text_.bytes.data();
    const auto* found = static_cast<const char*>(
        memmem(bytes + from, limit - from, own.text.data(), own.text.size()));
    if (found == nullptr) {
      return NO_MATCH;
    }
    from = found - bytes + 1;
    return from - 1 + length;
  }

  int64_t next_regex_end(const Condition& own, const Regex& regex, int64_t base, int64_t& from) {
    // Where the true start is forgotten, the first byte only stands before the others.
    const int64_t first = std::max<int64_t>(base, 0);
    from = std::max<int64_t>(from, base < 0 ? 1 : 0);
    if (from > size_ || (own.is_at_start && from != base)) {
      return NO_MATCH;
    }
    const Regex::Match match = regex.search(text_.bytes.substr(first), from - first, 0);
    is_too_hard |= match.outcome == Regex::Outcome::too_hard;
    if (match.outcome != Regex::Outcome::found) {
      return NO_MATCH;
    }
    from = std::max(from, first + static_cast<int64_t>(match.edges[0])) + 1;
    return first + static_cast<int64_t>(match.edges[1]);
  }

  Text text_;
  int64_t size_;
  std::string lowered_;
  unsigned tries_ = 0;
};

}  // namespace

Finding test_all(std::span<const Condition> conditions, Text text) {
  Search search(text);
  if (search.holds(conditions, search.start()) && !search.is_too_hard) {
    return Finding::yes;
  }
  return search.is_too_hard ? Finding::too_hard : Finding::no;
}

}  // namespace p4chain::stream
