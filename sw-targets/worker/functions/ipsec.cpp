// The tunnel itself belongs to its port: see ports/tunnel.hpp. In its chain, it only counts.
#include "worker/functions/registry.hpp"

namespace p4chain {
namespace {

class Ipsec final : public Function {
 public:
  Drop visit(Visit& /*visit*/) override { return Drop::none; }
};

}  // namespace

std::unique_ptr<Function> make_ipsec(const FunctionSetup& /*setup*/) {
  return std::make_unique<Ipsec>();
}

}  // namespace p4chain
