#pragma once

#include "p4chain/cuckoo.hpp"
#include "p4chain/headers.hpp"

namespace elements {

// Gives both directions of a conversation one number, until it has been idle for the timeout.
// A packet gets none if the table is full, or if it shows no transport header.
template <unsigned ENTRIES = 16384>
class SessionTable : public Element {
 public:
  enum Figure { SESSIONS, OPENED, FULL };
  enum Command { SET_TIMEOUT };

  void handle(Time now, In<Headers> in, Out<Headers> out) {
    figures[SESSIONS] = table_.size();
    if (in.empty() || !table_.is_ready(now) || out.full()) {
      table_.tend(now);
      return;
    }
    Headers headers = in.read();
    if (headers.has_transport() && !headers.is_dropped) {
      const Flow& flow = headers.flow;
      const bool is_turned = flow.dst < flow.src;
      const Flow ordered = is_turned ? Flow{flow.dst, flow.src, flow.family, flow.protocol} : flow;
      const auto claim = table_.claim(words_of(ordered), now, now + timeout_);
      if (claim.is_new) {
        opened_turned_[claim.number] = is_turned;
        ++figures[claim.number == 0 ? FULL : OPENED];
      }
      headers.session = claim.number;
      headers.is_new = claim.is_new;
      headers.is_reply = is_turned != opened_turned_[claim.number];
    }
    out.write(headers);
  }

  void control(Signal& signal) {
    if (signal.require(signal.command == SET_TIMEOUT)) {
      signal.get(timeout_);
    }
  }

  bool is_busy() const { return table_.is_busy(); }

 private:
  Cuckoo<FLOW_WORDS, ENTRIES> table_;
  bool opened_turned_[ENTRIES + 1];
  Time timeout_;
};

}  // namespace elements
