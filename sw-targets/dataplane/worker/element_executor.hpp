// Runs the flow entries of chains with a placed function on the FPGA's elements, which alone have
// meters and tunnels, and take flows without sessions too. An entry lasts there for FLOW_SECONDS,
// and is renewed as long as its reports show that it is in use.
#pragma once

#include <map>

#include "io/element_orders.hpp"
#include "worker/element_arrival.hpp"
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
  // Takes over a barrier, and sends it back behind the packets that came before it.
  void answer_barrier(const Packet& packet);

 private:
  struct Way {
    elements::Action action;
    std::optional<Neighbour> hop;
  };
  struct Hop {
    uint64_t mac;
    uint32_t second;  // of its latest entry
  };

  void note_arrival(const Transit& transit) {
    arrival_ = ElementArrival::of(*state_.plan, transit, true);
  }
  // Counts a packet without a session.
  bool has_lasted(const ElementArrival& arrival);
  [[nodiscard]] bool is_wanted(const ElementArrival& arrival) const;
  [[nodiscard]] bool can_run(const FlowEntry& entry) const;
  std::optional<Way> way_for(const ElementArrival& arrival, const FlowEntry& entry);
  // It also watches for a change of the address, while entries use it.
  std::optional<uint64_t> mac_of(const Neighbour& hop, uint64_t time);
  // `ref` is NONE for packets without a session.
  void give(const ElementArrival& arrival, const FlowEntry& entry, Way way, FlowCounters counters,
            Sessions::Ref ref);
  [[nodiscard]] bool has_room_for(Sessions::Ref ref) const;
  void track(Sessions::Ref ref, bool is_new);
  // Gives the entry's direction, or NONE.
  Sessions::Ref count(const ElementEntry& entry, const elements::Report& report, uint64_t time);
  void renew(uint64_t cookie, Sessions::Ref ref, uint64_t time);
  void withdraw(const Flow& flow);
  void unmark_if_forgotten(const Flow& flow);
  void debit(const Step& step, const Visit& visit, Sessions::Ref ref);
  [[nodiscard]] uint64_t meter_id(const Step& step, const Metered& meter, Sessions::Ref ref) const;

  WorkerState& state_;
  PlanChange& change_;
  const Tracer& tracer_;
  ElementOrders orders_;
  ElementEntries entries_;
  std::optional<ElementArrival> arrival_;  // of a session's latest packet
  FlowEntry entry_;
  size_t sessions_ = 0;
  // The recent packets of flows without sessions, by a hash. A clash only brings an entry sooner.
  std::vector<uint8_t> repeats_;
  std::map<Neighbour, Hop> hops_;
  uint64_t neighbour_changes_ = 0;
};

}  // namespace p4chain
