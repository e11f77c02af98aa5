#include "worker/datagrams.hpp"

namespace p4chain {

bool Datagrams::needs_reassembly(const Transit& transit, Sessions::Ref ref) const {
  if (ref != Sessions::NONE) {
    const SessionRecord& session = state_.record(ref);
    return session.has_streams || state_.plan->service_paths[session.service_path].has_streams;
  }
  if (!state_.plan->has_streams) {
    return false;
  }
  Key key = transit.key();
  key.to = state_.plan->route_for(transit.headers.flow);
  const Rules& service_paths =
      transit.hairpin() != nullptr ? state_.plan->chain_rules : state_.plan->service_path_rules;
  return state_.plan->service_paths[service_paths.first_match(key)].has_streams;
}

bool Datagrams::reassemble(Transit& transit) {
  const Transit fragment = transit;
  const auto whole = reassembly_.add(fragment.packet.data, fragment.headers, state_.second);
  if (!whole) {
    state_.output.taken(fragment.packet);
    return false;
  }
  const std::optional<Packet> packet =
      whole->frame.empty() ? std::nullopt : state_.buffers.copy_of(whole->frame, fragment.packet);
  if (!packet) {
    state_.output.drop(fragment.packet, whole->frame.empty() ? Drop::oversize : Drop::queue_full);
    return false;
  }
  Buffers::release(fragment.packet);
  transit.packet = *packet;
  transit.cutting = whole->cutting;
  // No pipeline has found this one whole. An overlap may also have given it other ports.
  Drop fault = parse_any_frame(packet->data, packet->size, transit.headers);
  state_.arrive_at(transit, fragment.headers.flow.port, fragment.headers.flow.bucket);
  if (fault == Drop::none &&
      (transit.headers.is_fragment() || transit.headers.flow != fragment.headers.flow)) {
    fault = Drop::bad_fragment;
  }
  if (fault != Drop::none) {
    state_.output.drop(*packet, fault);
    return false;
  }
  transit.headers.own_fields = fragment.headers.own_fields;
  return true;
}

void Datagrams::expire(uint64_t second) {
  fragments_.expire(second);
  state_.output.counters().dropped[static_cast<size_t>(Drop::fragment_timeout)] +=
      reassembly_.expire(second);
}

// Only a translation can give it the addresses and the identification of another datagram.
void Datagrams::renumber(const Transit& transit, uint8_t egress, const Ends& ends) {
  const Headers& headers = transit.headers;
  const Flow& flow = headers.flow;
  uint8_t* frame = transit.packet.data;
  if (ends.src == flow.src && ends.dst == flow.dst) {
    return;
  }
  if (headers.is_fragment() && transit.handoff != nullptr) {
    FragmentIds::write(frame, headers, id_for(transit.handoff->datagram_number, ends));
  } else if (flow.family == FAMILY_IPV4 &&
             headers.end - headers.network > link_.mtu_towards(egress, flow.family, ends) &&
             (load<2>(frame + headers.network + 6) & DONT_FRAGMENT) == 0) {
    FragmentIds::write(frame, headers, id_for(fragments_.next_number(flow.bucket), ends));
  }
}

void Datagrams::send_cut(const Transit& transit, uint8_t egress, const Ends& ends,
                         const Headers* quote) {
  const Headers& headers = transit.headers;
  stream::Cutting cutting = transit.cutting;
  cutting.most = std::min(cutting.most, link_.mtu_towards(egress, headers.flow.family, ends));
  if (headers.end - headers.network <= cutting.most || quote != nullptr) {
    link_.forward(transit.packet, headers, egress, ends, quote);
    return;
  }
  const bool came_whole = transit.cutting.most == MAX_FRAME;
  if (came_whole || ends.src != headers.flow.src || ends.dst != headers.flow.dst) {
    cutting.id = id_for(fragments_.next_number(headers.flow.bucket), ends);
  }
  for (const stream::Frame& frame : stream::fragments_of(transit.packet.data, headers, cutting)) {
    if (const std::optional<Packet> packet = state_.buffers.copy_of(frame, transit.packet)) {
      Headers own;
      parse_any_frame(packet->data, packet->size, own);
      own.flow = headers.flow;
      link_.forward(*packet, own, egress, ends);
    } else {
      state_.output.count_drop(transit.packet.position, Drop::queue_full);
    }
  }
  Buffers::release(transit.packet);
}

}  // namespace p4chain
