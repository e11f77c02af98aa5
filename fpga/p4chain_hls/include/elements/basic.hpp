// Elements that only steer and count.
#pragma once

#include "p4chain/headers.hpp"

namespace elements {

// Copies everything to all its outputs.
template <typename TYPE = Flit>
class Tee : public Element {
 public:
  template <typename... Many>
  void handle(In<TYPE> in, Out<Many>... out) {
    const bool are_full[] = {out.full()...};
    bool may_move = !in.empty();
    for (const bool is_full : are_full) {
      may_move = may_move && !is_full;
    }
    if (may_move) {
      const TYPE item = in.read();
      const bool written[] = {(out.write(item), true)...};
      static_cast<void>(written);
    }
  }
};

// Takes whole frames from its inputs in turn.
class Mux : public Element {
 public:
  template <typename... Many>
  void handle(Out<Flit> out, In<Many>... in) {
    constexpr unsigned INPUTS = sizeof...(in);
    const bool are_empty[] = {in.empty()...};
    const unsigned last = turn_;
    for (unsigned n = 0; n < INPUTS; ++n) {
      const unsigned later = (last + INPUTS - n) % INPUTS;
      turn_ = is_within_ || are_empty[later] ? turn_ : later;
    }
    if (are_empty[turn_] || out.full()) {
      turn_ = last;
      return;
    }
    Flit flit{};
    unsigned number = 0;
    const bool taken[] = {(number++ == turn_ && (flit = in.read(), true))...};
    static_cast<void>(taken);
    is_within_ = !flit.is_last();
    out.write(flit);
  }

 private:
  unsigned turn_;
  bool is_within_;
};

// Sends each frame to the output that its mark numbers, and drops it if there is none.
class Demux : public Element {
 public:
  enum Figure { DROPPED };

  Demux() {
#pragma HLS aggregate variable = flit_
  }

  template <typename... Many>
  void handle(In<Flit> in, Out<Many>... out) {
    if (!has_flit_ && !in.empty()) {
      flit_ = in.read();
      has_flit_ = true;
    }
    unsigned number = 0;
    const bool are_waiting[] = {(number++ == flit_.mark && has_flit_ && !send(out))..., false};
    figures[DROPPED] += has_flit_ && flit_.mark >= sizeof...(out) && flit_.is_last();
    has_flit_ = are_waiting[least(flit_.mark, sizeof...(out))];
  }

 private:
  bool send(Out<Flit> out) const {
    const bool has_room = !out.full();
    if (has_room) {
      out.write(flit_);
    }
    return has_room;
  }

  Flit flit_;
  bool has_flit_;
};

// Counts frames as they pass.
class Counter : public Element {
 public:
  enum Figure { PACKETS, BYTES };

  void handle(In<Flit> in, Out<Flit> out) {
    if (!in.empty() && !out.full()) {
      const Flit flit = in.read();
      figures[PACKETS] += flit.is_last();
      figures[BYTES] += flit.size();
      out.write(flit);
    }
  }
};

// Gives every frame one mark.
template <unsigned VALUE = 0>
class Mark : public Element {
 public:
  void handle(In<Flit> in, Out<Flit> out) {
    if (!in.empty() && !out.full()) {
      Flit flit = in.read();
      flit.mark = VALUE;
      out.write(flit);
    }
  }
};

// Takes everything.
template <typename TYPE = Flit>
class Discard : public Element {
 public:
  void handle(In<TYPE> in) {
    if (!in.empty()) {
      in.read();
    }
  }
};

}  // namespace elements
