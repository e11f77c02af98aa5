// How a worker runs the proxies of sessions whose connection ends here.
#include "worker/worker.hpp"

namespace p4chain {
namespace {

constexpr uint32_t USUAL_MTU = 1500;
constexpr unsigned MOST_EVICTED_PER_TICK = 256;
// One victim is chosen among so many proxies, or so many sessions.
constexpr unsigned CANDIDATES = 32;
constexpr unsigned MOST_LOOKED_AT = 4096;

uint8_t state_in(endpoint::Proxy::Phase phase) {
  constexpr uint8_t OPEN = SessionStatus::REPLIED | SessionStatus::CONFIRMED;
  constexpr std::array<uint8_t, 3> STATES{SessionStatus::REPLIED, OPEN,
                                          OPEN | SessionStatus::FINISHED};
  return STATES[static_cast<size_t>(phase)];
}

}  // namespace

class Worker::Surroundings final : public endpoint::Surroundings {
 public:
  Surroundings(Worker& worker, Sessions::Ref forward, stream::Wire& own)
      : endpoint::Surroundings(own), worker_(worker), sessions_(*worker.sessions_), ref_(forward) {}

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
    const endpoint::Fault fault = worker_.find_way(ref_, to, is_taken, flow);
    if (fault == endpoint::Fault::none) {
      way = way_of(flow, exit_towards(flow), flow.ends(), flow.ends());
    }
    return fault;
  }

 private:
  [[nodiscard]] uint8_t exit_towards(const Flow& flow) const {
    const Plan& plan = *worker_.plan_;
    return plan.exit_of(plan.service_paths[sessions_[ref_].service_path], flow.family, flow.dst);
  }

  // A connection's class is that of its SYN, which has `opening` on the wire.
  [[nodiscard]] endpoint::Way way_of(const Flow& flow, uint8_t egress, const Ends& leaving,
                                     const Ends& opening) const {
    const Plan& plan = *worker_.plan_;
    Flow syn = sessions_.flow(ref_);
    syn.set_ends(opening);
    Key key = sessions_.opening(ref_).key_with(syn);
    key.to = exit_towards(syn);
    const uint32_t mtu =
        egress == NO_PORT ? MAX_FRAME : worker_.link_.mtu_towards(egress, flow.family, leaving);
    return {.flow = flow,
            .mtu = mtu == MAX_FRAME ? USUAL_MTU : std::min(mtu, MAX_FRAME - 64),
            .options = plan.tcp_classes[plan.tcp_rules.first_match(key)]};
  }

  Worker& worker_;
  const Sessions& sessions_;
  Sessions::Ref ref_;
};

// Only where no function would see a frame that is not what the wire gets.
Offloads Worker::offloads_for(Sessions::Ref ref) const {
  const SessionStreams& streams = *sessions_->streams(ref);
  const size_t steps =
      plan_->service_paths[(*sessions_)[ref].service_path].later_steps[FORWARD].size();
  const bool is_straight = ref % 2 == FORWARD ? streams.proxy_position >= steps
                                              : streams.stages.empty() && !streams.owner &&
                                                    (streams.proxy_position == 0 || steps == 0);
  return is_straight ? output_.offloads(sessions_->egress(ref)) : Offloads{};
}

void Worker::work_with_proxy(Sessions::Ref ref, const Packet& cause, const ProxyWork& work) {
  const Sessions::Ref forward = ref - (ref % 2);
  const std::shared_ptr<SessionStreams>& streams = sessions_->streams(ref);
  endpoint::Proxy& proxy = *streams->proxy;
  Emitter emitter(buffers_, emissions_, cause, FORWARD, streams->stages.size());
  emitter.offloads = {offloads_for(forward), offloads_for(forward + REPLY)};
  Surroundings around(*this, forward, emitter);
  proxy.context.core = context_.core;
  work(proxy, around);
  if (!proxy.context.alerts.empty()) [[unlikely]] {
    raise_alerts(proxy, false, sessions_->egress(forward), cause);
  }
  sessions_->set_state(ref, state_in(proxy.phase()));
  carry_emissions(ref, emitter.first, nullptr, nullptr);
  watch_timers(streams);
}

void Worker::give_to_proxy(const Transit& transit, Sessions::Ref ref, const Headers* quote,
                           const Flow* dialled) {
  const auto work = [&](endpoint::Proxy& proxy, endpoint::Surroundings& around) {
    endpoint::Side side = ref % 2 == FORWARD ? endpoint::BACK : endpoint::ONWARD;
    side = dialled != nullptr ? endpoint::DIALLED : side;
    const Drop drop = proxy.take(side, dialled != nullptr ? *dialled : Flow{}, transit.packet.data,
                                 transit.headers, quote, around);
    if (drop == Drop::none) {
      output_.taken(transit.packet);
    } else {
      const bool is_earlier = sessions_->streams(ref)->is_of_earlier_plan;
      output_.drop(transit.packet, drop,
                   is_earlier ? Ruling{} : blame(proxy, drop, transit.packet.size));
    }
  };
  work_with_proxy(ref, transit.packet, std::cref(work));
}

bool Worker::is_short_of_memory() const {
  return plan_->has_services && stream::Account::total() > plan_->stream_limits.total_bytes / 8 * 7;
}

// The one with the most memory for the longest time, among the next few.
Sessions::Ref Worker::find_stalled(uint64_t least_stall) {
  Sessions::Ref worst = NONE;
  Wide worst_waste = 0;
  const uint32_t most = std::min(MOST_LOOKED_AT, sessions_->end_ref() / 2);
  for (unsigned seen = 0, candidates = 0; seen < most && candidates < CANDIDATES; ++seen) {
    const Sessions::Ref ref = eviction_hand_ = (eviction_hand_ + 2) % sessions_->end_ref();
    const endpoint::Proxy* proxy = sessions_->is_open(ref) && (*sessions_)[ref].has_streams
                                       ? sessions_->streams(ref)->proxy.get()
                                       : nullptr;
    if (proxy != nullptr && proxy->stalled_for(now_) >= least_stall) {
      const Wide waste = Wide{proxy->stalled_for(now_) + 1} * proxy->context.account.used();
      worst = waste > worst_waste ? ref : worst;
      worst_waste = std::max(worst_waste, waste);
      ++candidates;
    }
  }
  return worst;
}

// Before the limit is reached, so that new clients still find room.
void Worker::make_room_for_proxies(const Packet& cause) {
  for (unsigned count = 0; count < MOST_EVICTED_PER_TICK && is_short_of_memory(); ++count) {
    const bool is_urgent = stream::Account::total() > plan_->stream_limits.total_bytes / 16 * 15;
    const Sessions::Ref ref = find_stalled(is_urgent ? 0 : SECOND);
    if (ref == NONE) {
      return;
    }
    work_with_proxy(ref, cause, &endpoint::Proxy::evict);
    sessions_->end(ref);
    ++output_.counters().dropped[static_cast<size_t>(Drop::stream_limit)];
  }
}

}  // namespace p4chain
