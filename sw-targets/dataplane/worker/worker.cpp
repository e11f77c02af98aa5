#include "worker/worker.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace p4chain {

Worker::Worker(unsigned core, std::shared_ptr<const Plan> plan, const BucketMap& bucket_map,
               const Buffers& buffers, Link& link, Output& output, FlowTable& flows,
               HandOver hand_over)
    : state_{.core = core,
             .bucket_map = bucket_map,
             .buffers = buffers,
             .link = link,
             .output = output},
      flows_(flows),
      hand_over_(std::move(hand_over)) {
  adopt(std::move(plan));
}

[[gnu::always_inline]] inline bool Worker::parse(Transit& transit, uint8_t port,
                                                 uint32_t bucket) const {
  const Packet& packet = transit.packet;
  Drop fault = parse_frame(packet.data, packet.size, transit.headers);
  fault = port < state_.plan->topology.ports.size() && bucket < MAX_BUCKETS ? fault
                                                                            : Drop::unknown_port;
  if (fault != Drop::none) [[unlikely]] {
    state_.output.drop(packet, fault);
    return false;
  }
  state_.arrive_at(transit, port, bucket);
  return true;
}

[[gnu::always_inline]] inline void Worker::follow(Transit& transit, Sessions::Ref ref,
                                                  const Headers* quote) {
  const Packet& packet = transit.packet;
  const SessionRecord& session = state_.record(ref);
  const unsigned direction = ref % 2;
  const ServicePath& service_path = state_.plan->service_paths[session.service_path];
  state_.choose_queue(session.has_streams);
  if (quote == nullptr && switch_executor_.defers(transit, ref)) [[unlikely]] {
    return;
  }
  ++state_.work.packets[session.bucket];
  if (state_.is_pinned_elsewhere(ref)) [[unlikely]] {
    migration_.relay_pinned(transit, ref, quote);
    return;
  }
  state_.cases[service_path.counter].add(1, packet.size);
  if (transit.trace != nullptr) [[unlikely]] {
    transit.trace->service_path = session.service_path;
    transit.trace->direction = static_cast<int32_t>(direction);
    transit.trace->session = state_.sessions->session(ref).flows;
  }
  const bool repeats = quote == nullptr && cache_.will_handle(transit, ref);
  if (session.has_streams) [[unlikely]] {
    streams_.follow(transit, ref, quote);
  } else if (passes_tracking(state_, transit, ref) &&
             passes_steps(state_, transit, ref, service_path.later_steps[direction], quote)) {
    // An error says nothing of whether the session is alive (RFC 5508).
    if (quote == nullptr) {
      track(state_, transit, ref);
    }
    datagrams_.send(transit, state_.sessions->egress(ref), state_.sessions->leaving(ref), quote);
  }
  if (repeats) {
    cache_.has_handled(ref);
  }
}

void Worker::follow_known(Transit& transit, Sessions::Ref ref) { follow(transit, ref, nullptr); }

[[gnu::always_inline]] inline void Worker::dispatch(Transit& transit, uint32_t class_id) {
  const Headers& headers = transit.headers;
  if (const Sessions::Ref ref = state_.sessions->find(headers.flow, transit.guess);
      ref != Sessions::NONE) [[likely]] {
    const SessionRecord& session = state_.record(ref);
    if ((headers.tcp_flags & CONTROL_FLAGS) != SYN ||
        !(session.is_closed() || (session.has_streams && state_.streams(ref)->has_stopped())))
        [[likely]] {
      follow(transit, ref, nullptr);
      return;
    }
    transit.is_successor = session.has_streams;
    state_.sessions->end(ref);
  } else if (change_.earlier_sessions() != nullptr && change_.inherit(headers.flow)) {
    dispatch_plainly(transit, class_id);
    return;
  }
  if (!headers.flow.is_icmp_error() || headers.is_fragment() || !follow_error(transit)) {
    start(transit, class_id);
    transit.is_successor = false;
  }
}

[[gnu::noinline]] void Worker::dispatch_plainly(Transit& transit, uint32_t class_id) {
  dispatch(transit, class_id);
}

template <bool IsTagged>
void Worker::take_burst(std::span<Packet> packets, const Otherwise& otherwise) {
  if (flows_.places.in_use() == 0) {
    otherwise(packets);
    return;
  }
  fast_path_.take<IsTagged>(
      packets, [this](Transit& transit, Sessions::Ref ref) { follow_known(transit, ref); },
      otherwise);
}

