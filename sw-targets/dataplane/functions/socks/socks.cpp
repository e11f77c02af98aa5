#include "functions/socks/service.hpp"
#include "functions/streaming.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_socks(const FunctionSetup& setup) {
  const auto users = setup.options.at("users").get<std::map<std::string, std::string>>();
  return std::make_unique<Streaming>(setup.options, endpoint::make_socks_service(users));
}

}  // namespace p4chain
