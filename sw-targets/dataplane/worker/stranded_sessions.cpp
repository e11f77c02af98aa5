#include "worker/stranded_sessions.hpp"

#include <algorithm>

namespace p4chain {
namespace {

bool is_stranded(const Plan& plan, const Sessions& sessions, Sessions::Ref ref) {
  const SessionRecord& record = sessions[ref];
  if (record.flows[FORWARD].protocol() != UDP && record.state != SessionStatus::SYN_SENT) {
    return false;
  }
  const Ends arriving = sessions.flow(ref).ends();
  const Ends leaving = sessions.leaving(ref);
  const Endpoint server{.address = leaving.dst, .port = leaving.dst_port};
  return server != Endpoint{.address = arriving.dst, .port = arriving.dst_port} &&
         std::ranges::any_of(plan.service_paths[record.service_path].steps, [&](const Step& step) {
           const Translator* translator = as_translator(step.function);
           return translator != nullptr && translator->is_down(server);
         });
}

}  // namespace

void StrandedSessions::look_for_outages(const Plan& plan) {
  uint64_t outages = 0;
  for (const PlannedFunction& planned : plan.functions) {
    if (const Translator* translator = as_translator(planned.function.get())) {
      outages += translator->outages();
    }
  }
  if (std::exchange(outages_, outages) != outages) {
    next_ = 0;
  }
}

bool StrandedSessions::sweep(const Plan& plan, Sessions& sessions, uint32_t most) {
  if (next_ == Sessions::NONE) {
    return false;
  }
  for (; most != 0 && next_ < sessions.end_ref(); --most, next_ += 2) {
    if (sessions.is_open(next_) && is_stranded(plan, sessions, next_)) {
      sessions.end(next_);
    }
  }
  next_ = next_ < sessions.end_ref() ? next_ : Sessions::NONE;
  return true;
}

}  // namespace p4chain
