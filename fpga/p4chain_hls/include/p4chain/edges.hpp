// What stands at a graph's ports, and at the two ends of the chain of control ports.
#pragma once

#include "p4chain/element.hpp"

#if __has_include(<ap_axi_sdata.h>)
#include <ap_axi_sdata.h>
#else
// AMD's open headers lack it.
template <int DATA_BITS, int USER_BITS, int, int>
struct ap_axiu {
  ap_uint<DATA_BITS> data;
  ap_uint<DATA_BITS / 8> keep;
  ap_uint<DATA_BITS / 8> strb;
  ap_uint<USER_BITS> user;
  ap_uint<1> last;
};
#endif

namespace elements {

// The board's AXI stream. tuser has the frame's length in bits 15:0, and its mark in 47:32.
constexpr unsigned BEAT_BYTES = P4CHAIN_BEAT_BYTES;
using Beat = ap_axiu<8 * BEAT_BYTES, P4CHAIN_USER_BITS, 0, 0>;

constexpr unsigned WORDS_PER_FLIT = FLIT_BYTES / 8;

// It trusts the length, as the P4 core makes sure of it.
class BeatReader : public Element {
 public:
  void handle(Time now, In<Beat> in, Out<Flit> out) {
    const unsigned part = offset_ % BEAT_BYTES / FLIT_BYTES;
    if ((part == 0 && in.empty()) || out.full()) {
      return;
    }
    if (part == 0) {
      beat_ = in.read();
    }
    time_ = offset_ == 0 ? now : time_;
    const uint64_t user = beat_.user.to_uint64();
    Flit flit{{}, time_, static_cast<uint16_t>(user), offset_, static_cast<uint16_t>(user >> 32U),
              0};
    for (unsigned word = 0; word < WORDS_PER_FLIT; ++word) {
      const int low = static_cast<int>(64 * (part * WORDS_PER_FLIT + word));
      const uint64_t value = beat_.data.range(low + 63, low).to_uint64();
      for (unsigned n = 0; n < 8; ++n) {
        flit.bytes[8 * word + n] = static_cast<uint8_t>(value >> (8 * n));
      }
    }
    offset_ = flit.is_last() ? 0 : offset_ + FLIT_BYTES;
    out.write(flit);
  }

 private:
  Beat beat_;
  Time time_;
  uint16_t offset_;
};

class BeatWriter : public Element {
 public:
  void handle(In<Flit> in, Out<Beat> out) {
    if (in.empty() || out.full()) {
      return;
    }
    const Flit flit = in.read();
    const unsigned start = flit.offset % BEAT_BYTES;
    if (start == 0) {
      beat_.data = 0;
    }
    for (unsigned word = 0; word < WORDS_PER_FLIT; ++word) {
      uint64_t value = 0;
      for (unsigned n = 0; n < 8; ++n) {
        value |= 8 * word + n < flit.size() ? uint64_t{flit.bytes[8 * word + n]} << (8 * n) : 0;
      }
      const int low = static_cast<int>(8 * start + 64 * word);
      beat_.data.range(low + 63, low) = value;
    }
    if (flit.is_last() || start + FLIT_BYTES == BEAT_BYTES) {
      beat_.keep = beat_.strb = ~uint64_t{0} >> (64 - start - flit.size());
      beat_.user = uint64_t{flit.mark} << 32U | flit.length;
      beat_.last = flit.is_last();
      out.write(beat_);
    }
  }

 private:
  Beat beat_;
};

// A frame holds any number of signals. What is left over at its end is ignored.
class SignalReader : public Element {
 public:
  SignalReader() {
#pragma HLS array_partition variable = bytes_ complete
  }

  void handle(In<Flit> in, Out<Signal> out) {
    if (in.empty() || out.full()) {
      return;
    }
    const Flit flit = in.read();
    const unsigned start = flit.offset % SIGNAL_BYTES;
    copy<FLIT_BYTES>(bytes_ + start, flit.bytes);
    if (start + flit.size() == SIGNAL_BYTES) {
      Signal signal{};
      unpack(bytes_, signal);
      out.write(signal);
    }
  }

 private:
  uint8_t bytes_[SIGNAL_BYTES];
};

// Each answer is a frame.
class SignalWriter : public Element {
 public:
  SignalWriter() {
#pragma HLS array_partition variable = bytes_ complete
  }

  void handle(In<Signal> in, Out<Flit> out) {
    if ((offset_ == 0 && in.empty()) || out.full()) {
      return;
    }
    if (offset_ == 0) {
      Signal signal = in.read();
      pack(bytes_, signal);
    }
    Flit flit{{}, 0, SIGNAL_BYTES, offset_, 0, 0};
    copy<FLIT_BYTES>(flit.bytes, bytes_ + offset_);
    offset_ = (offset_ + FLIT_BYTES) % SIGNAL_BYTES;
    out.write(flit);
  }

 private:
  uint8_t bytes_[SIGNAL_BYTES];
  uint16_t offset_;
};

}  // namespace elements
