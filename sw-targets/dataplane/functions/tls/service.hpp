// TLS on OpenSSL: ending it for clients, and beginning it anew with their servers.
#pragma once

#include "sdk/service.hpp"

namespace p4chain::endpoint {

// Certificates and keys are PEM.
struct TlsSettings {
  struct Identity {
    std::string certificates;  // its own, and then those that vouch for it
    std::string key;
  };

  std::vector<Identity> identities;
  bool passes_others = false;
  bool encrypts = false;
  std::string authorities;  // empty for the system's
  std::string server_name;  // empty for the one that the client asked for
};

std::shared_ptr<const Service> make_tls_service(const TlsSettings& settings);

}  // namespace p4chain::endpoint
