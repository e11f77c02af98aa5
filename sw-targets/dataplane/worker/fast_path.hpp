// The shortest way for a session's later packets, with no more parsing than they need. They need no
// classifier, so once the pipeline has sent one of a direction here, the next ones skip it, until
// one of its tables changes.
#pragma once

#include "base/clones.hpp"
#include "packet/fast_parse.hpp"
#include "worker/streams.hpp"

namespace p4chain {

class FastPath {
 public:
  FastPath(WorkerState& state, Streams& streams) : state_(state), streams_(streams) {}

  // Takes over a burst, and keeps its order. A packet whose session it finds, but which needs more
  // than it can do, goes to `follow(transit, ref)`. Any others go to `otherwise(packets)`.
  template <bool IsTagged, typename Follow, typename Otherwise>
  void take(std::span<Packet> packets, const Follow& follow, const Otherwise& otherwise);

 private:
  // The other way is slow on a few packets at a time. After so many turns it gets all that are
  // left.
  static constexpr unsigned MOST_TURNS = 8;
  static constexpr size_t HOPS_AHEAD = 6;  // packets

  using PairOfCounts = uint64_t __attribute__((vector_size(sizeof(Tally))));

  [[gnu::always_inline]] static void add_to_tallies(SessionRecord& record,
                                                    std::span<const uint32_t> tallies,
                                                    PairOfCounts more) {
    for (const uint32_t offset : tallies) {
      store_state(record.block() + offset,
                  load_state<PairOfCounts>(record.block() + offset) + more);
    }
  }

  [[gnu::always_inline]] static Neighbour receiver_of(const Sessions& sessions, Sessions::Ref ref,
                                                      uint8_t egress, bool is_ipv6) {
    return {.port = egress,
            .family = is_ipv6 ? FAMILY_IPV6 : FAMILY_IPV4,
            .address = is_ipv6 ? sessions.wide_addresses(ref ^ 1U).src
                               : sessions[ref].flows[1 - (ref % 2)].ipv4_source()};
  }

  template <bool IsIpv6>
  [[gnu::always_inline]] static void rewrite_known(uint8_t* frame, const PackedFlow& flow,
                                                   const PackedFlow& answer,
                                                   const Sessions& sessions, Sessions::Ref ref) {
    if (IsIpv6) {
      fast_rewrite(frame, flow, answer, sessions.wide_addresses(ref ^ 1U));
    } else {
      fast_rewrite(frame, flow, answer);
    }
  }

  template <bool IsIpv6>
  [[gnu::always_inline]] static bool track_predicted(Sessions& sessions, SessionRecord& record,
                                                     Sessions::Ref ref, const uint8_t* frame) {
    const auto size =
        static_cast<uint32_t>(IsIpv6 ? load<2>(frame + 18) : load<2>(frame + 16) - 20);
    return sessions.track_predicted(record, ref, frame + (IsIpv6 ? AFTER_IPV6 : AFTER_IPV4), size);
  }

  struct Sought {
    PackedFlow flow;
    uint32_t hash;
    Sessions::Ref guess;  // Sessions::NONE if the packet must go the other way
    uint16_t bucket;      // if it has a tag
    uint8_t tcp_flags;    // anything, unless it is TCP

    // Whether the pipeline has sent it to this session's bucket, or would.
    [[nodiscard]] bool is_for(const SessionRecord& record, unsigned direction, uint8_t epoch,
                              bool is_tagged) const {
      return is_tagged ? record.bucket == bucket : record.steered_in[direction] == epoch;
    }
  };

  template <bool IsTagged>
  void seek(std::span<const Packet> packets, Sought* sought) const;
  template <bool IsTagged, typename Follow>
  size_t take_known(std::span<Packet> packets, Sought* sought, const Follow& follow);
  template <bool IsTagged, bool IsIpv6>
  size_t take_run(std::span<Packet> packets, const Sought* sought, Sessions::Ref first);
  template <bool IsTagged, bool IsIpv6>
  size_t take_predicted(std::span<Packet> packets, const Sought* sought, Sessions::Ref ref);
  void count_run(const ServicePath& service_path, uint64_t packets, uint64_t bytes);
  [[nodiscard]] bool looks_known(const Sought& sought, bool is_tagged) const;
  Transit& parse_known(const Packet& packet, bool is_tagged, Sessions::Ref ref);
  [[gnu::noinline]] void leave_known(const Packet& packet, bool is_tagged, Sessions::Ref ref) {
    streams_.leave(parse_known(packet, is_tagged, ref), ref, nullptr);
  }

