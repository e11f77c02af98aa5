// The tunnel itself belongs to its port: see esp_tunnel.hpp. In its chain it only counts, and it
// is the controller's way to the tunnel's sequence numbers.
#include "functions/ipsec/sequence_numbers.hpp"
#include "p4chain/functions/ipsec/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Ipsec final : public Function {
 public:
  explicit Ipsec(const FunctionSetup& setup) {
    const auto settings = parsed<proto::ipsec::Settings>(setup.settings);
    for (const auto& own : settings.sequences()) {
      sequences_[own.name()] = SequenceNumbers::of(own.identity(), own.is_outbound());
    }
  }

  Drop visit(Visit& /*visit*/) override { return Drop::none; }
  FlowAction flow_action(const Visit& /*visit*/) override { return {.must_see = false}; }

  void update(std::string_view told) override {
    const auto update = parsed<proto::ipsec::Update>(told);
    const std::string& given = update.state_folder();
    const auto folder = given.empty() ? own_state_folder() : std::filesystem::path(given);
    for (const auto& [name, numbers] : sequences_) {
      const auto found = update.marks().find(name);
      const auto known = found != update.marks().end() ? found->second : proto::ipsec::Marks();
      numbers->keep_in(folder / "ipsec" / name, {.used = known.used(), .bound = known.bound()});
    }
  }

  std::optional<std::string> consult(std::string_view /*question*/, uint64_t /*now*/) override {
    proto::ipsec::Answer answer;
    for (const auto& [name, numbers] : sequences_) {
      if (const auto marks = numbers->marks()) {
        proto::ipsec::Marks& own = (*answer.mutable_marks())[name];
        own.set_used(marks->used);
        own.set_bound(marks->bound);
      }
      if (const std::string fault = numbers->fault(); !fault.empty()) {
        answer.set_fault(fault);
      }
    }
    return answer.SerializeAsString();
  }

 private:
  std::map<std::string, std::shared_ptr<SequenceNumbers>> sequences_;
};

}  // namespace

std::unique_ptr<Function> make_ipsec(const FunctionSetup& setup) {
  return std::make_unique<Ipsec>(setup);
}

}  // namespace p4chain
