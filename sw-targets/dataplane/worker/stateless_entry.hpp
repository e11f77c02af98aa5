// The flow entry of packets that have no session.
#pragma once

#include "worker/flow_entry.hpp"

namespace p4chain {

// Like `compose`, for the packets that take this service path and meet the same cases as this one.
// `cases` are those of the first functions, if known.
void compose_stateless(const WorkerState& state, const Transit& transit,
                       const ServicePath& service_path, std::span<const uint32_t> cases,
                       FlowEntry& entry);

}  // namespace p4chain