  WorkerState& state_;
  Streams& streams_;
  Transit transit_;
};

// Each pass over the burst gives the memory time to fetch what the next one needs.
template <bool IsTagged>
FOR_EACH_PROCESSOR void FastPath::seek(std::span<const Packet> packets, Sought* sought) const {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  const Sessions& sessions = *state_.sessions;
  const PackedFlowHash hasher = sessions.hasher();
  const uint8_t generation = state_.plan->generation;
  Sought* own = sought;
  for (const Packet& packet : packets) {
    const uint8_t* frame = packet.data + SKIPPED;
    const auto port =
        IsTagged ? packet.data[TAG_INGRESS_PORT_OFFSET] : static_cast<uint8_t>(packet.port);
    PackedFlow flow;
    const bool is_ordinary = fast_parse(frame, packet.size - SKIPPED, port, flow, own->tcp_flags) &&
                             (!IsTagged || packet.data[TAG_GENERATION_OFFSET] == generation);
    own->flow = flow;
    if (IsTagged) {
      own->bucket = static_cast<uint16_t>(tagged_bucket(packet.data));
    }
    own->guess = is_ordinary ? 0 : Sessions::NONE;
    own->hash = flow.is_wide() ? hasher(flow, ipv6_addresses(frame)) : hasher(flow);
    sessions.prefetch_slot(own++->hash);
  }
  for (Sought& each : std::span(sought, own)) {
    if (each.guess != Sessions::NONE) [[likely]] {
      each.guess = sessions.prefetch_session(each.hash);
      if (each.guess == Sessions::NONE) [[unlikely]] {
        continue;
      }
      if (each.flow.is_wide()) [[unlikely]] {
        sessions.prefetch_wide(each.guess);
      }
      if ((each.tcp_flags & ACK) != 0 && each.flow.protocol() == TCP) {
        sessions.prefetch_senders(each.guess);
      }
    }
  }
}

inline void FastPath::count_run(const ServicePath& service_path, uint64_t packets, uint64_t bytes) {
  state_.cases[service_path.counter].add(packets, bytes);
  for (const Step& step : service_path.later_steps[FORWARD]) {
    state_.cases[step.first_counter].add(packets, bytes);
  }
}

// Takes packets for as long as they are of one family, of one service path that only counts, and
// bound for one port, all as the `first` is, and need nothing unusual. Gives how many, which may be
// none.
template <bool IsTagged, bool IsIpv6>
FOR_EACH_PROCESSOR size_t FastPath::take_run(std::span<Packet> packets, const Sought* sought,
                                             Sessions::Ref first) {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  Sessions& sessions = *state_.sessions;
  Link& link = state_.link;
  BucketMap::ByBucket<uint64_t>& work = state_.work;
  const uint8_t epoch = sessions.epoch();
  const uint16_t service_path_number = sessions[first].service_path;
  const ServicePath& service_path = state_.plan->service_paths[service_path_number];
  const std::span<const uint32_t> tallies = service_path.tallies;
  const uint8_t egress = sessions.egress(first);
  const Port& port = link.topology().ports[egress];
  const bool is_routed = port.routed();
  const uint32_t largest = ETHERNET_SIZE + port.mtu;
  const auto route = [&](const Sought* own, uint8_t* frame, uint64_t now) {
    if (own - sought + HOPS_AHEAD < packets.size() && own[HOPS_AHEAD].guess != Sessions::NONE) {
      link.prefetch_hop(receiver_of(sessions, own[HOPS_AHEAD].guess, egress, IsIpv6));
    }
    return link.fast_route(frame, receiver_of(sessions, own->guess, egress, IsIpv6), now);
  };
  PairOfCounts total{};
  const Sought* own = sought;
  for (const Packet& packet : packets) {
    const Sessions::Ref ref = own->guess;
    if (ref == Sessions::NONE) [[unlikely]] {
      break;
    }
    SessionRecord& record = sessions[ref];
    const unsigned direction = ref % 2;
    const PackedFlow flow = record.flows[direction];
    const PackedFlow answer = record.flows[1 - direction];
    uint8_t* frame = packet.data + SKIPPED;
    const uint32_t size = packet.size - SKIPPED;
    if (flow != own->flow || flow.is_wide() != IsIpv6 ||
        record.service_path != service_path_number || answer.port() != egress || size > largest ||
        !own->is_for(record, direction, epoch, IsTagged) || record.has_streams ||
        (IsIpv6 && sessions.wide_addresses(ref) != ipv6_addresses(frame)) ||
        !(flow.protocol() == TCP ? track_predicted<IsIpv6>(sessions, record, ref, frame)
                                 : sessions.touch_settled(record, ref)) ||
        (is_routed && !route(own, frame, packet.time))) [[unlikely]] {
      break;
    }
    if (IsTagged) {
      record.steered_in[direction] = epoch;
    }
    const PairOfCounts more{1, size};
    total += more;
    ++work[record.bucket];
    add_to_tallies(record, tallies, more);
    rewrite_known<IsIpv6>(frame, flow, answer, sessions, ref);
    ++own;
  }
  count_run(service_path, total[0], total[1]);
  state_.output.send_all(packets.first(total[0]), SKIPPED, egress);
  return total[0];
}

// The same for a TCP session with streams, as far as its first packets are as predicted.
template <bool IsTagged, bool IsIpv6>
FOR_EACH_PROCESSOR size_t FastPath::take_predicted(std::span<Packet> packets, const Sought* sought,
                                                   Sessions::Ref ref) {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  Sessions& sessions = *state_.sessions;
  SessionRecord& record = sessions[ref];
  const PackedFlow flow = record.flows[ref % 2];
  const PackedFlow answer = record.flows[1 - (ref % 2)];
  const Port& port = state_.link.topology().ports[answer.port()];
  const std::shared_ptr<SessionStreams>& streams = sessions.streams(ref);
  const auto is_predicted = [&](const uint8_t* frame) {
    return track_predicted<IsIpv6>(sessions, record, ref, frame);
  };
  if (!streams->is_one_stage_here()) {
    return 0;
  }
  std::array<uint8_t*, stream::LONGEST_TRAIN> frames;
  size_t count = 0;
  for (; count < std::min(packets.size(), frames.size()); ++count) {
    const Sought& own = sought[count];
    frames[count] = packets[count].data + SKIPPED;
    if (own.guess != ref || own.flow != flow ||
        !own.is_for(record, ref % 2, sessions.epoch(), IsTagged) ||
        (IsIpv6 && sessions.wide_addresses(ref) != ipv6_addresses(frames[count])) ||
        packets[count].size - SKIPPED > ETHERNET_SIZE + port.mtu ||
        (ref % 2 == FORWARD && !is_predicted(frames[count]))) {
      break;
    }
  }
  if (count == 0) {
    return 0;
  }
  stream::Stage& stage = *streams->stages.front().stage;
  stage.context.core = state_.core;
  const auto [passed, has_timer] =
      stage.take_predicted(ref % 2, {frames.data(), count}, IsIpv6, packets.front().time);
  if (has_timer) [[unlikely]] {
    state_.watch_timers(streams);
  }
  if (passed == 0) {
    return 0;
  }
  uint64_t bytes = 0;
  uint64_t work = passed;
  for (const Packet& packet : packets.first(passed)) {
    uint8_t* frame = packet.data + SKIPPED;
    bytes += packet.size - SKIPPED;
    work += stream_work(packet.size - SKIPPED);
    if ((ref % 2 == REPLY && !is_predicted(frame)) ||
        (port.routed() &&
         !state_.link.fast_route(frame, receiver_of(sessions, ref, answer.port(), IsIpv6),
                                 packet.time))) [[unlikely]] {
      leave_known(packet, IsTagged, ref);
      continue;
    }
    rewrite_known<IsIpv6>(frame, flow, answer, sessions, ref);
    state_.output.send_untunnelled(packet, SKIPPED, answer.port());
  }
  state_.work[record.bucket] += work;
  const ServicePath& service_path = state_.plan->service_paths[record.service_path];
  add_to_tallies(record, service_path.tallies, PairOfCounts{passed, bytes});
  count_run(service_path, passed, bytes);
  return passed;
}

// Gives how many it has taken before one that must go the other way.
template <bool IsTagged, typename Follow>
size_t FastPath::take_known(std::span<Packet> packets, Sought* sought, const Follow& follow) {
  Sessions& sessions = *state_.sessions;
  size_t done = 0;
  while (done < packets.size() && sought[done].guess != Sessions::NONE) {
    Sought& own = sought[done];
    const uint8_t* frame = packets[done].data + (IsTagged ? TAG_SIZE : 0);
    const Sessions::Ref ref = own.guess = sessions.find(own.flow, ipv6_addresses(frame), own.guess);
    if (ref == Sessions::NONE || !own.is_for(sessions[ref], ref % 2, sessions.epoch(), IsTagged)) {
      break;
    }
    SessionRecord& record = sessions[ref];
    // A SYN may end such a session, and start another.
    if ((record.has_streams || record.is_closed()) && own.flow.protocol() == TCP &&
        (own.tcp_flags & SYN) != 0) {
      break;
    }
    record.steered_in[ref % 2] = sessions.epoch();
    size_t taken = 0;
    if (state_.plan->service_paths[record.service_path].only_counts && !record.has_streams) {
      taken = own.flow.is_wide() ? take_run<IsTagged, true>(packets.subspan(done), &own, ref)
                                 : take_run<IsTagged, false>(packets.subspan(done), &own, ref);
    } else if (state_.plan->service_paths[record.service_path].only_counts &&
               own.flow.protocol() == TCP) {
      taken = own.flow.is_wide()
                  ? take_predicted<IsTagged, true>(packets.subspan(done), &own, ref)
                  : take_predicted<IsTagged, false>(packets.subspan(done), &own, ref);
    }
    if (taken == 0) {
      follow(parse_known(packets[done], IsTagged, ref), ref);
    }
    done += std::max<size_t>(taken, 1);
  }
  return done;
}

template <bool IsTagged, typename Follow, typename Otherwise>
void FastPath::take(std::span<Packet> packets, const Follow& follow, const Otherwise& otherwise) {
  std::array<Sought, MAX_BURST> sought;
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
    while (end < packets.size() && !looks_known(sought[end], IsTagged)) {
      ++end;
    }
    otherwise(packets.subspan(done, end - done));
    done = end;
  }
}

inline bool FastPath::looks_known(const Sought& sought, bool is_tagged) const {
  if (sought.guess == Sessions::NONE) {
    return false;
  }
  const SessionRecord& record = state_.record(sought.guess);
  return record.flows[sought.guess % 2] == sought.flow &&
         sought.is_for(record, sought.guess % 2, state_.sessions->epoch(), is_tagged);
}

inline Transit& FastPath::parse_known(const Packet& packet, bool is_tagged, Sessions::Ref ref) {
  const SessionRecord& record = state_.record(ref);
  Transit& transit = transit_;
  copy_packet(transit.packet, packet, is_tagged ? TAG_SIZE : 0);
  transit.cutting.most = 0;
  parse_frame(transit.packet.data, transit.packet.size, transit.headers);
  transit.headers.own_fields =
      is_tagged ? static_cast<uint32_t>(load<4>(packet.data + TAG_OWN_FIELDS_OFFSET)) : 0;
  transit.headers.flow.port = record.flows[ref % 2].port();
  transit.headers.flow.bucket = record.bucket;
  return transit;
}

}  // namespace p4chain
