#include "p4chain/functions/firewall/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Firewall final : public Function {
 public:
  using Settings = proto::firewall::Settings;

  explicit Firewall(const Settings& settings)
      : awaits_answer_(settings.awaits_answer()), log_(allowance_from(settings.log_allowance())) {
    for (int rule = 0; rule < settings.actions_size(); ++rule) {
      rules_.push_back({.allows = settings.actions(rule) == Settings::ALLOW,
                        .rejects = settings.actions(rule) == Settings::REJECT,
                        .logs = rule < settings.logs_size() && settings.logs(rule)});
    }
    for (const auto& [rule, answer] : settings.answers()) {
      rules_.at(rule).answer = {.ipv4 = Narrowed{0x300U | answer.ipv4_code()},
                                .ipv6 = Narrowed{0x100U | answer.ipv6_code()}};
    }
  }

  Drop visit(Visit& visit) override {
    const Rule& rule = rules_[visit.rule];
    visit.alerts = rule.logs && log_.take(visit.now);
    visit.rejects = rule.rejects;
    visit.answer = rule.answer.ipv4 != 0 ? &rule.answer : nullptr;
    return rule.allows ? Drop::none : Drop::firewall;
  }

  FlowAction flow_action(const Visit& visit) override {
    return {.must_see = !rules_[visit.rule].allows || rules_[visit.rule].logs};
  }

  bool readmit(Visit& visit, const Ends& /*leaving*/) override {
    return awaits_answer_ || rules_[visit.rule].allows;
  }

 private:
  struct Rule {
    bool allows;
    bool rejects;
    bool logs;
    IcmpError answer{};
  };

  bool awaits_answer_;
  std::vector<Rule> rules_;
  SharedTokenBucket log_;
};

}  // namespace

std::unique_ptr<Function> make_firewall(const FunctionSetup& setup) {
  return std::make_unique<Firewall>(parsed<Firewall::Settings>(setup.settings));
}

}  // namespace p4chain
