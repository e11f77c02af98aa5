// The Python module p4chain_dpdk._native; _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "switch/data_plane.hpp"

namespace nb = nanobind;

namespace p4chain {
namespace {

std::span<const uint8_t> span_of(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

template <typename T>
void append(std::string& records, T value) {
  records.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// See p4chain/runtime/records.py.
nb::bytes records_of(const std::vector<Event>& events) {
  std::string records;
  for (const Event& event : events) {
    append(records, event.cause);
    append(records, event.kind);
    append(records, event.port);
    append(records, event.reason);
    append(records, event.ruling.function);
    append(records, event.ruling.rule);
    append(records, static_cast<uint32_t>(event.data.size()));
    records += event.data;
  }
  return nb::bytes(records.data(), records.size());
}

nb::list groups_of(const WorkerReport& report) {
  nb::list groups;
  for (size_t function = 0; function < report.groups.size(); ++function) {
    for (const auto& [level, flow, tally] : report.groups[function]) {
      groups.append(nb::make_tuple(function, level, tally.packets, tally.bytes, flow.family,
                                   flow.protocol, flow.src.high, flow.src.low, flow.dst.high,
                                   flow.dst.low, flow.src_port, flow.dst_port));
    }
  }
  return groups;
}

nb::dict dictionary_of(const CoreReport& report) {
  const Counters& counters = report.counters;
  nb::list cases;
  for (size_t counter = 0; counter < report.worker.cases.size(); ++counter) {
    if (const Tally& tally = report.worker.cases[counter]; tally.packets != 0) {
      cases.append(nb::make_tuple(counter, tally.packets, tally.bytes));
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
  result["longest_probe"] = counters.longest_probe;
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
  using namespace p4chain;
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("start_dpdk", &start_dpdk);
  nb::class_<DataPlane>(module, "DataPlane")
      .def(nb::init<unsigned, unsigned>())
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
      .def("update_function", &DataPlane::update_function)
      .def("links", &links)
      .def("inspect_uplink", &DataPlane::inspect_uplink)
      .def("probe", &DataPlane::probe)
      .def("attach_kernel",
           [](DataPlane& self, uint8_t port, int tap) { self.live().attach_kernel(port, tap); })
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
