// Hands flows to the FPGA's elements. The worker observes itself handle one packet, and if all that
// it did would be the same for the next, the elements get a flow entry that does that.
#pragma once

#include "worker/flow_entries.hpp"
#include "worker/plan_change.hpp"
#include "worker/trace.hpp"

namespace p4chain {

class Offload {
 public:
  Offload(WorkerState& state, PlanChange& change)
      : state_(state), change_(change), entries_(state.output) {}

  // Before the packet is handled.
  [[nodiscard]] elements::FlowName name_of(const Transit& transit, uint32_t class_id) const;
  // And after.
  void learn(const Transit& transit, const Trace& trace, const elements::FlowName& name);
  // Takes over a report of what the elements have done, and counts that.
  void take_report(const Packet& packet);
  void withdraw(const Session& session) {
    for (const Flow& flow : session.flows) {
      entries_.withdraw(flow);
    }
  }
  void withdraw_all() { entries_.withdraw_all(); }

  // Gives the note of the elements' matcher in a tag, or 0.
  uint16_t read_prefilter_note(const uint8_t* tag) {
    const uint64_t path = load<4>(tag + TAG_SERVICE_PATH_OFFSET);
    const uint16_t note = path >> 16U == elements::PREFILTERED ? static_cast<uint16_t>(path) : 0;
    seen_automaton_ = note & 0xFFFEU;
    return note;
  }
  void expire() { entries_.forget_before(state_.second); }
  void load_elements();

 private:
  bool is_model_for_more(const Transit& transit, const Trace& trace,
                         const elements::FlowName& name);
  void install(const Transit& transit, const Trace& trace, const elements::FlowName& name);

  WorkerState& state_;
  PlanChange& change_;
  FlowEntries entries_;
  uint16_t seen_automaton_ = 0;
};

}  // namespace p4chain
