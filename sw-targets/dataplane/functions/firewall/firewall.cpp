#include "packet/json_values.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Firewall final : public Function {
 public:
  explicit Firewall(const Json& options)
      : awaits_answer_(options.at("awaits_answer")),
        log_(allowance_from(options.at("log_allowance"))) {
    for (const Json& action : options.at("actions")) {
      rules_.push_back({.allows = action == "allow",
                        .rejects = action == "reject",
                        .logs = options.at("logs").at(rules_.size())});
    }
    for (const auto& [rule, codes] : options.at("answers").items()) {
      rules_.at(std::stoul(rule)).answer = {
          .ipv4 = static_cast<uint16_t>(0x300U | codes.at(0).get<uint8_t>()),
          .ipv6 = static_cast<uint16_t>(0x100U | codes.at(1).get<uint8_t>())};
    }
  }

  Drop visit(Visit& visit) override {
    const Rule& rule = rules_[visit.rule];
    visit.alerts = rule.logs && log_.take(visit.now);
    visit.rejects = rule.rejects;
    visit.answer = rule.answer.ipv4 != 0 ? &rule.answer : nullptr;
    return rule.allows ? Drop::none : Drop::firewall;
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
  return std::make_unique<Firewall>(setup.options);
}

}  // namespace p4chain
