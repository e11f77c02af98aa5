#include "worker/proxies.hpp"

#include "endpoint/cookies.hpp"

namespace p4chain {
namespace {

constexpr uint32_t USUAL_MTU = 1500;
constexpr unsigned MOST_EVICTED_PER_TICK = 256;
// One victim is chosen among so many proxies, or so many sessions.
constexpr unsigned CANDIDATES = 32;
constexpr unsigned MOST_LOOKED_AT = 4096;
// Those that Linux's own clients use come last.
constexpr uint32_t FIRST_DIAL_PORT = 1024;
constexpr uint32_t QUIET_PORTS = 32768 - FIRST_DIAL_PORT;

bool is_another_host(uint8_t family, const Address& address) {
  const uint64_t first = address.high >> 56U;
  return family == FAMILY_IPV6
             ? first != 0 && first < 0xFE
             : first != 0 && first != 127 && first < 224 && address.high >> 48U != 0xA9FE;
}

uint8_t state_in(endpoint::Proxy::Phase phase) {
  constexpr uint8_t OPEN = SessionStatus::REPLIED | SessionStatus::CONFIRMED;
  constexpr std::array<uint8_t, 3> STATES{SessionStatus::REPLIED, OPEN,
                                          OPEN | SessionStatus::FINISHED};
  return STATES[static_cast<size_t>(phase)];
}

}  // namespace

class Proxies::Surroundings final : public endpoint::Surroundings {
 public:
  Surroundings(const Proxies& proxies, Sessions::Ref forward, stream::Wire& own)
      : endpoint::Surroundings(own),
        proxies_(proxies),
        sessions_(*proxies.state_.sessions),
        ref_(forward) {}

  [[nodiscard]] endpoint::Way way_back() const override {
    return way_of(sessions_.flow(ref_ + REPLY), sessions_.egress(ref_ + REPLY),
                  sessions_.leaving(ref_ + REPLY), sessions_.flow(ref_).ends());
  }

  [[nodiscard]] std::optional<endpoint::Way> way_onward() const override {
    if (sessions_.streams(ref_)->has_no_server) {
      return std::nullopt;
    }
    const Ends leaving = sessions_.leaving(ref_);
    return way_of(sessions_.flow(ref_), sessions_.egress(ref_), leaving, leaving);
  }

  endpoint::Fault find_way(const Endpoint& to, const std::function<bool(const Flow&)>& is_taken,
                           endpoint::Way& way) const override {
    Flow flow;
    const endpoint::Fault fault = proxies_.find_way(ref_, to, is_taken, flow);
    if (fault == endpoint::Fault::none) {
      way = way_of(flow, exit_towards(flow), flow.ends(), flow.ends());
    }
    return fault;
  }

 private:
  [[nodiscard]] uint8_t exit_towards(const Flow& flow) const {
    const Plan& plan = *proxies_.state_.plan;
    return plan.exit_of(plan.service_paths[sessions_[ref_].service_path], flow.family, flow.dst);
  }

  // A connection's class is that of its SYN, which has `opening` on the wire.
  [[nodiscard]] endpoint::Way way_of(const Flow& flow, uint8_t egress, const Ends& leaving,
                                     const Ends& opening) const {
    const Plan& plan = *proxies_.state_.plan;
    Flow syn = sessions_.flow(ref_);
    syn.set_ends(opening);
    Key key = sessions_.opening(ref_).key_with(syn);
    key.to = exit_towards(syn);
    const uint32_t mtu = egress == NO_PORT
                             ? MAX_FRAME
                             : proxies_.state_.link.mtu_towards(egress, flow.family, leaving);
    return {.flow = flow,
            .mtu = mtu == MAX_FRAME ? USUAL_MTU : std::min(mtu, MAX_FRAME - 64),
            .options = plan.tcp_classes[plan.tcp_rules.first_match(key)]};
  }

