// Follows a TCP connection from the middle, and tells which segments belong to it.
#pragma once

#include "p4chain/tcp_sender.hpp"
#include "packet/headers.hpp"
#include "session/session.hpp"

namespace p4chain {

using elements::TcpSender;

inline constexpr uint8_t CONTROL_FLAGS = FIN | SYN | RST | ACK;

constexpr bool are_legal(uint8_t flags) {
  const auto kind = static_cast<uint8_t>(flags & (FIN | SYN | RST));
  return kind == SYN || kind == RST || ((flags & ACK) != 0 && (kind == 0 || kind == FIN));
}

struct TcpSegment : elements::TcpNumbers {
  static constexpr int8_t NO_SCALE = -1;

  uint8_t flags;  // only FIN, SYN, RST and ACK
  int8_t scale = NO_SCALE;
  bool is_fragment = false;  // so it ends later than it seems

  static uint8_t flags_in(const uint8_t* header) { return header[13] & CONTROL_FLAGS; }

  // Without its options. `size` counts from the start of the header.
  [[gnu::always_inline]] static TcpSegment read(const uint8_t* header, uint32_t size) {
    const auto seq = static_cast<uint32_t>(load<4>(header + 4));
    const uint8_t flags = flags_in(header);
    const uint32_t end =
        seq + size - ((header[12] >> 4U) * 4U) + ((flags & (SYN | FIN)) != 0 ? 1 : 0);
    return {{.seq = seq,
             .end = end,
             .ack = static_cast<uint32_t>(load<4>(header + 8)),
             .window = static_cast<uint16_t>(load<2>(header + 14))},
            flags};
  }
};

// The client's latest SYN. A half-open session has nothing else, and so takes little memory.
struct TcpSyn {
  uint32_t end;
  uint16_t window;
  int8_t scale;
  bool is_unanswered : 1;
  bool is_challenged : 1;  // the server has answered from an earlier connection
};

// Gives whether the segment fits WITHIN, and then advances the sender.
[[gnu::always_inline]] inline bool advance_within(TcpSender& sender, const TcpSegment& segment,
                                                  const TcpSender& peer) {
  if (sender.advance_in_order(segment, peer)) [[likely]] {
    return true;
  }
  const bool fits = sender.fit(segment, peer) == TcpSender::WITHIN;
  if (fits) {
    sender.advance(segment);
  }
  return fits;
}

using TcpSenders = std::array<TcpSender, 2>;

struct TcpConnection {
  enum class Verdict : uint8_t {
    accepted,
    ignored,  // it may pass, but proves nothing
    invalid,
  };

  // Unless it is a SYN, the connection is picked up in mid-stream.
  static TcpConnection opened_by(const TcpSegment& first);
  Verdict follow(unsigned direction, const TcpSegment& segment);
  // For one that has gone on, or will, where these numbers cannot see it.
  void loosen();

  uint8_t state = 0;  // as in SessionStatus
  TcpSyn syn{};
  TcpSenders senders{};  // unless it is SYN_SENT

 private:
  void pick_up(const TcpSegment& segment);
  void note_syn(const TcpSegment& segment);
  void start(const TcpSegment& answer);
  Verdict follow_client_of_syn(const TcpSegment& segment);
  Verdict follow_answer_to_syn(const TcpSegment& segment);
  Verdict follow_syn(unsigned direction, const TcpSegment& segment);
  Verdict follow_syn_ack(const TcpSegment& segment);
  Verdict follow_ack(unsigned direction, const TcpSegment& segment);
  Verdict follow_reset(unsigned direction, TcpSegment segment);
  Verdict reset(unsigned direction);
  [[nodiscard]] bool has(uint8_t bits) const { return (state & bits) != 0; }
};

}  // namespace p4chain
