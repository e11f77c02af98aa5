#include "functions/ips/rule_set.hpp"
#include "functions/streaming.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_ips(const FunctionSetup& setup) {
  return std::make_unique<Streaming>(
      setup.options, std::make_shared<stream::RuleSet>(setup.options, setup.cores), Drop::ips);
}

}  // namespace p4chain
