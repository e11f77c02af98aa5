// Steps a graph by cycles, and feeds and drains its ports. simulator.py calls it.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <fstream>
#include <string>
#include <vector>

#include "p4chain/edges.hpp"

namespace elements {

// The generated code calls each of its elements once.
void step_graph(const ap_uint<64>& now);

// What simulator.py reads of a frame that has left. Its bytes follow.
struct FrameRecord {
  Time time;
  uint32_t port;
  uint16_t length;
  uint16_t mark;
};

class Harness {
 public:
  enum Outcome : uint32_t { AT_REST, OUT_OF_CYCLES, STUCK, FAULTY };

  Time now = 0;
  uint64_t picoseconds = 0;  // of a cycle; with none, time passes only while the graph is at rest
  std::string records;
  std::ofstream trace;  // see trace.hpp

  Harness(const std::vector<Stream<Beat>*>& inputs, const std::vector<Stream<Beat>*>& outputs) {
    for (Stream<Beat>* stream : inputs) {
      inputs_.push_back({stream, {}, 0});
    }
    for (Stream<Beat>* stream : outputs) {
      outputs_.push_back({stream, {}});
    }
  }

  void send(uint32_t port, Time time, uint16_t mark, std::string bytes) {
    inputs_.at(port).waiting.push_back({time, mark, std::move(bytes)});
  }

  // Until nothing is left to do before `until`.
  Outcome run(Time until, uint64_t cycles) {
    Simulation& state = simulation();
    state.stay_active(state.cycle);
    for (; cycles != 0 && state.fault.empty(); --cycles) {
      if (now > until) {
        return AT_REST;
      }
      const Time next = step();
      if (state.cycle <= state.active_until + patience(next)) {
        continue;
      }
      if (next == NEVER || next > until) {
        return next == NEVER && holds_anything() ? STUCK : AT_REST;
      }
      now = std::max(now, next);
      state.stay_active(state.cycle);
    }
    return state.fault.empty() ? OUT_OF_CYCLES : FAULTY;
  }

 private:
  // An element may work this long unseen; longer if it leaves something in a channel.
  static constexpr uint64_t QUIET_CYCLES = 8;
  static constexpr uint64_t STUCK_CYCLES = 10000;

  struct Frame {
    Time time;
    uint16_t mark;
    std::string bytes;
  };

  struct Input {
    Stream<Beat>* stream;
    std::deque<Frame> waiting;
    size_t offset;
  };

  struct Output {
    Stream<Beat>* stream;
    std::string bytes;
  };

  static bool holds_anything() {
    const auto& channels = simulation().channels;
    return std::any_of(channels.begin(), channels.end(),
                       [](const ChannelState* channel) { return channel->count != 0; });
  }

  static uint64_t patience(Time next) {
    const Simulation& state = simulation();
    const uint64_t quiet = state.stall_percent == 0 ? QUIET_CYCLES : 100 * QUIET_CYCLES;
    const bool is_in_doubt = state.cycle > state.active_until + quiet && next == NEVER;
    return is_in_doubt && holds_anything() ? STUCK_CYCLES : quiet;
  }

  // Gives the next time at which something is due.
  Time step() {
    Simulation& state = simulation();
    state.now = now;
    state.wakes_at = NEVER;
    for (Input& input : inputs_) {
      feed(input);
      state.note(false, input.waiting.empty() ? NEVER : input.waiting.front().time);
    }
    step_graph(now);
    for (uint32_t port = 0; port < outputs_.size(); ++port) {
      if (!outputs_[port].stream->empty()) {
        drain(port);
      }
    }
    if (trace.is_open()) {
      trace_cycle();
    }
    ++state.cycle;
    fraction_ += picoseconds;
    now += fraction_ / 1000;
    fraction_ %= 1000;
    return state.wakes_at;
  }

  void trace_cycle() {
    Simulation& state = simulation();
    std::string bytes;
    // The channels exist only once the graph has been called.
    if (state.cycle == 1) {
      for (const ChannelState* channel : state.channels) {
        bytes += channel->name + '\t' + channel->traced->value_mask() + '\n';
      }
      bytes += '\n';
    }
    bytes.append(reinterpret_cast<const char*>(&now), sizeof now);
    for (const ChannelState* channel : state.channels) {
      channel->traced->trace(bytes);
    }
    trace << bytes;
  }

