// A queue within one element.
#pragma once

#include "p4chain/element.hpp"

namespace elements {

template <typename T, unsigned DEPTH>
class Queue {
 public:
  Queue() {
#pragma HLS aggregate variable = items_
  }

  bool empty() const { return count_ == 0; }
  bool full() const { return count_ == DEPTH; }
  unsigned size() const { return count_; }
  const T& front() const { return items_[first_]; }

  void write(const T& item) {
    items_[(first_ + count_) % DEPTH] = item;
    ++count_;
    tell_simulator(true, NEVER);
  }

  T read() {
    const T item = items_[first_];
    first_ = (first_ + 1) % DEPTH;
    --count_;
    tell_simulator(true, NEVER);
    return item;
  }

 private:
  T items_[DEPTH];
  unsigned first_;
  unsigned count_;
};

}  // namespace elements
