#include "worker/switch_routing_gates.hpp"

namespace p4chain {
namespace {

// Traffic that the workers cannot carry leaves no gap. It then loses one queue more, and not
// a share of its packets for ever.
constexpr int32_t MOST_LOST = 64;
constexpr uint64_t IDLE_TIME = 2 * SECOND;
// After that a gate is taken as new, so its pauses begin again.
constexpr uint64_t LONGEST_KNOWN = 30 * SECOND;

uint64_t hash_in_tag(const Packet& packet) {
  return load<4>(packet.data + TAG_SESSION_HASH_OFFSET);
}

}  // namespace

RoutingGates::~RoutingGates() {
  for (const auto& [name, gate] : gates_) {
    std::ranges::for_each(gate.parked, Buffers::release);
  }
}

void RoutingGates::take(const SwitchGate& told, const Packet& packet) {
  const uint64_t position = state_.link.topology().is_live ? packet.position : 0;
  const uint64_t name = position << 16U | told.cell;
  const bool is_held = told.order == FLOW_ORDER_NONE;
  if (is_held) {
    gates_.try_emplace(name, Gate{.position = position,
                                  .bucket = tagged_bucket(packet.data),
                                  .cell = told.cell,
                                  .ticket = told.ticket - 1,
                                  .known_since = state_.now});
  }
  if (packet.size == 0) {
    Buffers::release(packet);
  }
  const auto found = gates_.find(name);
  if (found == gates_.end() || told.order == FLOW_ORDER_STOP) {
    return;
  }
  Gate& gate = found->second;
  gate.lost += static_cast<int16_t>(told.ticket - gate.ticket) - (is_held ? 1 : 0);
  gate.ticket = told.ticket;
  gate.heard_at = state_.now;
  gate.has_held |= is_held;
  if (!is_held) {
    end_order(gate);
  }
  if (told.opened == told.ticket) {
    end_pause(gate);
    gates_.erase(found);
    return;
  }
  if (gate.pause.is_on()) {
    const bool is_quiet = told.order == FLOW_ORDER_READ && told.ticket == gate.ticket_at_order;
    if (gate.pause.follow(is_quiet, state_.now)) {
      end_pause(gate);
    }
  } else if (told.order == FLOW_ORDER_OPEN) {
    gate.pause.note_opening(false, state_.now);
  }
  if (packet.size != 0 && gate.is_forced) {
    state_.output.drop(packet, Drop::queue_full);  // later ones may have passed the switch
  } else if (packet.size != 0) {
    forward_or_park(gate, packet);
  }
  if (gate.lost >= MOST_LOST) {
    force(gate);
  } else if (!std::exchange(gate.is_due, true)) {
    due_.push_back(name);
  }
}

void RoutingGates::forward_or_park(Gate& gate, const Packet& packet) {
  Headers headers;
  const Flow& flow = headers.flow;
  if (parse_frame(packet.data + TAG_SIZE, packet.size - TAG_SIZE, headers) != Drop::none ||
      flow.protocol != TCP ||
      !gate.pause.holds(
          std::tie(flow.src, flow.src_port) < std::tie(flow.dst, flow.dst_port) ? 0 : 1,
          packet.size)) {
    forward_(packet);
    return;
  }
  gate.parked.push_back(packet);
  paused_[hash_in_tag(packet)] = &gate;
  if (++parked_ >= AckPause::MOST_PARKED) {
    end_pause(gate);
  }
}

void RoutingGates::end_pause(Gate& gate) {
  gate.pause.end();
  parked_ -= gate.parked.size();
  for (const Packet& packet : std::exchange(gate.parked, {})) {
    paused_.erase(hash_in_tag(packet));
    forward_(packet);
  }
}

void RoutingGates::end_pauses_of(std::span<const Packet> packets) {
  for (const Packet& packet : packets) {
    if (const auto found = paused_.find(hash_in_tag(packet)); found != paused_.end()) {
      end_pause(*found->second);
    }
  }
}

void RoutingGates::end_pauses() {
  for (auto& [name, gate] : gates_) {
    end_pause(gate);
  }
}

// One at a time for each gate, so each answer makes it due again.
void RoutingGates::send_orders() {
  for (; !due_.empty() && awaited_ < SwitchGate::MOST_AWAITED; due_.pop_front()) {
    const auto found = gates_.find(due_.front());
    if (found == gates_.end()) {
      continue;
    }
    Gate& gate = found->second;
    gate.is_due = false;
    if (!gate.ordered_at && (gate.pause.is_on() || std::exchange(gate.has_held, false))) {
      gate.ordered_at = state_.now;
      gate.ticket_at_order = gate.ticket;
      ++awaited_;
      send_order(gate, gate.pause.is_on() ? FLOW_ORDER_READ : FLOW_ORDER_OPEN);
    }
  }
}

void RoutingGates::send_order(const Gate& gate, uint8_t order) {
  const SwitchGate given{.order = order, .cell = gate.cell, .ticket = gate.ticket};
  state_.output.order_switch(gate.bucket, given.written(), gate.position);
}

void RoutingGates::force(Gate& gate) {
  end_pause(gate);
  gate.lost = 0;
  gate.is_forced = true;
  send_order(gate, FLOW_ORDER_FORCE);
}

void RoutingGates::end_order(Gate& gate) {
  awaited_ -= std::exchange(gate.ordered_at, std::nullopt) ? 1 : 0;
}

// After an order that is lost, the next packet brings on another.
void RoutingGates::tick() {
  const uint64_t now = state_.now;
  if (gates_.empty() || now < next_review_) {
    return;
  }
  next_review_ = now + SwitchGate::REPEAT_TIME;
  for (auto next = gates_.begin(); next != gates_.end();) {
    Gate& gate = next->second;
    const bool goes = now > gate.heard_at + IDLE_TIME ||
                      (now > gate.known_since + LONGEST_KNOWN && !gate.is_forced);
    if (goes || (gate.ordered_at && now > *gate.ordered_at + SwitchGate::REPEAT_TIME)) {
      end_order(gate);
    }
    if (goes || gate.pause.is_overdue(now)) {
      end_pause(gate);
    }
    if (gate.is_forced && !goes) {
      force(gate);
    }
    next = goes ? gates_.erase(next) : std::next(next);
  }
}

}  // namespace p4chain
