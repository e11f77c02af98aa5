// The Python module p4chain_agent._native; _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "packet/messages.hpp"
#include "switch/calls.hpp"
#include "switch/device_facts.hpp"
#include "switch/test_traffic.hpp"

namespace nb = nanobind;

namespace p4chain {
namespace {

std::span<const uint8_t> span_of(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

// Without `Unlocks`, Python's lock stays held, so no other thread's call overlaps with it.
template <calls::Call* Call, bool Unlocks = false>
nb::bytes answer(DataPlane& self, const nb::bytes& request) {
  const std::string_view given(request.c_str(), request.size());
  std::optional<nb::gil_scoped_release> unlocked;
  if (Unlocks) {
    unlocked.emplace();
  }
  const std::string response = Call(self, given);
  unlocked.reset();
  return nb::bytes(response.data(), response.size());
}

nb::list take_echoes(DataPlane& self) {
  nb::list echoes;
  for (const auto& [number, link, core, size] : self.take_echoes()) {
    echoes.append(nb::make_tuple(number, link, core, size));
  }
  return echoes;
}

nb::list links(const DataPlane& self) {
  nb::list ports;
  for (const Port& port : self.ports()) {
    ports.append(nb::make_tuple(port.mac, port.mtu));
  }
  return ports;
}

Device& device_of(const DataPlane& self, uint8_t port) {
  if (Device* device = self.device_of(port)) {
    return *device;
  }
  throw std::runtime_error("the device is gone");
}

size_t send_by(const DataPlane& self, uint8_t port, unsigned core,
               const std::vector<nb::bytes>& frames, uint16_t segment_size) {
  std::vector<FrameBytes> spans(frames.size());
  std::ranges::transform(frames, spans.begin(), span_of);
  return send_frames(device_of(self, port), self.buffers(), core, spans, segment_size);
}

nb::list receive_by(const DataPlane& self, uint8_t port) {
  nb::list frames;
  receive_frames(device_of(self, port), [&](unsigned queue, FrameBytes frame) {
    frames.append(nb::make_tuple(queue, nb::bytes(frame.data(), frame.size())));
  });
  return frames;
}

nb::tuple flood_between(const DataPlane& self, uint8_t from, uint8_t to, const nb::bytes& frame,
                        double seconds, double patience) {
  const Flood result = flood(device_of(self, from), device_of(self, to), self.buffers(),
                             span_of(frame), seconds, patience);
  return nb::make_tuple(result.sent, result.intact, result.damaged, result.seconds);
}

}  // namespace
}  // namespace p4chain

NB_MODULE(_native, module) {
  // A thread that is still blocked at the exit may hold the data plane.
  nb::set_leak_warnings(false);
  using namespace p4chain;
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  const nb::exception<DamagedMessage> damaged(module, "DamagedMessage", PyExc_ValueError);
  module.def("start_dpdk", &start_dpdk);
  module.def("dpdk_version", &dpdk_version);
  module.def("skip_time", &Clock::skip);
  module.def("dpdk_facts", &dpdk_facts);
  nb::class_<DataPlane>(module, "DataPlane")
      .def(nb::init<unsigned, unsigned>())
      .def_prop_ro("cores", &DataPlane::cores)
      .def("load_pipeline", answer<calls::load_pipeline, true>)
      .def("commit_pipeline", &DataPlane::commit_pipeline)
      .def("flush_flows", &DataPlane::flush_flows)
      .def("set_table",
           [](DataPlane& self, size_t table, const nb::bytes& records, size_t key_size,
              size_t data_size) {
             const TableImage image(span_of(records), key_size, data_size);
             const nb::gil_scoped_release release;
             self.set_table(table, image);
           })
      .def("read_register", &DataPlane::read_register)
      .def("write_register", &DataPlane::write_register)
      .def("configure", answer<calls::configure, true>)
      .def("stage", answer<calls::stage, true>)
      .def("commit", answer<calls::commit>)
      .def("take_in", answer<calls::take_in>)
      .def("expect", answer<calls::expect>)
      .def("yield_buckets", answer<calls::yield>)
      .def("set_bucket_map", answer<calls::set_bucket_map>)
      .def("heartbeat", answer<calls::heartbeat>)
      .def("update_function", answer<calls::update_function>)
      .def("consult", answer<calls::consult, true>)
      .def("report", answer<calls::report>)
      .def("take_alerts", answer<calls::take_alerts>)
      .def("find_sessions", answer<calls::find_sessions>)
      .def("end_session", answer<calls::end_session>)
      .def("watch", answer<calls::watch>)
      .def("take_trace_records", answer<calls::take_trace_records>)
      .def("next_hops", answer<calls::next_hops>)
      .def("exchange_flows", answer<calls::exchange_flows>)
      .def("replay", answer<calls::replay>)
      .def("repeat", answer<calls::repeat, true>)
      .def("finish", answer<calls::finish>)
      .def("list_blocks", answer<calls::list_blocks, true>)
      .def("blocks_version", &DataPlane::blocks_version, unlocked)
      .def("is_staged_plan_due", &DataPlane::is_staged_plan_due)
      .def("release", &DataPlane::release)
      .def("send_markers", &DataPlane::send_markers)
      .def("take_echoes", &take_echoes)
      .def("count_pinned", &DataPlane::count_pinned)
      .def("descriptors",
           [](DataPlane& self, const std::string& name) { return self.live().descriptors(name); })
      .def("is_up",
           [](DataPlane& self, const std::string& name) { return self.live().is_up(name); })
      .def("links", &links)
      .def("device_facts",
           [](const DataPlane& self, uint8_t port) { return device_facts(device_of(self, port)); })
      .def("send_frames", &send_by)
      .def("receive_frames", &receive_by)
      .def("flood", &flood_between)
      .def("inspect_uplink", &DataPlane::inspect_uplink)
      .def("attach_device", answer<calls::attach_device, true>)
      .def("detach_device", &DataPlane::detach_device, unlocked)
      .def("set_kernel_exits", &DataPlane::set_kernel_exits)
      .def("set_link", &DataPlane::set_link)
      .def("set_host_policy", answer<calls::set_host_policy, true>)
      .def("attach_kernel", &DataPlane::attach_kernel)
      .def("start", [](DataPlane& self) { self.live().start(); })
      .def("stop", &DataPlane::stop, unlocked);
}
