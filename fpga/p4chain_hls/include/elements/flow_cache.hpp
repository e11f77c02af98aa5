#pragma once

#include "elements/tags.hpp"
#include "p4chain/cuckoo.hpp"
#include "p4chain/headers.hpp"
#include "p4chain/meters.hpp"
#include "p4chain/tcp_windows.hpp"

namespace elements {

// Runs the flow entries that the cores give it, and leaves all other packets to them. They hear of
// its counts twice a second, and of its buckets and TCP windows before any packet that it leaves
// them.
template <unsigned FLOWS = 16384, unsigned METERS = 4096>
class FlowCache : public Element {
 public:
  enum Figure { HITS, MISSES, FULL };

  void handle(Time now, In<Headers> in, In<Tag> tags, Out<Headers> out, Out<Label> labels) {
    if (!has_packet_ && !in.empty() && !tags.empty()) {
      headers_ = in.read();
      tag_ = tags.read();
      has_packet_ = true;
    }
    if (now >= next_flush_) {
      next_flush_ = now + SECOND / 2;
      to_flush_ = active_.size();
    }
    is_reports_turn_ = !is_reports_turn_;
    if (labels.full()) {
      return;
    }
    if (to_flush_ != 0 && (is_reports_turn_ || !has_packet_)) {
      --to_flush_;
      entries_[active_.front()].is_active = false;
      report(active_.read(), now, labels);
    } else if (has_order_ && (command_ != INSTALL || table_.is_ready(now)) &&
               (command_ != TRACK || windows_.is_ready(now))) {
      obey(now, labels);
    } else if (has_packet_ && !out.full()) {
      decide(now, out, labels);
    } else {
      table_.tend(now);
      windows_.tend(now);
    }
  }

  void control(Signal& signal) {
    command_ = signal.command;
    has_order_ =
        command_ == INSTALL || command_ == WITHDRAW || command_ == DEBIT || command_ == TRACK;
    if (command_ == FLUSH || command_ == INVALIDATE) {
      to_flush_ = active_.size();
      epoch_ += command_ == INVALIDATE;
    } else if (command_ == STAGE_NAME || command_ == WITHDRAW) {
      signal.get(name_);
    } else if (command_ == STAGE_METER) {
      signal.get(staged_[signal.index % METERS_PER_FLOW]);
    } else if (command_ == INSTALL) {
      signal.get(action_);
    } else if (command_ == TRACK) {
      signal.get(tracked_);
      is_second_ = signal.index != 0;
    } else if (signal.require(command_ == DEBIT)) {
      signal.get(debited_, debited_length_);
    }
  }

  bool accepts_signal() const { return !has_order_; }
  bool is_busy() const { return table_.is_busy() || windows_.is_busy(); }

 private:
  using Table = Cuckoo<FLOW_WORDS + 2, FLOWS>;
  static constexpr uint8_t ALL_PARTS = 2 * FlowName::PROTECTED - 1;

  struct Entry {
    Action action;
    uint64_t meters[METERS_PER_FLOW];
    uint16_t functions[METERS_PER_FLOW];
    Report tally;
    uint32_t epoch;
    bool has_news;
    bool is_active;  // it is in active_
  };

  static typename Table::Key key_of(const FlowName& name) {
    const auto flow = words_of(name.flow);
    return {{flow.word[0], flow.word[1], flow.word[2], flow.word[3],
             flow.word[4] | uint64_t{name.port} << 56U | uint64_t{name.generation} << 48U,
             name.ether_dst << 8U | name.parts,
             uint64_t{name.class_id} << 32U | uint64_t{name.vlan} << 16U | name.inner_vlan}};
  }

  void obey(Time now, Out<Label> labels) {
    has_order_ = false;
    if (command_ == DEBIT) {
      meters_.debit(debited_, debited_length_, now);
    } else if (command_ == TRACK) {
      // They outlast the entries by the time that a last report takes.
      windows_.track(tracked_, is_second_, now, now + (FLOW_SECONDS + 1) * SECOND);
    } else if (command_ == WITHDRAW) {
      const uint32_t number = table_.find(key_of(name_), now);
      table_.set_deadline(number, 0);
      report(number, now, labels);
    } else {
      install(now, labels);
    }
  }

  void install(Time now, Out<Label> labels) {
    const Time until = now + FLOW_SECONDS * SECOND;
    const uint32_t number = table_.claim(key_of(name_), now, until).number;
    if (number == 0) {
      ++figures[FULL];
      return;
    }
    report(number, now, labels);
    Entry& entry = entries_[number];
    entry.action = action_;
    entry.epoch = epoch_;
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      entry.meters[n] = staged_[n].id;
      entry.functions[n] = staged_[n].function;
      if (n < action_.meters) {
        meters_.install(staged_[n], now, until);
      }
    }
    if (name_.parts != ALL_PARTS) {
      parts_[name_.port % MAX_PORTS] = name_.parts;
    }
  }