  void feed(Input& input) const {
    if (input.waiting.empty() || input.waiting.front().time > now || input.stream->full()) {
      return;
    }
    const Frame& frame = input.waiting.front();
    const size_t size = std::min<size_t>(BEAT_BYTES, frame.bytes.size() - input.offset);
    // Bytes that tkeep leaves out may hold anything.
    uint64_t words[BEAT_BYTES / 8];
    std::memset(words, 0xA5, sizeof words);
    std::memcpy(words, frame.bytes.data() + input.offset, size);
    Beat beat{};
    for (unsigned n = 0; n < BEAT_BYTES / 8; ++n) {
      beat.data.range(64 * n + 63, 64 * n) = words[n];
    }
    beat.keep = beat.strb = ~uint64_t{0} >> (64 - size);
    beat.user = uint64_t{frame.mark} << 32U | frame.bytes.size();
    input.offset += size;
    beat.last = input.offset == frame.bytes.size();
    input.stream->write(beat);
    if (beat.last) {
      input.waiting.pop_front();
      input.offset = 0;
    }
  }

  void drain(uint32_t port) {
    Output& output = outputs_[port];
    const Beat beat = output.stream->read();
    uint64_t words[BEAT_BYTES / 8];
    for (unsigned n = 0; n < BEAT_BYTES / 8; ++n) {
      words[n] = beat.data.range(64 * n + 63, 64 * n).to_uint64();
    }
    output.bytes.append(reinterpret_cast<const char*>(words),
                        __builtin_popcountll(beat.keep.to_uint64()));
    if (!beat.last && output.bytes.size() <= MAX_LENGTH) {
      return;
    }
    const uint64_t user = beat.user.to_uint64();
    const FrameRecord record{now, port, static_cast<uint16_t>(user),
                             static_cast<uint16_t>(user >> 32U)};
    if (record.length == output.bytes.size() && record.length != 0) {
      records.append(reinterpret_cast<const char*>(&record), sizeof record).append(output.bytes);
    } else {
      simulation().fault = "a frame of " + std::to_string(output.bytes.size()) +
                           " bytes left with a length of " + std::to_string(record.length);
    }
    output.bytes.clear();
  }

  uint64_t fraction_ = 0;  // picoseconds beyond `now`
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

Harness& harness();

}  // namespace elements

#pragma GCC visibility push(default)
// NOLINTBEGIN(misc-definitions-in-headers): one file of a build includes this
extern "C" {

void graph_set_clock(uint64_t now, uint64_t picoseconds) {
  elements::harness().now = now;
  elements::harness().picoseconds = picoseconds;
}

void graph_pace(uint64_t seed, uint32_t stall_percent) {
  elements::simulation().seed = seed;
  elements::simulation().stall_percent = stall_percent;
}

void graph_send(uint32_t port, uint64_t time, uint32_t mark, const char* bytes, uint32_t size) {
  elements::harness().send(port, time, static_cast<uint16_t>(mark), {bytes, size});
}

// Before the first cycle.
void graph_start_trace(const char* path) { elements::harness().trace.open(path, std::ios::binary); }

// Gives whether all of it was written.
bool graph_end_trace() {
  elements::harness().trace.close();
  return !elements::harness().trace.fail();
}

uint32_t graph_run(uint64_t until, uint64_t cycles) {
  return elements::harness().run(until, cycles);
}
uint64_t graph_now() { return elements::harness().now; }
uint64_t graph_cycles() { return elements::simulation().cycle - 1; }
const char* graph_fault() { return elements::simulation().fault.c_str(); }

// With a place to put them, it hands the records over and forgets them.
uint64_t graph_records(char* into) {
  std::string& records = elements::harness().records;
  const uint64_t size = records.size();
  if (into != nullptr) {
    records.copy(into, size);
    records.clear();
  }
  return size;
}

// Gives its name, or null after the last.
const char* graph_channel(uint32_t number, uint64_t* figures) {
  const auto& channels = elements::simulation().channels;
  if (number >= channels.size()) {
    return nullptr;
  }
  const elements::ChannelState& state = *channels[number];
  const uint64_t values[] = {state.depth, state.count, state.most, state.moved, state.stalls};
  std::copy(std::begin(values), std::end(values), figures);
  return state.name.c_str();
}
}
// NOLINTEND(misc-definitions-in-headers)
#pragma GCC visibility pop
