// A server's links to several switches, as one way out. A packet leaves by the link that it came
// by.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "io/device.hpp"

namespace p4chain {

class Uplinks final : public Device {
 public:
  explicit Uplinks(std::vector<Device*> links)
      : links_(std::move(links)), heard_at_(links_.size()) {}

  // Live, a packet's `position` is its link counted from 1, or 0 if the server made it unasked.
  void note_heard(uint64_t position, uint64_t now) {
    std::atomic<uint64_t>& heard_at = heard_at_[position - 1];
    if (now > heard_at.load(std::memory_order_relaxed) + (SILENCE / 16)) {
      heard_at.store(now, std::memory_order_relaxed);
    }
  }

  size_t receive(unsigned /*queue*/, std::span<Packet> /*packets*/) override { return 0; }

  size_t send(unsigned core, std::span<const Packet> packets) override {
    size_t sent = 0;
    for (size_t first = 0, end = 1; first < packets.size(); first = end++) {
      const uint64_t position = packets[first].position;
      while (end < packets.size() && packets[end].position == position) {
        ++end;
      }
      Device* link = position - 1 < links_.size() ? links_[position - 1] : first_alive();
      sent += link->send(core, packets.subspan(first, end - first));
    }
    return sent;
  }

 private:
  static constexpr uint64_t SILENCE =
      300'000'000;  // nanoseconds; three of the controller's heartbeats

  [[nodiscard]] Device* first_alive() const {
    size_t best = 0;
    for (size_t link = 1; link < links_.size(); ++link) {
      best = heard_at_[link] > heard_at_[best] + SILENCE ? link : best;
    }
    return links_[best];
  }

  std::vector<Device*> links_;
  std::vector<std::atomic<uint64_t>> heard_at_;
};

}  // namespace p4chain
