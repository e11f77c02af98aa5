// The slots: which sessions can have one, their entries, and their counts.
#include "p4chain/proto/switch_cache.pb.h"
#include "packet/checksum.hpp"
#include "packet/messages.hpp"
#include "worker/switch_executor.hpp"

namespace p4chain {
namespace {

// Counts come about once a second, so a session cannot be known to be idle in less than the first.
constexpr uint32_t LEAST_IDLE_SECONDS = 3;
constexpr uint32_t MOST_IDLE_SECONDS = 5;

void write_ends(const Ends& ends, uint8_t family, proto::Endpoint& src, proto::Endpoint& dst) {
  write_address(*src.mutable_address(), family, ends.src);
  write_address(*dst.mutable_address(), family, ends.dst);
  src.set_port(ends.src_port);
  dst.set_port(ends.dst_port);
}

}  // namespace

std::optional<SwitchExecutor::Direction> SwitchExecutor::direction_for(Sessions::Ref ref) {
  FlowEntry entry;
  compose(state_, ref, entry);
  if (!entry.is_plain() || entry.arriving.vlans != 0 || !state_.record(ref).is_settled(ref % 2) ||
      tracer_.may_watch(ref)) {
    return std::nullopt;
  }
  const Port& port = state_.link.topology().ports[entry.egress];
  const auto neighbour = state_.link.neighbour_for(entry.arriving, entry.egress, entry.leaving);
  if (!neighbour || !port.is_up) {
    return std::nullopt;
  }
  const auto mac = port.routed() ? state_.link.mac_of(*neighbour, state_.now) : uint64_t{0};
  if (!mac) {
    return std::nullopt;
  }
  FlowCounters counters(state_, ref, entry);
  return Direction{.entry = std::move(entry),
                   .counters = std::move(counters),
                   .neighbour = *neighbour,
                   .mac = *mac};
}

std::optional<SwitchExecutor::Tenant> SwitchExecutor::tenant_for(const Flow& flow) {
  const Sessions::Ref ref = change_.find(flow);
  if (ref == Sessions::NONE || (flow.protocol != TCP && flow.protocol != UDP)) {
    return std::nullopt;
  }
  const Session session = state_.sessions->session(ref);
  const auto timeout =
      static_cast<uint32_t>(state_.sessions->expiry_of(session) - session.last_seen - 1);
  // The controller clears a stopped one away before it grants any.
  const Tenant* earlier = find(session.flows[FORWARD]);
  if ((earlier != nullptr && !earlier->has_stopped()) || barred_.contains(session.flows[FORWARD]) ||
      timeout <= LEAST_IDLE_SECONDS) {
    return std::nullopt;
  }
  Tenant tenant{.forward = session.flows[FORWARD],
                .ref = ref & ~REPLY,
                .steering_key = state_.plan->steering_key,
                .idle_seconds = std::min(timeout - 1, MOST_IDLE_SECONDS),
                .directions = {direction_for(ref & ~REPLY), direction_for(ref | REPLY)},
                .is_tracked = flow.protocol == TCP,
                .counted_in = state_.second};
  if (!tenant.is_tracked) {
    return tenant.directions[ref % 2] ? std::optional(std::move(tenant)) : std::nullopt;
  }
  // Each segment is judged by the numbers of both directions.
  state_.sessions->collect(ref);
  const TcpSenders senders = state_.sessions->connection(ref).senders;
  if (session.is_sheddable() || !tenant.directions[FORWARD] || !tenant.directions[REPLY] ||
      !std::ranges::all_of(senders, &TcpSender::has_acked)) {
    return std::nullopt;
  }
  tenant.starts = {senders[FORWARD].start, senders[REPLY].start};
  return tenant;
}

void SwitchExecutor::take_grant(const Flow& flow, uint16_t slot, uint32_t cookie,
                                proto::FlowNews& news) {
  std::optional<Tenant> made = tenants_.contains(cookie) ? std::nullopt : tenant_for(flow);
  if (!made || by_flow_.contains(made->forward)) {
    return;
  }
  state_.sessions->uncache(made->ref);
  Tenant& tenant = tenants_.emplace(cookie, std::move(*made)).first->second;
  tenant.slot = slot;
  tenant.cookie = cookie;
  by_flow_.emplace(tenant.forward, &tenant);
  for (const unsigned direction : {FORWARD, REPLY}) {
    if (const std::optional<Direction>& own = tenant.directions[direction]) {
      state_.record(tenant.ref).cached_in |= bit_of(direction);
      write_entry(tenant, direction, *own, news);
    }
  }
}

void SwitchExecutor::write_entry(const Tenant& tenant, unsigned direction, const Direction& own,
                                 proto::FlowNews& news) const {
  const Flow& arriving = own.entry.arriving;
  const Ends& leaving = own.entry.leaving;
  const Port& port = state_.link.topology().ports[own.entry.egress];
  proto::FlowNews::Entry& entry = *news.add_entries();
  entry.set_cell((2 * tenant.slot) + direction);
  entry.set_cookie(tenant.cookie);
  entry.set_port(arriving.port);
  entry.set_protocol(arriving.protocol);
  write_ends(arriving.ends(), arriving.family, *entry.mutable_src(), *entry.mutable_dst());
  write_ends(leaving, arriving.family, *entry.mutable_leaving_src(), *entry.mutable_leaving_dst());
  auto& parameters = *entry.mutable_parameters();
  const uint64_t by_addresses = gain(word_sum(arriving.src) + word_sum(arriving.dst),
                                     word_sum(leaving.src) + word_sum(leaving.dst));
  const uint64_t by_ports =
      gain(arriving.src_port + arriving.dst_port, leaving.src_port + leaving.dst_port);
  const bool rewrites = leaving != arriving.ends();
  parameters["address_gain"] = rewrites ? fold(by_addresses) : 0;
  parameters["transport_gain"] = rewrites ? fold(by_addresses + by_ports) : 0;
  parameters["tracking"] = TRACKING_NONE;
  parameters["scale"] = 0;
  if (tenant.is_tracked) {
    const TcpSender sender = state_.sessions->connection(tenant.ref).senders[direction];
    parameters["tracking"] = sender.is_loose ? TRACKING_LOOSE : TRACKING_STRICT;
    parameters["scale"] = sender.scale;
  }
  parameters["generation"] = state_.plan->generation;
  parameters["to"] = own.entry.egress;
  parameters["vlan"] = port.vlan;
  parameters["mtu"] = std::min<uint32_t>(port.mtu, UINT16_MAX);
  parameters["routed"] = port.routed() ? 1 : 0;
  parameters["src_mac"] = port.mac;
  parameters["dst_mac"] = own.mac;
}

void SwitchExecutor::take_orders(const proto::FlowOrders& orders) {
  for (const uint32_t cookie : orders.written()) {
    if (Tenant* tenant = find(cookie); tenant != nullptr && tenant->phase == Tenant::GRANTED) {
      tenant->phase = Tenant::WRITTEN;
      make_due(*tenant);
    }
  }
  for (const uint32_t cookie : orders.recalled()) {
    if (Tenant* tenant = find(cookie)) {
      retire(*tenant);
    }
  }
  for (const proto::FlowOrders::Counts& counts : orders.counts()) {
    Tenant* tenant = find(counts.cookie());
    for (int way = 0; tenant != nullptr && way < std::min(counts.totals_size(), 2); ++way) {
      const proto::Tally& total = counts.totals(way);
      count(*tenant, way, {.packets = total.packets(), .bytes = total.bytes()});
    }
    // One whose gate may be open still has TCP's numbers to get. It is told again.
    if (tenant != nullptr && counts.is_final() && tenant->has_stopped()) {
      forget(*tenant);
    }
  }
}

void SwitchExecutor::count(Tenant& tenant, unsigned direction, Tally total) {
  std::optional<Direction>& own = tenant.directions[direction];
  tenant.counted_in = state_.second;
  // A switch that has restarted counts from 0.
  if (!own || total.packets <= own->counted.packets || total.bytes < own->counted.bytes) {
    return;
  }
  const Tally before = std::exchange(own->counted, total);
  Tally more{.packets = total.packets - before.packets, .bytes = total.bytes - before.bytes};
  if (state_.link.topology().ports[own->entry.arriving.port].vlan != 0) {
    more.bytes -= VLAN_SIZE * more.packets;
  }
  tenant.finished += more.packets;
  own->counters.add(state_, change_,
                    {.place = FlowPlace::p4_switch, .time = state_.now, .passed = more});
}

void SwitchExecutor::forget(Tenant& tenant) {
  end_order(tenant);
  by_flow_.erase(tenant.forward);
  tenants_.erase(tenants_.find(tenant.cookie));
}

void SwitchExecutor::list_slots(proto::FlowNews& news) const {
  using Slot = proto::FlowNews::Slot;
  for (const auto& [cookie, tenant] : tenants_) {
    Slot& slot = *news.add_slots();
    slot.set_slot(tenant.slot);
    slot.set_cookie(cookie);
    slot.set_bucket(tenant.forward.bucket);
    if (tenant.phase == Tenant::RETIRED) {
      slot.set_state(tenant.has_stopped() ? Slot::STOPPED : Slot::STOPPING);
    } else {
      slot.set_state(tenant.phase == Tenant::GRANTED ? Slot::GRANTED : Slot::RUNNING);
    }
  }
}

}  // namespace p4chain
