// Writes state that goes to another server, or reads it there: one function of each type does both.
// Servers speak one protocol on one architecture, so plain values travel as they lie.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "base/token_bucket.hpp"
#include "stream/rope.hpp"

namespace p4chain::stream {

inline constexpr uint64_t NEVER = UINT64_MAX;

class Archive {
 public:
  // Two servers' clocks may differ, so each tells its time.
  static Archive writing(std::string& bytes, uint64_t now) {
    Archive archive;
    archive.written_ = &bytes;
    archive(now);
    return archive;
  }

  static Archive reading(std::string_view bytes, uint64_t now) {
    Archive archive;
    archive.unread_ = bytes;
    archive(archive.shift_);
    archive.shift_ = now - archive.shift_;
    return archive;
  }

  // Goes on after what an earlier one has written.
  static Archive appending(std::string& bytes) {
    Archive archive;
    archive.written_ = &bytes;
    return archive;
  }

  [[nodiscard]] bool is_reading() const { return written_ == nullptr; }
  [[nodiscard]] bool has_more() const { return !unread_.empty(); }

  template <typename... Values>
  void operator()(Values&... values) {
    (carry(values), ...);
  }

  // Gives what was written, in both cases.
  template <typename T>
  T agreed(T value) {
    carry(value);
    return value;
  }

  size_t count(size_t own) {
    const size_t agreed_count = agreed(static_cast<uint32_t>(own));
    require(!is_reading() || agreed_count <= unread_.size());
    return agreed_count;
  }

  void time(uint64_t& nanoseconds) {
    carry(nanoseconds);
    nanoseconds += nanoseconds != NEVER && nanoseconds != 0 ? shift_ : 0;
  }

  void second(uint32_t& second) {
    carry(second);
    second += static_cast<uint32_t>(static_cast<int64_t>(shift_) / static_cast<int64_t>(SECOND));
  }

  static void require(bool is_right) {
    if (!is_right) {
      throw std::invalid_argument("another server's sessions are damaged");
    }
  }

  Account* account = nullptr;  // for the ropes that it reads
  bool is_pinned = false;      // some of the state cannot be written

 private:
  Archive() = default;

  std::string_view take(size_t size) {
    require(size <= unread_.size());
    return std::exchange(unread_, unread_.substr(size)).substr(0, size);
  }

  template <typename T>
  void carry(T& value) {
    if constexpr (requires { value.archive(*this); }) {
      value.archive(*this);
    } else if constexpr (!std::is_trivially_copyable_v<T>) {
      carry_parts(value);
    } else if (is_reading()) {
      std::memcpy(static_cast<void*>(&value), take(sizeof value).data(), sizeof value);
    } else {
      written_->append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  void carry_parts(std::string& text) {
    const size_t size = count(text.size());
    if (is_reading()) {
      text = take(size);
    } else {
      *written_ += text;
    }
  }

  void carry_parts(Rope& rope) {
    const size_t size = count(rope.size());
    if (is_reading()) {
      rope.append(*account, take(size));
    } else {
      rope.append_to(*written_);
    }
  }

  template <typename T, size_t Size>
  void carry_parts(std::array<T, Size>& items) {
    for (T& item : items) {
      carry(item);
    }
  }

  template <typename T>
  void carry_parts(std::vector<T>& items) {
    items.resize(count(items.size()));
    for (T& item : items) {
      carry(item);
    }
  }

  template <typename T>
  void carry_parts(Fifo<T>& queue) {
    std::vector<T> items(queue.begin(), queue.end());
    carry(items);
    for (size_t next = queue.size(); next < items.size(); ++next) {
      queue.push(items[next]);
    }
  }

  template <typename Key, typename T>
  void carry_parts(std::map<Key, T>& items) {
    const size_t size = count(items.size());
    for (auto& [key, item] : items) {
      agreed(key);
      carry(item);
    }
    for (size_t next = items.size(); next < size; ++next) {
      carry(items[agreed(Key{})]);
    }
  }

  template <typename T>
  void carry_parts(std::optional<T>& item) {
    if (agreed(item.has_value())) {
      carry(item ? *item : item.emplace());
    }
  }

  std::string* written_ = nullptr;
  std::string_view unread_;
  uint64_t shift_ = 0;  // from the writer's clock to the reader's
};

}  // namespace p4chain::stream
