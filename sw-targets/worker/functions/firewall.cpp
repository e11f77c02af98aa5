#include "worker/functions/registry.hpp"
#include "worker/json_values.hpp"

namespace p4chain {
namespace {

class Firewall final : public Function {
 public:
  explicit Firewall(const Json& options) : log_(allowance_from(options.at("log_allowance"))) {
    for (const Json& action : options.at("actions")) {
      rules_.push_back({.allows = action == "allow",
                        .rejects = action == "reject",
                        .logs = options.at("logs").at(rules_.size())});
    }
  }

  Drop visit(Visit& visit) override {
    const Rule rule = rules_[visit.rule];
    visit.alerts = rule.logs && log_.take(visit.now);
    visit.rejects = rule.rejects;
    return rule.allows ? Drop::none : Drop::firewall;
  }

  bool readmit(Visit& visit, const Ends& /*leaving*/) override { return rules_[visit.rule].allows; }

 private:
  struct Rule {
    bool allows;
    bool rejects;
    bool logs;
  };

  std::vector<Rule> rules_;
  SharedTokenBucket log_;
};

}  // namespace

std::unique_ptr<Function> make_firewall(const FunctionSetup& setup) {
  return std::make_unique<Firewall>(setup.options);
}

}  // namespace p4chain
