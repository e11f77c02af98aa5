// Gives a session its stream functions, be it new, or from another plan or server.
#pragma once

#include "worker/state.hpp"

namespace p4chain {

stream::Use use_of(const WorkerState& state, int32_t function, uint32_t rule, const Flow& flow);
// Adds the step's function to the last stage, or to a new one if its position is another.
stream::Stage& enlist(const WorkerState& state, SessionStreams& streams, const Step& step,
                      const Visit& visit, bool is_turned);
void attach_streams(WorkerState& state, Sessions::Ref ref, std::shared_ptr<SessionStreams> streams);

// For another server. Gives nothing if they are pinned to this one.
std::string write_streams(const WorkerState& state, SessionStreams& streams);
// Gives null if the plan lacks one of their functions.
std::shared_ptr<SessionStreams> read_streams(const WorkerState& state, std::string_view bytes);

}  // namespace p4chain
