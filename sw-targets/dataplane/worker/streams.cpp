// How a worker takes packets through a session's stream functions, and sends on what comes out.
#include <algorithm>

#include "worker/worker.hpp"

namespace p4chain {

void Worker::follow_streams(Transit& transit, Sessions::Ref ref, const Headers* quote) {
  const std::shared_ptr<SessionStreams>& streams = sessions_->streams(ref);
  work_[(*sessions_)[ref].bucket] += stream_work(transit.packet.size);
  if (streams->owner && ref % 2 == FORWARD && transit.owner == nullptr) [[unlikely]] {
    output_.drop(transit.packet, Drop::session_clash);  // the client itself has taken the same port
    return;
  }
  // A stage may change a connection's numbers, so it is tracked as its client sees it.
  if (ref % 2 == FORWARD && transit.headers.flow.protocol == TCP && !streams->proxy) {
    if (!passes_tracking(transit, ref)) {
      return;
    }
    note(transit, ref);
  }
  carry(transit, ref, 0, quote);
  watch_timers(streams);
}

// The packet has passed `done` of the rows, in its own direction.
void Worker::carry(Transit& transit, Sessions::Ref ref, size_t done, const Headers* quote) {
  SessionStreams& streams = *sessions_->streams(ref);
  const SessionRecord& session = (*sessions_)[ref];
  const unsigned side = ref % 2;
  const std::span<const Step> steps = plan_->service_paths[session.service_path].later_steps[side];
  const size_t rows = streams.stage_count();
  const auto row_at = [&](size_t count) { return side == FORWARD ? count : rows - 1 - count; };
  const auto steps_before = [&](size_t count) {
    const size_t position = std::min(streams.position_of(row_at(count)), steps.size());
    return side == FORWARD ? position : steps.size() - position;
  };
  for (;; ++done) {
    const size_t from = done == 0 ? 0 : steps_before(done - 1);
    const size_t to = done == rows ? steps.size() : steps_before(done);
    if (from != to && !passes_steps(transit, ref, steps.subspan(from, to - from), quote)) {
      return;
    }
    if (done == rows) {
      break;
    }
    if (row_at(done) == streams.stages.size()) {
      give_to_proxy(transit, ref, quote);
      return;
    }
    Emitter emitter(buffers_, emissions_, transit.packet, side, row_at(done));
    const Drop drop = run_stage(streams, row_at(done), transit, side, quote, emitter);
    if (emitter.has_kept && emissions_.size() == emitter.first + 1) [[likely]] {
      take_up_kept(transit, emissions_.back().kept_end);
      emissions_.pop_back();
      continue;
    }
    if (!emitter.has_kept) {
      end_in_stage(transit, streams, row_at(done), drop);
    }
    carry_emissions(ref, emitter.first, &transit, quote);
    return;
  }
  leave_streams(transit, ref, quote);
}

void Worker::leave_streams(const Transit& transit, Sessions::Ref ref, const Headers* quote) {
  const SessionStreams& streams = *sessions_->streams(ref);
  if (quote == nullptr && !streams.proxy &&
      (ref % 2 == REPLY || transit.headers.flow.protocol != TCP)) {
    if (!passes_tracking(transit, ref)) {
      return;
    }
    note(transit, ref);
  }
  if (streams.owner && ref % 2 == REPLY) [[unlikely]] {
    dialled_packets_.push_back({.packet = transit.packet,
                                .owner = *streams.owner,
                                .dialled = streams.forward,
                                .is_answer = true});
  } else {
    send_on(transit, sessions_->egress(ref), sessions_->leaving(ref), quote);
  }
}

Drop Worker::run_stage(SessionStreams& streams, size_t row, Transit& transit, unsigned side,
                       const Headers* quote, Emitter& emitter) {
  stream::Stage& stage = *streams.stages[row].stage;
  uint8_t* frame = transit.packet.data;
  stage.context.core = context_.core;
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

void Worker::end_in_stage(const Transit& transit, const SessionStreams& streams, size_t row,
                          Drop drop) {
  const stream::Stage& stage = *streams.stages[row].stage;
  if (drop == Drop::none) {
    output_.taken(transit.packet);
    return;
  }
  if (stage.rejects()) {
    reject(transit);
  }
  output_.drop(transit.packet, drop,
               streams.is_of_earlier_plan ? Ruling{} : blame(stage, drop, transit.packet.size));
}

Ruling Worker::blame(const stream::FilterChain& row, Drop drop, uint32_t size) {
  const stream::Use& use = row.use(row.context.author);
  if (drop != row.reason()) {
    return {};
  }
  cases_[plan_->first_drop_counter + use.function].add(1, size);
  return {.function = use.function, .rule = use.rule};
}

void Worker::take_up_kept(Transit& transit, uint32_t end) {
  Headers& headers = transit.headers;
  if (end != headers.end) {
    transit.packet.size = headers.end = end;
  }
  headers.tcp_flags =
      headers.flow.protocol == TCP ? transit.packet.data[headers.transport + 13] : 0;
}

// Makes the transit stand for the emission, as if that had come like `flow`.
void Worker::take_up(Transit& transit, const Emission& emission, const Flow& flow) {
  if (emission.kept_end != 0) {
    take_up_kept(transit, emission.kept_end);
    return;
  }
  Headers& headers = transit.headers;
  const uint32_t own_fields = headers.own_fields;
  transit.packet = emission.packet;
  parse_any_frame(transit.packet.data, transit.packet.size, headers);
  headers.own_fields = own_fields;
  arrive_at(transit, flow.port, flow.bucket);
  if (flow.protocol == TCP) {
    transit.cutting = {};
  } else if (transit.cutting.most == 0) {
    transit.cutting = {.most = MAX_FRAME};
  }
}

void Worker::carry_emissions(Sessions::Ref ref, size_t first, const Transit* cause,
                             const Headers* quote) {
  const SessionStreams& streams = *sessions_->streams(ref);
  const size_t rows = streams.stage_count();
  for (size_t next = first, end = emissions_.size(); next < end; ++next) {
    const Emission emission = emissions_[next];
    if (emission.side == endpoint::DIALLED) [[unlikely]] {
      hand_to_dialled(emission.packet, streams.forward);
      continue;
    }
    const bool goes_along = cause != nullptr && emission.side == ref % 2;
    Transit transit = goes_along ? *cause : Transit{};
    transit.handoff = nullptr;
    transit.prefiltered = 0;
    transit.owner = emission.side == FORWARD ? streams.owner.get() : nullptr;
    take_up(transit, emission, sessions_->flow(ref - (ref % 2) + emission.side));
    const bool was_making = output_.set_making(!goes_along || transit.owner != nullptr);
    carry(transit, ref - (ref % 2) + emission.side,
          emission.side == FORWARD ? emission.row + 1 : rows - emission.row,
          emission.kept_end != 0 ? quote : nullptr);
    output_.set_making(was_making);
  }
  emissions_.resize(first);
}

void Worker::raise_alerts(stream::FilterChain& row, bool is_turned, uint8_t reply_port,
                          const Packet& cause) {
  for (const stream::Alert& alert : std::exchange(row.context.alerts, {})) {
    const stream::Use& use = row.use(alert.author);
    const bool is_forward = (alert.direction == stream::TO_SERVER) != is_turned;
    Key key{};
    set_flow(key, is_forward ? use.flow : use.flow.reversed());
    key.port = is_forward ? key.port : reply_port;
    output_.alert(cause, {}, key, plan_->generation,
                  *use.label + '\n' + static_cast<char>(alert.kind) + alert.text);
  }
}

void Worker::watch_timers(const std::shared_ptr<SessionStreams>& streams) {
  if (const uint64_t due = streams->due(); due < streams->alarm.time()) {
    streams->alarm.set(timers_, due, streams);
  }
}

void Worker::run_timers(Sessions::Ref ref, const Packet& cause, bool is_final) {
  const SessionStreams& streams = *sessions_->streams(ref);
  for (size_t row = 0; row < streams.stages.size(); ++row) {
    stream::Stage& stage = *streams.stages[row].stage;
    Emitter emitter(buffers_, emissions_, cause, FORWARD, row);
    stage.context.core = context_.core;
    stage.tick(emitter, is_final);
    raise_alerts(stage, cause);
    carry_emissions(ref, emitter.first, nullptr, nullptr);
  }
  if (streams.proxy && streams.proxy->due() == 0) {
    sessions_->end(ref);
  } else if (streams.proxy) {
    work_with_proxy(ref, cause, &endpoint::Proxy::tick);
  }
}

void Worker::tick(uint64_t now, uint64_t position, bool is_final) {
  now_ = now;
  if (plan_->has_replicas) {
    refresh_replicas();
  }
  Packet cause{};
  cause.time = now;
  cause.position = position;
  for (const std::weak_ptr<SessionStreams>& item : timers_.due_by(is_final ? stream::NEVER : now)) {
    if (const std::shared_ptr<SessionStreams> streams = item.lock()) {
      const Sessions::Ref ref =
          is_final || streams->due() <= now ? find_session(streams->forward) : NONE;
      if (ref != NONE) {
        run_timers(ref, cause, is_final);
      }
      streams->alarm.clear();
      watch_timers(streams);
    }
  }
  if (is_short_of_memory()) {
    make_room_for_proxies(cause);
  }
}

}  // namespace p4chain
