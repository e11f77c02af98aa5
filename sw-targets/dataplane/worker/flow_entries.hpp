// The flow entries that one core has given to the FPGA's elements, and its orders to them.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "base/random.hpp"
#include "io/element_orders.hpp"
#include "worker/flow_counters.hpp"

namespace p4chain {

struct ElementEntry {
  elements::FlowName name;
  FlowCounters counters;
  bool is_session;
  uint32_t second;  // when it was handed over
};

class FlowEntries {
 public:
  explicit FlowEntries(Output& output) : orders_(output) {}

  // Whether an order for it would be in time and have room.
  [[nodiscard]] bool wants(const elements::FlowName& name, uint32_t second) const;
  void install(ElementEntry flow, elements::Action action, std::span<const elements::Meter> meters);
  // Whether the elements have an entry for either of these flows.
  [[nodiscard]] bool holds(const std::array<Flow, 2>& flows) const;
  // Tells them the windows of a TCP session that they hold, or are about to.
  void track(const std::array<Flow, 2>& flows, const TcpSenders& senders);
  void debit(uint64_t meter, uint32_t length);
  // Takes back the flows that arrive like this, or only those of no session.
  void withdraw(const Flow& flow, bool spares_sessions = false);
  void withdraw_all();
  void load(const Tunnel& tunnel, const Topology& topology) {
    tunnel.program(orders_, topology.ports[tunnel.path.port].vlan, topology.is_live);
    orders_.send();
  }
  void load_automaton(uint16_t name, std::string_view rows);
  // Sends the orders so far.
  void send() { orders_.send(); }

  void forget_before(uint32_t second);
  [[nodiscard]] const ElementEntry* find(uint64_t cookie) const;

 private:
  ElementOrders orders_;
  // By cookie. The cookies of an earlier process must not pass for ours.
  std::deque<ElementEntry> flows_;
  uint64_t first_cookie_ = random_number();
  std::unordered_multimap<Flow, uint64_t, FlowHash> in_force_{0, FlowHash{random_number()}};
};

elements::Endpoint endpoint_for_elements(const Address& address, uint16_t port);
elements::Flow flow_for_elements(const Flow& flow);

}  // namespace p4chain
