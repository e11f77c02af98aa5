// The window check of a TCP connection that is watched from the middle (van Rooij, 2001), with the
// bounds that Linux's conntrack uses. The workers include it too.
#pragma once

#include <cstdint>

namespace elements {

constexpr bool is_before(uint32_t one, uint32_t other) {
  return static_cast<int32_t>(one - other) < 0;
}

constexpr uint32_t later_of(uint32_t one, uint32_t other) {
  return is_before(one, other) ? other : one;
}

struct TcpNumbers {
  uint32_t seq;
  uint32_t end;  // after its payload, SYN and FIN
  uint32_t ack;
  uint16_t window;
};

// What one end of a connection has said so far.
struct TcpSender {
  enum Fit : uint8_t {
    WITHIN,
    BEHIND,      // it is old, and tells nothing
    OVERSHOOTS,  // it is ahead by less than a window, which some receivers take
    BEYOND,
  };

  // However small the window is, an acknowledgement may be this far behind.
  static constexpr uint32_t LEAST_ACK_LAG = 66000;

  uint32_t start;  // after its SYN
  uint32_t end;
  uint32_t ack;
  uint32_t edge;  // as far as it has let the other end send
  uint32_t widest_window;
  uint8_t scale;
  bool has_acked;
  // Its handshake or some of its segments were missed, so every segment is believed.
  bool is_loose;

  Fit fit(const TcpNumbers& segment, const TcpSender& peer) const {
    if (is_loose) {
      return WITHIN;
    }
    if (is_before(peer.end, segment.ack)) {
      return BEYOND;
    }
    const uint32_t lag = widest_window > LEAST_ACK_LAG ? widest_window : LEAST_ACK_LAG;
    const bool is_behind =
        is_before(segment.end, end - peer.widest_window) || is_before(segment.ack, peer.end - lag);
    if (is_before(peer.edge, segment.seq)) {
      return !is_behind && segment.end - peer.edge < peer.widest_window ? OVERSHOOTS : BEYOND;
    }
    return is_behind ? BEHIND : WITHIN;
  }

  // With a segment that is WITHIN. A closed window lets a probe of one byte through.
  void advance(const TcpNumbers& segment) {
    const uint32_t window = segment.window == 0 ? 1 : uint32_t{segment.window} << scale;
    end = is_loose ? segment.end : later_of(end, segment.end);
    ack = is_loose || !has_acked ? segment.ack : later_of(ack, segment.ack);
    edge = later_of(edge, segment.ack + window);
    widest_window = widest_window > window ? widest_window : window;
    has_acked = true;
  }

  // Both in fewer steps, for the usual segment. Gives false, and does nothing, for any other.
  bool advance_in_order(const TcpNumbers& segment, const TcpSender& peer) {
    const uint32_t window = uint32_t{segment.window} << scale;
    const uint32_t lag = peer.end - segment.ack;
    if (segment.seq != end || !has_acked || is_before(segment.ack, ack) ||
        window - 1 >= widest_window ||
        ((is_before(peer.edge, segment.seq) || (lag > widest_window && lag > LEAST_ACK_LAG)) &&
         !is_loose)) {
      return false;
    }
    end = segment.end;
    ack = segment.ack;
    edge = later_of(edge, segment.ack + window);
    return true;
  }

  // With what a core or the elements have seen of the same connection.
  void catch_up(const TcpSender& other) {
    end = is_loose ? other.end : later_of(end, other.end);
    ack = is_loose || !has_acked ? other.ack : later_of(ack, other.ack);
    edge = later_of(edge, other.edge);
    widest_window = widest_window > other.widest_window ? widest_window : other.widest_window;
    has_acked = has_acked || other.has_acked;
    is_loose = is_loose || other.is_loose;
  }

  template <typename Io>
  void fields(Io& io) {
    io(start, end, ack, edge, widest_window, scale, has_acked, is_loose);
  }
};

constexpr unsigned TCP_SENDER_BYTES = 23;

}  // namespace elements
