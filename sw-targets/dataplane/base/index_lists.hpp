// Doubly linked lists of small numbers, each of which is in at most one of the lists.
#pragma once

#include <cstdint>

#include "base/pages.hpp"
#include "base/prefetch.hpp"

namespace p4chain {

class IndexLists {
 public:
  static constexpr uint32_t NONE = ~0U;

  // They are made while a core stands still, and a huge page takes long to clear.
  IndexLists(uint32_t lists, uint32_t capacity)
      : lists_(lists), links_(size_t{lists} + capacity, false) {
    for (uint32_t head = 0; head < lists; ++head) {
      links_[head] = {.previous = head, .next = head};
    }
  }

  void append(uint32_t list, uint32_t item) {
    const uint32_t node = lists_ + item;
    links_[node] = {.previous = links_[list].previous, .next = list};
    links_[links_[list].previous].next = node;
    links_[list].previous = node;
  }

  void remove(uint32_t item) {
    const Link link = links_[lists_ + item];
    links_[link.previous].next = link.next;
    links_[link.next].previous = link.previous;
  }

  void expect(uint32_t item) const { prefetch(&links_[lists_ + item]); }
  [[nodiscard]] uint32_t first(uint32_t list) const { return item_of(links_[list].next); }
  [[nodiscard]] uint32_t last(uint32_t list) const { return item_of(links_[list].previous); }
  [[nodiscard]] uint32_t after(uint32_t item) const { return item_of(links_[lists_ + item].next); }

 private:
  struct Link {
    uint32_t previous;
    uint32_t next;
  };

  [[nodiscard]] uint32_t item_of(uint32_t node) const {
    return node < lists_ ? NONE : node - lists_;
  }

  uint32_t lists_;
  Pages<Link> links_;  // the heads, then the items
};

}  // namespace p4chain
