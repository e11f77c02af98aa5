// Gives the FPGA's elements what belongs to no flow: the tunnels' keys and the matcher's automaton.
#pragma once

#include "io/element_orders.hpp"
#include "worker/state.hpp"

namespace p4chain {

class ElementLoader {
 public:
  explicit ElementLoader(const WorkerState& state) : state_(state), orders_(state.output) {}

  // After a change, and once a second.
  void refresh();
  // Gives the note of the elements' matcher in a tag, or 0.
  uint16_t read_prefilter_note(const uint8_t* tag) {
    const uint64_t path = load<4>(tag + TAG_SERVICE_PATH_OFFSET);
    const uint16_t note = path >> 16U == elements::PREFILTERED ? static_cast<uint16_t>(path) : 0;
    seen_automaton_ = note & 0xFFFEU;
    return note;
  }

 private:
  void load_automaton(uint16_t name, std::string_view rows);

  const WorkerState& state_;
  ElementOrders orders_;
  uint16_t seen_automaton_ = 0;
};

}  // namespace p4chain
