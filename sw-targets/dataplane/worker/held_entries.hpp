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
  // Flows that are too fast for the core would stay behind, and lose packets, for ever. So the
  // kernel drops the packets of those that are behind during an overflow, until the core has caught
  // up. The packet that it waits for may be lost, so it lets more come when it has seen none
  // lately.
  static constexpr uint64_t LONGEST_SILENCE = SECOND / 100;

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
  [[nodiscard]] bool has_timers() const { return !pauses_.empty() || !shedding_.empty(); }

 private:
  static constexpr size_t MOST_PAUSES = 16;
  static constexpr size_t MOST_WITHHELD = 512;  // frames, for each

  struct Handled {
    uint32_t number;
    uint32_t digest;
    bool has_data;  // for TCP
  };

  // Since an entry's gate was last open.
  struct Backlog {
    uint32_t packets = 0;
    bool has_overflowed = false;
  };

  // Of the entry that answers the one that is behind.
  struct Pause {
    uint32_t number;
    uint64_t until;
    uint8_t egress;
    uint32_t digest = GATE_HELD;  // of the last frame
    unsigned queue = 0;           // that its frames would have taken
    std::vector<Packet> withheld{};
  };

  void fall_behind(const Handled& handled);
  void catch_up(uint32_t number);
  void end_silences();
  void resume(const Pause& pause);

  const WorkerState& state_;
  const FlowTable& shared_;
  FlowTableView table_;
  std::vector<Handled> handled_;  // since the core last sent
  std::unordered_map<uint32_t, Backlog> behind_;
  std::unordered_map<uint32_t, uint64_t> shedding_;  // when each one's latest packet came
  uint64_t looked_at_ = 0;                           // for silences
  std::vector<Pause> pauses_;
  Pause* withholding_ = nullptr;
};

}  // namespace p4chain
