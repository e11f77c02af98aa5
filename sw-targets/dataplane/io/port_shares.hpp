// A burst sorted by port. The port changes at random among equal paths, so no branch and no address
// here depends on it: each port gets a mask, with a bit for each place in the burst.
#pragma once

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "sdk/program_abi.hpp"

namespace p4chain {

class PortShares {
 public:
  struct Share {
    uint16_t port;
    uint64_t places;
  };

  // It stops before the first packet that is longer than `longest(port)`, or for which that is 0.
  template <typename Longest>
  PortShares(std::span<const Packet> packets, Longest longest) : taken_(packets.size()) {
    Ports ports{};
    uint32_t largest = 0;
    for (size_t place = 0; place < packets.size(); ++place) {
      ports[place] = packets[place].port;
      largest = std::max(largest, packets[place].size);
    }
    for (uint64_t left = taken_places(); left != 0; left &= taken_places()) {
      const uint16_t port = ports[std::countr_zero(left)];
      const uint64_t own = places_of(port, ports) & left;
      const uint32_t most = longest(port);
      if (most == 0) {
        taken_ = std::countr_zero(own);
        break;
      }
      for (uint64_t each = largest > most ? own : 0; each != 0; each &= each - 1) {
        if (const size_t place = std::countr_zero(each); packets[place].size > most) {
          taken_ = std::min(taken_, place);
        }
      }
      shares_[count_++] = {.port = port, .places = own};
      left ^= own;
    }
    for (Share& share : std::span(shares_).first(count_)) {
      share.places &= taken_places();
    }
  }

  [[nodiscard]] size_t taken() const { return taken_; }
  [[nodiscard]] std::span<const Share> all() const { return {shares_.data(), count_}; }

 private:
  static_assert(MAX_BURST == 64);
  using Ports = std::array<uint16_t, MAX_BURST>;

  static uint64_t places_of(uint16_t port, const Ports& ports) {
    const __m128i wanted = _mm_set1_epi16(static_cast<int16_t>(port));
    const auto compare = [&](size_t at) {
      return _mm_cmpeq_epi16(wanted, _mm_loadu_si128(reinterpret_cast<const __m128i*>(&ports[at])));
    };
    uint64_t places = 0;
    for (size_t at = 0; at < MAX_BURST; at += 16) {
      const int found = _mm_movemask_epi8(_mm_packs_epi16(compare(at), compare(at + 8)));
      places |= static_cast<uint64_t>(found) << at;
    }
    return places;
  }

  [[nodiscard]] uint64_t taken_places() const {
    return taken_ == 0 ? 0 : ~uint64_t{0} >> (MAX_BURST - taken_);
  }

  size_t taken_;
  size_t count_ = 0;
  std::array<Share, MAX_BURST> shares_;
};

}  // namespace p4chain
