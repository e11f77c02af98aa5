// Does what the kernel left to a network card: checksums, and cutting oversized segments.
// The sender may be in another namespace, so switching its offloads off is not ours to do.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "packet/headers.hpp"

namespace p4chain {

// The kernel's virtio_net_hdr, whose own header is not valid C++.
struct OffloadHeader {
  uint8_t flags;
  uint8_t segmentation;
  uint16_t header_size;
  uint16_t segment_size;
  uint16_t checksum_start;
  uint16_t checksum_offset;
};

using FrameSink = std::function<void(std::span<const uint8_t>)>;

// Gives `sink` the frames that would have been on a wire. False if it cannot tell what they are.
bool finish_offloads(const OffloadHeader& offload, std::span<uint8_t> frame, const FrameSink& sink);

// The same where nothing says what was left undone, as with XDP on a veth. A checksum that holds
// just what Linux leaves in it for the card is completed, also inside a tunnel.
void finish_checksum(std::span<uint8_t> frame);

// For a TCP frame of our own, which is to be cut into segments of this size.
OffloadHeader leave_to_kernel(const Packet& packet, uint16_t segment_size);
// What a card expects in the checksum's place.
void put_pseudo_sum(uint8_t* frame, const Headers& headers, bool with_length);

}  // namespace p4chain
