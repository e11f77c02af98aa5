// One core's record of the flow entries that it has given to the FPGA's elements.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/random.hpp"
#include "p4chain/orders.hpp"
#include "worker/flow_counters.hpp"

namespace p4chain {

struct ElementEntry {
  elements::FlowName name;
  Flow flow;  // as it arrives. Without a session, it is 0 in what the name leaves out
  bool is_session;
  uint32_t second;               // when it was given
  std::optional<Neighbour> hop;  // on a routed port
  FlowCounters counters;
  bool has_run = false;  // by a report, of it or of the entry that it renews
};

// An entry is *held* until it is replaced, withdrawn or forgotten. Its counts may come after that.
class ElementEntries {
 public:
  // Gives its cookie. It replaces any of the same name.
  uint64_t add(ElementEntry entry);
  [[nodiscard]] const ElementEntry* find(uint64_t cookie) const {
    return cookie - first_cookie_ < entries_.size() ? &entries_[cookie - first_cookie_] : nullptr;
  }
  [[nodiscard]] bool is_full() const { return entries_.size() >= MOST_ENTRIES; }
  // New flows leave room for that, or a crowd of them would end the entries that are in use.
  [[nodiscard]] bool can_renew() const { return entries_.size() < 2 * MOST_ENTRIES; }
  [[nodiscard]] bool holds_any() const { return !held_.empty(); }
  [[nodiscard]] size_t stateless() const { return stateless_; }

  [[nodiscard]] bool holds(const Flow& flow) const { return held_.contains(flow); }
  // Whether one for the flow has been given since that second and since `invalidate`, and has this
  // name if one is given.
  [[nodiscard]] bool has_given(const Flow& flow, uint32_t since,
                               const elements::FlowName* name = nullptr) const;
  // Whether such a one has also run. The elements may have had no room for it.
  [[nodiscard]] bool has_run(const Flow& flow, uint32_t since) const;
  void note_run(uint64_t cookie) { entries_[cookie - first_cookie_].has_run = true; }
  // Whether it is held, and has been given since `invalidate`.
  [[nodiscard]] bool is_in_force(uint64_t cookie) const;
  void invalidate() { first_valid_ = first_cookie_ + entries_.size(); }

  // Gives one of the flow's entries that was held until now, or null.
  const ElementEntry* withdraw_one(const Flow& flow);
  // Forgets the oldest if its last report is overdue, and gives its flow.
  std::optional<Flow> forget_one(uint32_t second);

 private:
  static constexpr size_t MOST_ENTRIES = size_t{1} << 16U;
  using Held = std::unordered_multimap<Flow, uint64_t, FlowHash>;

  Held::iterator release(Held::iterator item);

  // By cookie. The cookies of an earlier process must not pass for ours.
  std::deque<ElementEntry> entries_;
  uint64_t first_cookie_ = random_number() / 2;
  uint64_t first_valid_ = 0;
  Held held_{0, FlowHash{random_number()}};
  size_t stateless_ = 0;
};

}  // namespace p4chain
