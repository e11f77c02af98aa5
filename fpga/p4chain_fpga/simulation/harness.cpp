// Clocks a Verilated core, feeds and drains its streams, and works its AXI-Lite port.
// simulator.py tells it where each signal lies, so it is the same for every design and board.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

extern "C" void model_eval(void* model);

namespace {

constexpr size_t USER_BYTES = 16;
constexpr size_t USER_PINS = 3;
constexpr uint64_t LONGEST_ACCESS = 100'000;
constexpr unsigned RESET_CYCLES = 16;

// Either one bit or whole bytes, of a signal that may be wider.
struct Pin {
  uint8_t* signal;
  uint32_t offset;
  uint32_t bits;

  [[nodiscard]] uint8_t* bytes() const { return signal + (offset / 8); }
  [[nodiscard]] size_t size() const { return bits / 8; }
  [[nodiscard]] bool get() const { return ((*bytes() >> (offset % 8)) & 1U) != 0; }
  void set(bool value) const {
    const unsigned bit = 1U << (offset % 8);
    *bytes() = static_cast<uint8_t>(value ? *bytes() | bit : *bytes() & ~bit);
  }
};

struct StreamPins {
  Pin valid, ready, last, data, keep;
  std::array<Pin, USER_PINS> user;
};

struct ControlPins {
  Pin stream_clock, bus_clock, stream_reset, bus_reset;
  Pin awvalid, awready, awaddr, wvalid, wready, wdata, bvalid, bready;
  Pin arvalid, arready, araddr, rvalid, rready, rdata;
};

enum Fault : uint32_t { NONE, CHANGED_WHILE_WAITING, GAP_IN_KEEP, USER_CHANGED, NO_ANSWER };

using User = std::array<uint8_t, USER_BYTES>;

// What simulator.py reads of a frame that has passed. A leaving one's bytes follow it.
struct Record {
  uint64_t first_cycle;
  uint64_t last_cycle;
  uint32_t stream;
  uint32_t size;
  User user;
};

struct Frame {
  User user;
  std::vector<uint8_t> data;
};

struct Stream {
  StreamPins pins;
  bool is_input;
  std::deque<Frame> waiting{};  // of an input
  Frame leaving{};              // of an output
  size_t position = 0;
  uint64_t first_cycle = 0;
  std::vector<uint8_t> offered{};  // the beat that waits to be taken; of an input, just a mark
};

class Harness {
 public:
  Harness(void* model, const ControlPins& pins) : model_(model), pins_(pins) {}

  std::vector<Stream> streams;
  std::vector<uint8_t> records;
  std::minstd_rand random{};  // NOLINT(bugprone-random-generator-seed): runs must repeat
  uint32_t idle_percent = 0;
  uint32_t stall_percent = 0;
  uint64_t cycle = 0;
  Fault fault = NONE;

  void reset() {
    for (const bool is_over : {false, true}) {
      pins_.stream_reset.set(is_over);
      pins_.bus_reset.set(is_over);
      for (unsigned n = 0; n < RESET_CYCLES; ++n) {
        step();
      }
    }
  }

  // The bus clock runs at half the rate, as on both boards.
  void step() {
    const bool bus_rises = cycle % 2 == 1;
    for (Stream& stream : streams) {
      drive(stream);
    }
    pins_.stream_clock.set(false);
    pins_.bus_clock.set(!bus_rises);
    model_eval(model_);
    for (Stream& stream : streams) {
      stream.is_input ? sample_input(stream) : sample_output(stream);
    }
    pins_.stream_clock.set(true);
    pins_.bus_clock.set(bus_rises);
    model_eval(model_);
    ++cycle;
  }

  uint32_t access(bool is_write, uint32_t address, uint32_t value) {
    std::memcpy((is_write ? pins_.awaddr : pins_.araddr).bytes(), &address, pins_.awaddr.size());
    std::memcpy(pins_.wdata.bytes(), &value, sizeof value);
    if (cycle % 2 == 1) {
      step();
    }
    const std::array<std::array<Pin, 2>, 3> channels{{{pins_.awvalid, pins_.awready},
                                                      {pins_.wvalid, pins_.wready},
                                                      {pins_.arvalid, pins_.arready}}};
    pins_.awvalid.set(is_write);
    pins_.wvalid.set(is_write);
    pins_.arvalid.set(!is_write);
    const Pin answer = is_write ? pins_.bvalid : pins_.rvalid;
    for (const uint64_t start = cycle; cycle - start < LONGEST_ACCESS;) {
      const bool takes = !happens(stall_percent);
      pins_.bready.set(takes);
      pins_.rready.set(takes);
      step();
      const bool is_over = takes && answer.get();
      std::memcpy(&value, pins_.rdata.bytes(), sizeof value);
      std::array<bool, channels.size()> stays{};
      for (size_t n = 0; n < channels.size(); ++n) {
        stays[n] = channels[n][0].get() && !channels[n][1].get();
      }
      step();
      for (size_t n = 0; n < channels.size(); ++n) {
        channels[n][0].set(stays[n]);
      }
      if (is_over) {
        return value;
      }
    }
    fault = NO_ANSWER;
    return 0;
  }

 private:
  bool happens(uint32_t percent) { return percent != 0 && random() % 100 < percent; }

