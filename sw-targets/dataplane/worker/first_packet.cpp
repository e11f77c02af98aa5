// What a worker does with a packet that belongs to no session.
#include <algorithm>

#include "session/clash.hpp"
#include "worker/worker.hpp"

namespace p4chain {

void Worker::start(Transit& transit, uint32_t class_id) {
  const Flow& flow = transit.headers.flow;
  work_[flow.bucket] += FIRST_PACKET_WORK;
  std::span<const uint32_t> path = plan_->path_of(class_id);
  uint32_t found = 0;
  if (path.empty()) {
    Key key = transit.key();
    key.to = plan_->route_for(flow);
    found = (transit.hairpin() != nullptr ? plan_->chain_rules : plan_->service_path_rules)
                .first_match(key);
    path = {&found, 1};
  }
  const ServicePath& service_path = plan_->service_paths[path.front()];
  if (trace_record_ != nullptr) [[unlikely]] {
    trace_record_->service_path = static_cast<int32_t>(path.front());
  }
  if (service_path.local) {
    take_local(transit, plan_->route_for(flow));
  } else if (service_path.drop != Drop::none) {
    output_.drop(transit.packet, service_path.drop);
  } else {
    run_service_path(transit, static_cast<uint16_t>(path.front()), path.subspan(1));
  }
}

// Only the inside can reach a mapping without a session of its own. The sender's own mapping, and
// so the session, lives in the sender's bucket.
void Worker::take_local(const Transit& transit, uint8_t to) {
  const Flow& flow = transit.headers.flow;
  const bool may_hairpin = (flow.protocol == TCP || flow.protocol == UDP) && to != flow.port;
  if (const auto mapping = may_hairpin ? mappings_.addressed_by(flow) : std::nullopt) {
    redirect(transit.packet,
             {.port = flow.port,
              .bucket = plan_->steering.bucket_of_source(flow),
              .datagram_key = transit.key(),
              .datagram_number = transit.handoff != nullptr ? transit.handoff->datagram_number : 0,
              .hairpin = mapping});
  } else {
    link_.deliver_locally(transit.packet, transit.headers);
  }
}

Drop Worker::run_service_path(Transit& transit, uint16_t service_path_number,
                              std::span<const uint32_t> cases) {
  const ServicePath& service_path = plan_->service_paths[service_path_number];
  const Flow& arrived = transit.headers.flow;
  const bool keeps = service_path.stateful && arrived.is_ip() &&
                     (!arrived.is_icmp() || is_icmp_query(arrived.family, arrived.icmp_type));
  cases_[service_path.counter].add(1, transit.packet.size);
  std::fill_n(new_block_.begin(), service_path.block_size, 0);
  Flow flow = arrived;
  StreamStart start;
  if (transit.owner != nullptr) [[unlikely]] {
    start.streams = std::make_shared<SessionStreams>();
    start.streams->owner = std::make_unique<const Flow>(*transit.owner);
  }
  const size_t first_emission = emissions_.size();
  Verdict verdict = run_functions(transit, service_path, cases, flow, keeps, start);
  Sessions::Ref ref = NONE;
  const uint8_t egress =
      start.has_no_server ? arrived.port : plan_->exit_of(service_path, flow.family, flow.dst);
  if (verdict.drop == Drop::none && egress == NO_PORT) {
    verdict.drop = Drop::no_route;
    link_.report_no_route(transit.packet, transit.headers);
  } else if (verdict.drop == Drop::none && keeps) {
    ref = open(transit, service_path_number, flow, egress, verdict);
  }
  if (verdict.drop != Drop::none) {
    close(service_path, arrived, new_block_.data());
    output_.drop(transit.packet, verdict.drop, verdict.ruling);
    for (; emissions_.size() > first_emission; emissions_.pop_back()) {
      if (emissions_.back().kept_end == 0) {
        Buffers::release(emissions_.back().packet);
      }
    }
    return verdict.drop;
  }
  const bool has_streams = start.streams && ref != NONE;
  if (has_streams) {
    start.streams->has_no_server = start.has_no_server;
    attach_streams(ref, start.streams);
  }
  if (start.is_taken) {
    output_.taken(transit.packet);
  } else if (has_streams && start.streams->proxy) {
    give_to_proxy(transit, ref, nullptr);
  } else {
    send_first(transit, service_path, flow, egress);
  }
  if (has_streams) {
    carry_emissions(ref, first_emission, &transit, nullptr);
    watch_timers(start.streams);
  }
  return Drop::none;
}

void Worker::send_first(Transit& transit, const ServicePath& service_path, const Flow& leaving,
                        uint8_t egress) {
  for (size_t next = 0; next + 1 < service_path.exits.size(); ++next) {
    if (const auto copy = buffers_.copy_of(bytes_of(transit.packet), transit.packet)) {
      link_.forward(*copy, transit.headers, service_path.exits[next], leaving.ends());
    }
  }
  send_on(transit, service_path.exits.empty() ? egress : service_path.exits.back(), leaving.ends());
}

Worker::Verdict Worker::run_functions(Transit& transit, const ServicePath& service_path,
                                      std::span<const uint32_t> cases, Flow& flow, bool keeps,
                                      StreamStart& start) {
  const auto current_key = [&] {
    Key key = transit.key();
    set_ends(key, flow.ends());
    key.to = plan_->exit_of(service_path, flow.family, flow.dst);
    return key;
  };
  const auto classify = [&](const Step& step) {
    return step.has_one_case ? 0 : step.rules->first_match(current_key());
  };
  Visit visit{.context = context_,
              .now = transit.packet.time,
              .size = transit.packet.size,
              .flow = &flow,
              .hairpin = transit.hairpin(),
              .ip_size = transit.headers.end - transit.headers.network,
              .tcp_flags = transit.headers.tcp_flags};
  Verdict passed;
  for (size_t position = 0; position < service_path.steps.size(); ++position) {
    const Step& step = service_path.steps[position];
    visit.rule = position < cases.size() ? cases[position] : classify(step);
    visit.rule = step.dials && transit.owner != nullptr ? step.skipping_case : visit.rule;
    visit.state = keeps ? &new_block_[step.state] : nullptr;
    if (step.view == Step::View::stored) {
      store_state(&new_block_[step.stored_ends], flow.ends());
    }
    const Drop drop = call(step, visit);
    if (visit.alerts || visit.rejects) {
      act_on(transit, step, visit, current_key());
    }
    if (drop != Drop::none) {
      cases_[plan_->first_drop_counter + step.index].add(1, visit.size);
      return {.drop = drop, .ruling = {.function = step.index, .rule = visit.rule}};
    }
    if (const Pool* pool = std::exchange(visit.pool, nullptr)) {
      passed.source = {.pool = pool, .step = &step, .rule = visit.rule};
    }
    if (step.stream_position != Step::NOWHERE) [[unlikely]] {
      if (const Verdict verdict = start_streams(transit, step, visit, start);
          verdict.drop != Drop::none) {
        return verdict;
      }
      if (start.has_no_server) {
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
  Session head{{.last_seen = second_, .service_path = service_path}, {forward, leaving.reversed()}};
  Flow& reply = head.flows[REPLY];
  reply.port = egress;
  TcpConnection connection;
  if (forward.protocol == TCP) {
    if (plan_->service_paths[service_path].drops_invalid && !are_legal(transit.headers.tcp_flags))
        [[unlikely]] {
      verdict.drop = Drop::tcp_invalid;
      return NONE;
    }
    connection = TcpConnection::opened_by(transit.segment().value_or(TcpSegment{}));
    head.state = connection.state;
  }
  // The sessions from before a change come first: this one must not take their names or room.
  if (earlier_sessions_) {
    const std::vector<uint8_t> block = new_block_;
    inherit(reply);
    if (sessions_->size() + earlier_sessions_->size() >= sessions_->limit()) {
      sweep(UINT32_MAX);
    }
    std::copy_n(block.data(), block.size(), new_block_.data());
  }
  Opening opening(transit.key(), transit.hairpin() != nullptr);
  Sessions::Ref ref = add(head, opening, verdict.drop);
  if (verdict.drop == Drop::session_clash && make_way(transit, head, verdict)) [[unlikely]] {
    opening.has_other_port = verdict.source.pool == nullptr && reply.dst_port != leaving.src_port;
    leaving.src_port = reply.dst_port;
    ref = add(head, opening, verdict.drop);
  }
  if (ref != NONE && forward.protocol == TCP) {
    sessions_->set_numbers(ref, connection);
  }
  if (ref != NONE && trace_record_ != nullptr) {
    trace_record_->session = head.flows;
  }
  return ref;
}

// Gives whether the session's replies, which may now come to another port, are its own.
bool Worker::make_way(const Transit& transit, Session& head, Verdict& verdict) {
  Clash clash(*sessions_, earlier_sessions_.get(), head);
  if (clash.ends_closed_session()) {
    return true;
  }
  uint16_t& port = head.flows[REPLY].dst_port;
  const auto [pool, step, rule] = verdict.source;
  port = pool != nullptr ? clash.find_port(mappings_, *pool, plan_->steering.seed())
                         : clash.find_port(plan_->steering);
  if (pool != nullptr && port != 0) {
    uint8_t* state = &new_block_[step->state];
    store_state(state, mappings_.move(load_state<Mappings::Handle>(state), port));
  } else if (pool != nullptr) {
    verdict.drop = Drop::nat_exhausted;
    verdict.ruling = {.function = step->index, .rule = rule};
    cases_[plan_->first_drop_counter + step->index].add(1, transit.packet.size);
    if (pool->alerts->take(transit.packet.time)) {
      Key key = transit.key();
      key.to = plan_->exit_of(plan_->service_paths[head.service_path], key.family,
                              head.flows[FORWARD].dst);
      output_.alert(transit.packet, verdict.ruling, key, plan_->generation, pool->alert_text);
    }
  }
  return port != 0;
}

Sessions::Ref Worker::add(const Session& head, const Opening& opening, Drop& fault,
                          bool comes_with_bucket) {
  const auto& [forward, reply] = head.flows;
  if (reply == forward || sessions_->find(reply) != Sessions::NONE) {
    fault = Drop::session_clash;
    return Sessions::NONE;
  }
  const Sessions::Ref ref = sessions_->add(
      head, opening, {new_block_.data(), plan_->service_paths[head.service_path].block_size},
      comes_with_bucket);
  fault = ref == Sessions::NONE ? Drop::session_limit : Drop::none;
  if (const Sessions::Ref doomed = sessions_->expect_shedding(); doomed != NONE) {
    SessionRecord& record = (*sessions_)[doomed];
    for (const Step& step : plan_->service_paths[record.service_path].steps) {
      step.function->expect_close(context_, record.block() + step.state);
    }
  }
  return ref;
}

void Worker::close(const ServicePath& service_path, const Flow& first, uint8_t* block) {
  for (const Step& step : service_path.steps) {
    step.function->close(context_, first, block + step.state);
  }
}

}  // namespace p4chain
