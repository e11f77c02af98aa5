#include "worker/element_entries.hpp"

#include <algorithm>

namespace p4chain {
namespace {

// By then the elements have sent an entry's last report.
constexpr uint32_t KEPT_SECONDS = elements::FLOW_SECONDS + 3;

// Of two names for one flow.
bool is_same_name(const elements::FlowName& one, const elements::FlowName& other) {
  return std::tie(one.ether_dst, one.class_id, one.vlan, one.inner_vlan, one.generation,
                  one.parts) == std::tie(other.ether_dst, other.class_id, other.vlan,
                                         other.inner_vlan, other.generation, other.parts);
}

}  // namespace

uint64_t ElementEntries::add(ElementEntry entry) {
  for (auto [item, end] = held_.equal_range(entry.flow); item != end;) {
    item = is_same_name(find(item->second)->name, entry.name) ? release(item) : std::next(item);
  }
  const uint64_t cookie = first_cookie_ + entries_.size();
  held_.emplace(entry.flow, cookie);
  stateless_ += entry.is_session ? 0 : 1;
  entries_.push_back(std::move(entry));
  return cookie;
}

ElementEntries::Held::iterator ElementEntries::release(Held::iterator item) {
  stateless_ -= find(item->second)->is_session ? 0 : 1;
  return held_.erase(item);
}

bool ElementEntries::has_given(const Flow& flow, uint32_t since,
                               const elements::FlowName* name) const {
  const auto [first, end] = held_.equal_range(flow);
  return std::any_of(first, end, [&](const auto& item) {
    const ElementEntry& entry = *find(item.second);
    return item.second >= first_valid_ && entry.second >= since &&
           (name == nullptr || is_same_name(entry.name, *name));
  });
}

bool ElementEntries::has_run(const Flow& flow, uint32_t since) const {
  const auto [first, end] = held_.equal_range(flow);
  return std::any_of(first, end, [&](const auto& item) {
    const ElementEntry& entry = *find(item.second);
    return item.second >= first_valid_ && entry.second >= since && entry.has_run;
  });
}

bool ElementEntries::is_in_force(uint64_t cookie) const {
  const auto [first, end] = held_.equal_range(find(cookie)->flow);
  return cookie >= first_valid_ &&
         std::any_of(first, end, [&](const auto& item) { return item.second == cookie; });
}

const ElementEntry* ElementEntries::withdraw_one(const Flow& flow) {
  const auto item = held_.find(flow);
  if (item == held_.end()) {
    return nullptr;
  }
  const ElementEntry* entry = find(item->second);
  release(item);
  return entry;
}

std::optional<Flow> ElementEntries::forget_one(uint32_t second) {
  if (entries_.empty() || entries_.front().second + KEPT_SECONDS >= second) {
    return std::nullopt;
  }
  const Flow flow = entries_.front().flow;
  const auto [first, end] = held_.equal_range(flow);
  const auto is_it = [&](const auto& item) { return item.second == first_cookie_; };
  if (const auto found = std::find_if(first, end, is_it); found != end) {
    release(found);
  }
  entries_.pop_front();
  ++first_cookie_;
  return flow;
}

}  // namespace p4chain
