// What makes a plan's functions and tunnels. The list is in registry.cpp.
#pragma once

#include "worker/function.hpp"

namespace p4chain {

extern const Factories FACTORIES;

// The one port transform.
TunnelFactory make_ipsec_tunnel;
void finish_ipsec_tunnels();

}  // namespace p4chain
