// Each core counts for itself, and the controller adds the cores up.
#include "base/hash_map.hpp"
#include "functions/level.hpp"
#include "p4chain/functions/count/settings.pb.h"
#include "packet/messages.hpp"
#include "packet/packed_flow.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

constexpr size_t MAX_GROUPS_PER_CORE = size_t{1} << 18U;
constexpr size_t FILED_AT_ONCE = 32;

// One core's groups of one level.
class Groups {
 public:
  explicit Groups(uint64_t seed) : tallies_(Hash{PackedFlowHash(seed)}) {}

  void add(const Flow& group, Tally more) { add(group, tallies_.hash_of(group), more); }

  // They are filed some at a time, so that their cache misses overlap.
  void add_later(const Flow& group, Tally more) {
    waiting_[waiting_count_++] = {group, more};
    if (waiting_count_ == FILED_AT_ONCE) {
      file_waiting();
    }
  }

  void report(uint32_t level, std::vector<GroupCount>& counts) {
    file_waiting();
    for (const auto& [group, tally] : tallies_) {
      counts.push_back({.level = level, .group = group, .tally = tally});
    }
    if (others_.packets != 0) {
      counts.push_back({.level = level, .group = {}, .tally = others_});
    }
  }

 private:
  struct Hash {
    PackedFlowHash packed;

    uint32_t operator()(const Flow& flow) const {
      return packed(PackedFlow::of(flow), {.src = flow.src, .dst = flow.dst});
    }
  };

  void add(const Flow& group, uint32_t hash, Tally more) {
    Tally* tally = tallies_.find(group, hash);
    if (tally == nullptr) {
      tally = tallies_.size() < MAX_GROUPS_PER_CORE ? &tallies_[group] : &others_;
    }
    tally->add(more.packets, more.bytes);
  }

  [[gnu::noinline]] void file_waiting() {
    std::array<uint32_t, FILED_AT_ONCE> hashes;
    const size_t count = std::exchange(waiting_count_, 0);
    for (size_t next = 0; next < count; ++next) {
      hashes[next] = tallies_.hash_of(waiting_[next].first);
    }
    tallies_.prefetch_all({hashes.data(), count});
    for (size_t next = 0; next < count; ++next) {
      add(waiting_[next].first, hashes[next], waiting_[next].second);
    }
  }

  HashMap<Flow, Tally, Hash> tallies_;
  Tally others_;  // beyond the limit
  size_t waiting_count_ = 0;
  std::array<std::pair<Flow, Tally>, FILED_AT_ONCE> waiting_{};
};

class Count final : public Function {
 public:
  explicit Count(const FunctionSetup& setup) {
    const auto settings = parsed<proto::count::Settings>(setup.settings);
    for (const proto::Level& given : settings.levels()) {
      const auto number = static_cast<uint32_t>(groups_.size());
      groups_.emplace_back();
      for (unsigned core = 0; core < setup.cores; ++core) {
        groups_.back().push_back({Groups(setup.seed)});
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
      groups_[session_level_][visit.context.core].add_later(*work.session, work.tally);
    }
  }

  void close(const CoreContext& context, const Flow& first, uint8_t* state) override {
    if (session_level_ != NO_LEVEL) {
      if (const auto tally = load_state<Tally>(state); tally.packets != 0) {
        groups_[session_level_][context.core].add_later(first, tally);
      }
    }
  }

  void report(unsigned core, std::vector<GroupCount>& counts) override {
    for (uint32_t level = 0; level < groups_.size(); ++level) {
      groups_[level][core].report(level, counts);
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
      groups_[number][visit.context.core].add(level.group_of(*visit.flow), more);
    }
  }

  uint32_t session_level_ = NO_LEVEL;
  std::vector<std::pair<uint32_t, Level>> address_levels_;
  std::vector<std::vector<PerCore<Groups>>> groups_;  // by level and core; of sessions, ended ones
};

}  // namespace

std::unique_ptr<Function> make_count(const FunctionSetup& setup) {
  return std::make_unique<Count>(setup);
}

}  // namespace p4chain
