// What a core does with the frames of a switch that runs the pipeline elsewhere.
#include "switch/core.hpp"

namespace p4chain {

namespace {

// Half of a live data plane's spare buffers.
constexpr size_t MOST_AWAITING = 16384;
constexpr size_t MOST_ECHOES = 4096;

bool has_tag(const Packet& packet) {
  return packet.size >= SHORTEST_TAGGED_FRAME &&
         load<2>(packet.data + TAG_ETHER_TYPE_OFFSET) == TAG_ETHER_TYPE;
}

bool has_ordinary_tag(const Packet& packet) {
  return has_tag(packet) && tagged_class(packet.data) < FIRST_MESSAGE_CLASS;
}

bool is_barrier(const Packet& tagged) {
  return tagged_class(tagged.data) == REPORT_CLASS &&
         load<4>(tagged.data + TAG_SERVICE_PATH_OFFSET) == elements::BARRIER_SERVICE_PATH;
}

}  // namespace

// How many in a row are this core's, and pass their ports' checks unchanged. A tight loop, as most
// are.
size_t Core::count_plainly_own(std::span<Packet> packets) const {
  const BucketMap& bucket_map = commons_.bucket_map;
  const std::span<const Port> ports(topology_.ports);
  size_t count = 0;
  for (Packet& packet : packets) {
    const uint32_t bucket = tagged_bucket(packet.data);
    const uint8_t port = packet.data[TAG_INGRESS_PORT_OFFSET];
    if (!has_ordinary_tag(packet) || bucket >= MAX_BUCKETS ||
        bucket_map.keepers[bucket] != number_ || bucket_map.heirs[bucket] != ELSEWHERE ||
        port >= ports.size() || ports[port].vlan != 0 ||
        (ports[port].routed() && load<6>(packet.data + TAG_SIZE) != ports[port].mac)) {
      break;
    }
    packet.port = port;
    ++count;
  }
  return count;
}

void Core::receive_tagged(std::span<Packet> packets) {
  size_t first = 0;
  unsigned owner = number_;
  worker_.sampler().look_at(packets);
  const size_t plain = count_plainly_own(packets);
  output_.counters().received += plain;
  output_.counters().to_cores += plain;
  for (size_t next = plain; next < packets.size(); ++next) {
    Packet& packet = packets[next];
    const unsigned core = has_ordinary_tag(packet) ? owner_of(packet) : ELSEWHERE;
    const Drop fault = core != ELSEWHERE ? admit_tagged(packet) : Drop::unknown_port;
    if (core != owner || fault != Drop::none) {
      hand_over(owner, packets.subspan(first, next - first));
      first = fault == Drop::none ? next : next + 1;
      owner = fault == Drop::none ? core : owner;
    }
    if (core == ELSEWHERE) [[unlikely]] {
      take_other_frame(packet);
      continue;
    }
    ++output_.counters().received;
    ++output_.counters().to_cores;
    if (fault != Drop::none) [[unlikely]] {
      output_.drop(packet, fault);
    }
  }
  hand_over(owner, packets.subspan(first));
}

// Those that the switch has sent the new way. The earlier ones may still be in another queue.
bool Core::must_wait(const Packet& tagged) const {
  const uint32_t bucket = tagged_bucket(tagged.data);
  const unsigned heir = commons_.bucket_map.heirs[bucket];
  return heir != ELSEWHERE && (commons_.bucket_map.keepers[bucket] == ELSEWHERE ||
                               load<6>(tagged.data) == output_.uplink_mac() - number_ + heir);
}

unsigned Core::owner_of(const Packet& tagged) const {
  const uint32_t bucket = tagged_bucket(tagged.data);
  if (bucket >= MAX_BUCKETS || must_wait(tagged)) {
    return ELSEWHERE;
  }
  const unsigned owner = commons_.bucket_map.keepers[bucket];
  // Under another generation the worker finds the bucket anew.
  const bool is_stale = tagged.data[TAG_GENERATION_OFFSET] != commons_.plan->generation &&
                        tagged_class(tagged.data) != TAG_CLASS_DETOUR;
  return owner == ELSEWHERE && is_stale ? number_ : owner;
}

// The checks that our own switch makes before its pipeline.
Drop Core::admit_tagged(Packet& packet) const {
  packet.port = packet.data[TAG_INGRESS_PORT_OFFSET];
  if (packet.port >= topology_.ports.size()) {
    return Drop::unknown_port;
  }
  const Port& port = topology_.ports[packet.port];
  Packet frame = packet;
  frame.data += TAG_SIZE;
  frame.size -= TAG_SIZE;
  if (const Drop fault = commons_.links.is_live ? check_addressee(port, frame) : Drop::none;
      fault != Drop::none || port.vlan == 0) {
    return fault;
  }
  if (const auto vlan = outer_vlan(frame)) {
    if (*vlan != port.vlan) {
      return Drop::wrong_vlan;
    }
    pop_vlan(frame);
    memmove(packet.data + VLAN_SIZE, packet.data, TAG_SIZE);
    packet.data += VLAN_SIZE;
    packet.size -= VLAN_SIZE;
    // The switch classified it with the port's tag on.
    store<3>(packet.data + TAG_CLASS_ID_OFFSET, CLASS_UNCLASSIFIED);
  }
  return Drop::none;
}

void Core::take_other_frame(Packet packet) {
  if (packet.size == 0) {
    output_.passed_by(packet);
    return;
  }
  const uint32_t bucket = has_tag(packet) ? tagged_bucket(packet.data) : MAX_BUCKETS;
  const uint32_t class_id = tagged_class(packet.data);
  if (bucket >= MAX_BUCKETS) {
    ++output_.counters().received;
    output_.drop(packet, Drop::unknown_port);
  } else if (class_id == PEER_CLASS) {
    take_from_peer(packet);
  } else if (is_barrier(packet) && !must_wait(packet)) {
    const unsigned owner = owner_of(packet);
    packet.data += TAG_SIZE;
    packet.size -= TAG_SIZE;
    attach(packet, Handoff{.port = 0, .bucket = bucket, .is_barrier = true});
    hand_over(owner == ELSEWHERE ? number_ : owner, {&packet, 1});
  } else if (class_id >= FIRST_MESSAGE_CLASS && class_id != TAG_CLASS_DETOUR &&
             class_id != FLOW_CLASS && !is_barrier(packet)) {
    take_from_elements(packet);
  } else if (const unsigned owner = owner_of(packet); owner != ELSEWHERE) {
    (this->*(class_id == FLOW_CLASS ? &Core::take_from_gate : &Core::take_handoff))(packet, owner);
  } else if (!must_wait(packet)) {
    output_.pass_on(commons_.bucket_map.servers[bucket], packet);
  } else if (commons_.awaiting++ < MOST_AWAITING) {
    awaiting_.push_back(packet);
  } else {
    ++output_.counters().received;
    output_.drop(packet, Drop::queue_full);
  }
}

void Core::release_awaiting() {
  std::vector<Packet> packets = std::exchange(awaiting_, {});
  receive_tagged(packets);
}

void Core::take_handoff(Packet packet, unsigned owner) {
  const bool has_note = packet.size >= SHORTEST_TAGGED_FRAME + HANDOFF_NOTE_SIZE;
  const auto note = has_note
                        ? load_state<HandoffNote>(packet.data + packet.size - HANDOFF_NOTE_SIZE)
                        : HandoffNote{};
  if (!has_note || note.port >= topology_.ports.size()) {
    ++output_.counters().received;
    output_.drop(packet, Drop::unknown_port);
    return;
  }
  attach(packet, note.handoff(tagged_bucket(packet.data)));
  packet.data += TAG_SIZE;
  packet.size -= TAG_SIZE + HANDOFF_NOTE_SIZE;
  packet.port = note.port;
  hand_over(owner, {&packet, 1});
}

// A packet that a flow entry has held, which gets its own tag back, or the answer to an order.
void Core::take_from_gate(Packet packet, unsigned owner) {
  if (packet.size < SHORTEST_TAGGED_FRAME + FLOW_HEADER_SIZE) {
    Buffers::release(packet);
    return;
  }
  const uint8_t* header = packet.data + TAG_SIZE;
  const SwitchGate gate = SwitchGate::read(header);
  if (gate.order == FLOW_ORDER_NONE) {
    memcpy(packet.data + TAG_CLASS_ID_OFFSET, header + FLOW_HEADER_CLASS_ID_OFFSET, 3);
    memmove(packet.data + FLOW_HEADER_SIZE, packet.data, TAG_SIZE);
    packet.data += FLOW_HEADER_SIZE;
    packet.size -= FLOW_HEADER_SIZE;
    ++output_.counters().received;
    ++output_.counters().to_cores;
    if (const Drop fault = admit_tagged(packet); fault != Drop::none) {
      // The owner must hear that the gate has closed all the same.
      output_.count_drop(packet.position, fault);
      packet.size = 0;
    }
  } else {
    packet.size = 0;
  }
  attach(packet, Handoff{.port = 0, .bucket = 0, .gate = gate});
  hand_over(owner, {&packet, 1});
}

void Core::take_from_peer(Packet packet) {
  constexpr uint32_t HEADS = TAG_SIZE + sizeof(PeerHead);
  const auto head = load_state<PeerHead>(packet.data + TAG_SIZE);
  if (packet.size < HEADS + head.size || head.bucket >= MAX_BUCKETS ||
      (head.purpose != Purpose::marker && head.port >= topology_.ports.size())) {
    Buffers::release(packet);
    return;
  }
  packet.data += HEADS;
  packet.size = head.size;
  packet.port = head.port;
  switch (head.purpose) {
    case Purpose::kernel:
      output_.to_own_kernel(packet, head.port);
      return;
    case Purpose::pinned:
      if (const unsigned home = commons_.bucket_map.homes[head.bucket]; home != ELSEWHERE) {
        const Handoff handoff{.port = head.port,
                              .bucket = head.bucket,
                              .own_fields = head.own_fields,
                              .is_pinned = true};
        attach(packet, handoff);
        hand_over(home, {&packet, 1});
      } else {
        output_.drop(packet, Drop::stream_reset);
      }
      return;
    case Purpose::neighbour:
      link_.learn_from_peer(packet, head.port);
      break;
    case Purpose::marker:
      if (head.sender == topology_.own_server() && echoes_.size() < MOST_ECHOES) {
        echoes_.push_back({.number = head.number,
                           .link = static_cast<uint32_t>(packet.position - 1),
                           .core = head.port,
                           .size = head.size});
      }
      break;
    case Purpose::replicas:
      try {
        commons_.replicas.take({reinterpret_cast<const char*>(packet.data), packet.size},
                               head.sender, commons_.bucket_map, commons_.plan->session_limit,
                               now_);
      } catch (const std::invalid_argument&) {
        output_.count_drop(packet.position, Drop::truncated);
      }
      break;
    case Purpose::usage:
      commons_.usage.receive(head, {packet.data, packet.size}, packet.time);
      break;
  }
  Buffers::release(packet);
}

void Core::take_from_elements(Packet packet) {
  const uint32_t message_class = tagged_class(packet.data);
  if (message_class != OPENED_CLASS) {
    // For the core that gave the order, wherever the bucket is now.
    const uint64_t owner = load<6>(packet.data) - (output_.uplink_mac() - number_);
    if (message_class != REPORT_CLASS || owner >= commons_.cores.size() ||
        packet.size < TAG_SIZE + elements::REPORT_BYTES) {
      Buffers::release(packet);
      return;
    }
    packet.data += TAG_SIZE;
    attach(packet, Handoff{.port = 0, .bucket = 0, .is_report = true});
    hand_over(static_cast<unsigned>(owner), {&packet, 1});
    return;
  }
  ++output_.counters().received;
  ++output_.counters().to_cores;
  const uint64_t outcome = load<2>(packet.data + TAG_SERVICE_PATH_OFFSET);
  const auto association =
      static_cast<uint16_t>(load<2>(packet.data + TAG_SERVICE_PATH_OFFSET + 2));
  Drop fault = admit_tagged(packet);
  if (fault == Drop::none && outcome != elements::TRANSFORMED) {
    fault = outcome == elements::REPLAYED ? Drop::ipsec_replay : Drop::ipsec_invalid;
  }
  packet.data += TAG_SIZE;
  packet.size -= TAG_SIZE;
  worker_.tunnels().take_opened(packet, static_cast<uint8_t>(packet.port), association, fault);
}

void Core::send_marker(uint32_t number, uint32_t link, uint32_t size) {
  Packet cause{};
  cause.position = link + 1;
  const PeerHead head{
      .purpose = Purpose::marker, .port = static_cast<uint8_t>(number_), .number = number};
  std::ignore = output_.send_to_server(topology_.own_server(), head, Bytes(size), cause, number_);
}

}  // namespace p4chain
