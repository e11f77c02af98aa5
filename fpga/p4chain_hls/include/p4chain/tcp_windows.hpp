// The elements' copies of the windows of the cores' TCP sessions.
#pragma once

#include "p4chain/cuckoo.hpp"
#include "p4chain/headers.hpp"
#include "p4chain/orders.hpp"

namespace elements {

// Each direction of a session has a number, which is 0 if it is not known. A copy may lag behind
// its core. It then admits less, and the core judges the rest.
template <unsigned FLOWS>
class TcpWindows {
 public:
  bool is_ready(Time now) const { return table_.is_ready(now); }
  bool is_busy() const { return table_.is_busy(); }
  void tend(Time now) { table_.tend(now); }

  void track(const TrackedFlow& tracked, bool is_second, Time now, Time until) {
    const auto claim = table_.claim(key_of(tracked.flow, tracked.port), now, until);
    Direction& own = directions_[claim.number];
    if (claim.is_new || tracked.is_new) {
      own = {tracked.sender, 0, 0};
    } else {
      own.sender.catch_up(tracked.sender);
    }
    if (is_second) {
      own.other = first_;
      directions_[first_].other = claim.number;
    }
    first_ = claim.number;
  }

  uint32_t find(const Headers& packet, uint8_t port, Time now) const {
    return table_.find(key_of(packet.flow, port), now);
  }

  // Whether it is a segment that moves nothing but the windows.
  bool admits(uint32_t number, const Headers& packet) const {
    const Direction& own = directions_[number];
    return number != 0 && own.other != 0 && (packet.tcp_flags & (SYN | FIN | RST | ACK)) == ACK &&
           own.sender.fit(numbers_of(packet), directions_[own.other].sender) == TcpSender::WITHIN;
  }

  // `entry` has let it pass, and will report that.
  void advance(uint32_t number, const Headers& packet, uint32_t entry) {
    directions_[number].sender.advance(numbers_of(packet));
    directions_[number].entry = entry;
  }

  const TcpSender& sender(uint32_t number) const { return directions_[number].sender; }
  uint32_t other(uint32_t number) const { return number == 0 ? 0 : directions_[number].other; }
  uint32_t latest_entry(uint32_t number) const { return directions_[number].entry; }

 private:
  using Table = Cuckoo<FLOW_WORDS, FLOWS>;
  static constexpr uint8_t ACK = 16;

  struct Direction {
    TcpSender sender;
    uint32_t other;
    uint32_t entry;
  };

  static typename Table::Key key_of(const Flow& flow, uint8_t port) {
    auto key = words_of(flow);
    key.word[4] |= uint64_t{port} << 56U;
    return key;
  }

  static TcpNumbers numbers_of(const Headers& packet) {
    const auto seq = static_cast<uint32_t>(load<4>(packet.transport_start + 4));
    return {seq, seq + packet.end - packet.payload,
            static_cast<uint32_t>(load<4>(packet.transport_start + 8)),
            static_cast<uint16_t>(load<2>(packet.transport_start + 14))};
  }

  Table table_;
  Direction directions_[FLOWS + 1];
  uint32_t first_;
};

}  // namespace elements
