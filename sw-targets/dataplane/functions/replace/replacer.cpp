#include "functions/replace/replacer.hpp"

#include <immintrin.h>

#include <bit>
#include <cstring>
#include <numeric>

namespace p4chain::stream {
namespace {

constexpr size_t LOOK_BEHIND = 256;
constexpr size_t LONGEST_COMMON_START = 64;

// A guess at how often a byte occurs in traffic.
int commonness(char byte) {
  constexpr std::string_view FROM_RAREST("zqxj\"=<>\r/.\nkvbywgpfmucdlhrsnioate \0", 36);
  return static_cast<int>(FROM_RAREST.find(byte) + 1);
}

constexpr size_t WIDTH = 32;
constexpr size_t STRIDE = 4 * WIDTH;

// There must be STRIDE places or more where the text fits. The last step overlaps the one before.
[[gnu::target("avx2")]] size_t find_with_avx2(std::string_view bytes, std::string_view text,
                                              std::array<size_t, 2> rare) {
  const size_t last = bytes.size() - text.size() + 1 - STRIDE;
  const __m256i one = _mm256_set1_epi8(text[rare[0]]);
  const __m256i other = _mm256_set1_epi8(text[rare[1]]);
  const auto both_at = [&](size_t at) __attribute__((target("avx2"))) {
    const auto* ones = reinterpret_cast<const __m256i*>(bytes.data() + at + rare[0]);
    const auto* others = reinterpret_cast<const __m256i*>(bytes.data() + at + rare[1]);
    return _mm256_cmpeq_epi8(_mm256_loadu_si256(ones), one) &
           _mm256_cmpeq_epi8(_mm256_loadu_si256(others), other);
  };
  for (size_t at = 0;; at = std::min(at + STRIDE, last)) {
    const __m256i any =
        both_at(at) | both_at(at + WIDTH) | both_at(at + (2 * WIDTH)) | both_at(at + (3 * WIDTH));
    if (_mm256_movemask_epi8(any) != 0) [[unlikely]] {
      for (size_t part = at; part < at + STRIDE; part += WIDTH) {
        for (uint32_t places = _mm256_movemask_epi8(both_at(part)); places != 0;
             places &= places - 1) {
          if (const size_t place = part + std::countr_zero(places);
              bytes.substr(place).starts_with(text)) {
            return place;
          }
        }
      }
    }
    if (at == last) {
      return Stream::NOWHERE;
    }
  }
}

// Looks first for two of the text's rarest bytes, at the places in it that `rare` gives.
size_t find_within(std::string_view bytes, std::string_view text, std::array<size_t, 2> rare) {
  return bytes.size() >= text.size() + STRIDE && __builtin_cpu_supports("avx2")
             ? find_with_avx2(bytes, text, rare)
             : bytes.find(text);
}

// The first place from `at` on where the text's first two bytes stand, or else the last place.
size_t next_start(std::string_view bytes, std::string_view text, size_t at) {
  constexpr size_t STEP = sizeof(__m128i);
  const auto equal = [&](size_t place, char byte) {
    return _mm_cmpeq_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(&bytes[place])),
                          _mm_set1_epi8(byte));
  };
  while (at + 1 < bytes.size() && bytes.size() > STEP) {
    const size_t first = std::min(at, bytes.size() - 1 - STEP);
    const auto places =
        static_cast<unsigned>(_mm_movemask_epi8(equal(first, text[0]) & equal(first + 1, text[1])));
    if (places >> (at - first) != 0) {
      return at + std::countr_zero(places >> (at - first));
    }
    at = first + STEP;
  }
  while (at + 1 < bytes.size() && memcmp(&bytes[at], text.data(), 2) != 0) {
    ++at;
  }
  return at;
}

// The most bytes at the end that are a start of the text, and not all of it.
size_t start_at_end(std::string_view bytes, std::string_view text) {
  size_t at = bytes.size() - std::min(bytes.size(), text.size() - 1);
  while ((at = next_start(bytes, text, at)) < bytes.size() &&
         (bytes[at] != text[0] || !text.starts_with(bytes.substr(at)))) {
    ++at;
  }
  return bytes.size() - at;
}

}  // namespace

class Replace::LiteralHandler final : public MovableHandler {
 public:
  explicit LiteralHandler(const Replace& function) : function_(function) {}

  void archive(Archive& archive, Context& /*context*/) override {
    archive(gone_);
    Archive::require(std::max(gone_[0], gone_[1]) <= function_.common_start());
  }

  bool would_pass(Direction direction, std::string_view bytes, size_t step,
                  Context& /*context*/) override {
    const std::string_view text = function_.literal_;
    for (size_t gone = gone_[direction]; gone != 0; gone = function_.shorter_starts_[gone]) {
      if (const std::string_view rest = text.substr(gone, step); bytes.starts_with(rest)) {
        return false;
      }
    }
    for (size_t start = 0; start < bytes.size(); start += step) {
      would_be_gone_ = static_cast<uint16_t>(start_at_end(bytes.substr(0, start + step), text));
      if (would_be_gone_ > function_.common_start()) {
        return false;
      }
    }
    return find_within(bytes, text, function_.rare_) == Stream::NOWHERE;
  }

  void note_passed(Direction direction, const Rope& /*bytes*/) override {
    gone_[direction] = would_be_gone_;
  }

  void on_data(Stream& stream) override {
    Passage& passage = passage_of(stream);
    if (settle_earlier(passage)) {
      search(passage);
    }
    if (stream.is_ended) {
      gone_[stream.direction] = 0;
    }
  }