void Worker::take_untagged(std::span<Packet> packets, const Otherwise& otherwise) {
  take_burst<false>(packets, otherwise);
}

void Worker::process_from(unsigned receiver, std::span<Packet> packets) {
  state_.receiver =
      flows_.skips_pipeline && state_.plan->cached_sessions != 0 ? receiver : state_.core;
  process(packets);
  state_.output.use_queue_of(state_.receiver = state_.core);
}

void Worker::process(std::span<Packet> packets) {
  while (!packets.empty()) {
    size_t tagged = 0;
    while (tagged < std::min<size_t>(packets.size(), MAX_BURST) && !has_handoff(packets[tagged])) {
      ++tagged;
    }
    if (tagged != 0) {
      routing_gates_.will_handle(packets.first(tagged));
      take_burst<true>(packets.first(tagged),
                       [this](std::span<Packet> others) { process_tagged(others); });
    } else {
      const std::unique_ptr<Handoff> handoff = detach(packets.front());
      resume({.packet = packets.front()}, *handoff);
    }
    packets = packets.subspan(std::max<size_t>(tagged, 1));
  }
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
    hashes[next] = state_.sessions->hash_of(parsed[next].headers.flow);
    state_.sessions->prefetch_slot(hashes[next]);
  }
  for (size_t next = 0; next < count; ++next) {
    parsed[next].guess = state_.sessions->prefetch_session(hashes[next]);
  }
  prefetch_.fetch_for(parsed);
  // No tag has the generation -1.
  const int usual_generation = needs_care() ? -1 : state_.plan->generation;
  for (size_t next = 0; next < count; ++next) {
    Transit& transit = parsed[next];
    const uint8_t* tag = transit.packet.data - TAG_SIZE;
    if (transit.headers.is_fragment() ||
        std::cmp_not_equal(tag[TAG_GENERATION_OFFSET], usual_generation)) [[unlikely]] {
      take_unusual(transit, tag);
    } else if (transit.guess == Sessions::NONE && state_.sessions->lacks(hashes[next]) &&
               change_.earlier_sessions() == nullptr && !transit.headers.flow.is_icmp_error()) {
      transit.mapping_start = prefetch_.mapping_start(next);
      start(transit, tagged_class(tag));
      transit.mapping_start = nullptr;
    } else {
      dispatch(transit, tagged_class(tag));
    }
  }
}

void Worker::take_unusual(Transit& transit, const uint8_t* tag) {
  const Flow& flow = transit.headers.flow;
  if (state_.plan->topology.ports[flow.port].has_tunnel && !tunnels_.passes(transit)) {
    return;
  }
  if (transit.headers.is_fragment()) {
    take_fragment(transit);
  } else if (tag[TAG_GENERATION_OFFSET] == state_.plan->generation) {
    transit.prefiltered = loader_.read_prefilter_note(tag);
    dispatch_watched(transit, tagged_class(tag));
    transit.prefiltered = 0;
  } else {
    other_generation_ = tag[TAG_GENERATION_OFFSET];
    // The pipeline has done nothing to it, so ours is the only plan that it meets.
    redirect(transit, {.port = flow.port,
                       .bucket = state_.plan->steering.bucket_of(flow),
                       .own_fields = transit.headers.own_fields});
  }
}

void Worker::take_fragment(const Transit& transit) {
  const auto [key, number, packets] = datagrams_.accept(transit);
  for (const Packet& packet : packets) {
    Flow flow = transit.headers.flow;
    flow.set_ends(ends_of(key));
    flow.protocol = key.protocol;
    redirect({.packet = packet}, {.port = flow.port,
                                  .bucket = state_.plan->steering.bucket_of(flow),
                                  .datagram_key = key,
                                  .datagram_number = number});
  }
}

void Worker::redirect(const Transit& transit, const Handoff& handoff) {
  const Packet& packet = transit.packet;
  const unsigned owner = state_.bucket_map.keepers[handoff.bucket];
  if (transit.trace != nullptr) {
    transit.trace->is_handed_on = owner != state_.core;
  }
  if (owner == state_.core) {
    resume({.packet = packet, .is_successor = transit.is_successor, .trace = transit.trace},
           handoff);
    return;
  }
  if (owner == ELSEWHERE) {
    state_.output.relay(packet, handoff.bucket, HandoffNote::of(handoff));
    Buffers::release(packet);
    return;
  }
  Packet leaving = packet;
  attach(leaving, handoff);
  hand_over_(owner, leaving);
}

