// The gates: when a session's packets pass the switch, and when they come here.
#include "worker/switch_executor.hpp"

#include <map>

namespace p4chain {
namespace {

constexpr uint8_t MOST_UNANSWERED = 2;
constexpr uint8_t MOST_USELESS_SECONDS = 4;
constexpr uint32_t BARRED_SECONDS = 30;
// The controller brings counts more often than this.
constexpr uint32_t COUNT_SECONDS = 2;

void loosen(Sessions& sessions, Sessions::Ref ref) {
  TcpConnection connection = sessions.connection(ref);
  connection.loosen();
  sessions.set_numbers(ref, connection);
}

}  // namespace

SwitchExecutor::~SwitchExecutor() {
  for (const auto& [cookie, tenant] : tenants_) {
    for (const Parked& own : tenant.parked) {
      Buffers::release(own.packet);
    }
  }
}

SwitchExecutor::Tenant* SwitchExecutor::find(uint32_t cookie) {
  const auto found = tenants_.find(cookie);
  return found == tenants_.end() ? nullptr : &found->second;
}

SwitchExecutor::Tenant* SwitchExecutor::find(const Flow& forward) const {
  const auto found = by_flow_.find(forward);
  return found == by_flow_.end() ? nullptr : found->second;
}

const SwitchExecutor::Tenant* SwitchExecutor::active_tenant(Sessions::Ref ref) const {
  const Tenant* tenant = by_flow_.empty() ? nullptr : find(state_.sessions->flow(ref & ~REPLY));
  return tenant != nullptr && tenant->phase != Tenant::RETIRED ? tenant : nullptr;
}

void SwitchExecutor::retire(Tenant& tenant) {
  if (std::exchange(tenant.phase, Tenant::RETIRED) != Tenant::RETIRED) {
    make_due(tenant);
  }
}

void SwitchExecutor::remove(Sessions& sessions, Sessions::Ref ref) {
  Tenant* tenant = find(sessions.flow(ref & ~REPLY));
  if (tenant == nullptr) {
    return;
  }
  retire(*tenant);
  // The controller recalls a session before it moves. If it could not, the numbers are lost.
  const bool moves = state_.bucket_map.keepers[tenant->forward.bucket] != state_.core ||
                     tenant->steering_key != state_.plan->steering_key;
  if (moves && tenant->opened_with && std::exchange(tenant->is_tracked, false)) {
    loosen(sessions, ref);
  }
}

void SwitchExecutor::invalidate() {
  for (auto& [cookie, tenant] : tenants_) {
    retire(tenant);
  }
}

std::optional<FlowPlace> SwitchExecutor::place_of(Sessions::Ref ref) const {
  const Tenant* tenant = active_tenant(ref);
  return tenant != nullptr && tenant->phase == Tenant::RUNNING ? std::optional(FlowPlace::p4_switch)
                                                               : std::nullopt;
}

size_t SwitchExecutor::sessions() const {
  return static_cast<size_t>(std::ranges::count_if(
      tenants_, [](const auto& item) { return item.second.phase != Tenant::RETIRED; }));
}

void SwitchExecutor::will_handle(const Transit& /*transit*/, Sessions::Ref ref) {
  if (active_tenant(ref) == nullptr) {
    SessionRecord& record = state_.record(ref);
    record.cached_in &= static_cast<uint8_t>(~(bit_of(FORWARD) | bit_of(REPLY)));
    record.repeats = {};  // so that the others are soon offered it
  }
}

void SwitchExecutor::make_due(Tenant& tenant) {
  if (!std::exchange(tenant.is_due, true)) {
    due_.push_back(tenant.cookie);
  }
}

void SwitchExecutor::has_sent() {
  if (tenants_.empty()) [[likely]] {
    return;
  }
  if (state_.link.neighbour_changes() != neighbour_changes_) {
    follow_neighbours();
  }
  for (; !due_.empty() && awaited_ < SwitchGate::MOST_AWAITED; due_.pop_front()) {
    if (Tenant* tenant = find(due_.front())) {
      tenant->is_due = false;
      send_order(*tenant);
    }
  }
}

// One at a time, so each answer makes it due again.
void SwitchExecutor::send_order(Tenant& tenant) {
  if (tenant.awaited != FLOW_ORDER_NONE) {
    return;
  }
  SwitchGate gate{.cell = static_cast<uint16_t>(2 * tenant.slot),
                  .cookie = tenant.cookie,
                  .ticket = tenant.ticket};
  if (tenant.opened_with) {
    const bool must_close =
        tenant.phase == Tenant::RETIRED || !tenant.parked.empty() || tenant.unanswered != 0;
    gate.order = must_close ? FLOW_ORDER_HOLD : FLOW_ORDER_NONE;
  } else if (tenant.phase == Tenant::WRITTEN) {
    gate.order = FLOW_ORDER_HOLD;
  } else if (tenant.pause.is_on()) {
    gate.order = FLOW_ORDER_READ;
  } else if (tenant.phase == Tenant::RUNNING) {
    gate.order = FLOW_ORDER_OPEN;
    tenant.opened_with = tenant.ticket;
    const TcpSenders senders =
        tenant.is_tracked ? state_.sessions->connection(tenant.ref).senders : TcpSenders{};
    std::ranges::transform(senders, gate.senders.begin(), [](const TcpSender& own) {
      return SwitchGate::Sender{
          .end = own.end, .ack = own.ack, .edge = own.edge, .widest_window = own.widest_window};
    });
  }
  if (gate.order != FLOW_ORDER_NONE) {
    tenant.awaited = gate.order;
    tenant.ordered_in = state_.second;
    tenant.ticket_at_order = tenant.ticket;
    ++awaited_;
    state_.output.order_switch(tenant.forward.bucket, gate.written());
  }
}

void SwitchExecutor::end_order(Tenant& tenant) {
  awaited_ -= std::exchange(tenant.awaited, FLOW_ORDER_NONE) != FLOW_ORDER_NONE ? 1 : 0;
}

void SwitchExecutor::take_gate(const SwitchGate& gate) {
  Tenant* found = find(gate.cookie);
  if (found == nullptr) {
    return;
  }
  Tenant& tenant = *found;
  tenant.ticket = gate.ticket;
  const bool is_answer = gate.order != FLOW_ORDER_NONE;
  tenant.held += static_cast<uint64_t>(!is_answer);
  tenant.may_still_run &= gate.order != FLOW_ORDER_HOLD;
  const bool ends_all = gate.order == FLOW_ORDER_HOLD && tenant.phase == Tenant::RETIRED;
  if (ends_all || (is_answer && gate.order == tenant.awaited)) {
    end_order(tenant);
    tenant.unanswered = 0;
  }
  if (gate.order == FLOW_ORDER_HOLD && tenant.phase == Tenant::WRITTEN) {
    tenant.phase = Tenant::RUNNING;
  }
  if (tenant.opened_with) {
    const bool has_opened = gate.is_loaded && gate.opened == *tenant.opened_with;
    // A switch that has restarted may have come to the same ticket again.
    if (gate.ticket != *tenant.opened_with || (tenant.is_known_open && !has_opened)) {
      note_closed(tenant, has_opened ? &gate : nullptr);
      if (tenant.phase == Tenant::RUNNING) {
        tenant.pause.note_opening(has_opened, state_.now);
      }
    } else {
      tenant.is_known_open = has_opened;
    }
  } else if (tenant.pause.is_on()) {
    const bool is_quiet = gate.order == FLOW_ORDER_READ && gate.ticket == tenant.ticket_at_order;
    if (tenant.pause.follow(is_quiet, state_.now) || tenant.phase == Tenant::RETIRED) {
      release_parked(tenant);
    }
  }
  make_due(tenant);
}

// `gate` has the numbers with which it closed, if it has been open and still knows them.
void SwitchExecutor::note_closed(Tenant& tenant, const SwitchGate* gate) {
  const Sessions::Ref ref = tenant.is_tracked ? change_.find(tenant.forward) : Sessions::NONE;
  if (ref != Sessions::NONE && gate != nullptr) {
    TcpSenders senders = state_.sessions->connection(ref).senders;
    for (const unsigned direction : {FORWARD, REPLY}) {
      TcpSender& sender = senders[direction];
      const SwitchGate::Sender& seen = gate->senders[direction];
      std::tie(sender.start, sender.end, sender.ack, sender.edge, sender.widest_window) =
          std::tie(tenant.starts[direction], seen.end, seen.ack, seen.edge, seen.widest_window);
      state_.sessions->catch_up(ref + direction, sender);
    }
  } else if (ref != Sessions::NONE && tenant.is_known_open) {
    loosen(*state_.sessions, ref);
    retire(tenant);
  }
  tenant.opened_with.reset();
  tenant.is_known_open = false;
  release_parked(tenant);
}

// While the gate is open, this is a packet that has missed its entry, such as a fragment.
bool SwitchExecutor::park(const Transit& transit, Sessions::Ref ref) {
  const Flow& flow = transit.headers.flow;
  Tenant* tenant = flow.protocol == TCP ? find(state_.sessions->flow(ref & ~REPLY)) : nullptr;
  if (tenant == nullptr || !tenant->is_tracked) {
    return false;
  }
  if (!tenant->opened_with && !tenant->pause.holds(ref % 2, transit.packet.size)) {
    return false;
  }
  const Handoff plain{
      .port = flow.port, .bucket = flow.bucket, .own_fields = transit.headers.own_fields};
  tenant->parked.push_back(
      {.packet = transit.packet, .handoff = transit.handoff != nullptr ? *transit.handoff : plain});
  make_due(*tenant);
  if (++parked_ >= AckPause::MOST_PARKED) {
    if (tenant->opened_with) {
      tenant->is_tracked = false;
      loosen(*state_.sessions, ref);
      retire(*tenant);
    }
    release_parked(*tenant);
  }
  return true;
}

void SwitchExecutor::release_parked(Tenant& tenant) {
  tenant.pause.end();
  parked_ -= tenant.parked.size();
  for (const Parked& own : std::exchange(tenant.parked, {})) {
    path_.redirect({.packet = own.packet}, own.handoff);
  }
}

// Asking for a neighbour's address also has it confirmed, as a packet would.
void SwitchExecutor::follow_neighbours() {
  neighbour_changes_ = state_.link.neighbour_changes();
  std::map<Neighbour, std::optional<uint64_t>> macs;
  for (auto& [cookie, tenant] : tenants_) {
    for (const std::optional<Direction>& own : tenant.directions) {
      if (own && own->mac != 0 && tenant.phase != Tenant::RETIRED) {
        const auto [found, is_new] = macs.try_emplace(own->neighbour);
        if (is_new) {
          found->second = state_.link.mac_of(own->neighbour, state_.now);
        }
        if (found->second != own->mac) {
          retire(tenant);
        }
      }
    }
  }
}

void SwitchExecutor::advance() {
  follow_neighbours();
  for (auto& [cookie, tenant] : tenants_) {
    review(tenant);
  }
  std::erase_if(barred_, [this](const auto& item) { return item.second <= state_.second; });
}

// There may be no controller to delete the entries, so a lost frame must not leave them running.
void SwitchExecutor::tick() {
  if (tenants_.empty() || state_.now < next_repeat_) {
    return;
  }
  next_repeat_ = state_.now + SwitchGate::REPEAT_TIME;
  size_t repeated = 0;
  for (auto& [cookie, tenant] : tenants_) {
    if (tenant.pause.is_overdue(state_.now)) {
      release_parked(tenant);
    }
    const bool is_closing =
        tenant.phase == Tenant::RETIRED && tenant.opened_with && tenant.awaited != FLOW_ORDER_NONE;
    if ((is_closing || tenant.may_still_run) && repeated++ < SwitchGate::MOST_AWAITED) {
      const SwitchGate gate{.order = FLOW_ORDER_HOLD,
                            .cell = static_cast<uint16_t>(2 * tenant.slot),
                            .cookie = cookie};
      state_.output.order_switch(tenant.forward.bucket, gate.written());
    }
  }
}

void SwitchExecutor::review(Tenant& tenant) {
  if (tenant.awaited != FLOW_ORDER_NONE && tenant.ordered_in + 1 < state_.second) {
    end_order(tenant);
    make_due(tenant);
    if (++tenant.unanswered >= MOST_UNANSWERED) {
      retire(tenant);
      tenant.may_still_run = tenant.is_known_open = tenant.opened_with.has_value();
      note_closed(tenant, nullptr);
    }
  }
  if (tenant.phase == Tenant::RETIRED) {
    return;
  }
  const bool is_useless = std::exchange(tenant.held, 0) > std::exchange(tenant.finished, 0);
  tenant.useless_seconds = is_useless ? tenant.useless_seconds + 1 : 0;
  if (tenant.useless_seconds == MOST_USELESS_SECONDS) {
    barred_[tenant.forward] = state_.second + BARRED_SECONDS;
    retire(tenant);
  }
  // Without a controller a session only seems idle, and it goes on here.
  if (SessionRecord& record = state_.record(tenant.ref);
      record.last_seen + tenant.idle_seconds <= state_.second) {
    if (state_.link.topology().is_live && tenant.counted_in + COUNT_SECONDS < state_.second) {
      record.last_seen = state_.second;
    }
    retire(tenant);
  }
}

}  // namespace p4chain
