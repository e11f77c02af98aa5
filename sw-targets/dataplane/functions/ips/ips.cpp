#include "functions/ips/rule_set.hpp"
#include "functions/streaming.hpp"
#include "p4chain/functions/ips/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_ips(const FunctionSetup& setup) {
  const auto settings = parsed<proto::ips::Settings>(setup.settings);
  return std::make_unique<Streaming>(
      settings.stream(), std::make_shared<stream::RuleSet>(settings, setup.cores), Drop::ips);
}

}  // namespace p4chain
