// Zeroed memory that costs nothing until it is touched, in huge pages where the kernel has them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

namespace p4chain {

template <typename T>
class Pages {
 public:
  explicit Pages(size_t count, bool wants_huge_pages = true) {
    const size_t needed = (count + 1) * sizeof(T);
    // The kernel gives a huge page only where a whole, aligned one fits.
    const size_t page = wants_huge_pages && needed >= WORTH_A_HUGE_PAGE ? HUGE_PAGE : 1;
    const size_t usable = (needed + page - 1) / page * page;
    size_t left = bytes_ = usable + page - 1;
    void* start = memory_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory_ == MAP_FAILED) {
      throw std::bad_alloc();
    }
    items_ = static_cast<T*>(std::align(page, usable, start, left));
    madvise(items_, usable, wants_huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  }
  ~Pages() { munmap(memory_, bytes_); }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  T& operator[](size_t index) const { return items_[index]; }
  [[nodiscard]] T* data() const { return items_; }

 private:
  static constexpr size_t HUGE_PAGE = size_t{2} << 20U;
  static constexpr size_t WORTH_A_HUGE_PAGE = size_t{128} << 10U;

  void* memory_;
  size_t bytes_;
  T* items_;
};

}  // namespace p4chain
