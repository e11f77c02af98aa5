#include "functions/streaming.hpp"
#include "functions/tls/service.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_tls(const FunctionSetup& setup) {
  const Json& options = setup.options;
  endpoint::TlsSettings settings{.identities = {},
                                 .passes_others = options.at("passes_others"),
                                 .encrypts = options.at("encrypts"),
                                 .authorities = options.at("authorities"),
                                 .server_name = options.at("server_name")};
  for (const Json& identity : options.at("identities")) {
    settings.identities.push_back({.certificates = identity.at(0), .key = identity.at(1)});
  }
  return std::make_unique<Streaming>(options, endpoint::make_tls_service(settings));
}

}  // namespace p4chain
