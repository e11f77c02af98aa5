// A queue in one array. Unlike std::deque, an empty one takes no memory.
#pragma once

#include <cstddef>
#include <vector>

namespace p4chain::stream {

template <typename T>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] size_t size() const { return items_.size() - first_; }
  [[nodiscard]] const T* begin() const { return items_.data() + first_; }
  [[nodiscard]] const T* end() const { return items_.data() + items_.size(); }
  T& front() { return items_[first_]; }
  T& back() { return items_.back(); }
  [[nodiscard]] const T& front() const { return items_[first_]; }
  [[nodiscard]] const T& back() const { return items_.back(); }

  void push(const T& item) {
    if (items_.size() == items_.capacity() && first_ > items_.size() / 2) {
      items_.erase(items_.begin(), items_.begin() + static_cast<ptrdiff_t>(first_));
      first_ = 0;
    }
    items_.push_back(item);
  }

  void pop() {
    if (++first_ == items_.size()) {
      first_ = 0;
      items_.clear();
      if (items_.capacity() > KEPT_ROOM) {
        items_.shrink_to_fit();
      }
    }
  }

  void shrink() { items_.shrink_to_fit(); }

 private:
  static constexpr size_t KEPT_ROOM = 64;

  std::vector<T> items_;
  size_t first_ = 0;
};

}  // namespace p4chain::stream
