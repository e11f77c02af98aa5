#include "worker/tracer.hpp"

#include "worker/inspection.hpp"

namespace p4chain {

bool Tracer::is_watched(const Transit& transit) {
  const Flow& flow = transit.headers.flow;
  Key key = transit.key();
  key.to = state_.plan->route_for(flow);
  if (key.to == NO_PORT) {
    const ServicePath& service_path =
        state_.plan->service_paths[state_.plan->service_path_rules.first_match(key)];
    key.to = service_path.exits.empty() ? NO_PORT : service_path.exits.front();
  }
  const Sessions::Ref ref = change_.find(flow);
  return ref == Sessions::NONE
             ? watch_->filter.first_match(key) == 0
             : filter_takes(watch_->filter, key, state_.sessions->session(ref), ref % 2);
}

bool Tracer::may_watch(Sessions::Ref ref) const {
  if (!is_on()) {
    return false;
  }
  Key known{};
  Flow all;
  memset(static_cast<void*>(&all), 0xFF, sizeof all);
  set_flow(known, all);
  known.to = 0xFF;
  Key arriving{};
  set_flow(arriving, state_.sessions->flow(ref));
  arriving.to = state_.sessions->egress(ref);
  Key leaving = arriving;
  set_ends(leaving, state_.sessions->leaving(ref));
  return watch_->filter.may_match(arriving, known) || watch_->filter.may_match(leaving, known);
}

bool Tracer::may_watch(const Flow& flow, const Flow& mask) const {
  Key key{};
  Key known{};
  set_flow(key, flow);
  set_flow(known, mask);
  return is_on() && watch_->filter.may_match(key, known);
}

std::optional<TraceRecord> Tracer::begin(const Transit& transit) {
  if (!is_watched(transit)) {
    return std::nullopt;
  }
  if (records_.size() == MAX_RECORDS) {
    ++missed_;
    return std::nullopt;
  }
  const Packet& packet = transit.packet;
  Key key = transit.key();
  key.to = state_.plan->route_for(transit.headers.flow);
  return TraceRecord{.time = packet.time,
                     .generation = state_.plan->generation,
                     .frame = {reinterpret_cast<const char*>(packet.data), packet.size},
                     .key = packed(key)};
}

}  // namespace p4chain
