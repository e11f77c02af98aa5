#pragma once

#include "p4chain/hash.hpp"
#include "p4chain/headers.hpp"

namespace elements {

// Sends a service's packets to its backends, with mark 1, and gives their answers the service's
// address, with mark 2. Others get mark 0. After a SessionTable, a session keeps its backend when
// the table changes.
template <unsigned BACKENDS = 64, unsigned SESSIONS = 16384>
class Maglev : public Element {
 public:
  enum Figure { REQUESTS, ANSWERS, NO_BACKEND };
  enum Command { SET_SERVICE, SET_BACKEND, SET_SLOTS };

  Maglev() {
#pragma HLS array_reshape variable = slots_ complete dim = 2
  }

  void handle(In<Headers> in, Out<Headers> out) {
    if (in.empty() || out.full()) {
      return;
    }
    Headers headers = in.read();
    Flow& flow = headers.flow;
    headers.mark = 0;
    if (headers.has_transport() && flow.family == family_ && flow.protocol == protocol_) {
      if (flow.dst == service_) {
        send_to_backend(headers);
      } else if (is_backend(flow.src)) {
        flow.src = service_;
        headers.mark = 2;
        ++figures[ANSWERS];
      }
    }
    out.write(headers);
  }

  void control(Signal& signal) {
    if (signal.command == SET_SERVICE) {
      signal.get(family_, protocol_, service_);
    } else if (signal.command == SET_BACKEND && signal.index < BACKENDS) {
      signal.get(backends_[signal.index]);
    } else if (signal.require(signal.command == SET_SLOTS && signal.index < ROWS)) {
      signal.get(slots_[signal.index]);
    }
  }

 private:
  static constexpr unsigned SLOTS = 65537;
  static constexpr unsigned SLOTS_PER_ROW = 64;
  static constexpr unsigned ROWS = SLOTS / SLOTS_PER_ROW + 1;
  static_assert(BACKENDS != 0 && BACKENDS < 256, "the backends must be from 1 to 255");

  bool is_backend(const Endpoint& end) const {
    bool is_found = false;
    for (const Endpoint& backend : backends_) {
      is_found = is_found || (backend == end && backend.port != 0);
    }
    return is_found;
  }

  void send_to_backend(Headers& headers) {
    const unsigned slot = session_hash(headers.flow) % SLOTS;
    const unsigned session = headers.session <= SESSIONS ? headers.session : 0;
    uint8_t chosen = session == 0 || headers.is_new ? 0 : chosen_[session];
    chosen = chosen != 0 ? chosen : slots_[slot / SLOTS_PER_ROW][slot % SLOTS_PER_ROW];
    chosen_[session] = chosen;
    const bool is_served = chosen != 0 && chosen <= BACKENDS;
    headers.flow.dst = backends_[is_served ? chosen - 1 : 0];
    headers.is_dropped |= !is_served;
    headers.mark = 1;
    ++figures[is_served ? REQUESTS : NO_BACKEND];
  }

  uint8_t slots_[ROWS][SLOTS_PER_ROW];  // backends from 1; 0 for none
  uint8_t chosen_[SESSIONS + 1];
  Endpoint backends_[BACKENDS];
  Endpoint service_;
  uint8_t family_;
  uint8_t protocol_;
};

}  // namespace elements
