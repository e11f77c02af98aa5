// One core's sessions that have flow entries in a P4 switch.
//
// The controller picks them, writes the entries and reads the counters. An entry runs only while
// its slot's gate is open, and the owner opens and closes that by frames. The frames that come back
// carry TCP's numbers, and are in order with the session's packets.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/random.hpp"
#include "packet/hash.hpp"
#include "worker/flow_counters.hpp"
#include "worker/flow_executor.hpp"
#include "worker/switch_gate.hpp"
#include "worker/switch_pause.hpp"
#include "worker/tracer.hpp"

namespace p4chain::proto {
class FlowNews;
class FlowOrders;
}  // namespace p4chain::proto

namespace p4chain {

class SwitchExecutor final : public FlowExecutor {
 public:
  SwitchExecutor(WorkerState& state, PlanChange& change, const Tracer& tracer, PacketPath& path)
      : FlowExecutor(FlowPlace::p4_switch),
        state_(state),
        change_(change),
        tracer_(tracer),
        path_(path) {}
  ~SwitchExecutor() override;

  // Slots are few, so it takes only what the controller grants.
  bool install(Sessions::Ref /*ref*/, const FlowEntry& /*entry*/) override { return false; }
  // No other may keep TCP's numbers too.
  [[nodiscard]] bool is_exclusive(Sessions::Ref ref, const FlowEntry& /*entry*/) const override {
    return active_tenant(ref) != nullptr;
  }
  // Counts come when the controller brings them.
  void collect(Sessions& /*sessions*/, Sessions::Ref /*ref*/) override {}
  void remove(Sessions& sessions, Sessions::Ref ref) override;
  void invalidate() override;
  [[nodiscard]] std::optional<FlowPlace> place_of(Sessions::Ref ref) const override;
  [[nodiscard]] size_t sessions() const override;
  void will_handle(const Transit& transit, Sessions::Ref ref) override;
  void has_handled(Sessions::Ref /*ref*/) override {}
  void has_sent() override;
  void advance() override;
  void tick() override;

  // Before the packet that it came with, if any, is handled.
  void take_gate(const SwitchGate& gate);
  // Takes over a session's packet that must wait for the switch, and gives whether it has.
  bool defers(const Transit& transit, Sessions::Ref ref) {
    return !by_flow_.empty() && park(transit, ref);
  }

  // switch_executor_slots.cpp: what the controller asks. Flows are as they arrive, either way.
  // Gives the session's forward flow if it could have a slot.
  std::optional<Flow> would_take(const Flow& flow) {
    const std::optional<Tenant> tenant = tenant_for(flow);
    return tenant ? std::optional(tenant->forward) : std::nullopt;
  }
  void take_grant(const Flow& flow, uint16_t slot, uint32_t cookie, proto::FlowNews& news);
  void take_orders(const proto::FlowOrders& orders);
  void list_slots(proto::FlowNews& news) const;

 private:
  struct Direction {
    FlowEntry entry;
    FlowCounters counters;
    Neighbour neighbour;
    uint64_t mac;
    Tally counted{};
  };

  struct Parked {
    Packet packet;
    Handoff handoff;
  };

  // A session with a slot. It outlasts the session, until its last counts have come.
  struct Tenant {
    enum Phase : uint8_t {
      GRANTED,
      WRITTEN,  // packets from before its entries may still be on their way here
      RUNNING,
      RETIRED,
    };

    Flow forward;
    Sessions::Ref ref;  // the forward one, unless it has retired
    uint64_t steering_key;
    uint32_t idle_seconds;  // after which it retires, well before its session would end
    std::array<std::optional<Direction>, 2> directions{};
    std::array<uint32_t, 2> starts{};  // of its TCP connection
    uint32_t cookie = 0;
    uint16_t slot = 0;
    Phase phase = GRANTED;
    bool is_tracked = false;  // while the gate is open, the switch alone has TCP's numbers

    uint32_t ticket = 0;                    // the latest
    std::optional<uint32_t> opened_with{};  // while the gate may be open
    bool is_known_open = false;
    bool is_due = false;                // it is in `due_`
    uint8_t awaited = FLOW_ORDER_NONE;  // the order that the switch has yet to answer
    uint32_t ordered_in = 0;            // a second
    uint32_t ticket_at_order = 0;
    uint8_t unanswered = 0;
    bool may_still_run = false;  // it has given up on an answer

    std::vector<Parked> parked{};
    AckPause pause{};

    // In this second, and for how many the switch has held more than it finished.
    uint64_t held = 0;
    uint64_t finished = 0;
    uint8_t useless_seconds = 0;
    uint32_t counted_in = 0;  // a second

    [[nodiscard]] bool has_stopped() const {
      return phase == RETIRED && !opened_with && !pause.is_on();
    }
  };

  [[nodiscard]] Tenant* find(uint32_t cookie);
  [[nodiscard]] Tenant* find(const Flow& forward) const;
  [[nodiscard]] const Tenant* active_tenant(Sessions::Ref ref) const;
  void retire(Tenant& tenant);
  void make_due(Tenant& tenant);
  void send_order(Tenant& tenant);
  void end_order(Tenant& tenant);
  void note_closed(Tenant& tenant, const SwitchGate* gate);
  bool park(const Transit& transit, Sessions::Ref ref);
  void release_parked(Tenant& tenant);
  void follow_neighbours();
  void review(Tenant& tenant);

  std::optional<Tenant> tenant_for(const Flow& flow);
  std::optional<Direction> direction_for(Sessions::Ref ref);
  void write_entry(const Tenant& tenant, unsigned direction, const Direction& own,
                   proto::FlowNews& news) const;
  void count(Tenant& tenant, unsigned direction, Tally total);
  void forget(Tenant& tenant);

  WorkerState& state_;
  PlanChange& change_;
  const Tracer& tracer_;
  PacketPath& path_;
  std::unordered_map<uint32_t, Tenant> tenants_;  // by cookie
  std::unordered_map<Flow, Tenant*, FlowHash> by_flow_{0, FlowHash{random_number()}};
  // Sessions that an entry was of no use to, and the second until which they get none.
  std::unordered_map<Flow, uint32_t, FlowHash> barred_{0, FlowHash{random_number()}};
  std::deque<uint32_t> due_;  // the cookies that may need an order
  size_t awaited_ = 0;
  size_t parked_ = 0;
  uint64_t neighbour_changes_ = 0;
  uint64_t next_repeat_ = 0;
};

}  // namespace p4chain
