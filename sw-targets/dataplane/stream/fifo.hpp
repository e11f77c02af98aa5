// A queue in one array. Unlike std::deque, an empty one takes no memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

namespace p4chain::stream {

template <typename T>
class Fifo {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Fifo() = default;
  Fifo(const Fifo&) = delete;
  Fifo& operator=(const Fifo&) = delete;
  ~Fifo() { give_up_room(); }

  friend void swap(Fifo& one, Fifo& other) noexcept {
    std::swap(one.first_, other.first_);
    std::swap(one.end_, other.end_);
    std::swap(one.room_, other.room_);
    std::swap(one.room_end_, other.room_end_);
  }

  [[nodiscard]] bool empty() const { return first_ == end_; }
  [[nodiscard]] size_t size() const { return end_ - first_; }
  [[nodiscard]] const T* begin() const { return first_; }
  [[nodiscard]] const T* end() const { return end_; }
  T& front() { return *first_; }
  T& back() { return end_[-1]; }
  [[nodiscard]] const T& front() const { return *first_; }
  [[nodiscard]] const T& back() const { return end_[-1]; }

  void push(T item) {
    if (end_ == room_end_) [[unlikely]] {
      make_room();
    }
    *end_++ = item;
  }

  void pop() {
    if (++first_ == end_) {
      first_ = end_ = room_;
      if (room_end_ - room_ > KEPT_ROOM) [[unlikely]] {
        give_up_room();
      }
    }
  }

  void shrink() {
    if (empty()) {
      give_up_room();
    }
  }

 private:
  static constexpr ptrdiff_t KEPT_ROOM = 64;

  [[gnu::noinline]] void make_room() {
    const size_t count = size();
    const size_t room = room_end_ - room_;
    if (2 * count < room) {
      std::copy_n(first_, count, room_);
    } else {
      const size_t more = std::max<size_t>(1, 2 * room);
      T* fresh = std::allocator<T>().allocate(more);
      std::copy_n(first_, count, fresh);
      give_up_room();
      room_ = fresh;
      room_end_ = fresh + more;
    }
    first_ = room_;
    end_ = room_ + count;
  }

  [[gnu::noinline]] void give_up_room() {
    if (room_ != nullptr) {
      std::allocator<T>().deallocate(room_, room_end_ - room_);
      first_ = end_ = room_ = room_end_ = nullptr;
    }
  }

  T* first_ = nullptr;
  T* end_ = nullptr;
  T* room_ = nullptr;
  T* room_end_ = nullptr;
};

}  // namespace p4chain::stream
