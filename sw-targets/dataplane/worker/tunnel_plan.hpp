// Reads a plan's tunnels.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "io/topology.hpp"

namespace p4chain {

// Associations that `earlier` has too go on with their sequence numbers and replay windows.
void add_tunnels(const nlohmann::json& tunnels, Topology& topology, const Topology* earlier,
                 unsigned cores);

// Takes a report of the elements if it answers a lease.
void note_lease_report(const Topology& topology, const elements::Report& report);

}  // namespace p4chain
