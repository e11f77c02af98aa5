#include "worker/worker.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "stream/segment.hpp"

namespace p4chain {

Worker::Worker(unsigned core, std::shared_ptr<const Plan> plan, const BucketMap& bucket_map,
               const Buffers& buffers, Link& link, Output& output, HandOver hand_over)
    : bucket_map_(bucket_map),
      buffers_(buffers),
      link_(link),
      output_(output),
      hand_over_(std::move(hand_over)),
      context_{.core = core, .mappings = mappings_},
      fragments_(buffers, output) {
  adopt(std::move(plan));
}

void Worker::advance(uint32_t second) {
  second_ = second;
  sessions_->advance(second);
  if (earlier_sessions_) {
    earlier_sessions_->advance(second);
  }
  expire_fragments(second);
  if (watch_ && watch_->until < second * SECOND) {
    watch_.reset();
  }
  stranded_.look_for_outages(*plan_);
  offloader_.forget_before(second);
  load_elements();
}

void Worker::expire_fragments(uint64_t second) {
  fragments_.expire(second);
  output_.counters().dropped[static_cast<size_t>(Drop::fragment_timeout)] +=
      reassembly_.expire(second);
}

void Worker::arrive_at(Transit& transit, uint8_t port, uint32_t bucket) const {
  Flow& flow = transit.headers.flow;
  flow.port = port;
  flow.bucket = bucket;
  if (flow.vlans != 0 && plan_->topology.ports[port].routed()) {
    flow.vlans = 0;
  }
}

[[gnu::always_inline]] inline bool Worker::parse(Transit& transit, uint8_t port, uint32_t bucket) {
  const Packet& packet = transit.packet;
  Drop fault = parse_frame(packet.data, packet.size, transit.headers);
  fault = port < plan_->topology.ports.size() && bucket < MAX_BUCKETS ? fault : Drop::unknown_port;
  if (fault != Drop::none) [[unlikely]] {
    output_.drop(packet, fault);
    return false;
  }
  arrive_at(transit, port, bucket);
  return true;
}

std::optional<TcpSegment> Worker::Transit::segment() const {
  if (headers.fragment_offset != 0) {
    return std::nullopt;
  }
  TcpSegment segment =
      TcpSegment::read(packet.data + headers.transport, headers.end - headers.transport);
  segment.is_fragment = headers.more_fragments;
  if ((segment.flags & SYN) != 0 &&
      headers.transport_header_end > headers.transport + stream::TCP_HEADER_SIZE) {
    segment.scale = stream::Segment(packet.data, headers).offer.scale;
  }
  return segment;
}

bool Worker::passes_tracking(const Transit& transit, Sessions::Ref ref) {
  if (transit.headers.flow.protocol != TCP ||
      !plan_->service_paths[(*sessions_)[ref].service_path].drops_invalid) {
    return true;
  }
  const std::optional<TcpSegment> segment = transit.segment();
  const bool is_invalid = segment && sessions_->is_invalid(ref, *segment);
  if (is_invalid) [[unlikely]] {
    output_.drop(transit.packet, Drop::tcp_invalid);
  }
  return !is_invalid;
}

void Worker::note(const Transit& transit, Sessions::Ref ref) {
  if (transit.headers.flow.protocol != TCP) {
    sessions_->touch(ref);
  } else if (const std::optional<TcpSegment> segment = transit.segment()) {
    sessions_->track(ref, *segment);
  }
}

// Gives whether the packet is still there.
[[gnu::always_inline]] inline bool Worker::run_steps(const Transit& transit, Sessions::Ref ref,
                                                     std::span<const Step> steps,
                                                     const Headers* quote) {
  const Packet& packet = transit.packet;
  SessionRecord& session = (*sessions_)[ref];
  const unsigned direction = ref % 2;
  Visit visit{.context = context_,
              .now = packet.time,
              .size = packet.size,
              .ip_size = transit.headers.end - transit.headers.network,
              .tcp_flags = transit.headers.tcp_flags,
              .is_established = direction == REPLY || quote != nullptr ||
                                (session.state & SessionStatus::REPLIED) != 0};
  for (const Step& step : steps) {
    visit.state = session.block() + step.state;
    visit.rule = step.has_one_case ? 0 : Step::NOWHERE;
    if (step.remembered_cases != Step::NOWHERE && quote == nullptr) {
      // Stored plus one, so that a zeroed block reads as NOWHERE.
      visit.rule =
          load_state<std::array<uint32_t, 2>>(session.block() + step.remembered_cases)[direction] -
          1;
    }
    const bool needs_view = visit.rule == Step::NOWHERE || step.reads_addresses;
    const Drop drop =
        needs_view ? visit_with_view(transit, ref, step, quote, visit) : call(step, visit);
    if (visit.alerts || visit.rejects) [[unlikely]] {
      act_on(transit, step, visit, key_at(transit, ref, ends_at(transit, ref, step, quote)));
    }
    if (drop != Drop::none) [[unlikely]] {
      cases_[plan_->first_drop_counter + step.index].add(1, packet.size);
      output_.drop(packet, drop, {.function = step.index, .rule = visit.rule});
      return false;
    }
  }
  return true;
}

bool Worker::passes_steps(const Transit& transit, Sessions::Ref ref, std::span<const Step> steps,
                          const Headers* quote) {
  return run_steps(transit, ref, steps, quote);
}

[[gnu::always_inline]] inline void Worker::follow(Transit& transit, Sessions::Ref ref,
                                                  const Headers* quote) {
  const Packet& packet = transit.packet;
  const SessionRecord& session = (*sessions_)[ref];
  const unsigned direction = ref % 2;
  const ServicePath& service_path = plan_->service_paths[session.service_path];
  ++work_[session.bucket];
  if (is_pinned_elsewhere(ref)) [[unlikely]] {
    relay_pinned(transit, ref, quote);
    return;
  }
  cases_[service_path.counter].add(1, packet.size);
  if (trace_record_ != nullptr) [[unlikely]] {
    trace_record_->service_path = session.service_path;
    trace_record_->direction = static_cast<int32_t>(direction);
    trace_record_->session = sessions_->session(ref).flows;
  }
  if (session.has_streams) [[unlikely]] {
    follow_streams(transit, ref, quote);
    return;
  }
  if (!passes_tracking(transit, ref) ||
      !run_steps(transit, ref, service_path.later_steps[direction], quote)) {
    return;
  }
  // An error says nothing of whether the session is alive (RFC 5508).
  if (quote == nullptr) {
    note(transit, ref);
  }
  send_on(transit, sessions_->egress(ref), sessions_->leaving(ref), quote);
}

void Worker::follow_known(const Packet& packet, bool is_tagged, Sessions::Ref ref) {
  follow(parse_known(packet, is_tagged, ref), ref, nullptr);
}

void Worker::leave_known(const Packet& packet, bool is_tagged, Sessions::Ref ref) {
  leave_streams(parse_known(packet, is_tagged, ref), ref, nullptr);
}

Worker::Transit& Worker::parse_known(const Packet& packet, bool is_tagged, Sessions::Ref ref) {
  const SessionRecord& record = (*sessions_)[ref];
  Transit& transit = burst_.front();
  copy_packet(transit.packet, packet, is_tagged ? TAG_SIZE : 0);
  transit.cutting.most = 0;
  parse_frame(transit.packet.data, transit.packet.size, transit.headers);
  transit.headers.own_fields =
      is_tagged ? static_cast<uint32_t>(load<4>(packet.data + TAG_OWN_FIELDS_OFFSET)) : 0;
  transit.headers.flow.port = record.flows[ref % 2].port();
  transit.headers.flow.bucket = record.bucket;
  return transit;
}

[[gnu::always_inline]] inline void Worker::dispatch(Transit& transit, uint32_t class_id) {
  const Headers& headers = transit.headers;
  if (const Sessions::Ref ref = sessions_->find(headers.flow, transit.guess); ref != Sessions::NONE)
      [[likely]] {
    const SessionRecord& session = (*sessions_)[ref];
    if ((headers.tcp_flags & CONTROL_FLAGS) != SYN ||
        !(session.is_closed() || (session.has_streams && sessions_->streams(ref)->has_stopped())))
        [[likely]] {
      follow(transit, ref, nullptr);
      return;
    }
    is_successor_ = session.has_streams;
    sessions_->end(ref);
  } else if (earlier_sessions_ && inherit(headers.flow)) {
    dispatch_plainly(transit, class_id);
    return;
  }
  if (!headers.flow.is_icmp_error() || headers.is_fragment() || !follow_error(transit)) {
    start(transit, class_id);
    is_successor_ = false;
  }
}

[[gnu::noinline]] void Worker::dispatch_plainly(Transit& transit, uint32_t class_id) {
  dispatch(transit, class_id);
}

// Each pass over the burst gives the memory time to fetch what the next one needs.
void Worker::process_tagged(std::span<const Packet> packets) {
  size_t count = 0;
  for (const Packet& packet : packets) {
    const uint8_t* tag = packet.data;
    Transit& transit = burst_[count];
    transit.packet = packet;
    transit.packet.data = packet.data + TAG_SIZE;
    transit.packet.size = packet.size - TAG_SIZE;
    transit.cutting.most = 0;
    count += parse(transit, tag[TAG_INGRESS_PORT_OFFSET], tagged_bucket(tag)) ? 1 : 0;
    transit.headers.own_fields = static_cast<uint32_t>(load<4>(tag + TAG_OWN_FIELDS_OFFSET));
  }
  const std::span parsed(burst_.data(), count);
  std::array<uint32_t, MAX_BURST> hashes;
  for (size_t next = 0; next < count; ++next) {
    hashes[next] = sessions_->hash_of(parsed[next].headers.flow);
    sessions_->prefetch_slot(hashes[next]);
  }
  for (size_t next = 0; next < count; ++next) {
    parsed[next].guess = sessions_->prefetch_session(hashes[next]);
  }
  // No tag has the generation -1.
  const int usual_generation = needs_care() ? -1 : plan_->generation;
  for (Transit& transit : parsed) {
    const uint8_t* tag = transit.packet.data - TAG_SIZE;
    if (transit.headers.is_fragment() ||
        std::cmp_not_equal(tag[TAG_GENERATION_OFFSET], usual_generation)) [[unlikely]] {
      take_unusual(transit, tag);
    } else {
      dispatch(transit, tagged_class(tag));
    }
  }
}

void Worker::process(std::span<Packet> packets) {
  while (!packets.empty()) {
    size_t tagged = 0;
    while (tagged < std::min<size_t>(packets.size(), MAX_BURST) && !has_handoff(packets[tagged])) {
      ++tagged;
    }
    if (tagged != 0) {
      take_tagged(packets.first(tagged));
    } else {
      const std::unique_ptr<Handoff> handoff = detach(packets.front());
      resume(packets.front(), *handoff);
    }
    packets = packets.subspan(std::max<size_t>(tagged, 1));
  }
}

void Worker::take_unusual(Transit& transit, const uint8_t* tag) {
  const Flow& flow = transit.headers.flow;
  if (plan_->topology.ports[flow.port].has_tunnel && !passes_tunnels(transit)) {
    return;
  }
  if (transit.headers.is_fragment()) {
    take_fragment(transit);
  } else if (tag[TAG_GENERATION_OFFSET] == plan_->generation) {
    const uint64_t path = load<4>(tag + TAG_SERVICE_PATH_OFFSET);
    transit.prefiltered = path >> 16U == elements::PREFILTERED ? static_cast<uint16_t>(path) : 0;
    seen_automaton_ = transit.prefiltered & 0xFFFEU;
    dispatch_watched(transit, tagged_class(tag));
    transit.prefiltered = 0;
  } else {
    other_generation_ = tag[TAG_GENERATION_OFFSET];
    // The pipeline has done nothing to it, so ours is the only plan that it meets.
    redirect(transit.packet, {.port = flow.port,
                              .bucket = plan_->steering.bucket_of(flow),
                              .own_fields = transit.headers.own_fields});
  }
}

void Worker::take_fragment(const Transit& transit) {
  const auto [key, number, packets] = fragments_.accept(transit.packet, transit.headers, second_);
  for (const Packet& packet : packets) {
    Flow flow = transit.headers.flow;
    flow.set_ends(ends_of(key));
    flow.protocol = key.protocol;
    redirect(packet, {.port = flow.port,
                      .bucket = plan_->steering.bucket_of(flow),
                      .datagram_key = key,
                      .datagram_number = number});
  }
}

void Worker::redirect(const Packet& packet, const Handoff& handoff) {
  const unsigned owner = bucket_map_.keepers[handoff.bucket];
  if (trace_record_ != nullptr) {
    trace_record_->is_redirected = true;
    trace_record_->is_handed_on = owner != context_.core;
  }
  if (owner == context_.core) {
    resume(packet, handoff);
    return;
  }
  if (owner == ELSEWHERE) {
    output_.relay(packet, handoff.bucket, HandoffNote::of(handoff));
    Buffers::release(packet);
    return;
  }
  Packet leaving = packet;
  attach(leaving, handoff);
  hand_over_(owner, leaving);
}

void Worker::resume(const Packet& packet, const Handoff& handoff) {
  if (handoff.is_report) {
    take_report(packet);
    return;
  }
  Transit transit{.packet = packet, .handoff = &handoff};
  if (!parse(transit, handoff.port, handoff.bucket)) {
    return;
  }
  transit.headers.own_fields = handoff.own_fields;
  if (handoff.is_pinned) {
    follow_pinned(transit);
    return;
  }
  Flow& flow = transit.headers.flow;
  if (handoff.association == 0 && is_sealed(flow) && !passes_tunnels(transit)) {
    return;
  }
  if (const std::optional<Key>& key = handoff.datagram_key) {
    flow.set_ends(ends_of(*key));
    flow.protocol = key->protocol;
    flow.icmp_type = key->icmp_type;
    transit.headers.tcp_flags = key->tcp_flags;
  }
  if (transit.headers.is_fragment() && is_for_streams(transit)) {
    join(transit);
  } else {
    dispatch_watched(transit, CLASS_UNCLASSIFIED);
  }
}

// The bucket is another server's, so no session may start here.
void Worker::follow_pinned(Transit& transit) {
  Flow flow = transit.headers.flow;
  const std::optional<Headers> quote =
      flow.is_icmp_error() ? parse_quote(transit.packet.data, transit.headers) : std::nullopt;
  if (quote) {
    flow = quote->flow.reversed();
    flow.bucket = transit.headers.flow.bucket;
  }
  if (const Sessions::Ref ref = find_session(flow); ref == NONE || is_pinned_elsewhere(ref)) {
    output_.drop(transit.packet, Drop::stream_reset);
  } else {
    follow(transit, ref, quote ? &*quote : nullptr);
  }
}

bool Worker::follow_error(Transit& transit) {
  const std::optional<Headers> quote = parse_quote(transit.packet.data, transit.headers);
  Key key = transit.key();
  key.to = plan_->route_for(transit.headers.flow);
  if (!quote ||
      plan_->service_paths[plan_->service_path_rules.first_match(key)].drop == Drop::martian) {
    return false;
  }
  Flow flow = quote->flow.reversed();
  flow.bucket = plan_->steering.bucket_of(flow);
  if (bucket_map_.keepers[flow.bucket] != context_.core) {
    redirect(transit.packet,
             {.port = flow.port, .bucket = flow.bucket, .own_fields = transit.headers.own_fields});
    return true;
  }
  inherit(flow);
  const Sessions::Ref ref = sessions_->find(flow);
  if (ref != Sessions::NONE) {
    follow(transit, ref, &*quote);
  }
  return ref != Sessions::NONE;
}

Ends Worker::ends_at(const Transit& transit, Sessions::Ref ref, const Step& step,
                     const Headers* quote) const {
  const Sessions::Ref forward = ref - (ref % 2);
  Ends ends = sessions_->flow(forward).ends();
  if (step.view == Step::View::final) {
    ends = sessions_->leaving(forward);
  } else if (step.view == Step::View::stored) {
    ends = load_state<Ends>((*sessions_)[ref].block() + step.stored_ends);
  }
  ends = ref == forward ? ends : ends.reversed();
  return quote == nullptr ? ends : outer_ends(transit.headers.flow, *quote, ends);
}

Key Worker::key_at(const Transit& transit, Sessions::Ref ref, const Ends& ends) const {
  Key key = transit.key();
  set_ends(key, ends);
  key.to = ref % 2 == FORWARD ? plan_->exit_of(plan_->service_paths[(*sessions_)[ref].service_path],
                                               key.family, ends.dst)
                              : sessions_->egress(ref);
  return key;
}

Drop Worker::visit_with_view(const Transit& transit, Sessions::Ref ref, const Step& step,
                             const Headers* quote, Visit& visit) {
  Flow flow = transit.headers.flow;
  flow.set_ends(ends_at(transit, ref, step, quote));
  if (visit.rule == Step::NOWHERE) {
    visit.rule = step.rules->first_match(key_at(transit, ref, flow.ends()));
    if (step.remembered_cases != Step::NOWHERE && quote == nullptr) {
      store_state((*sessions_)[ref].block() + step.remembered_cases + (ref % 2 * sizeof(uint32_t)),
                  visit.rule + 1);
    }
  }
  visit.flow = &flow;
  const Drop drop = call(step, visit);
  visit.flow = nullptr;
  return drop;
}

void Worker::act_on(const Transit& transit, const Step& step, Visit& visit, const Key& key) {
  if (std::exchange(visit.alerts, false)) {
    const std::string* finding = std::exchange(visit.finding, nullptr);
    output_.alert(transit.packet, {.function = step.index, .rule = visit.rule}, key,
                  plan_->generation, finding != nullptr ? *finding : "");
  }
  if (std::exchange(visit.rejects, false)) {
    reject(transit, visit.answer);
  }
}

}  // namespace p4chain
