#include "worker/stream_setup.hpp"

#include <algorithm>

namespace p4chain {
namespace {

using stream::Archive;

const PlannedFunction* function_named(const Plan& plan, uint64_t memory_key) {
  const auto found = std::ranges::find(plan.functions, memory_key, &PlannedFunction::memory_key);
  return found == plan.functions.end() ? nullptr : &*found;
}

}  // namespace

stream::Use use_of(const WorkerState& state, int32_t function, uint32_t rule, const Flow& flow) {
  const PlannedFunction& planned = state.plan->functions[function];
  stream::Use use = dynamic_cast<const StreamProcessor&>(*planned.function).stream_use(rule);
  use.memory_key = planned.memory_key;
  use.flow = flow;
  use.function = function;
  use.rule = rule;
  return use;
}

stream::Stage& enlist(const WorkerState& state, SessionStreams& streams, const Step& step,
                      const Visit& visit, bool is_turned) {
  if (streams.stages.empty() || streams.stages.back().position != step.stream_position) {
    streams.stages.push_back(
        {.stage = std::make_unique<stream::Stage>(state.plan->stream_limits, is_turned),
         .position = step.stream_position});
  }
  stream::Stage& stage = *streams.stages.back().stage;
  stage.context.core = state.core;
  stage.context.is_replay = !state.link.topology().is_live;
  stage.add(use_of(state, step.index, visit.rule, *visit.flow));
  return stage;
}

void attach_streams(WorkerState& state, Sessions::Ref ref,
                    std::shared_ptr<SessionStreams> streams) {
  const Session session = state.sessions->session(ref);
  const auto mtu_for = [&](unsigned side) {
    const Flow& answer = session.flows[1 - side];
    return state.link.mtu_towards(answer.port, answer.family, answer.ends().reversed());
  };
  for (const auto& place : streams->stages) {
    place.stage->set_reply(session.flows[REPLY], {mtu_for(FORWARD), mtu_for(REPLY)});
  }
  streams->forward = session.flows[FORWARD];
  state.watch_timers(streams);
  state.sessions->attach(ref, std::move(streams));
}

// Another server has only the functions of the plan in force.
std::string write_streams(const WorkerState& state, SessionStreams& streams) {
  std::string bytes;
  Archive archive = Archive::writing(bytes, state.now);
  archive.is_pinned = streams.proxy || streams.owner;
  archive(streams.is_of_earlier_plan);
  archive.count(streams.stages.size());
  for (auto& [stage, position] : streams.stages) {
    archive(position, stage->context.limits);
    archive.agreed(stage->is_turned());
    archive.count(stage->size());
    for (unsigned author = 0; author < stage->size(); ++author) {
      stream::Use use = stage->use(author);
      archive.is_pinned |= function_named(*state.plan, use.memory_key) == nullptr;
      archive(use.memory_key, use.rule, use.flow);
    }
    archive(*stage);
  }
  return archive.is_pinned ? "" : bytes;
}

std::shared_ptr<SessionStreams> read_streams(const WorkerState& state, std::string_view bytes) {
  auto streams = std::make_shared<SessionStreams>();
  Archive archive = Archive::reading(bytes, state.now);
  archive(streams->is_of_earlier_plan);
  streams->stages.resize(archive.count(0));
  for (auto& [stage, position] : streams->stages) {
    stream::Limits limits;
    archive(position, limits);
    stage = std::make_unique<stream::Stage>(limits, archive.agreed(false));
    stage->context.core = state.core;
    stage->context.is_replay = !state.link.topology().is_live;
    for (size_t left = archive.count(0); left != 0; --left) {
      const PlannedFunction* planned = function_named(*state.plan, archive.agreed(uint64_t{0}));
      if (planned == nullptr) {
        return nullptr;
      }
      const uint32_t rule = archive.agreed(uint32_t{0});
      const auto index = static_cast<int32_t>(planned - state.plan->functions.data());
      stage->add(use_of(state, index, rule, archive.agreed(Flow{})));
    }
    archive(*stage);
  }
  return streams;
}

}  // namespace p4chain