void Worker::resume(Transit transit, Handoff handoff) {
  if (handoff.is_report) {
    elements_.take_report(transit.packet);
    return;
  }
  if (handoff.is_barrier) {
    if (state_.bucket_map.keepers[handoff.bucket] == state_.core) {
      elements_.answer_barrier(transit.packet);
    } else {
      redirect(transit, handoff);
    }
    return;
  }
  if (handoff.gate && handoff.gate->cookie == 0) {
    routing_gates_.take(*handoff.gate, transit.packet);
    return;
  }
  if (handoff.gate) {
    switch_executor_.take_gate(*handoff.gate);
    if (transit.packet.size == 0) {
      Buffers::release(transit.packet);
    } else {
      process_tagged({&transit.packet, 1});
    }
    return;
  }
  transit.handoff = &handoff;
  if (!parse(transit, handoff.port, handoff.bucket)) {
    return;
  }
  transit.headers.own_fields = handoff.own_fields;
  if (handoff.is_pinned) {
    follow_pinned(transit);
    return;
  }
  Flow& flow = transit.headers.flow;
  if (handoff.association == 0 && tunnels_.may_be_sealed(flow) && !tunnels_.passes(transit)) {
    return;
  }
  if (const std::optional<Key>& key = handoff.datagram_key) {
    flow.set_ends(ends_of(*key));
    flow.protocol = key->protocol;
    flow.icmp_type = key->icmp_type;
    transit.headers.tcp_flags = key->tcp_flags;
  }
  if (transit.headers.is_fragment() && datagrams_.needs_reassembly(transit, change_.find(flow))) {
    if (!datagrams_.reassemble(transit)) {
      return;
    }
    handoff.datagram_key.reset();
  }
  dispatch_watched(transit, CLASS_UNCLASSIFIED);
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
  if (const Sessions::Ref ref = change_.find(flow);
      ref == Sessions::NONE || state_.is_pinned_elsewhere(ref)) {
    state_.output.drop(transit.packet, Drop::stream_reset);
  } else {
    follow(transit, ref, quote ? &*quote : nullptr);
  }
}

bool Worker::follow_error(Transit& transit) {
  const std::optional<Headers> quote = parse_quote(transit.packet.data, transit.headers);
  Key key = transit.key();
  key.to = state_.plan->route_for(transit.headers.flow);
  if (!quote || state_.plan->service_paths[state_.plan->service_path_rules.first_match(key)].drop ==
                    Drop::martian) {
    return false;
  }
  Flow flow = quote->flow.reversed();
  flow.bucket = state_.plan->steering.bucket_of(flow);
  if (state_.bucket_map.keepers[flow.bucket] != state_.core) {
    redirect(transit,
             {.port = flow.port, .bucket = flow.bucket, .own_fields = transit.headers.own_fields});
    return true;
  }
  const Sessions::Ref ref = change_.find(flow);
  if (ref != Sessions::NONE) {
    follow(transit, ref, &*quote);
  }
  return ref != Sessions::NONE;
}

void Worker::dispatch_watched(Transit& transit, uint32_t class_id) {
  if (std::optional<TraceRecord> trace =
          transit.trace == nullptr && tracer_.is_on() ? tracer_.begin(transit) : std::nullopt) {
    observe(transit, class_id, *trace);
    tracer_.keep(std::move(*trace));
  } else {
    dispatch_plainly(transit, class_id);
  }
}

void Worker::observe(Transit& transit, uint32_t class_id, TraceRecord& trace) {
  const uint64_t to_kernel = state_.output.counters().to_kernel;
  std::vector<Event>* const usual = state_.output.record_in(&trace.events);
  transit.trace = &trace;
  dispatch_plainly(transit, class_id);
  transit.trace = nullptr;
  state_.output.record_in(usual);
  trace.to_kernel = state_.output.counters().to_kernel != to_kernel;
  for (const Event& event : trace.events) {
    state_.output.record_late(event, trace.time);
  }
  // Orders to the elements are no part of its way.
  std::erase_if(trace.events, [&](const Event& event) {
    return event.kind == EventKind::relayed && state_.plan->offloads;
  });
}

