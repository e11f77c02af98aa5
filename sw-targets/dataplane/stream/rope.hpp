// A run of bytes in shared pieces. A payload is copied in once, and then only its slices move.
#pragma once

#include <string>
#include <string_view>

#include "base/prefetch.hpp"
#include "stream/account.hpp"
#include "stream/fifo.hpp"

namespace p4chain::stream {

class Rope {
 public:
  // Room for up to so many bytes in one piece is quickly had.
  static constexpr size_t LARGEST_USUAL = 6144;

  Rope() = default;
  Rope(const Rope&) = delete;
  Rope& operator=(const Rope&) = delete;
  ~Rope() { clear(); }

  [[nodiscard]] size_t size() const { return end_ - start_; }
  [[nodiscard]] bool empty() const { return end_ == start_; }

  // From `at`, which is below size(), to the end of its piece.
  [[nodiscard]] std::string_view piece(size_t at) const {
    const Slice& slice = slice_at(at);
    const size_t left = slice.end - start_ - at;
    return {slice.stop - left, left};
  }

  void copy(size_t at, size_t count, char* to) const;
  void append_to(std::string& text) const;

  // The account must outlive every rope that comes to share these bytes.
  void append(Account& account, std::string_view bytes);
  // The same for at least one byte, which the caller then writes there.
  char* extend(Account& account, size_t count);
  void share(const Rope& other, size_t at, size_t count);
  void take(Rope& other, size_t count) {
    if (count == 0) {
      return;
    }
    if (count != other.size()) {
      share(other, 0, count);
      other.drop(count);
    } else if (empty()) {
      swap(slices_, other.slices_);
      std::swap(start_, other.start_);
      std::swap(end_, other.end_);
    } else {
      take_all(other);
    }
  }
  void take(Rope& other) { take(other, other.size()); }
  void drop(size_t count) {
    start_ += count;
    if (count != 0 && slices_.front().end <= start_) {
      release_dropped();
    }
  }
  // Fetches what `drop` will touch, so that the wait for memory passes during other work.
  void expect_drop() const {
    if (!slices_.empty()) {
      prefetch(slices_.front().chunk);
    }
  }
  void clear() { drop(size()); }
  // An empty one then takes no memory.
  void shrink() {
    if (empty()) {
      slices_.shrink();
    }
  }

 private:
  struct Chunk;

  struct Slice {
    Chunk* chunk;
    const char* stop;  // after its last byte
    uint64_t end;      // counted like start_ and end_
  };

  [[nodiscard]] const Slice& slice_at(size_t at) const {
    const Slice* last = slices_.end() - 1;
    if (last == slices_.begin() || start_ + at >= last[-1].end) {
      return *last;
    }
    return start_ + at < slices_.front().end ? slices_.front() : search(at);
  }
  [[nodiscard]] const Slice& search(size_t at) const;
  void take_all(Rope& other);
  void release_dropped();

  Fifo<Slice> slices_;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
};

}  // namespace p4chain::stream
