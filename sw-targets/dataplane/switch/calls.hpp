// The calls of workers.proto that the cores answer. Each takes and gives a serialized message.
#pragma once

#include <string>
#include <string_view>

#include "switch/data_plane.hpp"

namespace p4chain::calls {

using Call = std::string(DataPlane& plane, std::string_view request);

Call configure, stage, commit, take_in, expect, yield, set_bucket_map, heartbeat, update_function,
    consult, report, take_alerts, find_sessions, end_session, watch, take_trace_records, next_hops,
    exchange_flows, replay, repeat, finish;

// The agent's own, with the messages of engine.proto and host.proto.
Call load_pipeline, attach_device, set_host_policy, list_blocks;

}  // namespace p4chain::calls
