// What a core does with the frames of a switch that runs the pipeline elsewhere.
#include "switch/core.hpp"

namespace p4chain {

namespace {

bool has_ordinary_tag(const Packet& packet) {
  return packet.size >= SHORTEST_TAGGED_FRAME &&
         load<2>(packet.data + TAG_ETHER_TYPE_OFFSET) == TAG_ETHER_TYPE &&
         tagged_class(packet.data) < FIRST_ERRAND_CLASS;
}

}  // namespace

// How many in a row are this core's, and pass their ports' checks unchanged. A tight loop, as most
// are.
size_t Core::count_plainly_own(std::span<Packet> packets) const {
  const std::span<const unsigned> owners = fabric_.plan->steering.owners();
  const std::span<const Port> ports(topology_.ports);
  size_t count = 0;
  for (Packet& packet : packets) {
    const uint32_t bucket = tagged_bucket(packet.data);
    const uint8_t port = packet.data[TAG_INGRESS_PORT_OFFSET];
    if (!has_ordinary_tag(packet) || bucket >= owners.size() || owners[bucket] != number_ ||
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
  const size_t plain = count_plainly_own(packets);
  output_.counters().received += plain;
  output_.counters().to_cores += plain;
  for (size_t next = plain; next < packets.size(); ++next) {
    Packet& packet = packets[next];
    const bool is_ordinary = has_ordinary_tag(packet);
    const unsigned core = is_ordinary ? owner_of(packet) : ELSEWHERE;
    const Drop fault = core != ELSEWHERE ? admit_tagged(packet) : Drop::unknown_port;
    if (core != owner || fault != Drop::none) {
      hand_over(owner, packets.subspan(first, next - first));
      first = fault == Drop::none ? next : next + 1;
      owner = fault == Drop::none ? core : owner;
    }
    if (!is_ordinary) [[unlikely]] {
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

unsigned Core::owner_of(const Packet& tagged) const {
  const Steering& steering = fabric_.plan->steering;
  const uint32_t bucket = tagged_bucket(tagged.data);
  const unsigned owner = bucket < steering.buckets() ? steering.owner(bucket) : ELSEWHERE;
  // Under another generation the worker finds the bucket anew.
  const bool is_stale = tagged.data[TAG_GENERATION_OFFSET] != fabric_.plan->generation &&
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
  if (const Drop fault = fabric_.links.is_live ? check_addressee(port, frame) : Drop::none;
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
  const bool has_tag = packet.size >= SHORTEST_TAGGED_FRAME &&
                       load<2>(packet.data + TAG_ETHER_TYPE_OFFSET) == TAG_ETHER_TYPE;
  if (has_tag && tagged_class(packet.data) != TAG_CLASS_DETOUR) {
    take_from_elements(packet);
    return;
  }
  DetourNote note{};
  unsigned owner = ELSEWHERE;
  if (has_tag && packet.size >= SHORTEST_TAGGED_FRAME + DETOUR_NOTE_SIZE) {
    note = load_state<DetourNote>(packet.data + packet.size - DETOUR_NOTE_SIZE);
    owner = note.head.port < topology_.ports.size() ? owner_of(packet) : ELSEWHERE;
  }
  if (owner == ELSEWHERE) {
    ++output_.counters().received;
    output_.drop(packet, Drop::unknown_port);
    return;
  }
  const uint32_t bucket = tagged_bucket(packet.data);
  packet.data += TAG_SIZE;
  packet.size -= TAG_SIZE + DETOUR_NOTE_SIZE;
  packet.port = note.head.port;
  switch (note.head.errand) {
    case Errand::session:
      packet.detour = std::make_unique<Detour>(note.detour(bucket)).release();
      hand_over(owner, {&packet, 1});
      return;
    case Errand::kernel:
      output_.to_own_kernel(packet, note.head.port);
      return;
    case Errand::neighbour:
      link_.learn_from_peer(packet, note.head.port);
      break;
    case Errand::probe:
      output_.counters().longest_probe = std::max(output_.counters().longest_probe, packet.size);
      break;
  }
  Buffers::release(packet);
}

void Core::take_from_elements(Packet packet) {
  const uint32_t errand = tagged_class(packet.data);
  if (errand != OPENED_CLASS) {
    const unsigned owner = owner_of(packet);
    if (errand != REPORT_CLASS || owner == ELSEWHERE ||
        packet.size < TAG_SIZE + elements::REPORT_BYTES) {
      Buffers::release(packet);
      return;
    }
    packet.data += TAG_SIZE;
    packet.detour =
        std::make_unique<Detour>(Detour{.port = 0, .bucket = 0, .is_report = true}).release();
    hand_over(owner, {&packet, 1});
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
  worker_.take_opened(packet, static_cast<uint8_t>(packet.port), association, fault);
}

void Core::probe(uint32_t bucket, uint32_t size) {
  Bytes frame(size);
  Packet packet{};
  packet.data = frame.data();
  packet.size = size;
  output_.relay(packet, bucket, NoteHead{.errand = Errand::probe, .port = 0});
}

}  // namespace p4chain