void Worker::advance(uint32_t second) {
  state_.second = second;
  cache_.advance();
  sampler_.advance();
  state_.sessions->advance(second);
  if (Sessions* earlier = change_.earlier_sessions()) {
    earlier->advance(second);
  }
  datagrams_.expire(second);
  tracer_.expire();
  stranded_.look_for_outages(*state_.plan);
  loader_.refresh();
}

void Worker::tick(uint64_t now, uint64_t position, bool is_final) {
  state_.now = now;
  cache_.tick();
  routing_epoch_.tick(now);
  routing_gates_.tick();
  if (state_.plan->has_replicas) {
    replication_.refresh();
  }
  Transit cause;
  cause.packet.time = now;
  cause.packet.position = position;
  for (const std::weak_ptr<SessionStreams>& item :
       state_.timers.due_by(is_final ? stream::NEVER : now)) {
    if (const std::shared_ptr<SessionStreams> streams = item.lock()) {
      const Sessions::Ref ref =
          is_final || streams->due() <= now ? change_.find(streams->forward) : Sessions::NONE;
      if (ref != Sessions::NONE) {
        streams_.run_timers(ref, cause, is_final);
        proxies_.run_timers(ref, cause);
      }
      streams->alarm.clear();
      state_.watch_timers(streams);
    }
  }
  if (proxies_.is_short_of_memory()) {
    proxies_.make_room(cause);
  }
}

void Worker::adopt(std::shared_ptr<const Plan> plan) {
  const bool is_change = state_.plan != nullptr;
  if (is_change) {
    cache_.invalidate();
    sweep(UINT32_MAX);
    replication_.send_news();
  }
  const auto on_end = [this, &service_paths = plan->service_paths](
                          const Sessions& sessions, Sessions::Ref ref, Sessions::Ending ending) {
    const ServicePath& service_path = service_paths[sessions[ref].service_path];
    state_.close(service_path, sessions.flow(ref), sessions[ref].block());
    if (service_path.is_replicated && ending == Sessions::Ending::over) {
      replication_.note_end(sessions.session(ref));
    }
  };
  change_.begin(state_.adopt(std::move(plan), on_end));
  state_.sessions->cache = &cache_;
  prefetch_.forget_pools();
  stranded_.forget_outages();
  other_generation_ = -1;
  new_block_.resize(state_.plan->block_size + 1);
  if (is_change) {
    loader_.refresh();
  }
}

void Worker::review(Sessions& sessions, Sessions::Ref ref) {
  if (&sessions == state_.sessions.get()) {
    cache_.review(sessions, ref, ref);
  } else {
    change_.move_over(ref);
  }
}

void Worker::follow_bucket_map(bool has_new_standby) {
  state_.share_session_limit();
  if (has_new_standby && state_.plan->has_replicas) {
    replication_.hurry();
  }
}

std::vector<BucketState> Worker::give_up(const BucketSet& buckets, bool leaves_server) {
  std::vector<BucketState> bucket_states = migration_.give_up(buckets, leaves_server);
  elements_.yield_buckets();
  return bucket_states;
}

uint32_t Worker::sessions() const {
  const Sessions* earlier = change_.earlier_sessions();
  return state_.sessions->size() + (earlier != nullptr ? earlier->size() : 0);
}

WorkerReport Worker::report(bool with_groups) {
  state_.count_sets();
  std::vector<std::vector<GroupCount>> groups;
  if (with_groups) {
    sweep(UINT32_MAX);
    groups = count_groups(state_);
  }
  return {.plan = state_.plan,
          .sessions = sessions(),
          .cached_sessions = static_cast<uint32_t>(cache_.sessions()),
          .cases = state_.cases,
          .groups = std::move(groups)};
}

bool Worker::end_session(const Flow& forward) {
  const Sessions::Ref ref = change_.find(forward);
  if (ref != Sessions::NONE) {
    state_.sessions->end(ref);
  }
  return ref != Sessions::NONE;
}

void Worker::set_watch(std::shared_ptr<const Watch> watch) {
  tracer_.set_watch(std::move(watch));
  // Or their packets would go unseen.
  cache_.invalidate();
}

}  // namespace p4chain
