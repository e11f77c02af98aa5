// Runs the flow table's entries on a core, whichever core owns them, with no more parsing than they
// need. A packet without a tag has come straight from a port, and then skips the pipeline.
#pragma once

#include <functional>

#include "base/clones.hpp"
#include "packet/fast_parse.hpp"
#include "session/flow_table.hpp"
#include "worker/streams.hpp"

namespace p4chain {

class FastPath {
 public:
  using HandOver = std::function<void(unsigned core, const Packet& packet)>;

  FastPath(WorkerState& state, Streams& streams, FlowTable& table, const HandOver& hand_over)
      : state_(state),
        streams_(streams),
        shared_(table),
        table_(table.view()),
        hand_over_(hand_over) {}

  // Takes over a burst, and keeps its order. A packet of one of this core's sessions that needs its
  // owner goes to `follow(transit, ref)`. Those that no entry takes go to `otherwise(packets)`.
  template <bool IsTagged, typename Follow, typename Otherwise>
  void take(std::span<Packet> packets, const Follow& follow, const Otherwise& otherwise);

  // An entry takes over only once its owner has caught up, and a fast flow leaves no time for that.
  // Gives true each time that so many packets have gone to their owners past their entries.
  static constexpr uint32_t HELD_BEFORE_GAP = 1024;
  bool needs_gap() { return held_ >= HELD_BEFORE_GAP && std::exchange(held_, 0) != 0; }

 private:
  // The other way is slow on a few packets at a time. After so many turns it gets all that are
  // left.
  static constexpr unsigned MOST_TURNS = 8;
  static constexpr uint32_t NONE = FlowTableView::NONE;

  struct Sought {
    PackedFlow flow;
    uint32_t hash;
    uint32_t number;  // of the entry that it most likely has, or NONE
    bool is_ordinary;
  };

  template <bool IsTagged>
  void seek(std::span<const Packet> packets, Sought* sought) const;
  template <bool IsTagged>
  [[nodiscard]] bool confirm(const Packet& packet, Sought& sought) const;
  template <bool IsTagged>
  size_t admit(std::span<const Packet> packets, const Sought* sought, flow_entry** entries) const;
  template <bool IsTagged>
  void finish(std::span<const Packet> packets, const Sought* sought, flow_entry* const* entries);
  template <bool IsTagged>
  size_t run(std::span<Packet> packets, const Sought* sought);
  template <bool IsTagged>
  size_t predict(std::span<Packet> packets, const Sought* sought);
  template <bool IsTagged, typename Follow>
  size_t take_for_owner(std::span<Packet> packets, const Sought* sought, const Follow& follow);
  template <bool IsTagged, typename Follow>
  size_t take_known(std::span<Packet> packets, Sought* sought, const Follow& follow);
  bool pass_to_owner(Packet packet, const Sought& sought) const;
  void hold(const Packet& packet, Sought& sought);
  Transit& parse_known(const Packet& packet, bool is_tagged, Sessions::Ref ref);
  [[gnu::noinline]] void leave_known(const Packet& packet, bool is_tagged, Sessions::Ref ref) {
    streams_.leave(parse_known(packet, is_tagged, ref), ref, nullptr);
  }

