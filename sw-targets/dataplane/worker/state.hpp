// What the parts of one core's worker work on: its ports, plan, sessions, counters and time.
#pragma once

#include "io/link.hpp"
#include "worker/plan.hpp"
#include "worker/session_streams.hpp"
#include "worker/transit.hpp"

namespace p4chain {

// For each bucket, in a session's later packets.
struct Work {
  BucketMap::ByBucket<uint64_t> cached{};   // the packets that needed no owner
  BucketMap::ByBucket<uint64_t> packets{};  // the others
  BucketMap::ByBucket<uint64_t> extra{};    // roughly what some of those cost on top
};

inline constexpr uint64_t FIRST_PACKET_WORK = 5;
inline uint64_t stream_work(uint32_t size) { return 4 + (size / 128); }

// A plan, and the sessions that it has admitted.
struct Generation {
  std::shared_ptr<const Plan> plan;
  std::unique_ptr<Sessions> sessions;
};

struct WorkerState {
  // Starts an empty table under the plan, and gives what was in force.
  Generation adopt(std::shared_ptr<const Plan> next, Sessions::OnEnd on_end);
  // A core's share of the limit on sessions is its share of the buckets.
  void share_session_limit();

  [[nodiscard]] SessionRecord& record(Sessions::Ref ref) const { return (*sessions)[ref]; }
  [[nodiscard]] const ServicePath& service_path(Sessions::Ref ref) const {
    return plan->service_paths[record(ref).service_path];
  }
  [[nodiscard]] const std::shared_ptr<SessionStreams>& streams(Sessions::Ref ref) const {
    return sessions->streams(ref);
  }
  [[nodiscard]] bool is_pinned_elsewhere(Sessions::Ref ref) const {
    return record(ref).has_streams && streams(ref)->pinned_at != NO_SERVER;
  }

  Sessions::Ref add(const Session& head, const Opening& opening, const uint8_t* block, Drop& fault,
                    bool comes_with_bucket = false);
  // Tells the functions that a session has ended, or has not come about.
  void close(const ServicePath& path, const Flow& first, uint8_t* block) const;
  [[gnu::noinline]] void watch_timers(const std::shared_ptr<SessionStreams>& own);

  void arrive_at(Transit& transit, uint8_t port, uint32_t bucket) const {
    Flow& flow = transit.headers.flow;
    flow.port = port;
    flow.bucket = bucket;
    if (flow.vlans != 0 && plan->topology.ports[port].routed()) {
      flow.vlans = 0;
    }
  }
  // A flow whose entry the receiving core may run leaves by that core's queue, whoever sends it. A
  // stream's segments also leave at other times, and so by their owner's.
  void choose_queue(bool has_streams) const { output.use_queue_of(has_streams ? core : receiver); }
  void reject(const Transit& transit, const IcmpError* error = nullptr) const {
    if (transit.owner == nullptr) {
      link.reject(transit.packet, transit.headers, error);
    }
  }
  void count_drop_by(int32_t function, uint32_t size) {
    cases[plan->first_drop_counter + function].add(1, size);
  }

  // Adds to a set of the plan's counters, which may be the plan before.
  void count(const Plan& of, uint16_t set, Tally tally);
  // Moves `set_tallies` to `cases`.
  void count_sets();

  const unsigned core;
  const BucketMap& bucket_map;
  const Buffers& buffers;
  Link& link;
  Output& output;
  std::shared_ptr<const Plan> plan{};
  Mappings mappings{};
  const CoreContext context{.core = core, .mappings = mappings};
  Timers timers{};  // outlasts the sessions, whose alarms are in it
  std::unique_ptr<Sessions> sessions{};
  std::vector<Tally> cases{};
  std::vector<Tally> set_tallies = std::vector<Tally>(CounterSets::MOST);
  unsigned receiver = core;  // of the packets in hand
  uint32_t second = 0;
  uint64_t now = 0;  // as of the latest tick
  Work work{};
  // A packet has passed a function of which the FPGA's elements may have a meter.
  std::function<void(const Step&, const Visit&, Sessions::Ref)> on_placed_step{};
};

}  // namespace p4chain
