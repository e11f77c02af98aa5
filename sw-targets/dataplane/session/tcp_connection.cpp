#include "session/tcp_connection.hpp"

#include <algorithm>

namespace p4chain {
namespace {

using elements::is_before;
using Status = SessionStatus;
using Verdict = TcpConnection::Verdict;

bool is_shortly_before(uint32_t number, uint32_t end) {
  return end - number <= TcpSender::LEAST_ACK_LAG;
}

uint8_t finished(unsigned direction) {
  return static_cast<uint8_t>(Status::FINISHED_FORWARD << direction);
}

// A SYN's window is never scaled.
TcpSender sender_after_syn(uint32_t end, uint16_t window, int8_t scale, uint32_t peer_end) {
  return {.start = end,
          .end = end,
          .ack = peer_end,
          .edge = peer_end,
          .widest_window = std::max<uint32_t>(window, 1),
          .scale = static_cast<uint8_t>(scale),
          .has_acked = false,
          .is_loose = false};
}

}  // namespace

TcpConnection TcpConnection::opened_by(const TcpSegment& first) {
  TcpConnection connection;
  if (first.flags == SYN && !first.is_fragment) {
    connection.state = Status::SYN_SENT;
    connection.note_syn(first);
  } else {
    connection.pick_up(first);
  }
  return connection;
}

void TcpConnection::loosen() {
  for (TcpSender& sender : senders) {
    sender.is_loose = true;
    sender.has_acked = false;
  }
}

void TcpConnection::pick_up(const TcpSegment& segment) {
  senders = {};
  loosen();
  senders[FORWARD].start = senders[FORWARD].end = segment.end;
  if ((segment.flags & ACK) != 0) {
    senders[FORWARD].advance(segment);
  }
  state = ((segment.flags & RST) != 0 ? Status::RESET : 0) |
          ((segment.flags & FIN) != 0 ? Status::FINISHED_FORWARD : 0);
}

void TcpConnection::note_syn(const TcpSegment& segment) {
  if (!syn.is_unanswered || syn.end != segment.end) {
    syn = {.end = segment.end,
           .window = segment.window,
           .scale = segment.scale,
           .is_unanswered = true,
           .is_challenged = false};
  }
}

// From the server's SYN. Windows are scaled only if both ends offer it (RFC 7323).
void TcpConnection::start(const TcpSegment& answer) {
  const bool scales = std::min(syn.scale, answer.scale) != TcpSegment::NO_SCALE;
  senders = {sender_after_syn(syn.end, syn.window, scales ? syn.scale : int8_t{0}, answer.end),
             sender_after_syn(answer.end, answer.window, 0, syn.end)};
  if ((answer.flags & ACK) != 0) {
    senders[REPLY].advance(answer);
  }
  senders[REPLY].scale = static_cast<uint8_t>(scales ? answer.scale : 0);
  syn.is_unanswered = false;
  state = Status::REPLIED;
}

Verdict TcpConnection::follow(unsigned direction, const TcpSegment& segment) {
  const auto kind = static_cast<uint8_t>(segment.flags & ~ACK);
  const bool has_ack = (segment.flags & ACK) != 0;
  Verdict verdict = Verdict::invalid;
  if (!are_legal(segment.flags)) {
    return verdict;
  }
  if (has(Status::SYN_SENT)) {
    verdict = direction == FORWARD ? follow_client_of_syn(segment) : follow_answer_to_syn(segment);
  } else if (kind == SYN) {
    verdict =
        direction == REPLY && has_ack ? follow_syn_ack(segment) : follow_syn(direction, segment);
  } else {
    verdict = kind == RST ? follow_reset(direction, segment) : follow_ack(direction, segment);
  }
  if (segment.is_fragment && verdict == Verdict::accepted) {
    loosen();
  }
  return verdict;
}

Verdict TcpConnection::follow_client_of_syn(const TcpSegment& segment) {
  if (segment.flags == SYN) {
    note_syn(segment);
    return Verdict::accepted;
  }
  if ((segment.flags & RST) != 0) {
    if (segment.seq == syn.end) {
      return reset(FORWARD);
    }
    // After a challenge, it ends the server's earlier connection, in that one's numbers.
    return syn.is_challenged || is_before(segment.seq, syn.end) ? Verdict::ignored
                                                                : Verdict::invalid;
  }
  if ((segment.flags & SYN) != 0 || !is_shortly_before(segment.seq, syn.end)) {
    return Verdict::invalid;
  }
  // The server's packets take another way.
  pick_up(segment);
  return Verdict::accepted;
}

Verdict TcpConnection::follow_answer_to_syn(const TcpSegment& segment) {
  if (segment.flags == ACK) {
    syn.is_challenged = true;
    return Verdict::ignored;
  }
  if ((segment.flags & FIN) != 0) {
    return Verdict::invalid;
  }
  // Without an ACK, a SYN is of a simultaneous open, and a reset is one that no client believes.
  if (segment.flags == RST) {
    return Verdict::ignored;
  }
  if (segment.flags != SYN && !is_shortly_before(segment.ack, syn.end)) {
    const bool is_bare_reset = (segment.flags & RST) != 0 && segment.ack == 0;
    return is_bare_reset || is_before(segment.ack, syn.end) ? Verdict::ignored : Verdict::invalid;
  }
  if ((segment.flags & RST) != 0) {
    return reset(REPLY);
  }
  start(segment);
  return Verdict::accepted;
}

// A client's SYN may start another connection on the same ports. The server's answer will tell.
Verdict TcpConnection::follow_syn(unsigned direction, const TcpSegment& segment) {
  if (direction == FORWARD && segment.flags == SYN) {
    note_syn(segment);
    return Verdict::ignored;
  }
  const bool is_repeated = segment.end == senders[direction].start;
  if (has(Status::CONFIRMED) || !is_repeated) {
    return is_repeated && direction == FORWARD ? Verdict::ignored : Verdict::invalid;
  }
  // Both of a simultaneous open.
  return direction == FORWARD ? follow_ack(direction, segment) : Verdict::ignored;
}

Verdict TcpConnection::follow_syn_ack(const TcpSegment& segment) {
  if (segment.ack != syn.end) {
    return Verdict::ignored;
  }
  const bool has_same_client =
      has(Status::REPLIED) && !has(Status::FINISHED) && syn.end == senders[FORWARD].start;
  if (has_same_client && segment.end == senders[REPLY].start) {
    syn.is_unanswered = false;
    return Verdict::ignored;
  }
  // A server with SYN cookies may answer twice with different numbers, and either may count.
  const bool is_ambiguous = has_same_client && !has(Status::CONFIRMED);
  if (!syn.is_unanswered && !is_ambiguous) {
    return Verdict::ignored;
  }
  start(segment);
  if (is_ambiguous) {
    loosen();
  }
  return Verdict::accepted;
}

Verdict TcpConnection::follow_ack(unsigned direction, const TcpSegment& segment) {
  TcpSender& sender = senders[direction];
  const TcpSender::Fit fit = sender.fit(segment, senders[1 - direction]);
  if (fit == TcpSender::OVERSHOOTS) {
    sender.end = elements::later_of(sender.end, segment.end);
  }
  if (fit != TcpSender::WITHIN) {
    return fit == TcpSender::BEYOND ? Verdict::invalid : Verdict::ignored;
  }
  const uint8_t scale = sender.scale;
  sender.scale = (segment.flags & SYN) != 0 ? 0 : scale;
  sender.advance(segment);
  sender.scale = scale;
  // Only a picked-up connection can be unanswered here, and its server's ACK vouches for it.
  if (has(Status::REPLIED) == (direction == FORWARD)) {
    state |= Status::CONFIRMED;
  }
  state |= direction == REPLY ? Status::REPLIED : 0;
  state |= (segment.flags & FIN) != 0 ? finished(direction) : uint8_t{0};
  // Traffic after a reset shows that the ends did not believe it (RFC 7857).
  state &= static_cast<uint8_t>(~Status::RESET);
  return Verdict::accepted;
}

// A receiver believes a reset only at the very byte that it waits for (RFC 5961).
Verdict TcpConnection::follow_reset(unsigned direction, TcpSegment segment) {
  const TcpSender& sender = senders[direction];
  const TcpSender& peer = senders[1 - direction];
  const bool has_ack = (segment.flags & ACK) != 0 && segment.ack != 0;
  if (direction == REPLY && syn.is_unanswered && has_ack && segment.ack == syn.end) {
    return reset(direction);
  }
  const bool is_exact = segment.seq == sender.end || segment.seq == peer.ack ||
                        (has(finished(direction)) && segment.seq + 1 == sender.end);
  if (has(Status::FINISHED | Status::RESET)) {
    return is_exact ? reset(direction) : Verdict::ignored;
  }
  segment.ack = has_ack ? segment.ack : peer.end;
  const bool may_answer_syn = syn.is_unanswered || (segment.seq == 0 && !has(Status::CONFIRMED));
  if (sender.fit(segment, peer) == TcpSender::BEYOND ||
      (peer.has_acked && is_before(segment.seq, peer.ack) && !may_answer_syn && !is_exact)) {
    return Verdict::invalid;
  }
  return is_exact ? reset(direction) : Verdict::ignored;
}

Verdict TcpConnection::reset(unsigned direction) {
  state |= Status::RESET | (direction == REPLY ? Status::REPLIED : 0);
  return Verdict::accepted;
}

}  // namespace p4chain