 private:
  // Gives false if it must wait for more.
  bool settle_earlier(Passage& passage) {
    for (uint16_t& gone = gone_[passage.direction]; gone != 0;
         gone = function_.shorter_starts_[gone]) {
      const std::string_view rest = std::string_view(function_.literal_).substr(gone);
      const size_t same = passage.shared_with(rest);
      if (same == rest.size()) {
        substitute(passage);
      } else if (same == passage.size() && (!passage.is_idle || same == 0)) {
        pass_common_start(passage);
        return false;
      }
    }
    return true;
  }

  // All that the passage holds may be the rest of a match.
  void pass_common_start(Passage& passage) {
    uint16_t& gone = gone_[passage.direction];
    const size_t count = std::min(passage.size(), function_.common_start() - gone);
    passage.pass(count);
    gone += static_cast<uint16_t>(count);
  }

  void substitute(Passage& passage) {
    const size_t gone = std::exchange(gone_[passage.direction], 0);
    passage.remove(function_.literal_.size() - gone);
    passage.insert(std::string_view(function_.parts_[0].text).substr(gone));
  }

  void search(Passage& passage) {
    const std::string_view text = function_.literal_;
    while (passage.size() != 0 && passage.context.fate == Fate::open) {
      const std::string_view bytes = passage.piece(0);
      size_t at = find_within(bytes, text, function_.rare_);
      size_t same = text.size();
      if (at == Stream::NOWHERE) {
        // One may start in the piece's last bytes.
        at = bytes.size() - std::min(bytes.size(), text.size() - 1);
        for (; (at = next_start(bytes, text, at)) < bytes.size(); ++at) {
          same = bytes[at] == text[0] ? passage.shared_with(text, at) : 0;
          if (same == text.size() || (at + same == passage.size() && !passage.is_idle)) {
            break;
          }
        }
      }
      const bool is_in_piece = at < bytes.size();
      passage.pass(at);
      if (is_in_piece && same != text.size()) {
        pass_common_start(passage);
        return;
      }
      if (is_in_piece) {
        substitute(passage);
      }
    }
  }

  const Replace& function_;
  // For each direction, how much of what may be a match it has already passed.
  std::array<uint16_t, SIDES> gone_{};
  uint16_t would_be_gone_ = 0;
};

class Replace::RegexHandler final : public MovableHandler {
 public:
  explicit RegexHandler(const Replace& function) : function_(function) {}

  void archive(Archive& archive, Context& /*context*/) override { archive(behind_); }

  void on_data(Stream& stream) override {
    Passage& passage = passage_of(stream);
    std::string& behind = behind_[stream.direction];
    thread_local std::string text;
    text = behind;
    passage.in.append_to(text);
    size_t done = behind.size();
    const bool is_final = stream.is_ended || stream.is_idle;
    for (bool waits = !is_final; done < text.size() && passage.context.fate == Fate::open;) {
      const Regex::Match match = search(text, done, waits, stream.is_ended);
      if (match.outcome == Regex::Outcome::too_hard) {
        stream.reset();
        return;
      }
      const size_t start = match.edges.empty() ? text.size() : std::max(match.edges[0], done);
      stream.pass(start - std::exchange(done, start));
      if (match.outcome == Regex::Outcome::found) {
        stream.remove(match.edges[1] - std::exchange(done, match.edges[1]));
        substitute(stream, text, match);
        waits = !is_final;
      } else if (text.size() - start <= function_.window_) {
        break;
      } else {
        waits = false;
      }
    }
    const size_t kept = stream.is_ended ? 0 : std::min(done, LOOK_BEHIND);
    behind.assign(text, done - kept, kept);
  }

 private:
  [[nodiscard]] Regex::Match search(std::string_view text, size_t from, bool waits,
                                    bool is_ended) const {
    const uint32_t at_end = is_ended ? 0 : PCRE2_NOTEOL;
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `open` has checked
    return function_.pattern_->search(text, from,
                                      PCRE2_NOTEMPTY | (waits ? PCRE2_PARTIAL_HARD : at_end));
  }

  void substitute(Stream& stream, std::string_view text, const Regex::Match& match) const {
    for (const Part& part : function_.parts_) {
      stream.insert(part.text);
      const size_t edge = 2 * part.group.value_or(Regex::MAX_GROUPS);
      if (edge < match.edges.size() && match.edges[edge] != PCRE2_UNSET) {
        stream.insert(text.substr(match.edges[edge], match.edges[edge + 1] - match.edges[edge]));
      }
    }
  }

  const Replace& function_;
  std::array<std::string, SIDES> behind_;
};

Replace::Replace(Regex pattern, std::vector<Part> parts, size_t window)
    : pattern_(std::move(pattern)), parts_(std::move(parts)), window_(window) {}

Replace::Replace(std::string literal, std::string substitute)
    : literal_(std::move(literal)), parts_{{.text = std::move(substitute), .group = {}}} {
  std::vector<size_t> places(literal_.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {},
                           [this](size_t place) { return commonness(literal_[place]); });
  rare_ = {places.front(), places[std::min<size_t>(1, places.size() - 1)]};
  const std::string_view start = std::string_view(literal_).substr(
      0, std::min<size_t>(literal_.size() - 1, LONGEST_COMMON_START));
  const auto common =
      static_cast<size_t>(std::ranges::mismatch(start, parts_[0].text).in1 - start.begin());
  for (size_t size = 1; size <= common; ++size) {
    shorter_starts_.push_back(
        static_cast<uint16_t>(start_at_end(start.substr(1, size - 1), literal_)));
  }
}

std::unique_ptr<Handler> Replace::open(const Connection& /*connection*/) const {
  if (pattern_) {
    return std::make_unique<RegexHandler>(*this);
  }
  return std::make_unique<LiteralHandler>(*this);
}

}  // namespace p4chain::stream
