// What a receiver has said that it has beyond a gap (RFC 2018).
#pragma once

#include "stream/reassembly.hpp"

namespace p4chain::stream {

class Scoreboard {
 public:
  [[nodiscard]] bool empty() const { return blocks_.empty(); }
  [[nodiscard]] uint64_t highest() const { return empty() ? 0 : blocks_.back().end; }

  // Widens `block` to what it joins, and gives how many of its bytes are news.
  uint64_t add(Span& block);
  // Forgets the blocks that begin at or before it.
  void acknowledge(uint64_t offset) {
    if (!empty()) {
      std::erase_if(blocks_, [&](const Span& block) { return block.start <= offset; });
    }
  }
  void clear() { blocks_ = std::vector<Span>(); }

  // The first stretch of this that is not known to have arrived.
  [[nodiscard]] Span first_hole(Span within) const;
  [[nodiscard]] uint64_t bytes_in(Span within) const;
  // The start of the highest block that, with those above it, has more than so many bytes; or 0.
  [[nodiscard]] uint64_t overtaken_by(uint64_t bytes) const;

  void archive(Archive& archive) { archive(blocks_); }

 private:
  std::vector<Span> blocks_;  // in order, and no two touch
};

}  // namespace p4chain::stream
