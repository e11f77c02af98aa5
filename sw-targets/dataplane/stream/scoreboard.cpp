#include "stream/scoreboard.hpp"

#include <algorithm>

namespace p4chain::stream {
namespace {

constexpr size_t MAX_BLOCKS = 256;

}  // namespace

uint64_t Scoreboard::add(Span& block) {
  const auto first = std::ranges::lower_bound(blocks_, block.start, {}, &Span::end);
  auto last = first;
  uint64_t known = 0;
  for (; last != blocks_.end() && last->start <= block.end; ++last) {
    block = {.start = std::min(block.start, last->start), .end = std::max(block.end, last->end)};
    known += last->end - last->start;
  }
  if (first != last || blocks_.size() < MAX_BLOCKS) {
    blocks_.insert(blocks_.erase(first, last), block);
  }
  return block.end - block.start - known;
}

Span Scoreboard::first_hole(Span within) const {
  auto block = std::ranges::upper_bound(blocks_, within.start, {}, &Span::end);
  if (block != blocks_.end() && block->start <= within.start) {
    within.start = block++->end;
  }
  const uint64_t end = block != blocks_.end() ? std::min(within.end, block->start) : within.end;
  return {.start = within.start, .end = std::max(within.start, end)};
}

uint64_t Scoreboard::bytes_in(Span within) const {
  uint64_t bytes = 0;
  for (const Span& block : blocks_) {
    const uint64_t start = std::max(block.start, within.start);
    bytes += std::max(start, std::min(block.end, within.end)) - start;
  }
  return bytes;
}

uint64_t Scoreboard::overtaken_by(uint64_t bytes) const {
  uint64_t above = 0;
  for (size_t left = blocks_.size(); left-- != 0;) {
    above += blocks_[left].end - blocks_[left].start;
    if (above > bytes) {
      return blocks_[left].start;
    }
  }
  return 0;
}

}  // namespace p4chain::stream
