// Zeroed memory that costs nothing until it is touched, in huge pages where the kernel has them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace p4chain {

template <typename T>
class Pages {
 public:
  explicit Pages(size_t count) : bytes_((count + 1) * sizeof(T)) {
    void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      throw std::bad_alloc();
    }
    madvise(memory, bytes_, MADV_HUGEPAGE);
    items_ = static_cast<T*>(memory);
  }
  ~Pages() { munmap(items_, bytes_); }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  T& operator[](size_t index) const { return items_[index]; }
  [[nodiscard]] T* data() const { return items_; }

 private:
  size_t bytes_;
  T* items_;
};

}  // namespace p4chain
