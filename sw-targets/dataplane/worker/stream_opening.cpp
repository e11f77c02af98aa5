#include "worker/stream_opening.hpp"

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
bool StreamOpening::has_room(const Transit& cause) {
  const auto is_roomy = [this] {
    return stream::Account::total() < state_.plan->stream_limits.total_bytes;
  };
  for (unsigned shed = 0; !is_roomy() && shed < MOST_SHED_AT_ONCE && state_.sessions->shed();
       ++shed) {
  }
  if (!is_roomy()) {
    proxies_.make_room(cause);
  }
  return is_roomy();
}

Drop StreamOpening::add_function(const Transit& transit, const Step& step, const Visit& visit) {
  if (!own_ && !is_passed_ && has_room(transit)) {
    own_ = std::make_shared<SessionStreams>();
    is_turned_ = comes_from_server(transit.packet, transit.headers);
  }
  if (!own_) {
    // Passing a service by would give the client to a server that was not meant to have it.
    is_passed_ = state_.plan->stream_limits.passes_beyond && !step.ends_connections;
    return is_passed_ ? Drop::none : Drop::stream_limit;
  }
  SessionStreams& streams = *own_;
  if (step.ends_connections && !streams.proxy) {
    streams.proxy = std::make_unique<endpoint::Proxy>(state_.plan->stream_limits);
    streams.proxy->context.is_replay = !state_.link.topology().is_live;
    streams.proxy_position = static_cast<uint8_t>(step.stream_position);
  }
  if (streams.proxy) {
    streams.proxy->add(use_of(state_, step.index, visit.rule, *visit.flow));
    has_no_server_ = step.ends_service_path;
  } else {
    enlist(state_, streams, step, visit, is_turned_).context.needs_handshake = transit.is_successor;
  }
  return Drop::none;
}

// A datagram meets each function at its place. A segment meets a stage at its last.
Verdict StreamOpening::meet(Transit& transit, const Step& step, const Visit& visit) {
  const Flow arrived = transit.headers.flow;
  const bool is_used = visit.rule != step.skipping_case;
  if (const Drop drop = is_used ? add_function(transit, step, visit) : Drop::none;
      drop != Drop::none) {
    return {.drop = drop};
  }
  const bool has_stage =
      own_ && !own_->stages.empty() && own_->stages.back().position == step.stream_position;
  if (!has_stage || (arrived.protocol == TCP ? !step.ends_stage && !has_no_server_ : !is_used)) {
    return {};
  }
  const size_t place = own_->stages.size() - 1;
  stream::Stage& stage = *own_->stages[place].stage;
  const Packet cause = transit.packet;
  Emitter emitter = streams_.emitter(cause, FORWARD, place);
  Drop drop = Drop::none;
  if (arrived.protocol != TCP) {
    drop = stage.take_datagram(FORWARD, cause.data, transit.headers, emitter, stage.size() - 1);
  } else if (stage.connect({arrived, arrived.reversed()}); !is_taken_) {
    drop = stage.take_segment(FORWARD, cause.data, transit.headers, emitter);
  }
  if (drop != Drop::none) {
    streams_.raise_alerts(stage, cause);
    if (stage.rejects() || stage.context.fate == stream::Fate::reset) {
      state_.reject(transit);
    }
    return {.drop = drop, .ruling = streams_.blame(stage, drop, cause.size)};
  }
  streams_.raise_alerts(stage, cause);
  is_taken_ |= !streams_.go_on_with_first(transit, emitter);
  return {};
}

}  // namespace p4chain
