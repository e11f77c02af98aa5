// A run's record of every channel in every cycle, which can be played to an element's Verilog.
//
// It starts with a line for each channel: its name, a tab and its value mask. An empty line ends
// those. Each cycle then has the time, and for each channel its events and any item written.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

namespace elements {

enum ChannelEvent : uint8_t { HAD_ITEM = 1, WAS_READ = 2, HAD_ROOM = 4, WAS_WRITTEN = 8 };

class TracedChannel {
 public:
  virtual ~TracedChannel() = default;
  virtual std::string value_mask() const = 0;
  virtual void trace(std::string& into) = 0;
};

template <typename T>
void clear_padding(uint8_t* bytes, std::true_type /*is_trivially_copyable*/) {
#if __has_builtin(__builtin_clear_padding)  // g++ has it, and clang-tidy does not
  __builtin_clear_padding(reinterpret_cast<T*>(bytes));
#endif
}

// None of its bytes can be taken for its value.
template <typename T>
void clear_padding(uint8_t* bytes, std::false_type /*is_trivially_copyable*/) {
  std::memset(bytes, 0, sizeof(T));
}

// Two hexadecimal digits for each of an item's bytes, in which the bits of padding are 0.
template <typename T>
std::string value_mask_of() {
  alignas(T) uint8_t bytes[sizeof(T)];
  std::memset(bytes, 0xFF, sizeof bytes);
  clear_padding<T>(bytes, std::is_trivially_copyable<T>{});
  std::string digits;
  for (const uint8_t byte : bytes) {
    digits += {"0123456789abcdef"[byte >> 4U], "0123456789abcdef"[byte & 15U]};
  }
  return digits;
}

}  // namespace elements
