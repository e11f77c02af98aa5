// Stream functions need whole datagrams, so their chains' fragments are joined and cut up again.
#include "worker/worker.hpp"

namespace p4chain {

bool Worker::is_for_streams(const Transit& transit) {
  const Flow& flow = transit.headers.flow;
  inherit(flow);
  if (const Sessions::Ref ref = sessions_->find(flow); ref != NONE) {
    const SessionRecord& session = (*sessions_)[ref];
    return session.has_streams || plan_->service_paths[session.service_path].has_streams;
  }
  if (!plan_->has_streams) {
    return false;
  }
  Key key = transit.key();
  key.to = plan_->route_for(flow);
  const Rules& service_paths =
      transit.hairpin() != nullptr ? plan_->chain_rules : plan_->service_path_rules;
  return plan_->service_paths[service_paths.first_match(key)].has_streams;
}

void Worker::join(const Transit& fragment) {
  const auto whole = reassembly_.add(fragment.packet.data, fragment.headers, second_);
  if (!whole) {
    output_.taken(fragment.packet);
    return;
  }
  const std::optional<Packet> packet =
      whole->frame.empty() ? std::nullopt : buffers_.copy_of(whole->frame, fragment.packet);
  if (!packet) {
    output_.drop(fragment.packet, whole->frame.empty() ? Drop::oversize : Drop::queue_full);
    return;
  }
  Buffers::release(fragment.packet);
  Handoff handoff = *fragment.handoff;
  handoff.datagram_key.reset();
  Transit transit{.packet = *packet, .handoff = &handoff, .cutting = whole->cutting};
  // No pipeline has found this one whole. An overlap may also have given it other ports.
  Drop fault = parse_any_frame(packet->data, packet->size, transit.headers);
  arrive_at(transit, handoff.port, handoff.bucket);
  if (fault == Drop::none &&
      (transit.headers.is_fragment() || transit.headers.flow != fragment.headers.flow)) {
    fault = Drop::bad_fragment;
  }
  if (fault != Drop::none) {
    output_.drop(*packet, fault);
    return;
  }
  transit.headers.own_fields = fragment.headers.own_fields;
  dispatch_watched(transit, CLASS_UNCLASSIFIED);
}

// Only a translation can give it the addresses and the identification of another datagram.
void Worker::renumber(const Transit& transit, uint8_t egress, const Ends& ends) {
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

void Worker::send_cut(const Transit& transit, uint8_t egress, const Ends& ends,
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
    if (const std::optional<Packet> packet = buffers_.copy_of(frame, transit.packet)) {
      Headers own;
      parse_any_frame(packet->data, packet->size, own);
      own.flow = headers.flow;
      link_.forward(*packet, own, egress, ends);
    } else {
      output_.count_drop(transit.packet.position, Drop::queue_full);
    }
  }
  Buffers::release(transit.packet);
}

}  // namespace p4chain
