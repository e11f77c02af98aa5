// Nearly all segments of a transfer are *steady*: they come in order, say nothing but ACK, and the
// functions pass them as they are. Those take a short way through the layers, to the same effect.
#pragma once

#include "packet/headers.hpp"

namespace p4chain::stream {

struct SteadySegment {
  // Of a sound TCP frame with no VLAN tag, IP option or extension header. Gives whether its flags
  // and options are those of a steady segment.
  [[nodiscard]] bool read(uint8_t* whole, bool is_ipv6);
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
  bool pushes;
  bool has_timestamps;
};

enum class Steadiness : uint8_t {
  // The segment must take the long way, and before any other of its session.
  unsteady,
  passed,
  passed_with_timer,
};

}  // namespace p4chain::stream
