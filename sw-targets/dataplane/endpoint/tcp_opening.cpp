// The handshake, and what the two ends agree on in it.
#include "endpoint/cookies.hpp"
#include "endpoint/tcp.hpp"

namespace p4chain::endpoint {
namespace {

constexpr uint8_t OWN_SCALE = 7;
constexpr uint8_t ECN_REQUEST = stream::ECN_ECHO | stream::WINDOW_REDUCED;
constexpr uint64_t NANOSECONDS_PER_NUMBER = 4000;

Secrets secrets_of(const ControlBlock& block) {
  return {block.envelope.flow, block.context.is_replay};
}

void take_way(ControlBlock& block, const Way& way) {
  block.envelope.flow = way.flow;
  block.options = way.options;
  block.congestion = way.options.congestion();
  const uint32_t headers = block.envelope.ip_size() + stream::TCP_HEADER_SIZE;
  block.receive.mss = static_cast<uint16_t>(std::max(way.mtu, headers + LEAST_MSS) - headers);
  block.receive.buffer = FIRST_BUFFER;
}

void choose_numbers(ControlBlock& block, uint64_t now) {
  const uint64_t hash = secrets_of(block).hash();
  block.send.start = static_cast<uint32_t>(hash + (now / NANOSECONDS_PER_NUMBER));
  block.timing.clock_offset = static_cast<uint32_t>(hash >> 32U);
  block.timing.heard_at = block.timing.waiting_since = now;
}

stream::Offer offer_of(const ControlBlock& block, const Segment& syn) {
  stream::Offer offer = syn.offer;
  const uint16_t usual = block.envelope.flow.family == FAMILY_IPV4 ? 536 : 1220;
  offer.mss = offer.mss == 0 ? usual : offer.mss;
  return offer;
}

// The segment is a SYN, or the answer to a cookie. The SYN had the number `start`.
void agree(ControlBlock& block, const Segment& segment, uint32_t start, const Cookie& syn) {
  block.scales = syn.offer.scale >= 0;
  block.uses_sack = syn.offer.allows_sack;
  block.uses_timestamps = segment.has_timestamps;
  block.uses_ecn = syn.asks_for_ecn && block.options.ecn;
  block.send.mss = std::clamp(syn.offer.mss, LEAST_MSS, block.receive.mss);
  block.send.scale = block.scales ? static_cast<uint8_t>(syn.offer.scale) : 0;
  block.receive.scale = block.scales ? OWN_SCALE : 0;
  block.receive.start = start;
  block.receive.timestamp = segment.timestamp;
  block.receive.early.next = block.receive.told = 1;
  block.receive.edge = 1 + FIRST_BUFFER;
}

bool take_cookie(ControlBlock& block, const Segment& segment, uint64_t now) {
  const std::optional<Cookie> cookie =
      secrets_of(block).taste(segment.ack - 1, segment.seq - 1, now);
  if (cookie) {
    choose_numbers(block, now);
    agree(block, segment, segment.seq - 1, *cookie);
    block.send.start = segment.ack - 1;
    block.send.next = 1;
    block.state = State::syn_received;
  }
  return cookie.has_value();
}

}  // namespace

void listen(ControlBlock& block, const Way& way) {
  take_way(block, way);
  block.state = State::listen;
}

void connect(ControlBlock& block, const Way& way, uint64_t now, const ControlBlock* earlier) {
  take_way(block, way);
  choose_numbers(block, now);
  if (earlier != nullptr) {
    block.send.start = earlier->send.start + static_cast<uint32_t>(earlier->send.next) + (1 << 16);
  }
  block.scales = block.uses_sack = block.uses_timestamps = true;
  block.uses_ecn = block.options.ecn;
  block.receive.scale = OWN_SCALE;
  block.state = State::syn_sent;
}

bool take_in_listen(ControlBlock& block, const Segment& segment, Wire& wire, bool has_room) {
  const uint8_t kind = segment.flags & (SYN | ACK | RST);
  // A reset would also end a client whose first segment after its cookie was lost.
  if (kind == ACK && Secrets::are_cookies_out(wire.now)) {
    return take_cookie(block, segment, wire.now);
  }
  if ((kind & ACK) != 0) {
    answer_with_reset(block, segment, wire);
  }
  if (kind != SYN) {
    return false;
  }
  const Cookie syn{.offer = offer_of(block, segment),
                   .asks_for_ecn = (segment.flags & ECN_REQUEST) == ECN_REQUEST};
  choose_numbers(block, wire.now);
  agree(block, segment, segment.seq, syn);
  if (!has_room) {
    block.send.start = secrets_of(block).bake(syn, segment.seq, wire.now);
    send_syn(block, wire);
  }
  return has_room;
}

void accept(ControlBlock& block) {
  if (block.state == State::listen) {
    block.state = State::syn_received;
  }
}

// Gives whether the other stages are to see it too.
bool take_in_syn_sent(ControlBlock& block, Arrival& arrival) {
  const Segment& segment = arrival.segment;
  const bool has_ack = (arrival.flags & ACK) != 0;
  if (has_ack && arrival.acked != 1) {
    answer_with_reset(block, segment, arrival.wire);
    // The other end still had an earlier connection, which that reset has ended.
    if ((arrival.flags & (SYN | RST)) == 0 && block.timing.backoff == 0) {
      block.timing.timer = arrival.wire.now;
    }
  } else if (has_ack && (arrival.flags & RST) != 0) {
    close(block, Fault::refused);
    return false;
  } else if ((arrival.flags & (SYN | RST)) == SYN) {
    const uint8_t willing = has_ack ? stream::ECN_ECHO : ECN_REQUEST;
    agree(block, segment, segment.seq,
          {.offer = offer_of(block, segment),
           .asks_for_ecn = (arrival.flags & ECN_REQUEST) == willing});
    block.state = State::syn_received;
    block.recovery.is_urgent = !has_ack;
    arrival.at = 0;
    return has_ack;
  }
  arrival.is_refused = true;
  return false;
}

void establish(ControlBlock& block) {
  block.state = State::established;
  // One lost SYN is no sign of congestion (RFC 6928).
  block.congestion->begin(block.full_segment(), block.timing.backoff > 1);
  block.recovery.is_urgent = false;
}

}  // namespace p4chain::endpoint
