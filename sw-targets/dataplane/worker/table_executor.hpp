// One core's entries in the flow table, from which the kernel and every core run them.
#pragma once

#include "worker/flow_executor.hpp"
#include "worker/flow_hops.hpp"
#include "worker/held_entries.hpp"
#include "worker/plan_change.hpp"

namespace p4chain {

class TableExecutor final : public FlowExecutor {
 public:
  TableExecutor(WorkerState& state, const PlanChange& change, FlowTable& table)
      : FlowExecutor(FlowPlace::cores),
        state_(state),
        change_(change),
        table_(table),
        view_(table.view()),
        hops_(state, table),
        held_(state, table) {}
  ~TableExecutor() override;

  bool install(Sessions::Ref ref, const FlowEntry& entry) override;
  void collect(Sessions& sessions, Sessions::Ref ref) override;
  void remove(Sessions& sessions, Sessions::Ref ref) override;
  void invalidate() override {
    hops_.end_those_on_cores();
    hops_.renew();
  }
  [[nodiscard]] std::optional<FlowPlace> place_of(Sessions::Ref ref) const override {
    return place_of(entry_of(*state_.sessions, ref));
  }
  void will_handle(const Transit& transit, Sessions::Ref ref) override;
  void has_handled(Sessions::Ref ref) override;
  void has_sent() override {
    hops_.follow_neighbours();
    held_.has_sent();
  }
  void advance() override { hops_.renew(); }
  void tick() override;

  // Whether the session has entries, and all of them are the kernel's and still run.
  [[nodiscard]] bool is_in_kernel(const Sessions& sessions, Sessions::Ref ref) const;
  // If `next`, of the table in force, would get the same entries as such a session has, it takes
  // those over while they run. Both Refs are forward ones.
  bool keep(Sessions& sessions, Sessions::Ref ref, Sessions::Ref next);

  using Visitor = std::function<void(Sessions& sessions, Sessions::Ref ref)>;
  // Visits so many of the sessions that are `left`, and gives how many are left then.
  size_t visit_some(size_t left, size_t most, const Visitor& visit);
  [[nodiscard]] bool has_timers() const { return held_.has_timers(); }
  [[nodiscard]] size_t sessions() const override { return tenants_.size(); }

 private:
  // A session with a place in the table. Its record knows where it is in `tenants_`.
  struct Tenant {
    Sessions* sessions;
    Sessions::Ref forward;
    uint32_t place;
    // By direction.
    std::array<uint64_t, 2> bytes{};  // collected so far
    std::array<uint32_t, 2> packets{};
    std::array<uint32_t, 2> buckets{};  // of the index

    [[nodiscard]] uint32_t number_of(Sessions::Ref ref) const { return (2 * place) + (ref % 2); }
  };

  // What an entry holds beyond its session's addresses and ports.
  struct Way {
    flow_kind kind = FLOW_TO_OWNER;
    Neighbour neighbour = FlowHops::NOWHERE;
    uint16_t counters = 0;

    [[nodiscard]] FlowHops::Name hop() const {
      return {.neighbour = neighbour, .is_kernels = kind == FLOW_IN_KERNEL};
    }
  };

  [[nodiscard]] Tenant& tenant_of(const Sessions& sessions, Sessions::Ref ref) {
    return tenants_[sessions.tenant_number(ref)];
  }
  [[nodiscard]] flow_entry& entry_of(const Sessions& sessions, Sessions::Ref ref) const {
    return view_.entry(tenants_[sessions.tenant_number(ref)].number_of(ref));
  }
  [[nodiscard]] std::optional<FlowPlace> place_of(const flow_entry& entry) const;
  Way way_of(Sessions::Ref ref, const FlowEntry& entry);
  std::optional<uint16_t> counters_of(Sessions::Ref ref, const FlowEntry& entry);
  bool move_in(Sessions::Ref ref);
  void move_out_if_empty(Sessions& sessions, Sessions::Ref ref);
  void write(uint32_t number, Sessions::Ref ref, const FlowEntry& entry);
  void collect_direction(Tenant& tenant, Sessions::Ref ref);
  void remove_direction(Sessions& sessions, Sessions::Ref ref);

  WorkerState& state_;
  const PlanChange& change_;
  FlowTable& table_;
  FlowTableView view_;  // not for the index, which grows
  FlowHops hops_;
  HeldEntries held_;
  std::vector<Tenant> tenants_;
  std::vector<uint32_t> counters_;
  FlowEntry reviewed_;
  size_t unswept_ = 0;
  uint64_t swept_at_ = 0;
};

}  // namespace p4chain
