// Gives a frame other bytes at its start and its end. Elements that add or remove headers use it.
#pragma once

#include "p4chain/element.hpp"

namespace elements {

constexpr unsigned MAX_TAIL_BYTES = 16;

// The new frame is `head`, then `keep` of the old one's bytes after `skip`, then `tail`. If that is
// nothing, the frame is dropped.
template <unsigned HEAD_BYTES>
struct Edit {
  uint8_t head[HEAD_BYTES];
  uint8_t tail[MAX_TAIL_BYTES];
  uint8_t head_size;
  uint8_t tail_size;
  bool awaits_tail;
  uint16_t skip;
  uint16_t keep;
  uint16_t mark;
  uint16_t note;

  unsigned length() const { return head_size + keep + tail_size; }
};

template <unsigned HEAD_BYTES>
class Splicer {
 public:
  Splicer() {
#pragma HLS aggregate variable = edit_
#pragma HLS aggregate variable = flit_
#pragma HLS array_partition variable = held_ complete
  }

  bool is_busy() const { return is_busy_; }

  // Whether a frame waits for `start`. Its first flit is then `first()`.
  template <typename Source>
  bool awaits_edit(Source& in) {
    if (!is_busy_ && !has_flit_ && !in.empty()) {
      flit_ = in.read();
      has_flit_ = true;
    }
    return !is_busy_ && has_flit_;
  }

  const Flit& first() const { return flit_; }

  // Without a frame that waits, it makes one of the head alone.
  void start(const Edit<HEAD_BYTES>& edit) {
    edit_ = edit;
    has_read_all_ = !has_flit_;
    is_busy_ = true;
    head_at_ = count_ = sent_ = 0;
  }

  bool awaits_tail() const { return is_busy_ && edit_.awaits_tail; }

  void give_tail(const uint8_t* tail) {
    copy<MAX_TAIL_BYTES>(edit_.tail, tail);
    edit_.awaits_tail = false;
  }

  template <typename Source, typename Sink>
  void step(Source& in, Sink& out) {
    if (!is_busy_ || out.full()) {
      return;
    }
    if (count_ < FLIT_BYTES) {
      fill(in);
    }
    const unsigned length = edit_.length();
    if (sent_ < length && count_ >= least(length - sent_, FLIT_BYTES)) {
      send(out, length);
    }
    is_busy_ = sent_ < length || !has_read_all_;
  }

 private:
  template <typename Source>
  void fill(Source& in) {
    if (head_at_ < edit_.head_size) {
      append(edit_.head, head_at_, least(edit_.head_size - head_at_, FLIT_BYTES));
      head_at_ += FLIT_BYTES;
    } else if (!has_read_all_ && (has_flit_ || !in.empty())) {
      flit_ = has_flit_ ? flit_ : in.read();
      const unsigned from = beyond(edit_.skip, flit_.offset);
      const unsigned to = least(beyond(edit_.skip + edit_.keep, flit_.offset), FLIT_BYTES);
      append(flit_.bytes, from, beyond(to, from));
      has_flit_ = false;
      has_read_all_ = flit_.is_last();
    } else if (has_read_all_ && !edit_.awaits_tail) {
      // Whatever is still missing after the tail is padding.
      const unsigned size = edit_.tail_size;
      append(edit_.tail, 0, sent_ + count_ + size == edit_.length() ? size : 0);
      count_ = least(edit_.length() - sent_, 2 * FLIT_BYTES);
    }
  }

  void append(const uint8_t* bytes, unsigned from, unsigned size) {
    for (unsigned n = 0; n < FLIT_BYTES; ++n) {
      if (n < size) {
        held_[count_ + n] = bytes[from + n];
      }
    }
    count_ += size;
  }

  template <typename Sink>
  void send(Sink& out, unsigned length) {
    Flit flit = flit_;
    for (unsigned n = 0; n < FLIT_BYTES; ++n) {
      flit.bytes[n] = held_[n];
      held_[n] = held_[n + FLIT_BYTES];
      held_[n + FLIT_BYTES] = 0;
    }
    flit.length = static_cast<uint16_t>(length);
    flit.offset = static_cast<uint16_t>(sent_);
    flit.mark = edit_.mark;
    flit.note = edit_.note;
    out.write(flit);
    sent_ += flit.size();
    count_ -= flit.size();
  }

  Edit<HEAD_BYTES> edit_;
  Flit flit_;
  uint8_t held_[2 * FLIT_BYTES];
  unsigned count_;  // of bytes in held_; the others are 0
  unsigned head_at_;
  unsigned sent_;
  bool is_busy_;
  bool has_flit_;
  bool has_read_all_;
};

// The edit that leaves this frame as it is.
template <unsigned HEAD_BYTES>
Edit<HEAD_BYTES> unchanged(const Flit& flit) {
  Edit<HEAD_BYTES> edit{};
  edit.keep = flit.length;
  edit.mark = flit.mark;
  edit.note = flit.note;
  return edit;
}

}  // namespace elements
