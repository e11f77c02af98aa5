// The Python module p4chain_agent._native; _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "switch/data_plane.hpp"

namespace nb = nanobind;

namespace p4chain {
namespace {

std::span<const uint8_t> span_of(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <typename T>
void append(std::string& records, T value) {
  records.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// See p4chain/workers/records.py.
nb::bytes records_of(const std::vector<Event>& events) {
  std::string records;
  for (const Event& event : events) {
    append(records, event.cause);
    append(records, event.kind);
    append(records, event.port);
    append(records, event.reason);
    append(records, event.generation);
    append(records, event.ruling.function);
    append(records, event.ruling.rule);
    append(records, static_cast<uint32_t>(event.data.size()));
    records += event.data;
  }
  return nb::bytes(records.data(), records.size());
}

// Rows of 64-bit numbers in base64, since an object for each would take seconds to make and read.
// See p4chain/workers/groups.py.
nb::object groups_of(const WorkerReport& report) {
  std::vector<uint64_t> rows;
  for (size_t function = 0; function < report.groups.size(); ++function) {
    for (const auto& [level, flow, tally] : report.groups[function]) {
      rows.insert(rows.end(), {function, level, tally.packets, tally.bytes, flow.family,
                               flow.protocol, flow.src.high, flow.src.low, flow.dst.high,
                               flow.dst.low, flow.src_port, flow.dst_port});
    }
  }
  const nb::bytes packed(rows.data(), rows.size() * sizeof(uint64_t));
  return nb::module_::import_("base64").attr("b64encode")(packed).attr("decode")();
}

nb::dict dictionary_of(const CoreReport& report) {
  const Counters& counters = report.counters;
  nb::list cases;
  for (size_t counter = 0; counter < report.worker.cases.size(); ++counter) {
    if (const Tally& tally = report.worker.cases[counter]; tally.packets != 0) {
      cases.append(
          nb::make_tuple(report.worker.plan->counter_keys[counter], tally.packets, tally.bytes));
    }
  }
  nb::dict dropped;
  for (size_t reason = 0; reason < DROP_NAMES.size(); ++reason) {
    dropped[nb::cast(DROP_NAMES[reason])] = counters.dropped[reason];
  }
  nb::dict result;
  result["received"] = counters.received;
  result["to_cores"] = counters.to_cores;
  result["answered"] = counters.answered;
  result["to_kernel"] = counters.to_kernel;
  result["pipeline_drops"] = counters.pipeline_drops;
  result["busy_nanoseconds"] = counters.busy_nanoseconds;
  result["sent"] = std::vector(counters.sent.begin(), counters.sent.end());
  result["dropped"] = dropped;
  result["sessions"] = report.worker.sessions;
  result["cases"] = cases;
  result["groups"] = groups_of(report.worker);
  return result;
}

nb::tuple replay_in_step(DataPlane& self, const nb::bytes& frames, bool records) {
  std::vector<Event> events;
  const double seconds = self.replay().run_in_step(span_of(frames), records ? &events : nullptr);
  return nb::make_tuple(seconds, records_of(events));
}

nb::bytes finish_replay(DataPlane& self) {
  std::vector<Event> events;
  self.replay().finish(&events);
  return records_of(events);
}

nb::list report(DataPlane& self, bool with_groups) {
  nb::list cores;
  for (const CoreReport& core : self.report(with_groups)) {
    cores.append(dictionary_of(core));
  }
  return cores;
}

nb::bytes bytes_from(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::bytes bytes_from(const std::array<Flow, 2>& flows) {
  return nb::bytes(flows.data(), sizeof flows);
}

nb::tuple find_sessions(DataPlane& self, const std::string& filter, bool ends_them, size_t most,
                        unsigned core, uint32_t from) {
  const SessionQuery query{
      .filter = Rules(nlohmann::json::parse(filter)), .ends_them = ends_them, .most = most};
  std::vector<SessionView> found;
  const auto next = self.find_sessions(query, core, from, found);
  nb::list sessions;
  for (const auto& [session, expiry, tally] : found) {
    sessions.append(nb::make_tuple(
        bytes_from(session.flows), session.service_path, session.is_closed(),
        !session.is_sheddable(), session.last_seen, expiry,
        tally ? nb::object(nb::make_tuple(tally->packets, tally->bytes)) : nb::none()));
  }
  return nb::make_tuple(sessions, next);
}

bool end_session(DataPlane& self, const nb::bytes& flow) {
  return flow.size() == sizeof(Flow) && self.end_session(load_state<Flow>(span_of(flow).data()));
}

void set_watch(DataPlane& self, const std::string& filter, uint64_t until) {
  self.set_watch(until == 0 ? nullptr
                            : std::make_shared<const Watch>(Watch{
                                  .filter = Rules(nlohmann::json::parse(filter)), .until = until}));
}

nb::tuple take_trace_records(DataPlane& self) {
  std::vector<TraceRecord> trace_records;
  const uint64_t missed = self.take_trace_records(trace_records);
  nb::list all;
  for (const TraceRecord& trace_record : trace_records) {
    nb::list steps;
    for (const auto& [function, rule] : trace_record.steps) {
      steps.append(nb::make_tuple(function, rule));
    }
    const auto& session = trace_record.session;
    const nb::bytes record = session.has_value() ? bytes_from(session.value()) : nb::bytes("");
    all.append(nb::make_tuple(trace_record.time, trace_record.generation,
                              bytes_from(trace_record.frame), bytes_from(trace_record.key),
                              trace_record.service_path, trace_record.direction, record, steps,
                              records_of(trace_record.events), trace_record.to_kernel));
  }
  return nb::make_tuple(all, missed);
}

nb::list take_echoes(DataPlane& self) {
  nb::list echoes;
  for (const auto& [number, link, core, size] : self.take_echoes()) {
    echoes.append(nb::make_tuple(number, link, core, size));
  }
  return echoes;
}

nb::dict heartbeat(DataPlane& self) {
  const Heartbeat own = self.heartbeat();
  nb::dict result;
  result["work"] = std::vector(own.work.begin(), own.work.end());
  result["busy_nanoseconds"] = own.busy_nanoseconds;
  result["sessions"] = own.sessions;
  result["pinned"] = own.pinned;
  result["replicas"] = own.replicas;
  return result;
}

nb::list links(const DataPlane& self) {
  nb::list ports;
  for (const Port& port : self.ports()) {
    ports.append(nb::make_tuple(port.mac, port.mtu));
  }
  return ports;
}

}  // namespace
}  // namespace p4chain

NB_MODULE(_native, module) {
  // A thread that is still blocked at the exit may hold the data plane.
  nb::set_leak_warnings(false);
  using namespace p4chain;
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("start_dpdk", &start_dpdk);
  nb::class_<DataPlane>(module, "DataPlane")
      .def(nb::init<unsigned, unsigned>())
      .def_prop_ro("cores", &DataPlane::cores)
      .def("load_pipeline", &DataPlane::load_pipeline, unlocked)
      .def("commit_pipeline", &DataPlane::commit_pipeline)
      .def("set_table",
           [](DataPlane& self, size_t table, const nb::bytes& records, size_t key_size,
              size_t data_size) {
             const TableImage image(span_of(records), key_size, data_size);
             const nb::gil_scoped_release release;
             self.set_table(table, image);
           })
      .def("read_register", &DataPlane::read_register)
      .def("write_register", &DataPlane::write_register)
      .def("configure", &DataPlane::configure, unlocked)
      .def("stage", &DataPlane::stage, unlocked)
      .def("is_staged_plan_due", &DataPlane::is_staged_plan_due)
      .def("commit", [](DataPlane& self, bool holds) { return bytes_from(self.commit(holds)); })
      .def("take_in", [](DataPlane& self, const nb::bytes& bytes) { self.take_in(view_of(bytes)); })
      .def("expect", &DataPlane::expect)
      .def("yield_buckets",
           [](DataPlane& self, const std::vector<std::pair<uint32_t, uint16_t>>& heirs) {
             return bytes_from(self.yield(heirs));
           })
      .def("bucket_map",
           [](DataPlane& self, const std::string& table, const nb::bytes& transfer_batches) {
             self.bucket_map(table, view_of(transfer_batches));
           })
      .def("send_markers", &DataPlane::send_markers)
      .def("take_echoes", &take_echoes)
      .def("count_pinned", &DataPlane::count_pinned)
      .def("heartbeat", &heartbeat)
      .def("release", &DataPlane::release)
      .def("find_sessions", &find_sessions)
      .def("end_session", &end_session)
      .def("set_watch", &set_watch)
      .def("take_trace_records", &take_trace_records)
      .def("update_function", &DataPlane::update_function)
      .def("consult", &DataPlane::consult, unlocked)
      .def("descriptors",
           [](DataPlane& self, const std::string& name) { return self.live().descriptors(name); })
      .def("is_up",
           [](DataPlane& self, const std::string& name) { return self.live().is_up(name); })
      .def("links", &links)
      .def("inspect_uplink", &DataPlane::inspect_uplink)
      .def("attach_device", &DataPlane::attach_device, unlocked)
      .def("detach_device", &DataPlane::detach_device, unlocked)
      .def("set_link", &DataPlane::set_link)
      .def("set_host_policy", &DataPlane::set_host_policy, unlocked)
      .def("attach_kernel", &DataPlane::attach_kernel)
      .def("start", [](DataPlane& self) { self.live().start(); })
      .def("stop", &DataPlane::stop, unlocked)
      .def("replay", &replay_in_step)
      .def("repeat",
           [](DataPlane& self, const nb::bytes& frames, uint64_t rounds, uint64_t period) {
             const FrameRecords records = span_of(frames);
             const nb::gil_scoped_release release;
             return self.replay().run_freely(records, rounds, period);
           })
      .def("finish_replay", &finish_replay)
      .def("report", &report)
      .def("missed", &DataPlane::missed)
      .def("take_alerts", [](DataPlane& self) { return records_of(self.take_alerts()); });
}
