// Packets between proxies and the sessions that they have dialled. They wait until no other packet
// is at work.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "packet/buffers.hpp"
#include "packet/headers.hpp"

namespace p4chain {

struct DialledPacket {
  Packet packet;
  Flow owner;
  Flow dialled;
  bool is_answer;
};

class DialledPackets {
 public:
  // From the proxy of the session `owner`.
  void add_from_owner(const Packet& packet, const Flow& owner) {
    Headers headers;
    parse_frame(packet.data, packet.size, headers);
    Flow dialled = owner;
    dialled.set_ends(headers.flow.ends());
    waiting_.push_back({.packet = packet, .owner = owner, .dialled = dialled, .is_answer = false});
  }
  void add_answer(const Packet& packet, const Flow& owner, const Flow& dialled) {
    waiting_.push_back({.packet = packet, .owner = owner, .dialled = dialled, .is_answer = true});
  }

  [[nodiscard]] bool empty() const { return waiting_.empty(); }
  [[nodiscard]] bool holds(const Flow& dialled) const {
    return std::ranges::find(waiting_, dialled, &DialledPacket::dialled) != waiting_.end();
  }
  std::vector<DialledPacket> take_all() { return std::exchange(waiting_, {}); }

 private:
  std::vector<DialledPacket> waiting_;
};

}  // namespace p4chain
