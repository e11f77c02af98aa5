// A session's bucket lies in its block. Those of wider groups are shared.
#include <optional>

#include "functions/level.hpp"
#include "p4chain/functions/limit/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"
#include "worker/group_buckets.hpp"

namespace p4chain {
namespace {

class Limit final : public Function, public Limiter {
 public:
  Limit(const proto::limit::Settings& settings, uint64_t seed)
      : allowance_(allowance_from(settings.allowance())),
        in_bytes_(settings.in_bytes()),
        groups_(allowance_, seed) {
    if (settings.has_level()) {
      level_.emplace(settings.level());
    }
  }

  Drop visit(Visit& visit) override {
    const uint64_t count = in_bytes_ ? visit.size : 1;
    bool passes = true;
    if (const std::optional<Flow> group = group_of(visit)) {
      passes = groups_.take(*group, count, visit.now);
    } else if (has_session_bucket(visit)) {
      auto bucket = load_state<TokenBucket>(visit.state);
      passes = bucket.take(allowance_, count, visit.now);
      store_state(visit.state, bucket);
    }
    return passes ? Drop::none : Drop::limit;
  }

  FlowAction flow_action(const Visit& visit) override {
    const std::optional<Flow> group = group_of(visit);
    if (!group && !has_session_bucket(visit)) {
      return {.must_see = false};
    }
    const TokenBucket bucket =
        group ? groups_.bucket_of(*group, visit.now) : load_state<TokenBucket>(visit.state);
    return {
        .must_see = false,
        .meter = Metered{
            .allowance = allowance_, .bucket = bucket, .group = group, .counts_bytes = in_bytes_}};
  }

  void catch_up(Visit& visit, const Elsewhere& work) override {
    if (const std::optional<Flow> group = group_of(visit)) {
      groups_.owe_at_least(*group, work.debt, visit.now);
    } else if (has_session_bucket(visit)) {
      auto bucket = load_state<TokenBucket>(visit.state);
      bucket.owe_at_least(allowance_, work.debt, visit.now);
      store_state(visit.state, bucket);
    }
  }

  GroupBuckets* group_buckets() override { return is_per_session() ? nullptr : &groups_; }

 private:
  [[nodiscard]] bool is_per_session() const { return level_ && level_->is_session(); }

  [[nodiscard]] bool has_session_bucket(const Visit& visit) const {
    return is_per_session() && visit.state != nullptr;
  }

  [[nodiscard]] std::optional<Flow> group_of(const Visit& visit) const {
    if (!level_) {
      return Flow{};
    }
    if (level_->is_session() || !visit.flow->is_ip()) {
      return std::nullopt;
    }
    return level_->group_of(*visit.flow);
  }

  Allowance allowance_;
  bool in_bytes_;
  std::optional<Level> level_;
  GroupBuckets groups_;
};

}  // namespace

std::unique_ptr<Function> make_limit(const FunctionSetup& setup) {
  return std::make_unique<Limit>(parsed<proto::limit::Settings>(setup.settings), setup.seed);
}

}  // namespace p4chain
