// Hyperscan in streaming mode: finds the rules that are worth testing.
#pragma once

#include <hs/hs.h>

#include <memory>
#include <string>
#include <vector>

#include "base/pages.hpp"

namespace p4chain::stream {

struct Pattern {
  std::string expression;
  unsigned flags;
  unsigned rule;
};

class Scanner {
 public:
  // Hyperscan's state for one stream.
  class Cursor {
   public:
    void reset() { state_.reset(); }

   private:
    friend Scanner;

    struct Closer {
      void operator()(hs_stream_t* state) const {
        hs_close_stream(state, nullptr, nullptr, nullptr);
      }
    };

    std::unique_ptr<hs_stream_t, Closer> state_;
  };

  // Leaves in `patterns` those that Hyperscan cannot look for.
  Scanner(std::vector<Pattern>& patterns, unsigned cores);

  // Gives the rules that have a pattern end in these bytes. They last until the core's next scan.
  const std::vector<unsigned>& scan(Cursor& cursor, std::string_view bytes, unsigned core) const;
  // The stream goes on as if nothing had come before.
  static void restart(Cursor& cursor);
  [[nodiscard]] bool empty() const { return !database_; }
  [[nodiscard]] size_t cursor_bytes() const { return cursor_bytes_; }

 private:
  struct alignas(64) Desk {
    std::unique_ptr<hs_scratch_t, decltype(&hs_free_scratch)> scratch{nullptr, hs_free_scratch};
    std::vector<unsigned> hits;
    std::vector<bool> is_hit;
  };

  std::unique_ptr<Pages<char>> database_;
  mutable std::vector<Desk> desks_;
  size_t cursor_bytes_ = 0;
};

}  // namespace p4chain::stream
