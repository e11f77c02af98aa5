// Each core counts for itself, and the controller adds the cores up.
#include "base/hash_map.hpp"
#include "functions/level.hpp"
#include "p4chain/functions/count/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

constexpr size_t MAX_GROUPS_PER_CORE = size_t{1} << 18U;
constexpr size_t FILED_AT_ONCE = 16;

class Count final : public Function {
 public:
  explicit Count(const FunctionSetup& setup) : ended_(setup.cores) {
    const auto settings = parsed<proto::count::Settings>(setup.settings);
    for (const proto::Level& given : settings.levels()) {
      const auto number = static_cast<uint32_t>(groups_.size());
      groups_.emplace_back();
      for (unsigned core = 0; core < setup.cores; ++core) {
        groups_.back().push_back({Groups(FlowHash{setup.seed})});
      }
      if (const Level level(given); level.is_session()) {
        session_level_ = number;
      } else {
        address_levels_.emplace_back(number, level);
      }
    }
  }

  Drop visit(Visit& visit) override {
    add(visit, {.packets = 1, .bytes = visit.size});
    return Drop::none;
  }

  FlowAction flow_action(const Visit& /*visit*/) override { return {.must_see = false}; }

  void catch_up(Visit& visit, const Elsewhere& work) override {
    add(visit, work.tally);
    if (session_level_ != NO_LEVEL && visit.state == nullptr && work.session != nullptr) {
      note_ended(visit.context.core, *work.session, work.tally);
    }
  }

  void close(const CoreContext& context, const Flow& first, uint8_t* state) override {
    if (session_level_ != NO_LEVEL) {
      if (const auto tally = load_state<Tally>(state); tally.packets != 0) {
        note_ended(context.core, first, tally);
      }
    }
  }

  void report(unsigned core, std::vector<GroupCount>& counts) override {
    file_ended(core);
    for (uint32_t level = 0; level < groups_.size(); ++level) {
      for (const auto& [group, tally] : groups_[level][core]) {
        counts.push_back({.level = level, .group = group, .tally = tally});
      }
    }
  }

  void report_session(const Flow& first, const uint8_t* state,
                      std::vector<GroupCount>& counts) const override {
    if (session_level_ != NO_LEVEL) {
      counts.push_back(
          {.level = session_level_, .group = first, .tally = load_state<Tally>(state)});
    }
  }

 private:
  static constexpr uint32_t NO_LEVEL = ~0U;
  using Groups = HashMap<Flow, Tally, FlowHash>;

  [[gnu::always_inline]] void add(const Visit& visit, Tally more) {
    if (session_level_ != NO_LEVEL && visit.state != nullptr) {
      auto tally = load_state<Tally>(visit.state);
      tally.add(more.packets, more.bytes);
      store_state(visit.state, tally);
    }
    if (!address_levels_.empty() && visit.flow->is_ip()) {
      count_addresses(visit, more);
    }
  }

  [[gnu::noinline]] void count_addresses(const Visit& visit, Tally more) {
    for (const auto& [number, level] : address_levels_) {
      tally_of(number, visit.context.core, level.group_of(*visit.flow))
          .add(more.packets, more.bytes);
    }
  }

  // They are filed some at a time, so that their cache misses overlap.
  void note_ended(unsigned core, const Flow& session, Tally tally) {
    groups_[session_level_][core].prefetch_slot(session);
    ended_[core].emplace_back(session, tally);
    if (ended_[core].size() == FILED_AT_ONCE) {
      file_ended(core);
    }
  }

  void file_ended(unsigned core) {
    for (const auto& [session, tally] : ended_[core]) {
      groups_[session_level_][core].prefetch_item(session);
    }
    for (const auto& [session, tally] : ended_[core]) {
      tally_of(session_level_, core, session).add(tally.packets, tally.bytes);
    }
    ended_[core].clear();
  }

  Tally& tally_of(uint32_t level, unsigned core, const Flow& group) {
    Groups& groups = groups_[level][core];
    if (groups.size() < MAX_GROUPS_PER_CORE) {
      return groups[group];
    }
    Tally* known = groups.find(group);
    return known != nullptr ? *known : groups[Flow{}];
  }

  uint32_t session_level_ = NO_LEVEL;
  std::vector<std::pair<uint32_t, Level>> address_levels_;
  std::vector<std::vector<PerCore<Groups>>> groups_;  // by level and core; of sessions, ended ones
  std::vector<PerCore<std::vector<std::pair<Flow, Tally>>>> ended_;
};

}  // namespace

std::unique_ptr<Function> make_count(const FunctionSetup& setup) {
  return std::make_unique<Count>(setup);
}

}  // namespace p4chain
