#include <algorithm>
#include <set>
#include <stdexcept>

#include "functions/translation.hpp"
#include "p4chain/functions/balance/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Balance final : public Translator {
 public:
  Balance(const proto::balance::Settings& settings, const FunctionSetup& setup)
      : redirect_(settings.redirect(), setup),
        round_robin_(settings.round_robin()),
        seed_(setup.seed) {
    choose_among(numbers_from<uint16_t>(settings.choices()));
    configured_ = chosen();
  }

  // The choice is kept in the session's addresses, so a later change of backends leaves it alone.
  Drop visit(Visit& visit) override {
    if (choices_.empty()) {
      return Drop::no_backend;
    }
    const uint32_t bucket = visit.flow->bucket;
    // Each bucket starts elsewhere, or the first session of each would go to one backend.
    const uint64_t turn =
        round_robin_ ? bucket + turns_[bucket].taken++ : session_hash(visit.flow->ends(), seed_);
    return redirect_.apply(visit, choices_[turn % choices_.size()], nullptr);
  }

  bool readmit(Visit& visit, const Ends& leaving) override {
    const std::vector<Endpoint>& backends = redirect_.targets();
    const Endpoint reached{.address = leaving.dst, .port = leaving.dst_port};
    auto backend = static_cast<size_t>(std::ranges::find(backends, reached) - backends.begin());
    // Unless its backend is gone, a later function has rewritten the destination again.
    if (backend == backends.size() && !choices_.empty()) {
      backend = choices_[session_hash(visit.flow->ends(), seed_) % choices_.size()];
    }
    return backend != backends.size() && redirect_.apply(visit, backend, &leaving) == Drop::none;
  }

  uint64_t* turn_of(uint32_t bucket) override {
    return round_robin_ ? &turns_[bucket].taken : nullptr;
  }

  [[nodiscard]] uint64_t outages() const override { return outages_; }
  [[nodiscard]] bool is_down(const Endpoint& backend) const override {
    return down_.contains(backend);
  }

  // The health checks leave out those that are down. With none left, sessions may as well stay.
  void update(std::string_view update) override {
    choose_among(numbers_from<uint16_t>(parsed<proto::balance::Update>(update).choices()));
    down_.clear();
    if (!choices_.empty()) {
      std::ranges::set_difference(configured_, chosen(), std::inserter(down_, down_.end()));
    }
    outages_ += down_.empty() ? 0 : 1;
  }

 private:
  void choose_among(std::vector<uint16_t> choices) {
    if (!choices.empty() && std::ranges::max(choices) >= redirect_.targets().size()) {
      throw std::out_of_range("no such backend");
    }
    choices_ = std::move(choices);
  }

  [[nodiscard]] std::set<Endpoint> chosen() const {
    std::vector<bool> is_seen(redirect_.targets().size());
    std::set<Endpoint> backends;
    for (const uint16_t choice : choices_) {
      if (!is_seen[choice]) {
        is_seen[choice] = true;
        backends.insert(redirect_.targets()[choice]);
      }
    }
    return backends;
  }

  struct Turns {
    uint64_t taken = 0;
  };

  Redirect redirect_;
  bool round_robin_;
  uint64_t seed_;
  std::vector<uint16_t> choices_;
  std::set<Endpoint> configured_;
  std::set<Endpoint> down_;
  uint64_t outages_ = 0;
  std::vector<PerCore<Turns>> turns_{MAX_BUCKETS};
};

}  // namespace

std::unique_ptr<Function> make_balance(const FunctionSetup& setup) {
  return std::make_unique<Balance>(parsed<proto::balance::Settings>(setup.settings), setup);
}

}  // namespace p4chain
