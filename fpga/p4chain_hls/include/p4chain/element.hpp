// What every element is made of. All of it is C++14, as Vitis HLS takes it.
#pragma once

#include <ap_int.h>
#include <hls_stream.h>

#include "p4chain/signal.hpp"

#if defined(P4CHAIN_SIMULATION)
#include "channel.hpp"
#elif defined(P4CHAIN_BAMBU)
#include "port.hpp"
#endif

namespace elements {

#if !defined(P4CHAIN_SIMULATION) && !defined(P4CHAIN_BAMBU)
template <typename T, int DEPTH = 0>
using Stream = hls::stream<T, DEPTH>;
#endif

template <typename T>
using In = Stream<T>&;
template <typename T>
using Out = Stream<T>&;

using Time = uint64_t;  // nanoseconds

constexpr Time NEVER = ~Time{0};
constexpr Time SECOND = 1000000000;
constexpr unsigned FLIT_BYTES = 32;
constexpr unsigned MAX_LENGTH = 65535;
constexpr unsigned MAX_FLITS = (MAX_LENGTH + 1) / FLIT_BYTES;
constexpr unsigned MAX_FIGURES = 8;

// A piece of a frame. All of a frame's pieces differ only in `bytes` and `offset`.
struct Flit {
  uint8_t bytes[FLIT_BYTES];
  Time time;        // when the frame arrived
  uint16_t length;  // of the frame, at least 1
  uint16_t offset;  // of these bytes in it
  uint16_t mark;    // what elements tell those after them; Demux goes by it
  uint16_t note;    // a second such number

  unsigned size() const { return least(length - offset, FLIT_BYTES); }
  bool is_first() const { return offset == 0; }
  bool is_last() const { return offset + FLIT_BYTES >= length; }

  // Sets the number at this place in the frame, as far as it lies in this flit.
  template <unsigned BYTES>
  void patch(unsigned place, uint64_t value) {
    for (unsigned n = 0; n < BYTES; ++n) {
      if (place + n - offset < FLIT_BYTES) {
        bytes[place + n - offset] = static_cast<uint8_t>(value >> (8 * (BYTES - 1 - n)));
      }
    }
  }
};

// An element adds `void handle(...)`, which takes its ports. Its state starts as zeros.
class Element {
 public:
  // The host can read these. The element's `enum Figure` names them.
  uint64_t figures[MAX_FIGURES];

  // An element replaces those of the following that it needs.
  static void control(Signal& signal) { signal.require(false); }
  static bool accepts_signal() { return true; }
  // For the simulator, which skips the cycles in which nothing happens.
  static bool is_busy() { return false; }
  static Time wakes_at() { return NEVER; }
};

// Passes a signal along the chain of control ports. Gives whether it was for this element, which
// then has no time for a flit in this call.
template <typename Kind>
bool serve(Kind& element, uint16_t number, In<Signal> in, Out<Signal> out) {
  if (!element.accepts_signal() || in.empty() || out.full()) {
    return false;
  }
  Signal signal = in.read();
  const bool is_addressed = signal.element == number;
  if (is_addressed) {
    signal.status = Signal::DONE;
    if (signal.command == READ_FIGURES) {
      signal.put(element.figures);
    } else {
      element.control(signal);
    }
  }
  out.write(signal);
  return is_addressed;
}

inline void tell_simulator(bool is_busy, Time wakes_at) {
#ifdef P4CHAIN_SIMULATION
  simulation().note(is_busy, wakes_at);
#endif
}

}  // namespace elements
