// What a worker does with a packet that belongs to no session.
#include <algorithm>

#include "session/clash.hpp"
#include "worker/worker.hpp"

namespace p4chain {
namespace {

[[gnu::flatten]] Opening opening_of(const Transit& transit) {
  return {transit.key(), transit.hairpin() != nullptr};
}

[[gnu::flatten]] TcpConnection connection_opened_by(const Transit& transit) {
  return transit.headers.flow.protocol == TCP
             ? TcpConnection::opened_by(transit.segment().value_or(TcpSegment{}))
             : TcpConnection{};
}

// A function that dials never gets a connection that the box has opened.
uint32_t case_for(const Transit& transit, const Step& step, uint32_t matched) {
  return step.dials && transit.owner != nullptr ? step.skipping_case : matched;
}

}  // namespace

void Worker::start(Transit& transit, uint32_t class_id) {
  const Flow& flow = transit.headers.flow;
  ++state_.work.packets[flow.bucket];
  state_.work.extra[flow.bucket] += FIRST_PACKET_WORK;
  std::span<const uint32_t> path = state_.plan->path_of(class_id);
  uint32_t found = 0;
  if (path.empty()) {
    Key key = transit.key();
    key.to = state_.plan->route_for(flow);
    found =
        (transit.hairpin() != nullptr ? state_.plan->chain_rules : state_.plan->service_path_rules)
            .first_match(key);
    path = {&found, 1};
  }
  const ServicePath& service_path = state_.plan->service_paths[path.front()];
  if (transit.trace != nullptr) [[unlikely]] {
    transit.trace->service_path = static_cast<int32_t>(path.front());
  }
  if (service_path.local) {
    take_local(transit, state_.plan->route_for(flow));
  } else if (service_path.drop != Drop::none) {
    state_.output.drop(transit.packet, service_path.drop);
  } else {
    run_service_path(transit, static_cast<uint16_t>(path.front()), path.subspan(1));
  }
}

// Only the inside can reach a mapping without a session of its own. The sender's own mapping, and
// so the session, lives in the sender's bucket.
void Worker::take_local(const Transit& transit, uint8_t to) {
  const Flow& flow = transit.headers.flow;
  const bool may_hairpin = (flow.protocol == TCP || flow.protocol == UDP) && to != flow.port;
  if (const auto mapping = may_hairpin ? state_.mappings.addressed_by(flow) : std::nullopt) {
    redirect(transit,
             {.port = flow.port,
              .bucket = state_.plan->steering.bucket_of_source(flow),
              .datagram_key = transit.key(),
              .datagram_number = transit.handoff != nullptr ? transit.handoff->datagram_number : 0,
              .hairpin = mapping});
  } else {
    state_.link.deliver_locally(transit.packet, transit.headers);
  }
}

Drop Worker::run_service_path(Transit& transit, uint16_t service_path_number,
                              std::span<const uint32_t> cases) {
  const ServicePath& service_path = state_.plan->service_paths[service_path_number];
  const Flow& arrived = transit.headers.flow;
  const bool keeps = service_path.stateful && arrived.is_ip() &&
                     (!arrived.is_icmp() || is_icmp_query(arrived.family, arrived.icmp_type));
  if (service_path.has_placed_function && !service_path.stateful) [[unlikely]] {
    elements_.will_handle_stateless(transit, service_path, cases);
  }
  state_.choose_queue(service_path.has_streams);
  state_.cases[service_path.counter].add(1, transit.packet.size);
  std::fill_n(new_block_.begin(), service_path.block_size, 0);
  Flow flow = arrived;
  StreamOpening streams(state_, streams_, proxies_, transit);
  Verdict verdict = run_functions(transit, service_path, cases, flow, keeps, streams);
  Sessions::Ref ref = Sessions::NONE;
  const uint8_t egress = streams.has_no_server()
                             ? arrived.port
                             : state_.plan->exit_of(service_path, flow.family, flow.dst);
  if (verdict.drop == Drop::none && egress == NO_PORT) {
    verdict.drop = Drop::no_route;
    state_.link.report_no_route(transit.packet, transit.headers);
  } else if (verdict.drop == Drop::none && keeps) {
    ref = open(transit, service_path_number, flow, egress, verdict);
  }
  if (verdict.drop != Drop::none) {
    state_.close(service_path, arrived, new_block_.data());
    state_.output.drop(transit.packet, verdict.drop, verdict.ruling);
    streams.abandon();
    return verdict.drop;
  }
  prefetch_.note(arrived.port, verdict.source.pool, ref != Sessions::NONE);
  streams.finish(transit, ref, [&] { send_first(transit, service_path, flow, egress); });
  return Drop::none;
}

Verdict Worker::run_functions(Transit& transit, const ServicePath& service_path,
                              std::span<const uint32_t> cases, Flow& flow, bool keeps,
                              StreamOpening& streams) {
  const auto current_key = [&] {
    Key key = transit.key();
    set_ends(key, flow.ends());
    key.to = state_.plan->exit_of(service_path, flow.family, flow.dst);
    return key;
  };
  const auto classify = [&](const Step& step) {
    return step.has_one_case ? 0 : step.rules->first_match(current_key());
  };
  Visit visit{.context = state_.context,
              .now = transit.packet.time,
              .size = transit.packet.size,
              .flow = &flow,
              .hairpin = transit.hairpin(),
              .mapping_start = transit.mapping_start,
              .ip_size = transit.headers.end - transit.headers.network,
              .tcp_flags = transit.headers.tcp_flags};
  Verdict passed;
  uint8_t* const block = new_block_.data();
  auto known = cases.begin();
  for (const Step& step : service_path.steps) {
    visit.rule = case_for(transit, step, known != cases.end() ? *known++ : classify(step));
    visit.state = keeps ? block + step.state : nullptr;
    if (step.view == Step::View::stored) {
      store_state(block + step.stored_ends, flow.ends());
    }
    const Drop drop = call(state_, transit, Sessions::NONE, step, visit);
    if (visit.alerts || visit.rejects) {
      act_on(state_, transit, step, visit, current_key());
    }
    if (drop != Drop::none) {
      state_.count_drop_by(step.index, visit.size);
      return {.drop = drop, .ruling = {.function = step.index, .rule = visit.rule}};
    }
    if (const Pool* pool = std::exchange(visit.pool, nullptr)) {
      passed.source = {.pool = pool, .step = &step, .rule = visit.rule};
    }
    if (step.stream_position != Step::NOWHERE) [[unlikely]] {
      const Verdict verdict = streams.meet(transit, step, visit);
      if (verdict.drop != Drop::none) {
        return verdict;
      }
      if (streams.has_no_server()) {
        break;
      }
      visit.size = transit.packet.size;
    }
  }
  return passed;
}

Sessions::Ref Worker::open(const Transit& transit, uint16_t service_path, Flow& leaving,
                           uint8_t egress, Verdict& verdict) {
  const Flow& forward = transit.headers.flow;
  if (forward.protocol == TCP && state_.plan->service_paths[service_path].drops_invalid &&
      !are_legal(transit.headers.tcp_flags)) [[unlikely]] {
    verdict.drop = Drop::tcp_invalid;
    return Sessions::NONE;
  }
  Opening opening = opening_of(transit);
  const TcpConnection connection = connection_opened_by(transit);
  Session head{
      {.last_seen = state_.second, .service_path = service_path, .state = connection.state},
      {forward, leaving.reversed()}};
  Flow& reply = head.flows[REPLY];
  reply.port = egress;
  // The sessions from before a change come first: this one must not take their names or room.
  if (const Sessions* earlier = change_.earlier_sessions()) {
    change_.inherit(reply);
    if (state_.sessions->size() + earlier->size() >= state_.sessions->limit()) {
      change_.sweep(UINT32_MAX);
    }
  }
  Sessions::Ref ref = state_.add(head, opening, new_block_.data(), verdict.drop);
  if (verdict.drop == Drop::session_clash && make_way(transit, head, verdict)) [[unlikely]] {
    opening.has_other_port = verdict.source.pool == nullptr && reply.dst_port != leaving.src_port;
    leaving.src_port = reply.dst_port;
    ref = state_.add(head, opening, new_block_.data(), verdict.drop);
  }
  if (ref != Sessions::NONE && forward.protocol == TCP) {
    state_.sessions->set_numbers(ref, connection);
  }
  if (ref != Sessions::NONE && state_.plan->offloads) [[unlikely]] {
    elements_.yield_to(ref);
  }
  if (ref != Sessions::NONE && transit.trace != nullptr) {
    transit.trace->session = head.flows;
  }
  return ref;
}

// Gives whether the session's replies, which may now come to another port, are its own.
bool Worker::make_way(const Transit& transit, Session& head, Verdict& verdict) {
  Clash clash(*state_.sessions, change_.earlier_sessions(), head);
  if (clash.ends_closed_session()) {
    return true;
  }
  uint16_t& port = head.flows[REPLY].dst_port;
  const auto [pool, step, rule] = verdict.source;
  port = pool != nullptr ? clash.find_port(state_.mappings, *pool, state_.plan->steering.seed())
                         : clash.find_port(state_.plan->steering);
  if (pool != nullptr && port != 0) {
    uint8_t* state = &new_block_[step->state];
    store_state(state, state_.mappings.move(load_state<Mappings::Handle>(state), port));
  } else if (pool != nullptr) {
    verdict.drop = Drop::nat_exhausted;
    verdict.ruling = {.function = step->index, .rule = rule};
    state_.count_drop_by(step->index, transit.packet.size);
    if (pool->alerts->take(transit.packet.time)) {
      Key key = transit.key();
      key.to = state_.plan->exit_of(state_.plan->service_paths[head.service_path], key.family,
                                    head.flows[FORWARD].dst);
      state_.output.alert(transit.packet, verdict.ruling, key, state_.plan->generation,
                          pool->alert_text);
    }
  }
  return port != 0;
}

void Worker::send_first(Transit& transit, const ServicePath& service_path, const Flow& leaving,
                        uint8_t egress) {
  for (size_t next = 0; next + 1 < service_path.exits.size(); ++next) {
    if (const auto copy = state_.buffers.copy_of(bytes_of(transit.packet), transit.packet)) {
      state_.link.forward(*copy, transit.headers, service_path.exits[next], leaving.ends());
    }
  }
  datagrams_.send(transit, service_path.exits.empty() ? egress : service_path.exits.back(),
                  leaving.ends());
}

}  // namespace p4chain
