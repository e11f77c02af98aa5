// One core's worker: finds each packet's session once, and runs what is left of its chain. A later
// packet's way is in worker.cpp, and a first one's in first_packet.cpp.
#pragma once

#include <functional>

#include "worker/dialling.hpp"
#include "worker/element_executor.hpp"
#include "worker/element_loader.hpp"
#include "worker/fast_path.hpp"
#include "worker/first_packet_prefetch.hpp"
#include "worker/flow_cache.hpp"
#include "worker/flow_sampler.hpp"
#include "worker/inspection.hpp"
#include "worker/migration.hpp"
#include "worker/stream_opening.hpp"
#include "worker/switch_executor.hpp"
#include "worker/switch_routing_epoch.hpp"
#include "worker/switch_routing_gates.hpp"
#include "worker/table_executor.hpp"
#include "worker/tracer.hpp"
#include "worker/tunnel_input.hpp"

namespace p4chain {

class Worker final : private PacketPath {
 public:
  // Without timers, its core may sleep for this long.
  static constexpr uint64_t LONGEST_SLEEP = SECOND / 10;

  using HandOver = FastPath::HandOver;
  using Otherwise = std::function<void(std::span<Packet> packets)>;

  Worker(unsigned core, std::shared_ptr<const Plan> plan, const BucketMap& bucket_map,
         const Buffers& buffers, Link& link, Output& output, FlowTable& flows, HandOver hand_over);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() = default;

  // Takes over packets that bear a tag or a hand-off.
  void process(std::span<Packet> packets);
  // The same for those that another core has received.
  void process_from(unsigned receiver, std::span<Packet> packets);
  // Takes over a burst of bare frames, whose `port` is a port of the chain file. Those that no
  // flow entry takes go to `otherwise`, in their turn.
  void take_untagged(std::span<Packet> packets, const Otherwise& otherwise);
  // Takes over a burst of tagged packets that no flow entry has taken.
  void process_tagged(std::span<const Packet> packets);
  // Finishes what has waited for the end of a burst.
  void flush() {
    if (dialling_.has_packets()) [[unlikely]] {
      dialling_.run();
    }
    if (replication_.has_news()) [[unlikely]] {
      replication_.send_news();
    }
    routing_epoch_.flush();
    routing_gates_.flush();
  }

  bool needs_gap() { return fast_path_.needs_gap(); }

  // Once a second.
  void advance(uint32_t second);
  // Runs the timers. With `is_final`, streams send all that they still have.
  void tick(uint64_t now, uint64_t position, bool is_final = false);
  [[nodiscard]] bool has_timers() const {
    return state_.timers.earliest() < state_.now + LONGEST_SLEEP || replication_.is_hurried() ||
           proxies_.is_short_of_memory() || table_executor_.has_timers();
  }
  // Goes on with a change of plan, or with leaving dead backends. Gives whether there was work.
  bool sweep(uint32_t most) {
    return change_.sweep(most) || stranded_.sweep(*state_.plan, *state_.sessions, most);
  }

  void adopt(std::shared_ptr<const Plan> plan);
  // After a change of plan, links or watch, for a session in the flow table. The kernel carries
  // more than the cores could take over, so it has gone on with its entries.
  void review(Sessions& sessions, Sessions::Ref ref);
  void follow_bucket_map(bool has_new_standby);
  std::vector<BucketState> give_up(const BucketSet& buckets, bool leaves_server);
  // The generation of the latest tag that was not of this plan, or -1.
  [[nodiscard]] int other_generation() const { return other_generation_; }

  [[nodiscard]] uint32_t sessions() const;
  [[nodiscard]] WorkerReport report(bool with_groups);
  uint32_t find_sessions(const SessionQuery& query, uint32_t from,
                         std::vector<SessionView>& found) const {
    return search_sessions(state_, cache_, query, from, found);
  }
  bool end_session(const Flow& forward);
  void set_watch(std::shared_ptr<const Watch> watch);
  // Since the last call.
  Work take_work() { return std::exchange(state_.work, {}); }

