// Sends and receives by a device directly, for `p4chain selftest`. No core may run meanwhile.
#pragma once

#include <functional>
#include <span>

#include "io/device.hpp"

namespace p4chain {

using FrameBytes = std::span<const uint8_t>;

// Gives how many the device took. With a `segment_size`, they are TCP frames that it is to finish.
// Some may leave only at a further call, which needs no frames.
size_t send_frames(Device& device, const Buffers& buffers, unsigned core,
                   std::span<const FrameBytes> frames, uint16_t segment_size);
// A burst from each queue.
void receive_frames(Device& device, const std::function<void(unsigned queue, FrameBytes)>& take);

struct Flood {
  uint64_t sent = 0, intact = 0, damaged = 0;
  double seconds = 0;  // until the last one arrived
};

// Repeats the frame as fast as it arrives, with fewer under way than any ring holds, so that none
// need be lost. It gives up once none has arrived for `patience` seconds.
Flood flood(Device& from, Device& to, const Buffers& buffers, FrameBytes frame, double seconds,
            double patience);

}  // namespace p4chain
