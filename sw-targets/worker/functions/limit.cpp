// A session's bucket lies in its block. Wider groups span cores, so their buckets are shared:
// splitting the rate instead would starve a group whose traffic falls on one core.
#include <mutex>
#include <optional>
#include <unordered_map>

#include "worker/functions/level.hpp"
#include "worker/functions/registry.hpp"

namespace p4chain {
namespace {

constexpr size_t SHARDS = 64;
constexpr size_t MAX_GROUPS_PER_SHARD = 4096;

class Limit final : public Function {
 public:
  explicit Limit(const FunctionSetup& setup)
      : allowance_(allowance_from(setup.options.at("allowance"))),
        in_bytes_(setup.options.at("in_bytes")),
        hash_{setup.seed} {
    if (!setup.options.at("level").is_null()) {
      level_.emplace(setup.options.at("level"));
    }
    for (Shard& shard : shards_) {
      shard.buckets = Buckets(0, hash_);
    }
  }

  Drop visit(Visit& visit) override {
    bool passes = true;
    with_bucket(visit, [&](TokenBucket& bucket, const Flow* group) {
      passes = bucket.take(allowance_, in_bytes_ ? visit.size : 1, visit.now);
      if (visit.metered != nullptr) [[unlikely]] {
        *visit.metered = {.allowance = allowance_,
                          .debt = bucket.debt(allowance_, visit.now),
                          .group = group != nullptr ? std::optional(*group) : std::nullopt,
                          .counts_bytes = in_bytes_};
      }
    });
    return passes ? Drop::none : Drop::limit;
  }

  void catch_up(Visit& visit, const Elsewhere& work) override {
    with_bucket(visit, [&](TokenBucket& bucket, const Flow* /*group*/) {
      bucket.owe_at_least(allowance_, work.debt, visit.now);
    });
  }

 private:
  using Buckets = std::unordered_map<Flow, TokenBucket, FlowHash>;

  struct alignas(64) Shard {
    std::mutex mutex;
    Buckets buckets;
    uint64_t swept_at = 0;
  };

  template <typename Use>
  void with_bucket(const Visit& visit, const Use& use) {
    if (!level_) {
      with_shared(Flow{}, visit.now, use);
    } else if (!level_->is_session()) {
      if (visit.flow->is_ip()) {
        with_shared(level_->group_of(*visit.flow), visit.now, use);
      }
    } else if (visit.state != nullptr) {
      auto bucket = load_state<TokenBucket>(visit.state);
      use(bucket, nullptr);
      store_state(visit.state, bucket);
    }
  }

  template <typename Use>
  void with_shared(const Flow& group, uint64_t now, const Use& use) {
    Shard& shard = shards_[hash_(group) % SHARDS];
    const std::scoped_lock lock(shard.mutex);
    const auto is_crowded = [&] { return shard.buckets.size() >= MAX_GROUPS_PER_SHARD; };
    // A full bucket is the same as none.
    if (is_crowded() && now > shard.swept_at + (SECOND / 10)) {
      shard.swept_at = now;
      std::erase_if(shard.buckets,
                    [&](const auto& item) { return item.second.is_full(allowance_, now); });
    }
    const bool has_room = !is_crowded() || shard.buckets.contains(group);
    use(shard.buckets[has_room ? group : Flow{}], &group);
  }

  Allowance allowance_;
  bool in_bytes_;
  FlowHash hash_;
  std::optional<Level> level_;
  std::vector<Shard> shards_{SHARDS};
};

}  // namespace

std::unique_ptr<Function> make_limit(const FunctionSetup& setup) {
  return std::make_unique<Limit>(setup);
}

}  // namespace p4chain
