#pragma once

#include "p4chain/hash.hpp"
#include "p4chain/headers.hpp"

namespace elements {

// Serves the flow of the packet with the lowest mark, and each flow in its order, as pFabric does.
// When it is full, the packet with the highest mark is dropped. So is a frame over BYTES.
template <unsigned PACKETS = 64, unsigned BYTES = 2048>
class PriorityQueue : public Element {
 public:
  enum Figure { SENT, FULL, TOO_LONG };

  PriorityQueue() {
#pragma HLS array_partition variable = waiting_ complete
#pragma HLS aggregate variable = flits_
#pragma HLS array_partition variable = is_taken_ complete
  }

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out) {
    if ((is_sending_ || count_ != 0) && !out.full()) {
      send(out);
    }
    if (in.empty() || (!is_within_ && headers.empty())) {
      return;
    }
    if (!is_within_) {
      const Headers own = headers.read();
      arriving_ = {words_of(own.flow).hash(), own.mark, free_slot()};
      is_kept_ = !own.is_dropped && own.length <= BYTES;
      figures[TOO_LONG] += own.length > BYTES;
    }
    const Flit flit = in.read();
    is_within_ = !flit.is_last();
    if (is_kept_) {
      flits_[arriving_.slot][flit.offset / FLIT_BYTES] = flit;
      if (flit.is_last()) {
        admit();
      }
    }
  }

 private:
  // One more for the frame that arrives, and one for the frame that leaves.
  static constexpr unsigned SLOTS = PACKETS + 2;
  static_assert(PACKETS != 0 && PACKETS <= 1024, "the packets must be from 1 to 1024");
  static_assert(BYTES != 0 && BYTES <= MAX_LENGTH, "the bytes must be from 1 to 65535");

  struct Packet {
    uint64_t flow;
    uint16_t rank;
    uint16_t slot;
  };

  uint16_t free_slot() const {
    uint16_t slot = 0;
    for (unsigned n = 0; n < SLOTS; ++n) {
      slot = is_taken_[n] ? slot : n;
    }
    return slot;
  }

  void admit() {
    is_taken_[arriving_.slot] = true;
    waiting_[count_++] = arriving_;
    if (count_ > PACKETS) {
      unsigned worst = 0;
      for (unsigned n = 1; n <= PACKETS; ++n) {
        worst = waiting_[n].rank >= waiting_[worst].rank ? n : worst;
      }
      is_taken_[remove(worst)] = false;
      ++figures[FULL];
    }
  }

  // Gives its slot.
  uint16_t remove(unsigned place) {
    const uint16_t slot = waiting_[place].slot;
    for (unsigned n = 0; n < PACKETS; ++n) {
      waiting_[n] = n < place ? waiting_[n] : waiting_[n + 1];
    }
    --count_;
    return slot;
  }

  unsigned next_to_send() const {
    unsigned best = 0;
    for (unsigned n = 1; n < PACKETS; ++n) {
      best = n < count_ && waiting_[n].rank < waiting_[best].rank ? n : best;
    }
    unsigned first = best;
    for (unsigned n = 0; n < PACKETS; ++n) {
      first = n < first && waiting_[n].flow == waiting_[best].flow ? n : first;
    }
    return first;
  }

  void send(Out<Flit> out) {
    if (!is_sending_) {
      leaving_ = remove(next_to_send());
      sent_flits_ = 0;
      ++figures[SENT];
    }
    const Flit flit = flits_[leaving_][sent_flits_++];
    is_sending_ = is_taken_[leaving_] = !flit.is_last();
    out.write(flit);
  }

  Flit flits_[SLOTS][(BYTES + FLIT_BYTES - 1) / FLIT_BYTES];
  bool is_taken_[SLOTS];
  Packet waiting_[PACKETS + 1];  // in the order of their arrival
  Packet arriving_;
  unsigned count_;
  unsigned sent_flits_;
  uint16_t leaving_;
  bool is_within_;
  bool is_kept_;
  bool is_sending_;
};

// Marks each packet with what its sender wrote into IPv4's identification or at the end of IPv6's
// flow label, such as how much of its flow is left. Other frames get 0.
class MarkByStamp : public Element {
 public:
  void handle(In<Headers> in, Out<Headers> out) {
    if (!in.empty() && !out.full()) {
      Headers headers = in.read();
      headers.mark = headers.stamp;
      out.write(headers);
    }
  }
};

}  // namespace elements
