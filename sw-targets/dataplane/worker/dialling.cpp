#include "worker/dialling.hpp"

namespace p4chain {
namespace {

endpoint::Fault fault_of(Drop drop) {
  const bool is_denied = drop == Drop::firewall || drop == Drop::ips || drop == Drop::blocked ||
                         drop == Drop::stream || drop == Drop::limit;
  return is_denied ? endpoint::Fault::forbidden : endpoint::Fault::unreachable;
}

}  // namespace

void Dialling::run() {
  const bool was_making = state_.output.set_making(true);
  while (!dialled_.empty()) {
    for (const DialledPacket& waiting : dialled_.take_all()) {
      Transit transit{.packet = waiting.packet};
      parse_frame(transit.packet.data, transit.packet.size, transit.headers);
      state_.arrive_at(transit, waiting.owner.port, waiting.owner.bucket);
      if (waiting.is_answer) {
        take_from_dialled(transit, waiting);
      } else {
        transit.owner = &waiting.owner;
        take_from_owner(transit, waiting);
      }
    }
  }
  state_.output.set_making(was_making);
}

void Dialling::take_from_owner(Transit& transit, const DialledPacket& waiting) {
  const bool is_syn = (transit.headers.tcp_flags & (SYN | ACK)) == SYN;
  Sessions::Ref ref = change_.find(waiting.dialled);
  if (ref != Sessions::NONE && is_syn && state_.record(ref).is_closed()) {
    state_.sessions->end(std::exchange(ref, Sessions::NONE));
  }
  const Flow* known = ref != Sessions::NONE && state_.record(ref).has_streams
                          ? state_.streams(ref)->owner.get()
                          : nullptr;
  if (known != nullptr && *known == waiting.owner) {
    streams_.follow(transit, ref, nullptr);
    return;
  }
  endpoint::Fault fault = endpoint::Fault::reset;
  if (const Sessions::Ref owner = change_.find(waiting.owner);
      ref == Sessions::NONE && is_syn && owner != Sessions::NONE) {
    const Drop drop = path_.run_service_path(transit, state_.record(owner).service_path, {});
    if (drop == Drop::none) {
      return;
    }
    fault = fault_of(drop);
  } else {
    state_.output.drop(transit.packet, Drop::stream_reset);
  }
  if (const Sessions::Ref owner = find_proxy(waiting.owner); owner != Sessions::NONE) {
    proxies_.work_with(owner, {.packet = waiting.packet},
                       [&](endpoint::Proxy& proxy, auto& around) {
                         proxy.fail_dial(waiting.dialled, fault, around);
                       });
  }
}

Sessions::Ref Dialling::find_proxy(const Flow& flow) {
  const Sessions::Ref ref = change_.find(flow);
  return ref != Sessions::NONE && state_.record(ref).has_streams && state_.streams(ref)->proxy
             ? ref
             : Sessions::NONE;
}

void Dialling::take_from_dialled(Transit& transit, const DialledPacket& waiting) {
  const std::optional<Headers> quote = transit.headers.flow.is_icmp_error()
                                           ? parse_quote(transit.packet.data, transit.headers)
                                           : std::nullopt;
  const Sessions::Ref owner = find_proxy(waiting.owner);
  if (owner != Sessions::NONE && state_.streams(owner)->proxy->has_dialled(waiting.dialled)) {
    proxies_.take(transit, owner, quote ? &*quote : nullptr, &waiting.dialled);
    return;
  }
  // Nobody is left to read it, so the server is told.
  const Sessions::Ref ref = change_.find(waiting.dialled);
  if (ref != Sessions::NONE && state_.record(ref).has_streams &&
      (transit.headers.tcp_flags & (ACK | RST)) == ACK) {
    const stream::Segment segment(transit.packet.data, transit.headers);
    stream::Envelope arrived;
    stream::Envelope back;
    arrived.learn(segment);
    back.mirror(arrived);
    back.flow = waiting.dialled;
    std::vector<Emission> resets;
    Emitter emitter(state_.buffers, resets, transit.packet, FORWARD, 0);
    emit_segment(back, {.seq = segment.ack, .flags = RST}, emitter, endpoint::DIALLED);
    for (const Emission& reset : resets) {
      dialled_.add_from_owner(reset.packet, waiting.owner);
    }
  }
  state_.output.drop(transit.packet, Drop::stream_reset);
}

}  // namespace p4chain
