#include "switch/test_traffic.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

namespace p4chain {

size_t send_frames(Device& device, const Buffers& buffers, unsigned core,
                   std::span<const FrameBytes> frames, uint16_t segment_size) {
  std::array<Packet, MAX_BURST> burst{};
  size_t sent = 0;
  for (size_t first = 0; first < frames.size(); first += burst.size()) {
    size_t count = 0;
    for (const FrameBytes frame :
         frames.subspan(first, std::min(burst.size(), frames.size() - first))) {
      if (buffers.fill(burst[count], frame)) {
        if (segment_size != 0) {
          Buffers::leave_to_card(burst[count], segment_size);
        }
        ++count;
      }
    }
    sent += device.send(core, std::span(burst).first(count));
  }
  device.flush(core);
  return sent;
}

void receive_frames(Device& device, const std::function<void(unsigned queue, FrameBytes)>& take) {
  std::array<Packet, MAX_BURST> burst;
  for (unsigned queue = 0; queue < device.queues(); ++queue) {
    const std::span arrived = std::span(burst).first(device.receive(queue, burst));
    for (const Packet& packet : arrived) {
      take(queue, bytes_of(packet));
    }
    Buffers::release_burst(arrived);
  }
}

Flood flood(Device& from, Device& to, const Buffers& buffers, FrameBytes frame, double seconds,
            double patience) {
  constexpr uint64_t UNDER_WAY = 128;
  constexpr size_t BURST = 32;
  constexpr size_t MAC_BYTES = 12;
  constexpr double SPIN_SECONDS = 0.001;
  const auto start = std::chrono::steady_clock::now();
  std::array<FrameBytes, BURST> copies;
  copies.fill(frame);
  Flood result;
  double now = 0;
  const std::function<void(unsigned, FrameBytes)> count = [&](unsigned /*queue*/,
                                                              FrameBytes arrived) {
    if (arrived.size() >= MAC_BYTES &&
        std::ranges::equal(arrived.first(MAC_BYTES), frame.first(MAC_BYTES))) {
      ++(std::ranges::equal(arrived, frame) ? result.intact : result.damaged);
      result.seconds = now;
    }
  };
  const auto arrived = [&] { return result.intact + result.damaged; };
  for (double last_sent = 0; now < seconds || arrived() < result.sent;) {
    if (now < seconds && result.sent + BURST <= arrived() + UNDER_WAY) {
      const size_t sent = send_frames(from, buffers, 0, copies, 0);
      result.sent += sent;
      last_sent = sent != 0 ? now : last_sent;
    }
    from.flush(0);
    now = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    receive_frames(to, count);
    const double idle = now - std::max(result.seconds, last_sent);
    if (idle > patience) {
      break;
    }
    if (idle > SPIN_SECONDS) {  // the kernel may need this CPU to deliver them
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  return result;
}

}  // namespace p4chain
