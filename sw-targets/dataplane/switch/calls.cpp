#include "switch/calls.hpp"

#include <chrono>

#include "p4chain/proto/engine.pb.h"
#include "p4chain/proto/workers.pb.h"
#include "packet/messages.hpp"

namespace p4chain::calls {
namespace {

std::string empty_message() { return proto::Empty().SerializeAsString(); }

FrameRecords frames_in(const proto::ReplayRequest& request) {
  return {reinterpret_cast<const uint8_t*>(request.frames().data()), request.frames().size()};
}

void write_events(std::vector<Event> events, auto& message) {
  for (Event& event : events) {
    proto::Event& written = *message.add_events();
    written.set_cause(event.cause);
    written.set_kind(static_cast<uint32_t>(event.kind));
    written.set_port(event.port);
    written.set_reason(static_cast<uint32_t>(event.reason));
    written.set_generation(event.generation);
    written.set_function(event.ruling.function);
    written.set_rule(event.ruling.rule);
    written.set_data(std::move(event.data));
  }
}

std::string events_message(std::vector<Event> events, double seconds = 0) {
  proto::Events message;
  write_events(std::move(events), message);
  message.set_seconds(seconds);
  return message.SerializeAsString();
}

std::string transfer_message(std::string batches) {
  proto::Transfer transfer;
  transfer.set_batches(std::move(batches));
  return transfer.SerializeAsString();
}

template <typename Heir>
std::vector<std::pair<uint32_t, Heir>> heirs_in(std::string_view request) {
  return each_of(parsed<proto::Heirs>(request).by_bucket(), [](const auto& item) {
    return std::pair(item.first, Heir{Narrowed{item.second}});
  });
}

void write_groups(const WorkerReport& report, proto::CoreReport& message) {
  std::vector<uint64_t> rows;
  for (size_t function = 0; function < report.groups.size(); ++function) {
    for (const auto& [level, flow, tally] : report.groups[function]) {
      rows.insert(rows.end(), {function, level, tally.packets, tally.bytes, flow.family,
                               flow.protocol, flow.src.high, flow.src.low, flow.dst.high,
                               flow.dst.low, flow.src_port, flow.dst_port});
    }
  }
  message.set_groups(rows.data(), rows.size() * sizeof(uint64_t));
}

void write_core(const CoreReport& report, proto::CoreReport& message) {
  const Counters& counters = report.counters;
  message.set_received(counters.received);
  message.set_to_cores(counters.to_cores);
  message.set_answered(counters.answered);
  message.set_to_kernel(counters.to_kernel);
  message.set_pipeline_drops(counters.pipeline_drops);
  message.set_busy_nanoseconds(counters.busy_nanoseconds);
  message.set_sessions(report.worker.sessions);
  message.set_cached_sessions(report.worker.cached_sessions);
  message.mutable_cached()->Add(counters.cached.begin(), counters.cached.end());
  message.mutable_sent()->Add(counters.sent.begin(), counters.sent.end());
  for (size_t reason = 0; reason < DROP_NAMES.size(); ++reason) {
    (*message.mutable_dropped())[std::string(DROP_NAMES[reason])] = counters.dropped[reason];
  }
  for (size_t place = 0; place < report.worker.cases.size(); ++place) {
    if (const Tally& tally = report.worker.cases[place]; tally.packets != 0) {
      proto::CoreReport::Counter& counter = *message.add_counters();
      counter.set_key(report.worker.plan->counter_keys[place]);
      counter.set_packets(tally.packets);
      counter.set_bytes(tally.bytes);
    }
  }
  write_groups(report.worker, message);
}

void write_trace_record(TraceRecord& record, proto::TraceRecord& message) {
  message.set_time(record.time);
  message.set_generation(record.generation);
  message.set_frame(std::move(record.frame));
  message.set_key(std::move(record.key));
  message.set_service_path(record.service_path);
  message.set_direction(record.direction);
  if (record.session) {
    message.set_session(record.session->data(), sizeof *record.session);
  }
  for (const auto& [function, rule] : record.steps) {
    proto::TraceRecord::Step& step = *message.add_steps();
    step.set_function(function);
    step.set_rule(rule);
  }
  write_events(std::move(record.events), message);
  message.set_to_kernel(record.to_kernel);
}

}  // namespace

std::string configure(DataPlane& plane, std::string_view request) {
  plane.configure(parsed<proto::Setup>(request));
  return empty_message();
}

std::string stage(DataPlane& plane, std::string_view request) {
  plane.stage(parsed<proto::Change>(request));
  return empty_message();
}

std::string commit(DataPlane& plane, std::string_view request) {
  return transfer_message(plane.commit(parsed<proto::CommitRequest>(request).holds()));
}

std::string take_in(DataPlane& plane, std::string_view request) {
  if (const auto transfer = parsed<proto::Transfer>(request); !transfer.batches().empty()) {
    plane.take_in(transfer.batches());
  }
  return empty_message();
}

std::string expect(DataPlane& plane, std::string_view request) {
  plane.expect(heirs_in<unsigned>(request));
  return empty_message();
}

std::string yield(DataPlane& plane, std::string_view request) {
  return transfer_message(plane.yield(heirs_in<uint16_t>(request)));
}

std::string set_bucket_map(DataPlane& plane, std::string_view request) {
  const auto change = parsed<proto::MapChange>(request);
  plane.set_bucket_map(change.bucket_map(), change.batches());
  return empty_message();
}

std::string heartbeat(DataPlane& plane, std::string_view /*request*/) {
  const Heartbeat own = plane.heartbeat();
  proto::Heartbeat message;
  message.mutable_work()->Add(own.work.begin(), own.work.end());
  message.mutable_busy_nanoseconds()->Add(own.busy_nanoseconds.begin(), own.busy_nanoseconds.end());
  message.mutable_sessions()->Add(own.sessions.begin(), own.sessions.end());
  message.set_pinned(own.pinned);
  message.set_replicas(own.replicas);
  if (!own.queues.empty()) {
    proto::Reception& reception = *message.mutable_reception();
    reception.mutable_movable()->Add(own.movable.begin(), own.movable.end());
    for (const QueueReport& queue : own.queues) {
      reception.add_queue_cores(queue.core);
      reception.add_queue_packets(queue.packets);
    }
    reception.set_rss_groups(own.rss_groups);
  }
  return message.SerializeAsString();
}

std::string update_function(DataPlane& plane, std::string_view request) {
  const auto update = parsed<proto::FunctionMessage>(request);
  plane.update_function(update.function(), update.content());
  return empty_message();
}

std::string consult(DataPlane& plane, std::string_view request) {
  const auto question = parsed<proto::FunctionMessage>(request);
  proto::FunctionAnswer answer;
  if (auto content = plane.consult(question.function(), question.content())) {
    answer.set_content(std::move(*content));
  }
  return answer.SerializeAsString();
}

std::string report(DataPlane& plane, std::string_view request) {
  proto::Report message;
  for (const CoreReport& core : plane.report(parsed<proto::ReportRequest>(request).with_groups())) {
    write_core(core, *message.add_cores());
  }
  message.set_missed(plane.missed());
  const DeviceErrors errors = plane.errors();
  message.set_rx_errors(errors.rx_errors);
  message.set_tx_errors(errors.tx_errors);
  message.set_rx_nombuf(errors.rx_nombuf);
  return message.SerializeAsString();
}

std::string take_alerts(DataPlane& plane, std::string_view /*request*/) {
  return events_message(plane.take_alerts());
}

std::string find_sessions(DataPlane& plane, std::string_view request) {
  const auto given = parsed<proto::SessionQuery>(request);
  const SessionQuery query{
      .filter = Rules(given.filter()), .ends_them = given.ends_them(), .most = given.most()};
  std::vector<SessionView> found;
  const auto [core, place] =
      plane.find_sessions(query, given.start().core(), given.start().place(), found);
  proto::Sessions message;
  message.mutable_next()->set_core(core);
  message.mutable_next()->set_place(place);
  for (const auto& [session, expiry, tally, places] : found) {
    proto::Sessions::Session& written = *message.add_sessions();
    written.set_flows(session.flows.data(), sizeof session.flows);
    written.set_service_path(session.service_path);
    written.set_is_closed(session.is_closed());
    written.set_is_established(!session.is_sheddable());
    written.set_last_seen(session.last_seen);
    written.set_expiry(expiry);
    if (const std::optional<FlowPlace> own = places[FORWARD]) {
      written.set_forward_place(static_cast<uint32_t>(*own));
    }
    if (const std::optional<FlowPlace> own = places[REPLY]) {
      written.set_reply_place(static_cast<uint32_t>(*own));
    }
    if (tally) {
      written.mutable_tally()->set_packets(tally->packets);
      written.mutable_tally()->set_bytes(tally->bytes);
    }
  }
  return message.SerializeAsString();
}

std::string end_session(DataPlane& plane, std::string_view request) {
  const std::string flow = parsed<proto::Flow>(request).packed();
  proto::Flag ended;
  ended.set_is_set(
      flow.size() == sizeof(Flow) &&
      plane.end_session(load_state<Flow>(reinterpret_cast<const uint8_t*>(flow.data()))));
  return ended.SerializeAsString();
}

std::string watch(DataPlane& plane, std::string_view request) {
  const auto given = parsed<proto::WatchRequest>(request);
  const auto until = std::chrono::system_clock::now().time_since_epoch() +
                     std::chrono::duration<double>(given.seconds());
  const Watch watch{.filter = Rules(given.filter()),
                    .until = static_cast<uint64_t>(until / std::chrono::nanoseconds(1))};
  plane.set_watch(given.seconds() > 0 ? std::make_shared<const Watch>(watch) : nullptr);
  return empty_message();
}

std::string take_trace_records(DataPlane& plane, std::string_view /*request*/) {
  std::vector<TraceRecord> records;
  proto::TraceRecords message;
  message.set_missed(plane.take_trace_records(records));
  for (TraceRecord& record : records) {
    write_trace_record(record, *message.add_records());
  }
  return message.SerializeAsString();
}

std::string next_hops(DataPlane& plane, std::string_view request) {
  proto::NextHops hops;
  plane.list_next_hops(parsed<proto::NextHopQuery>(request), hops);
  return hops.SerializeAsString();
}

std::string exchange_flows(DataPlane& plane, std::string_view request) {
  proto::FlowNews news;
  plane.exchange_flows(parsed<proto::FlowOrders>(request), news);
  return news.SerializeAsString();
}

std::string replay(DataPlane& plane, std::string_view request) {
  const auto given = parsed<proto::ReplayRequest>(request);
  std::vector<Event> events;
  const double seconds =
      plane.replay().run_in_step(frames_in(given), given.records_events() ? &events : nullptr);
  return events_message(std::move(events), seconds);
}

std::string repeat(DataPlane& plane, std::string_view request) {
  const auto given = parsed<proto::ReplayRequest>(request);
  return events_message(
      {}, plane.replay().run_freely(frames_in(given), given.rounds(), given.period()));
}

std::string finish(DataPlane& plane, std::string_view /*request*/) {
  std::vector<Event> events;
  plane.replay().finish(&events);
  return events_message(std::move(events));
}

std::string load_pipeline(DataPlane& plane, std::string_view request) {
  plane.load_pipeline(parsed<proto::Pipeline>(request));
  return empty_message();
}

std::string attach_device(DataPlane& plane, std::string_view request) {
  plane.attach_device(parsed<proto::Device>(request));
  return empty_message();
}

std::string set_host_policy(DataPlane& plane, std::string_view request) {
  plane.set_host_policy(parsed<proto::HostPolicy>(request));
  return empty_message();
}

std::string list_blocks(DataPlane& plane, std::string_view /*request*/) {
  proto::Blocks blocks;
  plane.list_blocks(blocks);
  return blocks.SerializeAsString();
}

}  // namespace p4chain::calls
