#pragma once

#include "p4chain/headers.hpp"
#include "p4chain/queue.hpp"

namespace elements {

// Looks for many strings at once in the payloads of TCP and UDP, with an Aho-Corasick automaton.
// Each direction of a TCP session goes on where its last segment ended.
//
// A frame gets mark 1 if a string ends in it. It gets 2 if one could have been missed: it is a
// fragment or malformed, has no session, or its session's segments have not all come in order.
// Each find is also a frame on `finds`: 4 bytes of session, 2 of state and 2 of its end's place.
//
// With no SESSIONS it is a prefilter: each packet stands alone and keeps its mark. Its note becomes
// the automaton's name, plus 1 unless it surely holds no string; or 0 while there is no automaton.
template <unsigned STATES = 1024, unsigned SESSIONS = 16384>
class Matcher : public Element {
 public:
  enum Figure { FINDS, MATCHED, UNSURE };
  // COMMIT gives a name to the rows since BEGIN, if they are as many as its index says.
  enum Command { WRITE_ROW, BEGIN, COMMIT };

  Matcher() {
#pragma HLS array_reshape variable = next_ complete dim = 2
#pragma HLS array_partition variable = progress_ complete dim = 1
#pragma HLS aggregate variable = flit_
  }

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out, Out<Flit> finds) {
    if (!marks_.empty() && !out.full()) {
      Flit flit = frames_.read();
      (SESSIONS == 0 ? flit.note : flit.mark) = flit.is_last() ? marks_.read() : marks_.front();
      out.write(flit);
    }
    if (!has_flit_ && !in.empty() && (is_within_ || !headers.empty()) && !frames_.full() &&
        !marks_.full()) {
      if (!is_within_) {
        start(headers.read());
      }
      flit_ = in.read();
      frames_.write(flit_);
      has_flit_ = is_within_ = true;
    }
    is_scanning_ = has_flit_ && !finds.full();
    if (is_scanning_) {
      scan(finds);
    }
  }

  void control(Signal& signal) {
    name_ = 0;
    if (signal.command == WRITE_ROW && signal.index < STATES * ROWS_PER_STATE) {
      signal.get(next_[signal.index]);
      rows_ += signal.index == rows_;
    } else if (signal.command == BEGIN) {
      rows_ = 0;
    } else if (signal.require(signal.command == COMMIT && signal.index == rows_)) {
      signal.get(name_);
    }
  }

  bool accepts_signal() const { return !is_within_; }
  bool is_busy() const { return is_scanning_; }

 private:
  static constexpr unsigned BYTES_PER_CALL = 4;
  static constexpr unsigned ROW = 32;
  static constexpr unsigned ROWS_PER_STATE = 256 / ROW;
  static constexpr uint16_t ACCEPTS = 0x8000;  // beside a state in which a string ends
  static_assert(STATES != 0 && STATES <= ACCEPTS, "the states must be from 1 to 32768");

  struct Progress {
    uint32_t sequence;  // of the next byte
    uint16_t state;
    bool has_begun;
    bool has_gap;
  };

  void start(const Headers& headers) {
    const bool is_scanned =
        headers.has_transport() && headers.flow.has_ports() && (SESSIONS != 0 || name_ != 0);
    const bool is_stream = SESSIONS != 0 && is_scanned && headers.flow.protocol == TCP;
    const bool has_session = headers.session != 0 && headers.session <= SESSIONS;
    at_ = is_scanned ? headers.payload : 0;
    end_ = is_scanned ? headers.end : 0;
    session_ = has_session && is_stream ? headers.session : 0;
    side_ = headers.is_reply ? 1 : 0;
    if (headers.is_new || session_ == 0) {
      progress_[0][session_] = progress_[1][session_] = {};
    }
    own_ = progress_[side_][session_];
    const uint32_t first = load<4>(headers.transport_start + 4) + ((headers.tcp_flags & SYN) != 0);
    if (is_stream && (at_ != end_ || (headers.tcp_flags & SYN) != 0)) {
      own_.has_gap |= own_.has_begun && own_.sequence != first;
      own_.sequence = first + (end_ - at_);
      own_.has_begun = true;
    }
    is_unsure_ = headers.is_malformed || (SESSIONS == 0 && !is_scanned) || headers.is_fragment ||
                 (at_ != end_ && is_stream && (own_.has_gap || !has_session));
    has_match_ = false;
  }

  void scan(Out<Flit> finds) {
    const unsigned stop = least(end_, flit_.offset + FLIT_BYTES);
    bool is_found = false;
    for (unsigned n = 0; n < BYTES_PER_CALL; ++n) {
      if (at_ < stop && !is_found) {
        const uint8_t byte = flit_.bytes[at_++ % FLIT_BYTES];
        const uint16_t next = next_[own_.state * ROWS_PER_STATE + byte / ROW][byte % ROW];
        own_.state = (next & ~ACCEPTS) % STATES;
        is_found = (next & ACCEPTS) != 0;
      }
    }
    if (is_found) {
      Flit find{{}, flit_.time, 8, 0, 0, 0};
      pack(find.bytes, session_, own_.state, at_);
      finds.write(find);
      ++figures[FINDS];
      has_match_ = true;
    }
    has_flit_ = at_ < stop;
    if (!has_flit_ && flit_.is_last()) {
      progress_[side_][session_] = own_;
      const uint16_t mark = has_match_ ? 1 : is_unsure_ ? 2 : 0;
      marks_.write(SESSIONS != 0 ? mark : name_ + (name_ != 0 && mark != 0));
      figures[MATCHED] += has_match_;
      figures[UNSURE] += is_unsure_;
      is_within_ = false;
    }
  }

  uint16_t next_[STATES * ROWS_PER_STATE][ROW];
  Progress progress_[2][SESSIONS + 1];
  Queue<Flit, MAX_FLITS> frames_;
  Queue<uint16_t, 32> marks_;
  Flit flit_;
  Progress own_;
  uint32_t session_;
  uint32_t rows_;
  uint16_t name_;
  uint16_t at_;
  uint16_t end_;
  uint8_t side_;
  bool has_flit_;
  bool is_within_;
  bool is_scanning_;
  bool has_match_;
  bool is_unsure_;
};

}  // namespace elements