  const Proxies& proxies_;
  const Sessions& sessions_;
  Sessions::Ref ref_;
};

endpoint::Fault Proxies::find_way(Sessions::Ref ref, const Endpoint& to,
                                  const std::function<bool(const Flow&)>& is_taken,
                                  Flow& found) const {
  found = state_.sessions->flow(ref);
  if (to.port == 0 || !is_another_host(found.family, to.address) ||
      state_.plan->topology.is_own(found.family, to.address)) {
    return endpoint::Fault::forbidden;
  }
  // The answers would go to the bucket's new server, which knows nothing of them.
  if (state_.bucket_map.keepers[found.bucket] == ELSEWHERE) {
    return endpoint::Fault::unreachable;
  }
  found.dst = to.address;
  found.dst_port = to.port;
  const Sessions* earlier = change_.earlier_sessions();
  const auto is_free = [&] {
    const Sessions::Ref other = state_.sessions->find(found);
    return (other == Sessions::NONE || state_.record(other).is_closed()) && !is_taken(found) &&
           (earlier == nullptr || earlier->find(found) == Sessions::NONE) && !dialled_.holds(found);
  };
  const uint64_t start =
      endpoint::Secrets(found, !state_.link.topology().is_live).hash(state_.now) >> 1U;
  for (uint32_t turn = 0; FIRST_DIAL_PORT + turn <= UINT16_MAX; ++turn) {
    found.src_port = static_cast<uint16_t>(
        FIRST_DIAL_PORT + (turn < QUIET_PORTS ? (start + turn) % QUIET_PORTS : turn));
    if (state_.plan->steering.bucket_of(found) == found.bucket && is_free()) {
      return endpoint::Fault::none;
    }
  }
  return endpoint::Fault::unreachable;
}

// Only where no function would see a frame that is not what the wire gets.
Offloads Proxies::offloads_for(Sessions::Ref ref) const {
  const SessionStreams& streams = *state_.streams(ref);
  const size_t steps = state_.service_path(ref).later_steps[FORWARD].size();
  const bool is_straight = ref % 2 == FORWARD ? streams.proxy_position >= steps
                                              : streams.stages.empty() && !streams.owner &&
                                                    (streams.proxy_position == 0 || steps == 0);
  return is_straight ? state_.output.offloads(state_.sessions->egress(ref)) : Offloads{};
}

void Proxies::work_with(Sessions::Ref ref, const Transit& cause, const Work& work) {
  const Sessions::Ref forward = ref - (ref % 2);
  const std::shared_ptr<SessionStreams>& streams = state_.streams(ref);
  endpoint::Proxy& proxy = *streams->proxy;
  Emitter emitter = streams_.emitter(cause.packet, FORWARD, streams->stages.size());
  emitter.offloads = {offloads_for(forward), offloads_for(forward + REPLY)};
  Surroundings around(*this, forward, emitter);
  proxy.context.core = state_.core;
  work(proxy, around);
  if (!proxy.context.alerts.empty()) [[unlikely]] {
    streams_.raise_alerts(proxy, false, state_.sessions->egress(forward), cause.packet);
  }
  state_.sessions->set_state(ref, state_in(proxy.phase()));
  streams_.carry_emissions(ref, emitter.first, cause, false);
  state_.watch_timers(streams);
}

void Proxies::take(const Transit& transit, Sessions::Ref ref, const Headers* quote,
                   const Flow* dialled) {
  const auto work = [&](endpoint::Proxy& proxy, endpoint::Surroundings& around) {
    endpoint::Side side = ref % 2 == FORWARD ? endpoint::BACK : endpoint::ONWARD;
    side = dialled != nullptr ? endpoint::DIALLED : side;
    const Drop drop = proxy.take(side, dialled != nullptr ? *dialled : Flow{}, transit.packet.data,
                                 transit.headers, quote, around);
    if (drop == Drop::none) {
      state_.output.taken(transit.packet);
    } else {
      const bool is_earlier = state_.streams(ref)->is_of_earlier_plan;
      state_.output.drop(transit.packet, drop,
                         is_earlier ? Ruling{} : streams_.blame(proxy, drop, transit.packet.size));
    }
  };
  work_with(ref, transit, std::cref(work));
}

void Proxies::run_timers(Sessions::Ref ref, const Transit& cause) {
  const endpoint::Proxy* proxy = state_.streams(ref)->proxy.get();
  if (proxy != nullptr && proxy->due() == 0) {
    state_.sessions->end(ref);
  } else if (proxy != nullptr) {
    work_with(ref, cause, &endpoint::Proxy::tick);
  }
}

bool Proxies::is_short_of_memory() const {
  return state_.plan->has_services &&
         stream::Account::total() > state_.plan->stream_limits.total_bytes / 8 * 7;
}

// The one with the most memory for the longest time, among the next few.
Sessions::Ref Proxies::find_stalled(uint64_t least_stall) {
  Sessions::Ref worst = Sessions::NONE;
  Wide worst_waste = 0;
  const uint32_t most = std::min(MOST_LOOKED_AT, state_.sessions->end_ref() / 2);
  for (unsigned seen = 0, candidates = 0; seen < most && candidates < CANDIDATES; ++seen) {
    const Sessions::Ref ref = eviction_hand_ = (eviction_hand_ + 2) % state_.sessions->end_ref();
    const endpoint::Proxy* proxy = state_.sessions->is_open(ref) && state_.record(ref).has_streams
                                       ? state_.streams(ref)->proxy.get()
                                       : nullptr;
    if (proxy != nullptr && proxy->stalled_for(state_.now) >= least_stall) {
      const Wide waste = Wide{proxy->stalled_for(state_.now) + 1} * proxy->context.account.used();
      worst = waste > worst_waste ? ref : worst;
      worst_waste = std::max(worst_waste, waste);
      ++candidates;
    }
  }
  return worst;
}

// Before the limit is reached, so that new clients still find room.
void Proxies::make_room(const Transit& cause) {
  for (unsigned count = 0; count < MOST_EVICTED_PER_TICK && is_short_of_memory(); ++count) {
    const bool is_urgent =
        stream::Account::total() > state_.plan->stream_limits.total_bytes / 16 * 15;
    const Sessions::Ref ref = find_stalled(is_urgent ? 0 : SECOND);
    if (ref == Sessions::NONE) {
      return;
    }
    work_with(ref, cause, &endpoint::Proxy::evict);
    state_.sessions->end(ref);
    ++state_.output.counters().dropped[static_cast<size_t>(Drop::stream_limit)];
  }
}

}  // namespace p4chain
