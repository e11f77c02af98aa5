// One end of a channel for the length of one call. Bambu's own streams have no empty() or full().
#pragma once

#include <cstdint>

namespace elements {

template <typename T>
class Stream {
 public:
  // The item as the module's ports carry it.
  uint64_t words[(sizeof(T) + 7) / 8];
  bool is_ready;
  bool has_moved;

  bool empty() const { return !is_ready || has_moved; }
  bool full() const { return empty(); }

  T read() {
    has_moved = true;
    T item;
    __builtin_memcpy(&item, words, sizeof item);
    return item;
  }

  void write(const T& item) {
    has_moved = true;
    __builtin_memcpy(words, &item, sizeof item);
  }
};

}  // namespace elements
