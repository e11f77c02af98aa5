#include "functions/registry.hpp"

#include <stdexcept>

// Each function's folder defines make_NAME.
// clang-format off
#define EACH_FUNCTION(DO) \
  DO(balance) \
  DO(cache) \
  DO(count) \
  DO(firewall) \
  DO(http) \
  DO(ips) \
  DO(ipsec) \
  DO(limit) \
  DO(monitor) \
  DO(nat) \
  DO(plugin) \
  DO(replace) \
  DO(socks) \
  DO(tls)
// clang-format on

namespace p4chain {

#define DECLARE(name) std::unique_ptr<Function> make_##name(const FunctionSetup& setup);
EACH_FUNCTION(DECLARE)
#undef DECLARE

namespace {

std::unique_ptr<Function> make_function(const std::string& kind, const FunctionSetup& setup) {
#define MAKE(name)             \
  if (kind == #name) {         \
    return make_##name(setup); \
  }
  EACH_FUNCTION(MAKE)
#undef MAKE
  throw std::invalid_argument("this data plane has no function " + kind);
}

}  // namespace

const Factories FACTORIES{.make_function = make_function,
                          .make_tunnel = make_ipsec_tunnel,
                          .finish_tunnels = finish_ipsec_tunnels};

}  // namespace p4chain
