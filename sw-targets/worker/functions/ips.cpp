#include "stream/ips/rule_set.hpp"
#include "worker/functions/registry.hpp"
#include "worker/functions/streaming.hpp"

namespace p4chain {

std::unique_ptr<Function> make_ips(const FunctionSetup& setup) {
  return std::make_unique<Streaming>(
      setup.options, std::make_shared<stream::RuleSet>(setup.options, setup.cores), Drop::ips);
}

}  // namespace p4chain
