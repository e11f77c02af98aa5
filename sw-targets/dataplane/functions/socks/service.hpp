// A SOCKS server for CONNECT: versions 4, 4a and 5 (RFC 1928, RFC 1929).
#pragma once

#include "sdk/service.hpp"

namespace p4chain::endpoint {

// With users, a client must give one's name and password.
std::shared_ptr<const Service> make_socks_service(const std::map<std::string, std::string>& users);

}  // namespace p4chain::endpoint
