// The shortest way for a session's later packets. They need no classifier, so once the pipeline has
// sent one of a direction here, the next ones skip it, until one of its tables changes.
#include "packet/glance.hpp"
#include "worker/worker.hpp"

namespace p4chain {
namespace {

// The other way is slow on a few packets at a time. After so many turns it gets all that are left.
constexpr unsigned MOST_TURNS = 8;

// Counts a run of one lane's packets at once.
class LaneRun {
 public:
  LaneRun(const Plan& plan, std::vector<Tally>& cases) : plan_(plan), cases_(cases) {}
  LaneRun(const LaneRun&) = delete;
  LaneRun& operator=(const LaneRun&) = delete;
  [[gnu::always_inline]] ~LaneRun() { settle(); }

  // Gives false, and counts nothing, if the lane's functions do more than count.
  [[gnu::always_inline]] bool count(SessionRecord& record, uint32_t size) {
    if (record.lane != number_) [[unlikely]] {
      const Lane& lane = plan_.lanes[record.lane];
      if (!lane.tallies) {
        return false;
      }
      settle();
      number_ = record.lane;
      tallies_ = *lane.tallies;
    }
    const Pair more{1, size};
    total_ += more;
    for (const uint32_t offset : tallies_) {
      store_state(record.block() + offset, load_state<Pair>(record.block() + offset) + more);
    }
    return true;
  }

 private:
  using Pair = uint64_t __attribute__((vector_size(sizeof(Tally))));

  [[gnu::always_inline]] void settle() {
    if (number_ != Step::NOWHERE) {
      const Lane& lane = plan_.lanes[number_];
      cases_[lane.counter].add(total_[0], total_[1]);
      for (const Step& step : lane.later_steps[FORWARD]) {
        cases_[step.first_counter].add(total_[0], total_[1]);
      }
      total_ = Pair{};
    }
  }

