// Runs the flow entries of chains with a placed function on the FPGA's elements, which alone have
// meters and tunnels, and take flows without sessions too. An entry lasts there for FLOW_SECONDS.
// The next packet then comes to its owner, which gives the entry again.
#pragma once

#include <map>

#include "io/element_orders.hpp"
#include "worker/element_entries.hpp"
#include "worker/flow_executor.hpp"
#include "worker/tracer.hpp"

namespace p4chain {

class ElementExecutor final : public FlowExecutor {
 public:
  ElementExecutor(WorkerState& state, PlanChange& change, const Tracer& tracer);

  void will_offer(const Transit& transit) override { note_arrival(transit); }
  bool install(Sessions::Ref ref, const FlowEntry& entry) override;
  [[nodiscard]] bool is_exclusive(Sessions::Ref ref, const FlowEntry& entry) const override;
  // They report by themselves, and before any packet that depends on it.
  void collect(Sessions& /*sessions*/, Sessions::Ref /*ref*/) override {}
  void remove(Sessions& sessions, Sessions::Ref ref) override;
  void invalidate() override;
  [[nodiscard]] std::optional<FlowPlace> place_of(Sessions::Ref ref) const override;
  [[nodiscard]] size_t sessions() const override { return sessions_; }
  void will_handle(const Transit& transit, Sessions::Ref /*ref*/) override {
    note_arrival(transit);
  }
  void has_handled(Sessions::Ref ref) override;
  void has_sent() override;
  void advance() override;

  // Before the core handles a packet of a placed chain that keeps no sessions.
  void will_handle_stateless(const Transit& transit, const ServicePath& service_path,
                             std::span<const uint32_t> cases);
  // Takes back the entries without a session that would take this new one's packets,
  void yield_to(Sessions::Ref ref);
  // or those of any that another core opens.
  void yield_buckets();
  // Takes over a report of what the elements have done, and counts that.
  void take_report(const Packet& packet);

 private:
  // What the elements need to know of the latest packet, which is gone when its entry is made.
  struct Arrival {
    elements::FlowName name;
    Flow flow;  // as in an ElementEntry
    uint64_t time;
    bool is_routable;  // by what its link header has
  };
  struct Hop {
    uint64_t mac;
    uint32_t second;  // of its latest entry
  };

  // It notes none if no entry could take such packets.
  void note_arrival(const Transit& transit);
  [[nodiscard]] bool is_wanted(const Arrival& arrival) const;
  [[nodiscard]] bool can_run(const FlowEntry& entry) const;
  std::optional<elements::Action> action_for(const Arrival& arrival, const FlowEntry& entry);
  // `ref` is NONE for packets without a session.
  void give(const Arrival& arrival, const FlowEntry& entry, elements::Action action,
            FlowCounters counters, Sessions::Ref ref);
  [[nodiscard]] bool has_room_for(Sessions::Ref ref) const;
  void track(Sessions::Ref ref, bool is_new);
  void withdraw(const Flow& flow);
  void unmark_if_forgotten(const Flow& flow);
  void debit(const Step& step, const Visit& visit, Sessions::Ref ref);
  [[nodiscard]] uint64_t meter_id(const Step& step, const Metered& meter, Sessions::Ref ref) const;

  WorkerState& state_;
  PlanChange& change_;
  const Tracer& tracer_;
  ElementOrders orders_;
  ElementEntries entries_;
  std::optional<Arrival> arrival_;
  FlowEntry entry_;
  size_t sessions_ = 0;
  // The recent packets of flows without sessions, by a hash. A clash only brings an entry sooner.
  std::vector<uint8_t> repeats_;
  std::map<Neighbour, Hop> hops_;
  uint64_t neighbour_changes_ = 0;
};

}  // namespace p4chain
