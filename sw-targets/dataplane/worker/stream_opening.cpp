// How a session's first packet gives it its stream functions.
#include "worker/worker.hpp"

namespace p4chain {
namespace {

constexpr unsigned MOST_SHED_AT_ONCE = 4;

// A capture may start with an answer, or show only that direction.
bool comes_from_server(const Packet& packet, const Headers& headers) {
  const std::string_view payload(
      reinterpret_cast<const char*>(packet.data) + headers.transport_header_end,
      headers.end - headers.transport_header_end);
  return headers.flow.protocol == TCP &&
         ((headers.tcp_flags & (SYN | ACK)) == (SYN | ACK) || payload.starts_with("HTTP/1."));
}

}  // namespace

// Half-open and closed sessions give way, as they do in a full table.
bool Worker::has_room_for_streams(const Packet& cause) {
  const auto has_room = [this] {
    return stream::Account::total() < plan_->stream_limits.total_bytes;
  };
  for (unsigned shed = 0; !has_room() && shed < MOST_SHED_AT_ONCE && sessions_->shed(); ++shed) {
  }
  if (!has_room()) {
    make_room_for_proxies(cause);
  }
  return has_room();
}

stream::Use Worker::use_of(int32_t function, uint32_t rule, const Flow& flow) const {
  const PlannedFunction& planned = plan_->functions[function];
  stream::Use use = dynamic_cast<const StreamProcessor&>(*planned.function).stream_use(rule);
  use.memory_key = planned.memory_key;
  use.flow = flow;
  use.function = function;
  use.rule = rule;
  return use;
}

stream::Stage& Worker::enlist(SessionStreams& streams, const Step& step, const Visit& visit,
                              bool is_turned) {
  if (streams.stages.empty() || streams.stages.back().position != step.stream_position) {
    streams.stages.push_back(
        {.stage = std::make_unique<stream::Stage>(plan_->stream_limits, is_turned),
         .position = step.stream_position});
  }
  stream::Stage& stage = *streams.stages.back().stage;
  stage.context.core = context_.core;
  stage.context.needs_handshake = is_successor_;
  stage.context.is_replay = !link_.topology().is_live;
  stage.add(use_of(step.index, visit.rule, *visit.flow));
  return stage;
}

Drop Worker::enlist_for_first(const Transit& transit, const Step& step, const Visit& visit,
                              StreamStart& start) {
  if (!start.streams && !start.is_passed && has_room_for_streams(transit.packet)) {
    start.streams = std::make_shared<SessionStreams>();
    start.is_turned = comes_from_server(transit.packet, transit.headers);
  }
  if (!start.streams) {
    // Passing a service by would give the client to a server that was not meant to have it.
    start.is_passed = plan_->stream_limits.passes_beyond && !step.ends_connections;
    return start.is_passed ? Drop::none : Drop::stream_limit;
  }
  SessionStreams& streams = *start.streams;
  if (step.ends_connections && !streams.proxy) {
    streams.proxy = std::make_unique<endpoint::Proxy>(plan_->stream_limits);
    streams.proxy->context.is_replay = !link_.topology().is_live;
    streams.proxy_position = static_cast<uint8_t>(step.stream_position);
  }
  if (streams.proxy) {
    streams.proxy->add(use_of(step.index, visit.rule, *visit.flow));
    start.has_no_server = step.ends_service_path;
  } else {
    enlist(streams, step, visit, start.is_turned);
  }
  return Drop::none;
}

// A datagram meets each function at its place. A segment meets a row at its last.
Worker::Verdict Worker::start_streams(Transit& transit, const Step& step, const Visit& visit,
                                      StreamStart& start) {
  const Flow arrived = transit.headers.flow;
  const bool is_used = visit.rule != step.skipping_case;
  if (const Drop drop = is_used ? enlist_for_first(transit, step, visit, start) : Drop::none;
      drop != Drop::none) {
    return {.drop = drop};
  }
  const bool has_row = start.streams && !start.streams->stages.empty() &&
                       start.streams->stages.back().position == step.stream_position;
  if (!has_row || (arrived.protocol == TCP ? !step.ends_stage && !start.has_no_server : !is_used)) {
    return {};
  }
  const size_t row = start.streams->stages.size() - 1;
  stream::Stage& stage = *start.streams->stages[row].stage;
  const Packet cause = transit.packet;
  Emitter emitter(buffers_, emissions_, cause, FORWARD, row);
  Drop drop = Drop::none;
  if (arrived.protocol != TCP) {
    drop = stage.take_datagram(FORWARD, cause.data, transit.headers, emitter, stage.size() - 1);
  } else if (stage.connect({arrived, arrived.reversed()}); !start.is_taken) {
    drop = stage.take_segment(FORWARD, cause.data, transit.headers, emitter);
  }
  if (drop != Drop::none) {
    raise_alerts(stage, cause);
    if (stage.rejects() || stage.context.fate == stream::Fate::reset) {
      reject(transit);
    }
    return {.drop = drop, .ruling = blame(stage, drop, cause.size)};
  }
  raise_alerts(stage, cause);
  go_on_with_first(transit, emitter, start);
  return {};
}

// The first that goes forward opens the session, and the others follow once it is open.
void Worker::go_on_with_first(Transit& transit, const Emitter& emitter, StreamStart& start) {
  const Flow arrived = transit.headers.flow;
  const auto own = std::span(emissions_).subspan(emitter.first);
  const auto opener = emitter.has_kept ? std::ranges::find_if(own, &Emission::kept_end)
                                       : std::ranges::find(own, FORWARD, &Emission::side);
  if (opener == own.end()) {
    start.is_taken = true;
    return;
  }
  if (!emitter.has_kept) {
    Buffers::release(transit.packet);
  }
  take_up(transit, *opener, arrived);
  emissions_.erase(emissions_.begin() + static_cast<ptrdiff_t>(emitter.first) +
                   (opener - own.begin()));
}

void Worker::attach_streams(Sessions::Ref ref, std::shared_ptr<SessionStreams> streams) {
  const Session session = sessions_->session(ref);
  const auto mtu_for = [&](unsigned side) {
    const Flow& answer = session.flows[1 - side];
    return link_.mtu_towards(answer.port, answer.family, answer.ends().reversed());
  };
  for (const SessionStreams::PlacedStage& row : streams->stages) {
    row.stage->set_reply(session.flows[REPLY], {mtu_for(FORWARD), mtu_for(REPLY)});
  }
  streams->forward = session.flows[FORWARD];
  watch_timers(streams);
  sessions_->attach(ref, std::move(streams));
}

}  // namespace p4chain
