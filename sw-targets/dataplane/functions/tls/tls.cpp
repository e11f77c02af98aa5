#include "functions/streaming.hpp"
#include "functions/tls/service.hpp"
#include "p4chain/functions/tls/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_tls(const FunctionSetup& setup) {
  const auto given = parsed<proto::tls::Settings>(setup.settings);
  endpoint::TlsSettings settings{.identities = {},
                                 .passes_others = given.passes_others(),
                                 .encrypts = given.encrypts(),
                                 .authorities = given.authorities(),
                                 .server_name = given.server_name()};
  for (const auto& identity : given.identities()) {
    settings.identities.push_back({.certificates = identity.certificates(), .key = identity.key()});
  }
  return std::make_unique<Streaming>(given.stream(), endpoint::make_tls_service(settings));
}

}  // namespace p4chain
