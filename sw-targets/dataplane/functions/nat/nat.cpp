#include <algorithm>
#include <variant>

#include "functions/translation.hpp"
#include "p4chain/functions/nat/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Nat final : public Translator {
 public:
  explicit Nat(const FunctionSetup& setup) {
    const auto settings = parsed<proto::nat::Settings>(setup.settings);
    for (const auto& action : settings.actions()) {
      if (action.has_pool()) {
        actions_.emplace_back(Pool(action.pool()));
      } else {
        actions_.emplace_back(Redirect(action.forward(), setup));
      }
    }
  }

  Drop visit(Visit& visit) override { return translate(visit, nullptr); }

  bool readmit(Visit& visit, const Ends& leaving) override {
    return translate(visit, &leaving) == Drop::none;
  }

 private:
  Drop translate(Visit& visit, const Ends* leaving) {
    if (const auto* forward = std::get_if<Redirect>(&actions_[visit.rule])) {
      return forward->apply(visit, 0, leaving);
    }
    const Pool& pool = std::get<Pool>(actions_[visit.rule]);
    Flow& flow = *visit.flow;
    if (visit.hairpin != nullptr &&
        visit.hairpin->outside == Endpoint{.address = flow.dst, .port = flow.dst_port} &&
        std::ranges::binary_search(pool.addresses, flow.dst)) {
      flow.dst = visit.hairpin->inside.address;
      flow.dst_port = visit.hairpin->inside.port;
    }
    return translate_source(visit, pool, leaving);
  }

  std::vector<std::variant<Pool, Redirect>> actions_;  // by case
};

}  // namespace

std::unique_ptr<Function> make_nat(const FunctionSetup& setup) {
  return std::make_unique<Nat>(setup);
}

}  // namespace p4chain
