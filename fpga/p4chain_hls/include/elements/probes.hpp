// Making test traffic, and taking it in again.
#pragma once

#include "p4chain/headers.hpp"

namespace elements {

// A probe's UDP payload starts with 4 bytes of this, 4 of sequence number and 8 of time.
constexpr uint32_t PROBE_MAGIC = 0x70346368;
constexpr unsigned PROBE_BYTES = 16;

// Makes UDP probes at a rate. The flows take turns, and differ in the source port. IPv4's
// identification, or IPv6's flow label, tells how many packets of the flow are left. The UDP
// checksum is 0.
class Generator : public Element {
 public:
  enum Figure { PACKETS };
  enum Command { START };

  Generator() {
#pragma HLS array_partition variable = macs_ complete
#pragma HLS array_partition variable = head_ complete
  }

  void handle(Time now, Out<Flit> out) {
    if (left_ == 0 || (offset_ == 0 && now < due_) || out.full()) {
      return;
    }
    if (offset_ == 0) {
      start_frame(now);
    }
    Flit flit{{}, time_, length_, offset_, 0, 0};
    for (unsigned n = 0; n < FLIT_BYTES; ++n) {
      flit.bytes[n] = offset_ < sizeof head_ ? head_[offset_ + n] : 0;
    }
    offset_ = flit.is_last() ? 0 : offset_ + FLIT_BYTES;
    left_ -= flit.is_last();
    out.write(flit);
  }

  void control(Signal& signal) {
    if (signal.require(signal.command == START)) {
      signal.get(flow_, macs_, length_, flows_, left_, gap_);
      length_ = length_ < 60 ? 60 : length_;
      flows_ = flows_ == 0 ? 1 : flows_;
      due_ = fraction_ = turn_ = 0;
    }
  }

  bool accepts_signal() const { return offset_ == 0; }
  Time wakes_at() const { return left_ != 0 ? due_ : NEVER; }

 private:
  static constexpr unsigned FRACTION_BITS = 16;

  void start_frame(Time now) {
    const bool is_ipv6 = flow_.family == FAMILY_IPV6;
    const unsigned size = length_ - ETHERNET_BYTES - (is_ipv6 ? 40 : 20);
    const auto remaining = static_cast<uint16_t>(least((left_ - 1) / flows_, 0xFFFF));
    copy<12>(head_, macs_);
    store<2>(head_ + 12, is_ipv6 ? TYPE_IPV6 : TYPE_IPV4);
    uint8_t* udp = head_ + ETHERNET_BYTES;
    udp += write_ip_header(udp, flow_, size, 0, remaining, DONT_FRAGMENT);
    if (is_ipv6) {
      store<2>(head_ + ETHERNET_BYTES + 2, remaining);
    }
    store<2>(udp, flow_.src.port + turn_);
    store<2>(udp + 2, flow_.dst.port);
    store<4>(udp + 4, size << 16U);
    store<4>(udp + 8, PROBE_MAGIC);
    store<4>(udp + 12, figures[PACKETS]++);
    store<8>(udp + 16, now);
    turn_ = turn_ + 1 == flows_ ? 0 : turn_ + 1;
    time_ = now;
    fraction_ += gap_;
    due_ = (due_ == 0 ? now : due_) + (fraction_ >> FRACTION_BITS);
    fraction_ %= 1U << FRACTION_BITS;
  }

  Flow flow_;
  uint8_t macs_[12];
  uint8_t head_[3 * FLIT_BYTES];
  uint64_t gap_;  // between two frames, in 2^-16 nanoseconds
  uint64_t fraction_;
  Time due_;
  Time time_;
  uint32_t left_;
  uint16_t length_;
  uint16_t flows_;
  uint16_t turn_;
  uint16_t offset_;
};

// Keeps the first BYTES of each frame with the time, for the host to read, until it is full. It
// also measures the delay of Generator's probes.
template <unsigned PACKETS = 4096, unsigned BYTES = 128>
class Capture : public Element {
 public:
  enum Figure { KEPT, MISSED, PROBES, LEAST_DELAY, MOST_DELAY, TOTAL_DELAY };
  // The index counts flits, through all frames that are kept. RELEASE frees them.
  enum Command { READ_FLIT, RELEASE };

  Capture() {
#pragma HLS aggregate variable = flits_
#pragma HLS array_partition variable = head_ complete
  }

  void handle(Time now, In<Flit> in) {
    if (in.empty()) {
      return;
    }
    Flit flit = in.read();
    time_ = flit.is_first() ? now : time_;
    flit.time = time_;
    const bool has_room = figures[KEPT] < PACKETS;
    if (has_room && flit.offset < BYTES) {
      flits_[figures[KEPT] * FLITS + flit.offset / FLIT_BYTES] = flit;
    }
    if (flit.offset < sizeof head_) {
      copy<FLIT_BYTES>(head_ + flit.offset, flit.bytes);
    }
    is_within_ = !flit.is_last();
    if (flit.is_last()) {
      ++figures[has_room ? KEPT : MISSED];
      measure(flit.length);
    }
  }

  void control(Signal& signal) {
    if (signal.command == READ_FLIT && signal.index < figures[KEPT] * FLITS) {
      Flit flit = flits_[signal.index];
      signal.put(flit.time, flit.length, flit.bytes);
    } else if (signal.require(signal.command == RELEASE)) {
      figures[KEPT] = 0;
    }
  }

  bool accepts_signal() const { return !is_within_; }

 private:
  static constexpr unsigned FLITS = BYTES / FLIT_BYTES;
  static_assert(FLITS != 0 && BYTES % FLIT_BYTES == 0, "the bytes must be a multiple of 32");
  static_assert(PACKETS != 0 && uint64_t{PACKETS} * FLITS <= 1U << 20U, "it holds up to 32 MiB");

  void measure(unsigned length) {
    const unsigned start = ETHERNET_BYTES + (load<2>(head_ + 12) == TYPE_IPV6 ? 40 : 20) + 8;
    if (start + PROBE_BYTES <= length && load<4>(head_ + start) == PROBE_MAGIC) {
      const Time delay = time_ - load<8>(head_ + start + 8);
      const bool is_least = figures[PROBES]++ == 0 || delay < figures[LEAST_DELAY];
      figures[LEAST_DELAY] = is_least ? delay : figures[LEAST_DELAY];
      figures[MOST_DELAY] = delay > figures[MOST_DELAY] ? delay : figures[MOST_DELAY];
      figures[TOTAL_DELAY] += delay;
    }
  }

  Flit flits_[PACKETS * FLITS];
  uint8_t head_[3 * FLIT_BYTES];
  Time time_;
  bool is_within_;
};

}  // namespace elements
