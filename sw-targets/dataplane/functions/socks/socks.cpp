#include "functions/socks/service.hpp"
#include "functions/streaming.hpp"
#include "p4chain/functions/socks/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_socks(const FunctionSetup& setup) {
  const auto settings = parsed<proto::socks::Settings>(setup.settings);
  const std::map<std::string, std::string> users(settings.passwords().begin(),
                                                 settings.passwords().end());
  return std::make_unique<Streaming>(settings.stream(), endpoint::make_socks_service(users));
}

}  // namespace p4chain
