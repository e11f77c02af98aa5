// Opens the gates of one core's entries in the flow table, once the packets that came to the core
// instead have left.
#pragma once

#include <unordered_map>

#include "session/flow_table.hpp"
#include "worker/state.hpp"

namespace p4chain {

class HeldEntries {
 public:
  // Bulk TCP keeps a queue at the core for as long as it gets acknowledgements. So when it has been
  // behind for so many packets, those wait for a moment, once.
  static constexpr uint32_t BEHIND_BEFORE_PAUSE = 128;
  static constexpr uint64_t LONGEST_PAUSE = SECOND / 20;
  // More than the queues on the way to a core hold. A flow that stays behind for so long is more
  // than the core can carry, and is better off overtaking its queue than overflowing it for ever.
  static constexpr uint32_t MOST_BEHIND = 16384;

  HeldEntries(const WorkerState& state, const FlowTable& table)
      : state_(state), shared_(table), table_(table.view()) {}
  ~HeldEntries();
  HeldEntries(const HeldEntries&) = delete;
  HeldEntries& operator=(const HeldEntries&) = delete;

  // Before and after the core handles a whole packet of the entry.
  void will_handle(uint32_t number, const Transit& transit);
  void has_handled();
  void has_sent();
  // Before the entry goes.
  void forget(uint32_t number);
  [[nodiscard]] bool has_timers() const { return !pauses_.empty(); }

 private:
  static constexpr size_t MOST_PAUSES = 16;
  static constexpr size_t MOST_WITHHELD = 512;  // frames, for each

  struct Handled {
    uint32_t number;
    uint32_t digest;
    bool has_data;  // for TCP
  };

  // Of the entry that answers the one that is behind.
  struct Pause {
    uint32_t number;
    uint64_t until;
    uint8_t egress;
    uint32_t digest = GATE_HELD;  // of the last frame
    std::vector<Packet> withheld{};
  };

  void fall_behind(const Handled& handled);
  void resume(const Pause& pause);

  const WorkerState& state_;
  const FlowTable& shared_;
  FlowTableView table_;
  std::vector<Handled> handled_;                   // since the core last sent
  std::unordered_map<uint32_t, uint32_t> behind_;  // the packets since each gate was last open
  std::vector<Pause> pauses_;
  Pause* withholding_ = nullptr;
};

}  // namespace p4chain
