// The P4 core's tag, on the way into chain.graph and out of it.
#pragma once

#include "p4chain/orders.hpp"
#include "p4chain/queue.hpp"
#include "p4chain/splicer.hpp"

namespace elements {

struct Tag {
  uint8_t bytes[TAG_SIZE];

  uint32_t class_id() const { return load<3>(bytes + TAG_CLASS_ID_OFFSET); }
  uint64_t core_mac() const { return load<6>(bytes + TAG_CORE_MAC_OFFSET); }
  uint16_t bucket() const { return static_cast<uint16_t>(load<2>(bytes + TAG_BUCKET_OFFSET)); }
  uint8_t ingress_port() const { return bytes[TAG_INGRESS_PORT_OFFSET]; }
  bool is_from_pipeline() const { return class_id() < FIRST_MESSAGE_CLASS; }

  static Tag blank() {
    Tag tag{};
    store<2>(tag.bytes + TAG_ETHER_TYPE_OFFSET, TAG_ETHER_TYPE);
    store<4>(tag.bytes + TAG_NSH_BASE_OFFSET, TAG_NSH_BASE);
    return tag;
  }

  static Tag of_report(uint64_t core_mac, uint16_t bucket) {
    Tag tag = blank();
    store<6>(tag.bytes + TAG_CORE_MAC_OFFSET, core_mac);
    store<3>(tag.bytes + TAG_CLASS_ID_OFFSET, REPORT_CLASS);
    store<2>(tag.bytes + TAG_BUCKET_OFFSET, bucket);
    return tag;
  }
};

// Where the next frame goes, or a message that has no frame.
struct Label {
  enum Kind : uint8_t { TO_CORE, TO_PORT, REPORT, DROPPED };

  // In place of a function that has dropped the frame.
  static constexpr uint16_t NOT_SEALED = 0xFFFF;
  static constexpr uint16_t OVERFLOWED = 0xFFFE;

  Kind kind;
  Tag tag;
  uint8_t message[REPORT_BYTES];
  uint16_t number;  // the port, or the function that dropped it

  // A Report, or a Barrier.
  template <typename Message>
  static Label of(const Tag& tag, Message message) {
    Label label{REPORT, tag, {}, 0};
    pack(label.message, message);
    return label;
  }
};

// Takes off the tag. A frame from a port gets that port plus 1 as its mark.
class Untag : public Element {
 public:
  Untag() {
#pragma HLS aggregate variable = tag_
  }

  void handle(In<Flit> in, Out<Flit> out, Out<Tag> tags, Out<Flit> orders) {
    if (!found_.empty() && !tags.full() && splicer_.awaits_edit(held_)) {
      const Tag tag = found_.read();
      Edit<1> edit{};
      edit.skip = TAG_SIZE;
      edit.keep = beyond(splicer_.first().length, TAG_SIZE);
      edit.mark = tag.is_from_pipeline() ? tag.ingress_port() + 1 : 0;
      is_order_ = tag.class_id() == ORDER_CLASS;
      if (!is_order_ && edit.keep != 0) {
        tags.write(tag);
      }
      splicer_.start(edit);
    }
    if (is_order_) {
      splicer_.step(held_, orders);
    } else {
      splicer_.step(held_, out);
    }
    if (!in.empty() && !held_.full() && !found_.full()) {
      take(in.read());
    }
  }

 private:
  void take(const Flit& flit) {
    held_.write(flit);
    if (flit.is_first()) {
      copy<FLIT_BYTES>(tag_.bytes, flit.bytes);
    } else {
      copy<TAG_SIZE - FLIT_BYTES>(tag_.bytes + FLIT_BYTES, flit.bytes);
    }
    if (flit.offset == FLIT_BYTES || (flit.is_first() && flit.is_last())) {
      found_.write(tag_);
    }
  }

