#include "worker/flow_entries.hpp"

#include <algorithm>

namespace p4chain {
namespace {

constexpr size_t MOST_FLOW_ENTRIES = size_t{1} << 16U;
// By then the elements have sent their last report.
constexpr uint32_t KEPT_SECONDS = elements::FLOW_SECONDS + 3;

Flow arrival_of(const elements::Flow& flow, uint8_t port) {
  return {.src = {.high = flow.src.address.high, .low = flow.src.address.low},
          .dst = {.high = flow.dst.address.high, .low = flow.dst.address.low},
          .src_port = flow.src.port,
          .dst_port = flow.dst.port,
          .family = flow.family,
          .protocol = flow.protocol,
          .port = port};
}

bool is_same_name(const elements::FlowName& one, const elements::FlowName& other) {
  return std::tie(one.ether_dst, one.class_id, one.vlan, one.inner_vlan, one.parts) ==
         std::tie(other.ether_dst, other.class_id, other.vlan, other.inner_vlan, other.parts);
}

}  // namespace

elements::Endpoint endpoint_for_elements(const Address& address, uint16_t port) {
  return {.address = address_for_elements(address), .port = port};
}

elements::Flow flow_for_elements(const Flow& flow) {
  return {.src = endpoint_for_elements(flow.src, flow.src_port),
          .dst = endpoint_for_elements(flow.dst, flow.dst_port),
          .family = flow.family,
          .protocol = flow.protocol};
}

bool FlowEntries::wants(const elements::FlowName& name, uint32_t second) const {
  const auto [first, end] = in_force_.equal_range(arrival_of(name.flow, name.port));
  return flows_.size() < MOST_FLOW_ENTRIES && std::none_of(
                                                  first, end,
                                                  [&](const auto& item) {
                                                    const ElementEntry& flow = *find(item.second);
                                                    return flow.second == second &&
                                                           is_same_name(flow.name, name);
                                                  });
}

// What is staged and what uses it share a frame, so that no other core's orders come between.
void FlowEntries::install(ElementEntry flow, elements::Action action,
                          std::span<const elements::Meter> meters) {
  const Flow arrival = arrival_of(flow.name.flow, flow.name.port);
  for (auto [item, end] = in_force_.equal_range(arrival); item != end;) {
    item = is_same_name(find(item->second)->name, flow.name) ? in_force_.erase(item) : ++item;
  }
  action.cookie = first_cookie_ + flows_.size();
  action.core_mac = orders_.core_mac();
  action.meters = static_cast<uint8_t>(meters.size());
  orders_.add(elements::FLOW_CACHE, elements::STAGE_NAME, 0, flow.name);
  for (uint32_t position = 0; position < meters.size(); ++position) {
    orders_.add(elements::FLOW_CACHE, elements::STAGE_METER, position, meters[position]);
  }
  orders_.add(elements::FLOW_CACHE, elements::INSTALL, 0, action);
  in_force_.emplace(arrival, action.cookie);
  flows_.push_back(std::move(flow));
}

bool FlowEntries::holds(const std::array<Flow, 2>& flows) const {
  return std::ranges::any_of(flows, [this](const Flow& flow) {
    return in_force_.contains(arrival_of(flow_for_elements(flow), flow.port));
  });
}

void FlowEntries::track(const std::array<Flow, 2>& flows, const TcpSenders& senders) {
  for (const unsigned direction : {FORWARD, REPLY}) {
    orders_.add(elements::FLOW_CACHE, elements::TRACK, direction,
                elements::TrackedFlow{.flow = flow_for_elements(flows[direction]),
                                      .port = flows[direction].port,
                                      .is_new = !holds(flows),
                                      .sender = senders[direction]});
  }
}

void FlowEntries::debit(uint64_t meter, uint32_t length) {
  orders_.add(elements::FLOW_CACHE, elements::DEBIT, 0, meter, static_cast<uint16_t>(length));
  orders_.send_if_full();
}

void FlowEntries::withdraw(const Flow& flow, bool spares_sessions) {
  if (in_force_.empty()) {
    return;
  }
  for (auto [item, end] = in_force_.equal_range(arrival_of(flow_for_elements(flow), flow.port));
       item != end;) {
    const ElementEntry& entry = *find(item->second);
    if (spares_sessions && entry.is_session) {
      ++item;
      continue;
    }
    orders_.add(elements::FLOW_CACHE, elements::WITHDRAW, 0, entry.name);
    orders_.send();
    item = in_force_.erase(item);
  }
}

void FlowEntries::withdraw_all() {
  for (const auto& [arrival, cookie] : in_force_) {
    orders_.add(elements::FLOW_CACHE, elements::WITHDRAW, 0, find(cookie)->name);
    orders_.send_if_full();
  }
  orders_.send();
  in_force_.clear();
}

void FlowEntries::load_automaton(uint16_t name, std::string_view rows) {
  struct AutomatonRow {
    uint8_t bytes[64];  // NOLINT(modernize-avoid-c-arrays): as the elements' records are

    void fields(elements::Writer& writer) { writer(bytes); }
  };
  const auto count = static_cast<uint32_t>(rows.size() / sizeof(AutomatonRow));
  orders_.add(elements::MATCHER, elements::MATCHER_BEGIN, 0);
  for (uint32_t index = 0; index < count; ++index) {
    orders_.add(elements::MATCHER, elements::MATCHER_ROW, index,
                load_state<AutomatonRow>(reinterpret_cast<const uint8_t*>(rows.data()) +
                                         (index * sizeof(AutomatonRow))));
    orders_.send_if_full();
  }
  orders_.add(elements::MATCHER, elements::MATCHER_COMMIT, count, name);
  orders_.send();
}

void FlowEntries::forget_before(uint32_t second) {
  for (; !flows_.empty() && flows_.front().second + KEPT_SECONDS < second; ++first_cookie_) {
    const elements::FlowName& name = flows_.front().name;
    const auto [first, end] = in_force_.equal_range(arrival_of(name.flow, name.port));
    const auto is_it = [&](const auto& item) { return item.second == first_cookie_; };
    if (const auto found = std::find_if(first, end, is_it); found != end) {
      in_force_.erase(found);
    }
    flows_.pop_front();
  }
}

const ElementEntry* FlowEntries::find(uint64_t cookie) const {
  return cookie - first_cookie_ < flows_.size() ? &flows_[cookie - first_cookie_] : nullptr;
}

}  // namespace p4chain
