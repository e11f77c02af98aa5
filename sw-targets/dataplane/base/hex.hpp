// JSON holds no bytes, so plans spell them in hex.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>

namespace p4chain::stream {

inline std::string bytes_from_hex(std::string_view hex) {
  std::string bytes(hex.size() / 2, 0);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::from_chars(&hex[2 * at], &hex[2 * at] + 2, reinterpret_cast<uint8_t&>(bytes[at]), 16);
  }
  return bytes;
}

}  // namespace p4chain::stream