  const Plan& plan_;
  std::vector<Tally>& cases_;
  uint32_t number_ = Step::NOWHERE;
  std::span<const uint32_t> tallies_;
  Pair total_{};
};

}  // namespace

struct Worker::Sought {
  PackedFlow flow;
  uint32_t hash;
  Sessions::Ref guess;  // NONE if the packet must go the other way
  uint8_t tcp_flags;    // anything, unless it is TCP
};

// Each pass over the burst gives the memory time to fetch what the next one needs.
template <bool IsTagged>
void Worker::seek(std::span<const Packet> packets, Sought* sought) const {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  const Sessions& sessions = *sessions_;
  const PackedFlowHash hasher = sessions.hasher();
  const uint8_t generation = plan_->generation;
  Sought* own = sought;
  for (const Packet& packet : packets) {
    const uint8_t* frame = packet.data + SKIPPED;
    const auto port =
        IsTagged ? packet.data[TAG_INGRESS_PORT_OFFSET] : static_cast<uint8_t>(packet.port);
    PackedFlow flow;
    const bool is_ordinary = glance_at(frame, packet.size - SKIPPED, port, flow, own->tcp_flags) &&
                             (!IsTagged || packet.data[TAG_GENERATION_OFFSET] == generation);
    own->flow = flow;
    own->guess = is_ordinary ? 0 : NONE;
    own->hash = flow.is_wide() ? hasher(flow, ipv6_addresses(frame)) : hasher(flow);
    sessions.prefetch_slot(own++->hash);
  }
  for (Sought& each : std::span(sought, own)) {
    if (each.guess != NONE) [[likely]] {
      each.guess = sessions.prefetch_session(each.hash);
      if (each.flow.is_wide() && each.guess != NONE) [[unlikely]] {
        sessions.prefetch_wide(each.guess);
      }
    }
  }
}

[[gnu::always_inline]] inline Worker::Transit& Worker::transit_of(const Packet& packet,
                                                                  uint32_t skipped,
                                                                  Sessions::Ref ref) {
  const SessionRecord& record = (*sessions_)[ref];
  Transit& transit = burst_.front();
  copy_packet(transit.packet, packet, skipped);
  transit.cutting.most = 0;
  parse_frame(transit.packet.data, transit.packet.size, transit.headers);
  transit.headers.own_fields = 0;
  transit.headers.flow.port = record.flows[ref % 2].port();
  transit.headers.flow.bucket = record.bucket;
  return transit;
}

// Gives how many it has taken before one that must go the other way.
template <bool IsTagged>
size_t Worker::take_known(std::span<const Packet> packets, const Sought* sought) {
  constexpr uint32_t SKIPPED = IsTagged ? TAG_SIZE : 0;
  Sessions& sessions = *sessions_;
  const uint8_t epoch = sessions.epoch();
  LaneRun run(*plan_, cases_);
  const Sought* own = sought;
  for (const Packet& packet : packets) {
    Sessions::Ref ref = own->guess;
    const PackedFlow flow = own->flow;
    uint8_t* frame = packet.data + SKIPPED;
    const uint32_t size = packet.size - SKIPPED;
    if (ref == NONE) [[unlikely]] {
      break;
    }
    if (sessions[ref].flows[ref % 2] != flow ||
        (flow.is_wide() && sessions.wide_addresses(ref) != ipv6_addresses(frame))) [[unlikely]] {
      ref = sessions.find(flow, ipv6_addresses(frame));
      if (ref == NONE) {
        break;
      }
    }
    SessionRecord& record = sessions[ref];
    const unsigned direction = ref % 2;
    if (IsTagged ? record.bucket != tagged_bucket(packet.data)
                 : record.steered_in[direction] != epoch) [[unlikely]] {
      break;
    }
    // A SYN may end such a session, and start another.
    if ((record.has_streams || record.is_closed()) && flow.protocol() == TCP &&
        (own->tcp_flags & SYN) != 0) [[unlikely]] {
      break;
    }
    if (IsTagged) {
      record.steered_in[direction] = epoch;
    }
    const unsigned event = Transitions::event_of(flow.protocol(), own++->tcp_flags);
    if (record.has_streams || !run.count(record, size)) [[unlikely]] {
      Transit& transit = transit_of(packet, SKIPPED, ref);
      if (IsTagged) {
        transit.headers.own_fields =
            static_cast<uint32_t>(load<4>(packet.data + TAG_OWN_FIELDS_OFFSET));
      }
      follow_known(transit, ref);
      continue;
    }
    sessions.touch(record, ref, event);
    const PackedFlow answer = record.flows[1 - direction];
    if (flow.is_wide() || !link_.forward_glanced(packet, SKIPPED, flow, answer)) {
      forward_known(packet, SKIPPED, ref);
    }
  }
  return static_cast<size_t>(own - sought);
}

[[gnu::noinline]] void Worker::forward_known(const Packet& packet, uint32_t skipped,
                                             Sessions::Ref ref) {
  const Transit& transit = transit_of(packet, skipped, ref);
  link_.forward(transit.packet, transit.headers, sessions_->egress(ref), sessions_->leaving(ref));
}

template <bool IsTagged>
void Worker::take_burst(std::span<Packet> packets, const Otherwise& otherwise) {
  if (sessions_->size() == 0 || needs_care()) {
    otherwise(packets);
    return;
  }
  std::array<Sought, MAX_BURST> sought;
  seek<IsTagged>(packets, sought.data());
  size_t done = 0;
  for (unsigned turn = 1; done < packets.size(); ++turn) {
    const size_t taken = take_known<IsTagged>(packets.subspan(done), &sought[done]);
    output_.counters().to_cores += IsTagged ? 0 : taken;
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

bool Worker::looks_known(const Sought& sought, bool is_tagged) const {
  if (sought.guess == NONE) {
    return false;
  }
  const SessionRecord& record = (*sessions_)[sought.guess];
  return record.flows[sought.guess % 2] == sought.flow &&
         (is_tagged || record.steered_in[sought.guess % 2] == sessions_->epoch());
}

void Worker::take_untagged(std::span<Packet> packets, const Otherwise& otherwise) {
  take_burst<false>(packets, otherwise);
}

void Worker::take_tagged(std::span<Packet> packets) {
  take_burst<true>(packets, [this](std::span<Packet> others) { process_tagged(others); });
}

}  // namespace p4chain
