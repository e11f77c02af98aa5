// The tunnel itself belongs to its port: see esp_tunnel.hpp. In its chain it only counts, and it
// is the controller's way to the tunnel's sequence numbers.
#include "functions/ipsec/sequence_numbers.hpp"
#include "packet/json_values.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Ipsec final : public Function {
 public:
  explicit Ipsec(const FunctionSetup& setup) {
    for (const Json& each : setup.options.at("sequences")) {
      sequences_[each.at("name")] =
          SequenceNumbers::of(each.at("identity"), each.at("is_outbound"));
    }
  }

  Drop visit(Visit& /*visit*/) override { return Drop::none; }

  void update(const Json& options) override {
    const std::string given = options.at("state_folder");
    const auto folder = given.empty() ? own_state_folder() : std::filesystem::path(given);
    for (const auto& [name, numbers] : sequences_) {
      const Json& known = options.at("marks").at(name);
      numbers->keep_in(folder / "ipsec" / name, {.used = known.at(0), .bound = known.at(1)});
    }
  }

  void consult(const Json& question, uint64_t /*now*/, Json& answer) override {
    if (!question.contains("sequences")) {
      return;
    }
    answer = {{"marks", Json::object()}, {"fault", ""}};
    for (const auto& [name, numbers] : sequences_) {
      if (const auto marks = numbers->marks()) {
        answer["marks"][name] = {marks->used, marks->bound};
      }
      if (const std::string fault = numbers->fault(); !fault.empty()) {
        answer["fault"] = fault;
      }
    }
  }

 private:
  std::map<std::string, std::shared_ptr<SequenceNumbers>> sequences_;
};

}  // namespace

std::unique_ptr<Function> make_ipsec(const FunctionSetup& setup) {
  return std::make_unique<Ipsec>(setup);
}

}  // namespace p4chain
