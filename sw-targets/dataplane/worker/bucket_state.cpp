#include "worker/bucket_state.hpp"

namespace p4chain {

Mappings::Handle mapping_in(const void* block, const Step& step) {
  return as_translator(step.function) != nullptr
             ? load_state<Mappings::Handle>(static_cast<const uint8_t*>(block) + step.state)
             : 0;
}

SessionSnapshot snapshot_of(const Sessions& sessions, const Plan& plan, const Mappings& mappings,
                            Sessions::Ref ref) {
  const ServicePath& service_path = plan.service_paths[sessions[ref].service_path];
  const uint8_t* block = sessions[ref].block();
  SessionSnapshot snapshot{.session = sessions.session(ref),
                           .opening = sessions.opening(ref),
                           .plan_digest = plan.digest,
                           .block = {block, block + service_path.block_size}};
  if (snapshot.session.flows[FORWARD].protocol == TCP) {
    snapshot.tcp = sessions.connection(ref);
    // The elements' last report of its windows would come to this core.
    if (service_path.has_placed_function) {
      snapshot.tcp->loosen();
    }
  }
  if (snapshot.session.has_streams) {
    const SessionStreams& streams = *sessions.streams(ref);
    snapshot.owner = streams.owner ? std::optional(*streams.owner) : std::nullopt;
    snapshot.has_no_server = streams.has_no_server;
  }
  for (const Step& step : service_path.steps) {
    if (step.state_key != 0) {
      snapshot.states.push_back(
          {.key = step.state_key, .offset = step.state, .size = step.state_size});
    } else if (const Mappings::Handle handle = mapping_in(block, step); handle != 0) {
      snapshot.leases.push_back(mappings.lease_of(handle));
    }
  }
  return snapshot;
}

}  // namespace p4chain
