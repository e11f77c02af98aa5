#include "worker/streams.hpp"

#include <algorithm>

#include "worker/steps.hpp"

namespace p4chain {

void Streams::follow(Transit& transit, Sessions::Ref ref, const Headers* quote) {
  const std::shared_ptr<SessionStreams>& streams = state_.streams(ref);
  state_.work.extra[state_.record(ref).bucket] += stream_work(transit.packet.size);
  if (streams->owner && ref % 2 == FORWARD && transit.owner == nullptr) [[unlikely]] {
    state_.output.drop(transit.packet,
                       Drop::session_clash);  // the client itself has taken the same port
    return;
  }
  // A stage may change a connection's numbers, so it is tracked as its client sees it.
  if (ref % 2 == FORWARD && transit.headers.flow.protocol == TCP && !streams->proxy) {
    if (!passes_tracking(state_, transit, ref)) {
      return;
    }
    track(state_, transit, ref);
  }
  carry(transit, ref, 0, quote);
  state_.watch_timers(streams);
}

// The packet has passed `done` of the stages, in its own direction.
void Streams::carry(Transit& transit, Sessions::Ref ref, size_t done, const Headers* quote) {
  SessionStreams& streams = *state_.streams(ref);
  const SessionRecord& session = state_.record(ref);
  const unsigned side = ref % 2;
  const std::span<const Step> steps =
      state_.plan->service_paths[session.service_path].later_steps[side];
  const size_t stages = streams.stage_count();
  const auto place_at = [&](size_t count) { return side == FORWARD ? count : stages - 1 - count; };
  const auto steps_before = [&](size_t count) {
    const size_t position = std::min(streams.position_of(place_at(count)), steps.size());
    return side == FORWARD ? position : steps.size() - position;
  };
  for (;; ++done) {
    const size_t from = done == 0 ? 0 : steps_before(done - 1);
    const size_t to = done == stages ? steps.size() : steps_before(done);
    if (from != to && !passes_steps(state_, transit, ref, steps.subspan(from, to - from), quote)) {
      return;
    }
    if (done == stages) {
      break;
    }
    if (place_at(done) == streams.stages.size()) {
      path_.give_to_proxy(transit, ref, quote);
      return;
    }
    Emitter emitter(state_.buffers, emissions_, transit.packet, side, place_at(done));
    const Drop drop = run_stage(streams, place_at(done), transit, side, quote, emitter);
    if (emitter.has_kept && emissions_.size() == emitter.first + 1) [[likely]] {
      take_up_kept(transit, emissions_.back().kept_end);
      emissions_.pop_back();
      continue;
    }
    if (!emitter.has_kept) {
      end_in_stage(transit, streams, place_at(done), drop);
    }
    carry_emissions(ref, emitter.first, transit, true, quote);
    return;
  }
  leave(transit, ref, quote);
}

void Streams::leave(const Transit& transit, Sessions::Ref ref, const Headers* quote) {
  const SessionStreams& streams = *state_.streams(ref);
  if (quote == nullptr && !streams.proxy &&
      (ref % 2 == REPLY || transit.headers.flow.protocol != TCP)) {
    if (!passes_tracking(state_, transit, ref)) {
      return;
    }
    track(state_, transit, ref);
  }
  if (streams.owner && ref % 2 == REPLY) [[unlikely]] {
    dialled_.add_answer(transit.packet, *streams.owner, streams.forward);
  } else {
    datagrams_.send(transit, state_.sessions->egress(ref), state_.sessions->leaving(ref), quote);
  }
}

Drop Streams::run_stage(SessionStreams& streams, size_t place, Transit& transit, unsigned side,
                        const Headers* quote, Emitter& emitter) {
  stream::Stage& stage = *streams.stages[place].stage;
  uint8_t* frame = transit.packet.data;
  stage.context.core = state_.core;
  // The note holds for these very bytes, and a stage may write others into the packet.
  stage.context.cleared_by = std::exchange(transit.prefiltered, 0);
  if (stage.context.cleared_by != 0) [[unlikely]] {
    stage.context.cleared =
        cleared_.assign(frame + transit.headers.transport_header_end, frame + transit.headers.end);
  }
  Drop drop = Drop::none;
  if (quote != nullptr) {
    stage.take_error(side, frame, transit.headers, *quote, emitter);
  } else if (transit.headers.flow.protocol == TCP) {
    drop = stage.take_segment(side, frame, transit.headers, emitter);
  } else {
    drop = stage.take_datagram(side, frame, transit.headers, emitter);
  }
  stage.context.cleared_by = 0;
  if (!stage.context.alerts.empty()) [[unlikely]] {
    raise_alerts(stage, transit.packet);
  }
  return drop;
}

void Streams::end_in_stage(const Transit& transit, const SessionStreams& streams, size_t place,
                           Drop drop) {
  const stream::Stage& stage = *streams.stages[place].stage;
  if (drop == Drop::none) {
    state_.output.taken(transit.packet);
    return;
  }
  if (stage.rejects()) {
    state_.reject(transit);
  }
  state_.output.drop(
      transit.packet, drop,
      streams.is_of_earlier_plan ? Ruling{} : blame(stage, drop, transit.packet.size));
}

Ruling Streams::blame(const stream::FilterChain& chain, Drop drop, uint32_t size) {
  const stream::Use& use = chain.use(chain.context.author);
  if (drop != chain.reason()) {
    return {};
  }
  state_.count_drop_by(use.function, size);
  return {.function = use.function, .rule = use.rule};
}

void Streams::take_up_kept(Transit& transit, uint32_t end) {
  Headers& headers = transit.headers;
  if (end != headers.end) {
    transit.packet.size = headers.end = end;
  }
  headers.tcp_flags =
      headers.flow.protocol == TCP ? transit.packet.data[headers.transport + 13] : 0;
}

// Makes the transit stand for the emission, as if that had come like `flow`.
void Streams::take_up(Transit& transit, const Emission& emission, const Flow& flow) const {
  if (emission.kept_end != 0) {
    take_up_kept(transit, emission.kept_end);
    return;
  }
  Headers& headers = transit.headers;
  const uint32_t own_fields = headers.own_fields;
  transit.packet = emission.packet;
  parse_any_frame(transit.packet.data, transit.packet.size, headers);
  headers.own_fields = own_fields;
  state_.arrive_at(transit, flow.port, flow.bucket);
  if (flow.protocol == TCP) {
    transit.cutting = {};
  } else if (transit.cutting.most == 0) {
    transit.cutting = {.most = MAX_FRAME};
  }
}

void Streams::carry_emissions(Sessions::Ref ref, size_t first, const Transit& cause,
                              bool has_entered, const Headers* quote) {
  const SessionStreams& streams = *state_.streams(ref);
  const size_t stages = streams.stage_count();
  for (size_t next = first, end = emissions_.size(); next < end; ++next) {
    const Emission emission = emissions_[next];
    if (emission.side == endpoint::DIALLED) [[unlikely]] {
      dialled_.add_from_owner(emission.packet, streams.forward);
      continue;
    }
    const bool goes_along = has_entered && emission.side == ref % 2;
    Transit transit = goes_along ? cause : Transit{.trace = cause.trace};
    transit.handoff = nullptr;
    transit.prefiltered = 0;
    transit.owner = emission.side == FORWARD ? streams.owner.get() : nullptr;
    take_up(transit, emission, state_.sessions->flow(ref - (ref % 2) + emission.side));
    const bool was_making = state_.output.set_making(!goes_along || transit.owner != nullptr);
    carry(transit, ref - (ref % 2) + emission.side,
          emission.side == FORWARD ? emission.place + 1 : stages - emission.place,
          emission.kept_end != 0 ? quote : nullptr);
    state_.output.set_making(was_making);
  }
  emissions_.resize(first);
}

void Streams::discard_emissions(size_t first) {
  for (; emissions_.size() > first; emissions_.pop_back()) {
    if (emissions_.back().kept_end == 0) {
      Buffers::release(emissions_.back().packet);
    }
  }
}

bool Streams::go_on_with_first(Transit& transit, const Emitter& emitter) {
  const Flow arrived = transit.headers.flow;
  const auto own = std::span(emissions_).subspan(emitter.first);
  const auto opener = emitter.has_kept ? std::ranges::find_if(own, &Emission::kept_end)
                                       : std::ranges::find(own, FORWARD, &Emission::side);
  if (opener == own.end()) {
    return false;
  }
  if (!emitter.has_kept) {
    Buffers::release(transit.packet);
  }
  take_up(transit, *opener, arrived);
  emissions_.erase(emissions_.begin() + static_cast<ptrdiff_t>(emitter.first) +
                   (opener - own.begin()));
  return true;
}

void Streams::raise_alerts(stream::FilterChain& chain, bool is_turned, uint8_t reply_port,
                           const Packet& cause) {
  for (const stream::Alert& alert : std::exchange(chain.context.alerts, {})) {
    const stream::Use& use = chain.use(alert.author);
    const bool is_forward = (alert.direction == stream::TO_SERVER) != is_turned;
    Key key{};
    set_flow(key, is_forward ? use.flow : use.flow.reversed());
    key.port = is_forward ? key.port : reply_port;
    state_.output.alert(cause, {}, key, state_.plan->generation,
                        *use.label + '\n' + static_cast<char>(alert.kind) + alert.text);
  }
}

void Streams::run_timers(Sessions::Ref ref, const Transit& cause, bool is_final) {
  const SessionStreams& streams = *state_.streams(ref);
  for (size_t place = 0; place < streams.stages.size(); ++place) {
    stream::Stage& stage = *streams.stages[place].stage;
    Emitter emitter(state_.buffers, emissions_, cause.packet, FORWARD, place);
    stage.context.core = state_.core;
    stage.tick(emitter, is_final);
    raise_alerts(stage, cause.packet);
    carry_emissions(ref, emitter.first, cause, false);
  }
}

}  // namespace p4chain
