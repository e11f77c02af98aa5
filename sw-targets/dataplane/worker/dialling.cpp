// A proxy's connection to a host of its own choice is a session like any other, in the same service
// path and bucket and from its client's address. The two know each other only by their flows.
#include "endpoint/cookies.hpp"
#include "worker/worker.hpp"

namespace p4chain {
namespace {

// Those that Linux's own clients use come last.
constexpr uint32_t FIRST_DIAL_PORT = 1024;
constexpr uint32_t QUIET_PORTS = 32768 - FIRST_DIAL_PORT;

bool is_another_host(uint8_t family, const Address& address) {
  const uint64_t first = address.high >> 56U;
  return family == FAMILY_IPV6
             ? first != 0 && first < 0xFE
             : first != 0 && first != 127 && first < 224 && address.high >> 48U != 0xA9FE;
}

endpoint::Fault fault_of(Drop drop) {
  const bool is_denied = drop == Drop::firewall || drop == Drop::ips || drop == Drop::blocked ||
                         drop == Drop::stream || drop == Drop::limit;
  return is_denied ? endpoint::Fault::forbidden : endpoint::Fault::unreachable;
}

}  // namespace

endpoint::Fault Worker::find_way(Sessions::Ref ref, const Endpoint& to,
                                 const std::function<bool(const Flow&)>& is_taken, Flow& found) {
  found = sessions_->flow(ref);
  if (to.port == 0 || !is_another_host(found.family, to.address) ||
      plan_->topology.is_own(found.family, to.address)) {
    return endpoint::Fault::forbidden;
  }
  // The answers would go to the bucket's new server, which knows nothing of them.
  if (bucket_map_.keepers[found.bucket] == ELSEWHERE) {
    return endpoint::Fault::unreachable;
  }
  found.dst = to.address;
  found.dst_port = to.port;
  const auto is_free = [&] {
    const Sessions::Ref other = sessions_->find(found);
    return (other == NONE || (*sessions_)[other].is_closed()) && !is_taken(found) &&
           (!earlier_sessions_ || earlier_sessions_->find(found) == NONE) &&
           std::ranges::find(dialled_packets_, found, &DialledPacket::dialled) ==
               dialled_packets_.end();
  };
  const uint64_t start = endpoint::Secrets(found, !link_.topology().is_live).hash(now_) >> 1U;
  for (uint32_t turn = 0; FIRST_DIAL_PORT + turn <= UINT16_MAX; ++turn) {
    found.src_port = static_cast<uint16_t>(
        FIRST_DIAL_PORT + (turn < QUIET_PORTS ? (start + turn) % QUIET_PORTS : turn));
    if (plan_->steering.bucket_of(found) == found.bucket && is_free()) {
      return endpoint::Fault::none;
    }
  }
  return endpoint::Fault::unreachable;
}

void Worker::hand_to_dialled(const Packet& packet, const Flow& owner) {
  Headers headers;
  parse_frame(packet.data, packet.size, headers);
  Flow dialled = owner;
  dialled.set_ends(headers.flow.ends());
  dialled_packets_.push_back(
      {.packet = packet, .owner = owner, .dialled = dialled, .is_answer = false});
}

void Worker::run_dialled_packets() {
  const bool was_making = output_.set_making(true);
  while (!dialled_packets_.empty()) {
    for (const DialledPacket& waiting : std::exchange(dialled_packets_, {})) {
      Transit transit{.packet = waiting.packet};
      parse_frame(transit.packet.data, transit.packet.size, transit.headers);
      arrive_at(transit, waiting.owner.port, waiting.owner.bucket);
      if (waiting.is_answer) {
        take_from_dialled(transit, waiting);
      } else {
        transit.owner = &waiting.owner;
        take_from_owner(transit, waiting);
      }
    }
  }
  output_.set_making(was_making);
}

void Worker::take_from_owner(Transit& transit, const DialledPacket& waiting) {
  const bool is_syn = (transit.headers.tcp_flags & (SYN | ACK)) == SYN;
  Sessions::Ref ref = find_session(waiting.dialled);
  if (ref != NONE && is_syn && (*sessions_)[ref].is_closed()) {
    sessions_->end(std::exchange(ref, NONE));
  }
  const Flow* known =
      ref != NONE && (*sessions_)[ref].has_streams ? sessions_->streams(ref)->owner.get() : nullptr;
  if (known != nullptr && *known == waiting.owner) {
    follow_streams(transit, ref, nullptr);
    return;
  }
  endpoint::Fault fault = endpoint::Fault::reset;
  if (const Sessions::Ref owner = find_session(waiting.owner);
      ref == NONE && is_syn && owner != NONE) {
    const Drop drop = run_service_path(transit, (*sessions_)[owner].service_path, {});
    if (drop == Drop::none) {
      return;
    }
    fault = fault_of(drop);
  } else {
    output_.drop(transit.packet, Drop::stream_reset);
  }
  if (const Sessions::Ref owner = find_proxy(waiting.owner); owner != NONE) {
    work_with_proxy(owner, waiting.packet, [&](endpoint::Proxy& proxy, auto& around) {
      proxy.fail_dial(waiting.dialled, fault, around);
    });
  }
}

Sessions::Ref Worker::find_proxy(const Flow& flow) {
  const Sessions::Ref ref = find_session(flow);
  return ref != NONE && (*sessions_)[ref].has_streams && sessions_->streams(ref)->proxy ? ref
                                                                                        : NONE;
}

void Worker::take_from_dialled(Transit& transit, const DialledPacket& waiting) {
  const std::optional<Headers> quote = transit.headers.flow.is_icmp_error()
                                           ? parse_quote(transit.packet.data, transit.headers)
                                           : std::nullopt;
  const Sessions::Ref owner = find_proxy(waiting.owner);
  if (owner != NONE && sessions_->streams(owner)->proxy->has_dialled(waiting.dialled)) {
    give_to_proxy(transit, owner, quote ? &*quote : nullptr, &waiting.dialled);
    return;
  }
  // Nobody is left to read it, so the server is told.
  const Sessions::Ref ref = find_session(waiting.dialled);
  if (ref != NONE && (*sessions_)[ref].has_streams &&
      (transit.headers.tcp_flags & (ACK | RST)) == ACK) {
    const stream::Segment segment(transit.packet.data, transit.headers);
    stream::Envelope arrived;
    stream::Envelope back;
    arrived.learn(segment);
    back.mirror(arrived);
    back.flow = waiting.dialled;
    Emitter emitter(buffers_, emissions_, transit.packet, FORWARD, 0);
    emit_segment(back, {.seq = segment.ack, .flags = RST}, emitter, endpoint::DIALLED);
    for (; emissions_.size() > emitter.first; emissions_.pop_back()) {
      hand_to_dialled(emissions_.back().packet, waiting.owner);
    }
  }
  output_.drop(transit.packet, Drop::stream_reset);
}

}  // namespace p4chain