  void drive(Stream& stream) {
    const StreamPins& pins = stream.pins;
    if (!stream.is_input) {
      pins.ready.set(!happens(stall_percent));
      return;
    }
    if (!stream.offered.empty()) {
      return;
    }
    const bool offers = !stream.waiting.empty() && !happens(idle_percent);
    pins.valid.set(offers);
    if (!offers) {
      return;
    }
    const Frame& frame = stream.waiting.front();
    const size_t size = std::min(pins.data.size(), frame.data.size() - stream.position);
    // Bytes that tkeep leaves out may hold anything.
    std::memset(pins.data.bytes(), 0xA5, pins.data.size());
    std::copy_n(frame.data.data() + stream.position, size, pins.data.bytes());
    const uint64_t keep = size == 0 ? 0 : ~0ULL >> (64 - size);
    std::memcpy(pins.keep.bytes(), &keep, pins.keep.size());
    pins.last.set(stream.position + size == frame.data.size());
    const uint8_t* user = frame.user.data();
    for (const Pin& pin : pins.user) {
      std::copy_n(user, pin.size(), pin.bytes());
      user += pin.size();
    }
    stream.offered.push_back(1);
  }

  void sample_input(Stream& stream) {
    if (stream.offered.empty() || !stream.pins.ready.get()) {
      return;
    }
    stream.offered.clear();
    stream.first_cycle = stream.position == 0 ? cycle : stream.first_cycle;
    stream.position += stream.pins.data.size();
    if (stream.pins.last.get()) {
      note(stream, {.user = stream.waiting.front().user, .data = {}});
      stream.waiting.pop_front();
    }
  }

  void sample_output(Stream& stream) {
    const StreamPins& pins = stream.pins;
    if (!pins.valid.get()) {
      fault = stream.offered.empty() ? fault : CHANGED_WHILE_WAITING;
      return;
    }
    User user{};
    uint8_t* next = user.data();
    for (const Pin& pin : pins.user) {
      next = std::copy_n(pin.bytes(), pin.size(), next);
    }
    std::vector<uint8_t> beat(pins.data.bytes(), pins.data.bytes() + pins.data.size());
    beat.insert(beat.end(), pins.keep.bytes(), pins.keep.bytes() + pins.keep.size());
    beat.insert(beat.end(), user.begin(), user.end());
    beat.push_back(pins.last.get() ? 1 : 0);
    fault = stream.offered.empty() || stream.offered == beat ? fault : CHANGED_WHILE_WAITING;
    stream.offered = std::move(beat);
    if (pins.ready.get()) {
      take_beat(stream, user);
    }
  }

  void take_beat(Stream& stream, const User& user) {
    const StreamPins& pins = stream.pins;
    Frame& frame = stream.leaving;
    uint64_t keep = 0;
    std::memcpy(&keep, pins.keep.bytes(), pins.keep.size());
    const auto size = static_cast<size_t>(__builtin_popcountll(keep));
    if (keep == 0 || (keep & (keep + 1)) != 0 || (size < pins.data.size() && !pins.last.get())) {
      fault = GAP_IN_KEEP;
    }
    if (frame.data.empty()) {
      frame.user = user;
      stream.first_cycle = cycle;
    }
    fault = frame.user == user ? fault : USER_CHANGED;
    frame.data.insert(frame.data.end(), pins.data.bytes(), pins.data.bytes() + size);
    stream.offered.clear();
    if (pins.last.get()) {
      note(stream, frame);
      frame.data.clear();
    }
  }

  void note(Stream& stream, const Frame& frame) {
    const Record record{.first_cycle = stream.first_cycle,
                        .last_cycle = cycle,
                        .stream = static_cast<uint32_t>(&stream - streams.data()),
                        .size = static_cast<uint32_t>(frame.data.size()),
                        .user = frame.user};
    const auto* bytes = reinterpret_cast<const uint8_t*>(&record);
    records.insert(records.end(), bytes, bytes + sizeof record);
    records.insert(records.end(), frame.data.begin(), frame.data.end());
    stream.position = 0;
  }

  void* model_;
  ControlPins pins_;
};

Harness& at(void* harness) { return *static_cast<Harness*>(harness); }

}  // namespace

extern "C" {

void* harness_new(void* model, const void* pins) {
  return new Harness(model, *static_cast<const ControlPins*>(pins));
}

void harness_free(void* harness) { delete &at(harness); }

void harness_add_stream(void* harness, const void* pins, uint32_t is_input) {
  at(harness).streams.push_back(
      {.pins = *static_cast<const StreamPins*>(pins), .is_input = is_input != 0});
}

void harness_reset(void* harness) { at(harness).reset(); }

void harness_pace(void* harness, uint32_t seed, uint32_t idle_percent, uint32_t stall_percent) {
  at(harness).random.seed(seed + 1);
  at(harness).idle_percent = idle_percent;
  at(harness).stall_percent = stall_percent;
}

void harness_send(void* harness, uint32_t stream, const uint8_t* user, const uint8_t* data,
                  uint32_t size) {
  Frame frame{.user = {}, .data = {data, data + size}};
  std::copy_n(user, USER_BYTES, frame.user.begin());
  at(harness).streams[stream].waiting.push_back(std::move(frame));
}

void harness_run(void* harness, uint32_t cycles) {
  while (cycles-- != 0) {
    at(harness).step();
  }
}

uint32_t harness_access(void* harness, uint32_t is_write, uint32_t address, uint32_t value) {
  return at(harness).access(is_write != 0, address, value);
}

uint32_t harness_fault(void* harness) { return at(harness).fault; }

// With a place to put them, it hands the records over and forgets them.
uint32_t harness_records(void* harness, uint8_t* into) {
  std::vector<uint8_t>& records = at(harness).records;
  const auto size = static_cast<uint32_t>(records.size());
  if (into != nullptr) {
    std::copy_n(records.data(), records.size(), into);
    records.clear();
  }
  return size;
}
}