  FlowCache& cache() { return cache_; }
  TableExecutor& flow_table() { return table_executor_; }
  SwitchExecutor& switch_flows() { return switch_executor_; }
  RoutingEpoch& routing_epoch() { return routing_epoch_; }
  RoutingGates& routing_gates() { return routing_gates_; }
  FlowSampler& sampler() { return sampler_; }
  Datagrams& datagrams() { return datagrams_; }
  Migration& migration() { return migration_; }
  Tracer& tracer() { return tracer_; }
  TunnelInput& tunnels() { return tunnels_; }

 private:
  // Finding the session.
  [[nodiscard]] bool needs_care() const {
    return tracer_.is_on() || state_.plan->prefilter_name != 0 ||
           !state_.plan->topology.tunnels.empty();
  }
  template <bool IsTagged>
  void take_burst(std::span<Packet> packets, const Otherwise& otherwise);
  bool parse(Transit& transit, uint8_t port, uint32_t bucket) const;
  void take_unusual(Transit& transit, const uint8_t* tag);
  void take_fragment(const Transit& transit) override;
  void redirect(const Transit& transit, const Handoff& handoff) override;
  void resume(Transit transit, Handoff handoff);
  void dispatch(Transit& transit, uint32_t class_id);
  void dispatch_plainly(Transit& transit, uint32_t class_id);
  void dispatch_watched(Transit& transit, uint32_t class_id);
  void observe(Transit& transit, uint32_t class_id, TraceRecord& trace);

  // A later packet. `quote` is given for an ICMP error about the session.
  void follow(Transit& transit, Sessions::Ref ref, const Headers* quote);
  [[gnu::noinline]] void follow_known(Transit& transit, Sessions::Ref ref);
  bool follow_error(Transit& transit);
  void follow_pinned(Transit& transit);
  void give_to_proxy(const Transit& transit, Sessions::Ref ref, const Headers* quote) override {
    proxies_.take(transit, ref, quote);
  }

  // A first packet.
  void start(Transit& transit, uint32_t class_id);
  [[gnu::noinline]] void take_local(const Transit& transit, uint8_t to);
  Drop run_service_path(Transit& transit, uint16_t service_path,
                        std::span<const uint32_t> cases) override;
  Verdict run_functions(Transit& transit, const ServicePath& service_path,
                        std::span<const uint32_t> cases, Flow& flow, bool keeps,
                        StreamOpening& streams);
  Sessions::Ref open(const Transit& transit, uint16_t service_path, Flow& leaving, uint8_t egress,
                     Verdict& verdict);
  [[gnu::noinline]] bool make_way(const Transit& transit, Session& head, Verdict& verdict);
  void send_first(Transit& transit, const ServicePath& service_path, const Flow& leaving,
                  uint8_t egress);

  WorkerState state_;
  FlowTable& flows_;
  HandOver hand_over_;
  std::array<Transit, MAX_BURST> burst_{};
  std::vector<uint8_t> new_block_;  // filled by a first packet, and kept only if it passes
  int other_generation_ = -1;

  // Each part uses only those before it, and the packet path.
  FirstPacketPrefetch prefetch_{state_};
  PlanChange change_{state_};
  StrandedSessions stranded_;
  Datagrams datagrams_{state_};
  Replication replication_{state_};
  Migration migration_{state_, change_, datagrams_, replication_, stranded_};
  DialledPackets dialled_;
  Streams streams_{state_, datagrams_, dialled_, *this};
  Proxies proxies_{state_, change_, streams_, dialled_};
  Dialling dialling_{state_, change_, streams_, proxies_, dialled_, *this};
  TunnelInput tunnels_{state_, *this};
  Tracer tracer_{state_, change_};
  ElementLoader loader_{state_};
  ElementExecutor elements_{state_, change_, tracer_};
  TableExecutor table_executor_{state_, change_, flows_};
  FlowSampler sampler_{state_};
  SwitchExecutor switch_executor_{state_, change_, tracer_, *this};
  RoutingEpoch routing_epoch_{state_.link, state_.output};
  RoutingGates routing_gates_{state_, [this](const Packet& own) { process_tagged({&own, 1}); }};
  FlowCache cache_{state_, tracer_, {&switch_executor_, &elements_}, table_executor_};
  FastPath fast_path_{state_, streams_, flows_, hand_over_};
};

}  // namespace p4chain
