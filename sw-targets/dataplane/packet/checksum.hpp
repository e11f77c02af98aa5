// The Internet checksum. A sum is any number that is right modulo 0xFFFF.
#pragma once

#include <bit>
#include <utility>

#include "base/unaligned.hpp"
#include "packet/flow.hpp"

namespace p4chain {

// From 1 to 0xFFFF. Added to its own rotation, a number has the sum of its halves in the upper one.
inline uint32_t fold(uint64_t sum) {
  sum += 0xFFFFU;
  const auto half = static_cast<uint32_t>((sum + std::rotl(sum, 32)) >> 32U);
  return (half + std::rotl(half, 16)) >> 16U;
}

// Of a multiple of 32 bytes.
uint64_t block_sum(const uint8_t* bytes, size_t size);

inline uint64_t word_sum(const uint8_t* bytes, size_t size) {
  uint64_t sum = 0;
  size_t at = 0;
  if (size >= 64) {
    at = size / 32 * 32;
    sum = block_sum(bytes, at);
  }
  // Swapping the bytes of each word only swaps those of their sum, as does a shift by 8 bits.
  uint64_t swapped = 0;
  for (; at + 4 <= size; at += 4) {
    swapped += load_state<uint32_t>(bytes + at);
  }
  for (; at < size; ++at) {
    swapped += uint64_t{bytes[at]} << (at % 2 * 8);
  }
  return sum + (swapped << 8U);
}

// Of a multiple of 4 bytes, with no loop.
template <size_t Size>
uint64_t word_sum(const uint8_t* bytes) {
  return [bytes]<size_t... N>(std::index_sequence<N...>) {
    return (uint64_t{load_state<uint32_t>(bytes + (4 * N))} + ...) << 8U;
  }(std::make_index_sequence<Size / 4>());
}

inline uint64_t word_sum(const Address& address) {
  return (address.high >> 32U) + (address.high & 0xFFFFFFFFU) + (address.low >> 32U) +
         (address.low & 0xFFFFFFFFU);
}

// What a sum gains when `before` becomes `after`. Both are below 2^47.
inline uint64_t gain(uint64_t before, uint64_t after) {
  return after + (0xFFFFULL << 32U) - before;
}

// In UDP, 0 means that there is no checksum. In ICMP, it is wrong for a message of zeros.
[[gnu::always_inline]] inline void store_checksum(uint8_t* field, uint64_t sum,
                                                  bool never_zero = false) {
  const uint32_t value = fold(sum) ^ 0xFFFFU;
  store<2>(field, value == 0 && never_zero ? 0xFFFF : value);
}

[[gnu::always_inline]] inline void adjust_checksum(uint8_t* field, uint64_t gained,
                                                   bool never_zero = false) {
  store_checksum(field, (load<2>(field) ^ 0xFFFFU) + gained, never_zero);
}

inline uint32_t checksum_offset(uint8_t protocol) {
  if (protocol == TCP) {
    return 16;
  }
  return protocol == UDP ? 6 : 2;
}

inline void fill_ipv4_checksum(uint8_t* header) {
  store<2>(header + 10, 0);
  store_checksum(header + 10, word_sum(header, (header[0] & 15U) * size_t{4}));
}

inline void fill_transport_checksum(uint8_t* segment, size_t size, uint8_t protocol,
                                    const Address& src, const Address& dst) {
  uint8_t* field = segment + checksum_offset(protocol);
  store<2>(field, 0);
  const uint64_t pseudo = protocol == ICMP ? 0 : word_sum(src) + word_sum(dst) + protocol + size;
  store_checksum(field, pseudo + word_sum(segment, size), protocol != TCP);
}

}  // namespace p4chain
