#include "worker/flow_hops.hpp"

#include <chrono>

namespace p4chain {
namespace {

// The kernel runs a frozen core's entries for no longer.
constexpr std::chrono::seconds LIFETIME(2);

}  // namespace

std::optional<uint32_t> FlowHops::acquire(const Neighbour& neighbour) {
  if (const auto found = current_.find(neighbour); found != current_.end()) {
    ++uses_.at(found->second).entries;
    return found->second;
  }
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
  const std::optional<uint32_t> number = table_.hops.take(FLOW_HOPS);
  if (number) {
    stamp(table_.view().hop(*number) = made);
    current_.emplace(neighbour, *number);
    uses_.emplace(*number, Use{.neighbour = neighbour, .entries = 1});
  }
  return number;
}

void FlowHops::release(uint32_t number) {
  if (const auto use = uses_.find(number); --use->second.entries == 0) {
    if (!has_ended(number)) {
      current_.erase(use->second.neighbour);
    }
    uses_.erase(use);
    table_.hops.give_back(number);
  }
}

void FlowHops::stamp(flow_hop& hop) const {
  const auto until = std::chrono::steady_clock::now().time_since_epoch() + LIFETIME;
  std::atomic_ref(hop.second) = state_.second;
  std::atomic_ref(hop.valid_until) = until / std::chrono::nanoseconds(1);
}

void FlowHops::end_all() {
  for (const auto& [neighbour, number] : std::exchange(current_, {})) {
    std::atomic_ref(table_.view().hop(number).valid_until) = 0;
  }
}

void FlowHops::renew() {
  neighbour_changes_ = state_.link.neighbour_changes();
  std::erase_if(current_, [this](const auto& item) {
    flow_hop& hop = table_.view().hop(item.second);
    const bool has_moved =
        hop.is_routed != 0 && state_.link.mac_of(item.first, state_.now) != load<6>(hop.macs);
    if (has_moved) {
      std::atomic_ref(hop.valid_until) = 0;
    } else {
      stamp(hop);
    }
    return has_moved;
  });
}

}  // namespace p4chain
