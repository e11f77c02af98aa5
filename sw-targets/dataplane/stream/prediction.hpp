// Header prediction. Nearly all segments of a transfer come in order, say nothing but ACK, and pass
// the functions as they are. Those take a short way through the layers, to the same effect, and a
// few that follow each other take it together, as a packet train.
#pragma once

#include <array>
#include <span>

#include "packet/headers.hpp"

namespace p4chain::stream {

inline constexpr size_t LONGEST_TRAIN = 4;

struct PredictedSegment {
  // Of a sound TCP frame with no VLAN tag, IP option or extension header. Gives whether its flags
  // and options are as predicted.
  [[nodiscard]] bool read(uint8_t* whole, bool is_ipv6);
  [[nodiscard]] bool follows(const PredictedSegment& earlier) const;
  // Keeps the checksum right.
  void set(uint32_t new_seq, uint32_t new_ack, uint16_t new_window) const;
  [[nodiscard]] bool has_right_checksum(uint64_t payload_sum) const;
  [[nodiscard]] uint32_t ip_size() const {
    return static_cast<uint32_t>(payload - frame) + size - ETHERNET_SIZE;
  }
  [[nodiscard]] uint32_t option_size() const;

  uint8_t* frame;
  uint8_t* tcp;
  const uint8_t* payload;
  uint32_t size;  // of the payload
  uint32_t seq;
  uint32_t ack;
  uint32_t timestamp;
  uint16_t window;
  bool has_timestamps;
};

// One bare acknowledgement, or segments with data, of which only the last may be shorter.
template <unsigned Side>
struct Train {
  [[nodiscard]] std::span<const PredictedSegment> segments() const { return {all.data(), count}; }
  [[nodiscard]] const PredictedSegment& first() const { return all[0]; }
  [[nodiscard]] const PredictedSegment& last() const { return all[count - 1]; }

  std::array<PredictedSegment, LONGEST_TRAIN> all;
  uint32_t count;
  uint32_t size;  // of all payloads
};

struct PredictedOutcome {
  // If none, the first must take the long way, and before any other packet of its session.
  uint32_t passed = 0;
  bool has_timer = false;
};

}  // namespace p4chain::stream
