#include "worker/flow_hops.hpp"

#include <chrono>

namespace p4chain {
namespace {

// The kernel runs a frozen core's entries for no longer.
constexpr std::chrono::seconds LIFETIME(2);

bool lead_alike(const flow_hop& one, const flow_hop& other) {
  return one.mtu == other.mtu && std::ranges::equal(one.macs, other.macs);
}

}  // namespace

std::optional<flow_hop> FlowHops::make(const Neighbour& neighbour) const {
  flow_hop made{};
  made.egress = neighbour.port;
  if (neighbour.port != NO_PORT) {
    const Port& port = state_.link.topology().ports[neighbour.port];
    const auto mac = port.routed() ? state_.link.mac_of(neighbour, state_.now) : uint64_t{0};
    if (!mac || !port.is_up) {
      return std::nullopt;
    }
    made.mtu = static_cast<uint16_t>(std::min<uint32_t>(port.mtu, UINT16_MAX));
    made.is_routed = port.routed() ? 1 : 0;
    store<6>(made.macs, *mac);
    store<6>(made.macs + 6, port.mac);
  }
  return made;
}

std::optional<uint32_t> FlowHops::acquire(const Name& name) {
  if (const std::optional<uint32_t> number = find(name)) {
    ++uses_.at(*number).entries;
    return number;
  }
  const std::optional<flow_hop> made = make(name.neighbour);
  const std::optional<uint32_t> number = made ? table_.hops.take(state_.core) : std::nullopt;
  if (made && number) {
    stamp(table_.view().hop(*number) = *made);
    current_.emplace(name, *number);
    uses_.emplace(*number, Use{.name = name, .entries = 1});
  }
  return number;
}

void FlowHops::release(uint32_t number) {
  if (const auto use = uses_.find(number); --use->second.entries == 0) {
    if (!has_ended(number)) {
      current_.erase(use->second.name);
    }
    uses_.erase(use);
    table_.hops.give_back(state_.core, number);
  }
}

void FlowHops::stamp(flow_hop& hop) const {
  const auto until = std::chrono::steady_clock::now().time_since_epoch() + LIFETIME;
  std::atomic_ref(hop.second) = state_.second;
  std::atomic_ref(hop.valid_until) = until / std::chrono::nanoseconds(1);
}

template <typename IsOver>
void FlowHops::end_if(const IsOver& is_over) {
  std::erase_if(current_, [&](const auto& item) {
    flow_hop& hop = table_.view().hop(item.second);
    if (is_over(item.first, hop)) {
      std::atomic_ref(hop.valid_until) = 0;
    }
    return hop.valid_until == 0;
  });
}

void FlowHops::end_all() {
  end_if([](const Name& /*name*/, const flow_hop& /*hop*/) { return true; });
}

void FlowHops::end_those_on_cores() {
  end_if([](const Name& name, const flow_hop& /*hop*/) { return !name.is_kernels; });
}

void FlowHops::renew() {
  neighbour_changes_ = state_.link.neighbour_changes();
  end_if([this](const Name& name, const flow_hop& hop) {
    const std::optional<flow_hop> now = make(name.neighbour);
    return !now || !lead_alike(*now, hop);
  });
  for (const auto& [name, number] : current_) {
    stamp(table_.view().hop(number));
  }
}

}  // namespace p4chain