  void report(uint32_t number, Time now, Out<Label> labels) {
    Entry& entry = entries_[number];
    if (!entry.has_news) {
      return;
    }
    Label label{Label::REPORT, Tag::blank(), entry.tally, 0};
    store<6>(label.tag.bytes + TAG_CORE_MAC_OFFSET, entry.action.core_mac);
    store<3>(label.tag.bytes + TAG_CLASS_ID_OFFSET, REPORT_CLASS);
    store<2>(label.tag.bytes + TAG_BUCKET_OFFSET, entry.action.bucket);
    label.report.cookie = entry.action.cookie;
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      if (n < entry.action.meters) {
        meters_.report(entry.meters[n], now, label.report.debts[n]);
      }
    }
    entry.tally = {};
    entry.has_news = false;
    labels.write(label);
  }

  static bool is_tracked(const Action& action, const Headers& packet) {
    return action.is_session && packet.flow.protocol == TCP;
  }

  // An entry that has moved this session's windows since its last report, or 0.
  uint32_t entry_ahead_of_core(uint32_t direction) const {
    const uint32_t own = windows_.latest_entry(direction);
    const uint32_t other = windows_.latest_entry(windows_.other(direction));
    if (entries_[own].has_news) {
      return own;
    }
    return entries_[other].has_news ? other : 0;
  }

  // The entry that can finish the packet, or 0.
  uint32_t entry_for(uint32_t direction, Time now) const {
    const Headers& packet = headers_;
    const bool is_protected = packet.mark == TRANSFORMED;
    const uint8_t port = tag_.bytes[TAG_INGRESS_PORT_OFFSET];
    FlowName name{packet.flow,
                  load<6>(packet.link),
                  is_protected ? packet.note : tag_.class_id(),
                  packet.vlan,
                  packet.inner_vlan,
                  port,
                  tag_.bytes[TAG_GENERATION_OFFSET],
                  is_protected ? ALL_PARTS : parts_[port % MAX_PORTS]};
    name.keep_only_its_parts();
    const uint32_t number = table_.find(key_of(name), now);
    const Entry& entry = entries_[number];
    const Action& action = entry.action;
    bool is_plain = entry.epoch == epoch_ && tag_.is_from_pipeline() &&
                    packet.mark <= TRANSFORMED && packet.has_transport() && !packet.is_fragment &&
                    !packet.has_extensions && packet.end - packet.network <= action.mtu &&
                    (!is_tracked(action, packet) || windows_.admits(direction, packet)) &&
                    !(action.is_routed && (packet.ttl <= 1 || packet.has_bad_checksum));
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      is_plain = is_plain && (n >= action.meters || meters_.holds(entry.meters[n], now));
    }
    return is_plain ? number : 0;
  }

  void decide(Time now, Out<Headers> out, Out<Label> labels) {
    const bool is_to_seal = tag_.class_id() == SEAL_CLASS;
    const uint32_t direction = windows_.find(headers_, tag_.bytes[TAG_INGRESS_PORT_OFFSET], now);
    const uint32_t number = entry_for(direction, now);
    if (urgent_.full() || (number == 0 && !is_to_seal && !urgent_.empty())) {
      report(urgent_.read(), now, labels);
      return;
    }
    if (number == 0 && entry_ahead_of_core(direction) != 0) {
      report(entry_ahead_of_core(direction), now, labels);
      return;
    }
    Label label{Label::TO_CORE, tag_, {}, 0};
    const uint16_t outcome = headers_.mark;
    headers_.mark = 0;
    if (is_to_seal) {
      label.kind = Label::TO_PORT;
      label.number = tag_.bytes[TAG_EGRESS_PORT_OFFSET];
      headers_.mark = load<2>(tag_.bytes + TAG_BUCKET_OFFSET);
    } else if (number != 0) {
      finish(number, direction, now, label);
    } else if (outcome != UNTOUCHED) {
      store<3>(label.tag.bytes + TAG_CLASS_ID_OFFSET, OPENED_CLASS);
      store<4>(label.tag.bytes + TAG_SERVICE_PATH_OFFSET, uint32_t{outcome} << 16U | headers_.note);
    }
    figures[MISSES] += label.kind == Label::TO_CORE;
    out.write(headers_);
    labels.write(label);
    has_packet_ = false;
  }

  void finish(uint32_t number, uint32_t direction, Time now, Label& label) {
    Entry& entry = entries_[number];
    const Action& action = entry.action;
    unsigned stop = METERS_PER_FLOW;
    bool is_urgent = false;
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      if (n < action.meters && stop == METERS_PER_FLOW &&
          !meters_.take(entry.meters[n], headers_.length, now, is_urgent)) {
        stop = n;
      }
    }
    ++figures[HITS];
    ++entry.tally.packets[stop];
    entry.tally.bytes[stop] += headers_.length;
    if (is_urgent) {
      urgent_.write(number);
    }
    if (!entry.is_active) {
      active_.write(number);
    }
    entry.has_news = entry.is_active = true;
    headers_.is_dropped = stop < METERS_PER_FLOW;
    label.kind = headers_.is_dropped ? Label::DROPPED : Label::TO_PORT;
    label.number = headers_.is_dropped ? entry.functions[stop % METERS_PER_FLOW] : action.egress;
    headers_.mark = action.tunnel;
    if (is_tracked(action, headers_)) {
      if (!headers_.is_dropped) {
        windows_.advance(direction, headers_, number);
      }
      entry.tally.sender = windows_.sender(direction);
    }
    if (action.is_session) {
      headers_.flow.src = action.src;
      headers_.flow.dst = action.dst;
    }
    if (action.is_routed) {
      copy<sizeof action.macs>(headers_.link, action.macs);
      --headers_.ttl;
    }
  }

  Table table_;
  Entry entries_[FLOWS + 1];
  Meters<METERS> meters_;
  TcpWindows<FLOWS> windows_;
  uint8_t parts_[MAX_PORTS];
  Queue<uint32_t, FLOWS> active_;   // entries with counts to report
  Queue<uint32_t, METERS> urgent_;  // entries whose buckets have changed
  uint32_t epoch_;                  // only the entries installed in it run
  Time next_flush_;
  unsigned to_flush_;
  bool is_reports_turn_;

  Headers headers_;
  Tag tag_;
  bool has_packet_;

  FlowName name_;
  Meter staged_[METERS_PER_FLOW];
  Action action_;
  TrackedFlow tracked_;
  bool is_second_;
  uint64_t debited_;
  uint16_t debited_length_;
  uint8_t command_;
  bool has_order_;
};

}  // namespace elements
