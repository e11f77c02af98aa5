// What makes a plan's functions and tunnels. The list is in registry.cpp.
#pragma once

#include "worker/function.hpp"

namespace p4chain {

extern const Factories FACTORIES;

}  // namespace p4chain
