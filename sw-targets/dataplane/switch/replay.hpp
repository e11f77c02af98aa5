// Feeds recorded frames to the cores.
#pragma once

#include "switch/core.hpp"

namespace p4chain {

// Frames one after another, each behind its time (8 bytes), port (2) and size (4), little-endian.
using FrameRecords = std::span<const uint8_t>;

class Replay {
 public:
  explicit Replay(CoreCommons& commons) : commons_(commons) {}

  // The cores take turns in the frames' order, so the result is the same every time. Each of
  // these gives the seconds that it took.
  double run_in_step(FrameRecords records, std::vector<Event>* events);
  // For timing: each core has its own thread and its share of the frames, and nothing is recorded.
  // Each round starts `period` nanoseconds after the one before, the first one too.
  double run_freely(FrameRecords records, uint64_t rounds, uint64_t period);
  void finish(std::vector<Event>* events);
  // What the cores do between two runs, as when buckets move, is told with the next run.
  void record_meanwhile(bool does);

 private:
  struct Frame {
    uint64_t time;
    uint16_t port;
    std::span<const uint8_t> bytes;
  };

  [[nodiscard]] std::vector<Frame> frames_of(FrameRecords records) const;
  void on_every_core(std::vector<Event>* events, const std::function<void(Core&)>& action);
  void feed(Core& core, std::span<const Frame> frames, uint64_t shift, uint64_t position) const;

  CoreCommons& commons_;
  std::vector<Event> meanwhile_;
  uint64_t position_ = 0;
  uint64_t now_ = 0;
};

}  // namespace p4chain
