// A PCRE2 pattern over bytes. All cores share it.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <span>
#include <string_view>

namespace p4chain::stream {

class Regex {
 public:
  static constexpr size_t MAX_GROUPS = 10;  // with the whole match

  enum class Outcome : uint8_t { none, found, partial, too_hard };

  struct Match {
    Outcome outcome;
    std::span<const size_t> edges;  // two for each group; good until this thread's next search
  };

  // `flags` are PCRE2's, here and below.
  Regex(std::string_view pattern, uint32_t flags, bool is_for_streams = false);

  [[nodiscard]] Match search(std::string_view text, size_t from, uint32_t flags) const;

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

}  // namespace p4chain::stream