  Queue<Flit, 4> held_;
  Queue<Tag, 4> found_;
  Splicer<1> splicer_;
  Tag tag_;
  bool is_order_;
};

// Tags each frame as a worker does, so that the pipeline sends it on. One for a core keeps its own
// tag inside that. Of a dropped frame, `dropped` gets its label's number. Of the `answers` to
// orders, those to a lease go back as reports.
class Retag : public Element {
 public:
  Retag() {
#pragma HLS aggregate variable = label_
#pragma HLS array_partition variable = answer_ complete
  }

  void handle(In<Flit> in, In<Label> labels, In<Flit> answers, Out<Flit> out, Out<Flit> dropped) {
    if (!has_answer_ && !answers.empty()) {
      take(answers.read());
    }
    if (!has_label_ && !splicer_.is_busy() && (has_answer_ || !labels.empty())) {
      label_ = has_answer_ ? lease_report() : labels.read();
      has_label_ = true;
      has_answer_ = false;
    }
    if (has_label_ && (label_.kind >= Label::REPORT || splicer_.awaits_edit(in))) {
      splicer_.start(edit());
      has_label_ = false;
    }
    if (label_.kind == Label::DROPPED) {
      splicer_.step(in, dropped);
    } else {
      splicer_.step(in, out);
    }
  }

 private:
  static constexpr unsigned HEAD_BYTES = 2 * TAG_SIZE + REPORT_BYTES;

  void take(const Flit& flit) {
    copy<FLIT_BYTES>(answer_ + flit.offset % SIGNAL_BYTES, flit.bytes);
    const Signal signal = answer();
    has_answer_ = flit.is_last() && (signal.element == OPENER || signal.element == SEALER) &&
                  signal.command == LEASE && signal.status == Signal::DONE;
  }

  Signal answer() {
    Signal signal{};
    unpack(answer_, signal);
    return signal;
  }

  Label lease_report() {
    Lease lease{};
    answer().get(lease);
    return Label::of(Tag::of_report(lease.core_mac, 0), Report{lease.identity, {}, {lease.used}});
  }

  Edit<HEAD_BYTES> edit() {
    Edit<HEAD_BYTES> edit{};
    if (label_.kind == Label::TO_PORT && splicer_.first().mark == INVALID) {
      label_.kind = Label::DROPPED;
      label_.number = Label::NOT_SEALED;
    }
    if (label_.kind == Label::DROPPED) {
      store<2>(edit.head, label_.number);
      edit.head_size = 2;
      return edit;
    }
    if (label_.kind == Label::TO_CORE && label_.tag.is_from_pipeline() &&
        splicer_.first().note != 0) {
      store<4>(label_.tag.bytes + TAG_SERVICE_PATH_OFFSET,
               PREFILTERED << 16U | splicer_.first().note);
    }
    const bool leaves = label_.kind == Label::TO_PORT;
    // A core's MAC address has the switch port of its server.
    const unsigned server = label_.tag.bytes[TAG_CORE_MAC_OFFSET + 4] % WORKER_EXITS;
    copy<TAG_SIZE>(edit.head, Tag::blank().bytes);
    edit.head[TAG_EGRESS_PORT_OFFSET] = leaves ? label_.number : FIRST_WORKER_EXIT + server;
    copy<TAG_SIZE>(edit.head + TAG_SIZE, label_.tag.bytes);
    copy<REPORT_BYTES>(edit.head + 2 * TAG_SIZE, label_.message);
    edit.head_size = label_.kind == Label::REPORT ? HEAD_BYTES : leaves ? TAG_SIZE : 2 * TAG_SIZE;
    edit.keep = label_.kind == Label::REPORT
                    ? 0
                    : least(splicer_.first().length, MAX_LENGTH - edit.head_size);
    return edit;
  }

  Splicer<HEAD_BYTES> splicer_;
  Label label_;
  bool has_label_;
  uint8_t answer_[SIGNAL_BYTES];
  bool has_answer_;
};

}  // namespace elements