  WorkerState& state_;
  Streams& streams_;
  FlowTable& shared_;
  FlowTableView table_;
  const HandOver& hand_over_;
  Transit transit_;
  uint32_t held_ = 0;
};

// Gives whether the entry may run the frame, and then notes a TCP segment's numbers.
template <bool IsIpv6>
[[gnu::always_inline]] inline bool passes_checks(const FlowTableView& table, uint32_t number,
                                                 uint8_t flags, const flow_hop& hop,
                                                 const uint8_t* frame) {
  if (hop.is_routed != 0 && !is_routable<IsIpv6>(frame)) [[unlikely]] {
    return false;
  }
  if ((flags & (FLOW_CHECKS_WINDOW | FLOW_IS_HALF_OPEN)) == 0) {
    return true;
  }
  const uint8_t* header = frame + (IsIpv6 ? AFTER_IPV6 : AFTER_IPV4);
  const uint32_t size = transport_size(frame, IsIpv6);
  TcpSender& sender = table.sender(number);
  if ((flags & FLOW_IS_HALF_OPEN) != 0) [[unlikely]] {
    return TcpSegment::flags_in(header) == SYN && TcpSegment::read(header, size).end == sender.end;
  }
  return TcpSegment::flags_in(header) == ACK &&
         advance_within(sender, TcpSegment::read(header, size), table.sender(number ^ 1U));
}

template <bool IsIpv6>
[[gnu::always_inline]] inline void send_as_told(const FlowTableView& table, uint32_t number,
                                                const flow_entry& entry, const flow_hop& hop,
                                                uint8_t protocol, uint8_t* frame) {
  if (hop.is_routed != 0) {
    memcpy(frame, hop.macs, sizeof hop.macs);
    lower_hops<IsIpv6>(frame);
  }
  if ((entry.flags & FLOW_REWRITES) == 0) {
    return;
  }
  if (IsIpv6) {
    memcpy(frame + IPV6_ADDRESSES, table.wide(number).leaving, sizeof(flow_wide::leaving));
  } else {
    store_state(frame + IPV4_ADDRESSES, entry.addresses);
    add_to_checksum(frame + IPV4_CHECKSUM, entry.address_gain);
  }
  rewrite_ports(frame + (IsIpv6 ? AFTER_IPV6 : AFTER_IPV4), protocol, entry.ports,
                entry.transport_gain);
}

// Each pass over the burst gives the memory time to fetch what the next one needs.
template <bool IsTagged>
FOR_EACH_PROCESSOR void FastPath::seek(std::span<const Packet> packets, Sought* sought) const {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  const FlowTableView table = table_;
  const uint8_t generation = state_.plan->generation;
  Sought* own = sought;
  for (const Packet& packet : packets) {
    const uint8_t* frame = packet.data + SKIPPED;
    const auto port =
        IsTagged ? packet.data[TAG_INGRESS_PORT_OFFSET] : static_cast<uint8_t>(packet.port);
    PackedFlow flow;
    own->is_ordinary = fast_parse(frame, packet.size - SKIPPED, port, flow) &&
                       (!IsTagged || packet.data[TAG_GENERATION_OFFSET] == generation);
    own->flow = flow;
    own->hash = table.hash_of(flow, frame + IPV6_ADDRESSES);
    prefetch(&table.bucket(own++->hash));
  }
  for (Sought& each : std::span(sought, own)) {
    each.number = each.is_ordinary ? table.find(each.hash, [](uint32_t) { return true; }) : NONE;
    if (each.number != NONE) [[likely]] {
      prefetch(&table.entry(each.number));
      if (each.flow.is_wide()) [[unlikely]] {
        prefetch(&table.wide(each.number));
      }
      if (each.flow.protocol() == TCP) {
        prefetch(&table.sender(each.number));
      }
    }
  }
}

// Gives whether the packet has an entry, whose number it then knows.
template <bool IsTagged>
bool FastPath::confirm(const Packet& packet, Sought& sought) const {
  const auto is_right = [&](uint32_t number) {
    return table_.is_for(number, sought.flow,
                         packet.data + (IsTagged ? TAG_SIZE : 0) + IPV6_ADDRESSES) &&
           (!IsTagged || table_.entry(number).bucket == tagged_bucket(packet.data));
  };
  if (sought.number != NONE && !is_right(sought.number)) [[unlikely]] {
    sought.number = table_.find(sought.hash, is_right);
  }
  return sought.number != NONE;
}

// Takes packets for as long as their entries can finish them, and all leave by one port. Gives how
// many, and their `entries`.
template <bool IsTagged>
FOR_EACH_PROCESSOR size_t FastPath::admit(std::span<const Packet> packets, const Sought* sought,
                                          flow_entry** entries) const {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  const FlowTableView table = table_;
  const auto core = static_cast<uint8_t>(state_.core);
  const uint8_t egress = table.hop(table.entry(sought->number).hop).egress;
  flow_entry** next = entries;
  for (const Packet& packet : packets) {
    const uint32_t number = sought->number;
    if (number == NONE) [[unlikely]] {
      break;
    }
    flow_entry& entry = table.entry(number);
    const uint8_t* frame = packet.data + SKIPPED;
    // Only entries of the kind FLOW_ON_CORES have a runner.
    if (!Gate(entry).lets_pass() || entry.runner != core ||
        !table.is_for(number, sought->flow, frame + IPV6_ADDRESSES) ||
        (IsTagged && entry.bucket != tagged_bucket(packet.data))) [[unlikely]] {
      break;
    }
    const flow_hop& hop = table.hop(entry.hop);
    if (hop.valid_until == 0 || hop.egress != egress ||
        packet.size - SKIPPED > ETHERNET_SIZE + hop.mtu ||
        !(sought->flow.is_wide() ? passes_checks<true>(table, number, entry.flags, hop, frame)
                                 : passes_checks<false>(table, number, entry.flags, hop, frame)))
        [[unlikely]] {
      break;
    }
    *next++ = &entry;
    ++sought;
  }
  return static_cast<size_t>(next - entries);
}

// With speculative store bypass off, as on many hosts, a load waits for the address of every
// earlier store. So all that those depend on is read first.
template <bool IsTagged>
FOR_EACH_PROCESSOR void FastPath::finish(std::span<const Packet> packets, const Sought* sought,
                                         flow_entry* const* entries) {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  const flow_hop* const hops = &table_.hop(0);
  Tally* const tallies = state_.set_tallies.data();
  uint64_t* const work = state_.work.cached.data();
  for (const Packet& packet : packets) {
    flow_entry& entry = **entries++;
    const Sought own = *sought++;
    uint8_t* const frame = packet.data + SKIPPED;
    const uint32_t size = packet.size - SKIPPED;
    const flow_hop& hop = hops[entry.hop];
    Tally& tally = tallies[entry.counters];
    ++work[entry.bucket];
    tally.add(1, size);
    ++entry.packets;
    entry.bytes += size;
    entry.last_seen = hop.second;
    if (own.flow.is_wide()) [[unlikely]] {
      send_as_told<true>(table_, own.number, entry, hop, own.flow.protocol(), frame);
    } else {
      send_as_told<false>(table_, own.number, entry, hop, own.flow.protocol(), frame);
    }
  }
}

// Gives how many packets it has sent.
template <bool IsTagged>
size_t FastPath::run(std::span<Packet> packets, const Sought* sought) {
  std::array<flow_entry*, MAX_BURST> entries;
  uint8_t egress = NO_PORT;
  {
    const FlowTable::Running running(shared_, state_.core);
    packets = packets.first(admit<IsTagged>(packets, sought, entries.data()));
    if (packets.empty()) {
      return 0;
    }
    finish<IsTagged>(packets, sought, entries.data());
    egress = table_.hop(entries.front()->hop).egress;
  }
  state_.output.counters().cached[static_cast<size_t>(FlowPlace::cores)] += packets.size();
  state_.choose_queue(false);
  state_.output.send_all(packets, IsTagged ? TAG_SIZE : 0, egress);
  return packets.size();
}

// Header prediction, for one of this core's TCP sessions with streams. Gives how many of the first
// packets were as predicted.
template <bool IsTagged>
FOR_EACH_PROCESSOR size_t FastPath::predict(std::span<Packet> packets, const Sought* sought) {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  const uint32_t number = sought->number;
  flow_entry& entry = table_.entry(number);
  const flow_hop& hop = table_.hop(entry.hop);
  const Sessions::Ref ref = entry.session;
  const bool is_ipv6 = sought->flow.is_wide();
  Sessions& sessions = *state_.sessions;
  const std::shared_ptr<SessionStreams>& streams = sessions.streams(ref);
  const auto is_predicted = [&](const uint8_t* frame) {
    return sessions.track_predicted(ref, frame + (is_ipv6 ? AFTER_IPV6 : AFTER_IPV4),
                                    transport_size(frame, is_ipv6));
  };
  if (!streams->is_one_stage_here()) {
    return 0;
  }
  std::array<uint8_t*, stream::LONGEST_TRAIN> frames;
  size_t count = 0;
  for (; count < std::min(packets.size(), frames.size()); ++count) {
    const Packet& packet = packets[count];
    frames[count] = packet.data + SKIPPED;
    if (sought[count].number != number ||
        !table_.is_for(number, sought[count].flow, frames[count] + IPV6_ADDRESSES) ||
        (IsTagged && entry.bucket != tagged_bucket(packet.data)) ||
        packet.size - SKIPPED > ETHERNET_SIZE + hop.mtu ||
        (ref % 2 == FORWARD && !is_predicted(frames[count]))) {
      break;
    }
  }
  if (count == 0) {
    return 0;
  }
  state_.choose_queue(true);
  stream::Stage& stage = *streams->stages.front().stage;
  stage.context.core = state_.core;
  const auto [passed, has_timer] =
      stage.take_predicted(ref % 2, {frames.data(), count}, is_ipv6, packets.front().time);
  if (has_timer) [[unlikely]] {
    state_.watch_timers(streams);
  }
  for (const Packet& packet : packets.first(passed)) {
    uint8_t* frame = packet.data + SKIPPED;
    ++entry.packets;
    entry.bytes += packet.size - SKIPPED;
    state_.set_tallies[entry.counters].add(1, packet.size - SKIPPED);
    ++state_.work.packets[entry.bucket];
    state_.work.extra[entry.bucket] += stream_work(packet.size - SKIPPED);
    if ((ref % 2 == REPLY && !is_predicted(frame)) ||
        (hop.is_routed != 0 && !(is_ipv6 ? is_routable<true>(frame) : is_routable<false>(frame))))
        [[unlikely]] {
      leave_known(packet, IsTagged, ref);
      continue;
    }
    (is_ipv6 ? send_as_told<true> : send_as_told<false>)(table_, number, entry, hop, TCP, frame);
    state_.output.send_untunnelled(packet, SKIPPED, hop.egress);
  }
  return passed;
}

// The first packet's entry is not one that any core can run. Gives how many it has taken.
template <bool IsTagged, typename Follow>
size_t FastPath::take_for_owner(std::span<Packet> packets, const Sought* sought,
                                const Follow& follow) {
  const Packet& packet = packets.front();
  const flow_entry& entry = table_.entry(sought->number);
  const uint8_t* transport =
      packet.data + (IsTagged ? TAG_SIZE : 0) + (sought->flow.is_wide() ? AFTER_IPV6 : AFTER_IPV4);
  if (entry.kind == FLOW_IN_KERNEL || table_.hop(entry.hop).valid_until == 0 ||
      // A SYN may end the session, and start another.
      (sought->flow.protocol() == TCP && (TcpSegment::flags_in(transport) & SYN) != 0)) {
    return 0;
  }
  if (state_.bucket_map.keepers[entry.bucket] != state_.core) {
    return !IsTagged && pass_to_owner(packet, *sought) ? 1 : 0;
  }
  const size_t predicted = entry.kind == FLOW_PREDICTED ? predict<IsTagged>(packets, sought) : 0;
  if (predicted != 0) {
    return predicted;
  }
  follow(parse_known(packet, IsTagged, entry.session), entry.session);
  return 1;
}

// Gives how many it has taken before one that must go the other way.
template <bool IsTagged, typename Follow>
size_t FastPath::take_known(std::span<Packet> packets, Sought* sought, const Follow& follow) {
  size_t done = 0;
  for (size_t taken = 1; taken != 0 && done < packets.size(); done += taken) {
    Sought& own = sought[done];
    if (!confirm<IsTagged>(packets[done], own)) {
      break;
    }
    if (flow_entry& entry = table_.entry(own.number); entry.kind == FLOW_ON_CORES) [[likely]] {
      const bool may_run = entry.runner == state_.core || shared_.claim(entry, state_.core);
      taken = may_run ? run<IsTagged>(packets.subspan(done), &own) : 0;
    } else {
      taken = take_for_owner<IsTagged>(packets.subspan(done), &own, follow);
    }
  }
  return done;
}

template <bool IsTagged, typename Follow, typename Otherwise>
void FastPath::take(std::span<Packet> packets, const Follow& follow, const Otherwise& otherwise) {
  std::array<Sought, MAX_BURST> sought;
  table_ = shared_.view();
  seek<IsTagged>(packets, sought.data());
  size_t done = 0;
  for (unsigned turn = 1; done < packets.size(); ++turn) {
    const size_t taken = take_known<IsTagged>(packets.subspan(done), &sought[done], follow);
    state_.output.counters().to_cores += IsTagged ? 0 : taken;
    done += taken;
    if (done == packets.size()) {
      return;
    }
    size_t end = turn == MOST_TURNS ? packets.size() : done + 1;
    while (end < packets.size() && sought[end].number == NONE) {
      ++end;
    }
    for (size_t next = done; !IsTagged && next < end; ++next) {
      if (sought[next].number != NONE || !sought[next].is_ordinary) {
        hold(packets[next], sought[next]);
      }
    }
    otherwise(packets.subspan(done, end - done));
    done = end;
  }
}

}  // namespace p4chain
