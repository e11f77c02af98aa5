#include "worker/stateless_entry.hpp"

namespace p4chain {

void compose_stateless(const WorkerState& state, const Transit& transit,
                       const ServicePath& service_path, std::span<const uint32_t> cases,
                       FlowEntry& entry) {
  Flow flow = transit.headers.flow;
  Key key = transit.key();
  key.to = state.plan->exit_of(service_path, flow.family, flow.dst);
  entry.begin(state.link.topology(), flow, flow.ends(), key.to);
  Visit visit{.context = state.context, .now = transit.packet.time, .size = 0, .flow = &flow};
  for (size_t position = 0; position < service_path.steps.size() && !entry.must_see; ++position) {
    const Step& step = service_path.steps[position];
    visit.rule = position < cases.size() ? cases[position] : step.rules->first_match(key);
    entry.add(step, visit);
  }
}

}  // namespace p4chain
