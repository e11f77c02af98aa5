#pragma once

#include "elements/tags.hpp"
#include "p4chain/cuckoo.hpp"
#include "p4chain/gates.hpp"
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

  FlowCache() {
#pragma HLS aggregate variable = entries_
#pragma HLS aggregate variable = headers_
#pragma HLS aggregate variable = tag_
#pragma HLS aggregate variable = staged_
#pragma HLS array_partition variable = staged_ complete
#pragma HLS aggregate variable = action_
  }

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
    if (gates_.barriers.has_due()) {
      send_barrier(labels);
    } else if (to_flush_ != 0 && (is_reports_turn_ || !has_packet_)) {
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
    has_order_ = command_ == INSTALL || command_ == WITHDRAW || command_ == DEBIT ||
                 command_ == TRACK || command_ == END_BARRIER || command_ == RENEW;
    if (command_ == FLUSH || command_ == INVALIDATE) {
      to_flush_ = active_.size();
      epoch_ += command_ == INVALIDATE;
    } else if (command_ == STAGE_NAME || command_ == WITHDRAW) {
      signal.get(name_);
    } else if (command_ == END_BARRIER) {
      signal.get(barrier_);
    } else if (command_ == RENEW) {
      signal.get(name_, cookie_, next_cookie_);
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
  bool is_busy() const {
    return gates_.barriers.has_due() || table_.is_busy() || windows_.is_busy();
  }

 private:
  using Table = Cuckoo<FLOW_WORDS + 2, FLOWS>;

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
    } else if (command_ == INSTALL) {
      install(now, labels);
    } else if (command_ == END_BARRIER) {
      gates_.barriers.take_back(barrier_, now);
    } else {
      renew(now, labels);
    }
  }

  // An entry that may run, or 0.
  uint32_t find(const FlowName& name, Time now) const {
    const uint32_t number = table_.find(key_of(name), now);
    return entries_[number].epoch == epoch_ ? number : 0;
  }

  void install(Time now, Out<Label> labels) {
    const Time until = now + FLOW_SECONDS * SECOND;
    const auto claim = table_.claim(key_of(name_), now, until);
    const uint32_t number = claim.number;
    if (number == 0) {
      ++figures[FULL];
      return;
    }
    report(number, now, labels);
    Entry& entry = entries_[number];
    entry.action = action_;
    if (claim.is_new || entry.epoch != epoch_) {
      gates_.reset(number);
      gates_.barriers.request({0, action_.bucket, name_.parts == FlowName::ALL_PARTS}, now);
    }
    entry.epoch = epoch_;
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      entry.meters[n] = staged_[n].id;
      entry.functions[n] = staged_[n].function;
      if (n < action_.meters) {
        meters_.install(staged_[n], now, until);
      }
    }
    if (name_.parts != FlowName::ALL_PARTS) {
      parts_[name_.port % MAX_PORTS] = name_.parts;
    }
  }

  void renew(Time now, Out<Label> labels) {
    const uint32_t number = find(name_, now);
    if (number == 0 || entries_[number].action.cookie != cookie_) {
      return;
    }
    const Time until = now + FLOW_SECONDS * SECOND;
    report(number, now, labels);
    table_.set_deadline(number, until);
    Entry& entry = entries_[number];
    entry.action.cookie = next_cookie_;
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      if (n < entry.action.meters) {
        meters_.renew(entry.meters[n], now, until);
      }
    }
  }

  void send_barrier(Out<Label> labels) {
    const Barrier barrier = gates_.barriers.take_due();
    Tag tag = Tag::of_report(barrier.core_mac, barrier.path % MAX_BUCKETS);
    store<4>(tag.bytes + TAG_SERVICE_PATH_OFFSET, BARRIER_SERVICE_PATH);
    labels.write(Label::of(tag, barrier));
  }

  void report(uint32_t number, Time now, Out<Label> labels) {
    Entry& entry = entries_[number];
    if (!entry.has_news) {
      return;
    }
    Report news = entry.tally;
    news.cookie = entry.action.cookie;
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      if (n < entry.action.meters) {
        meters_.report(entry.meters[n], now, news.debts[n]);
      }
    }
    entry.tally = {};
    entry.has_news = false;
    labels.write(Label::of(Tag::of_report(entry.action.core_mac, entry.action.bucket), news));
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

  FlowName name_of_packet() const {
    const Headers& packet = headers_;
    const bool is_protected = packet.mark == TRANSFORMED;
    const uint8_t port = tag_.ingress_port();
    FlowName name{packet.flow,
                  load<6>(packet.link),
                  is_protected ? packet.note : tag_.class_id(),
                  packet.vlan,
                  packet.inner_vlan,
                  port,
                  tag_.bytes[TAG_GENERATION_OFFSET],
                  is_protected ? FlowName::ALL_PARTS : parts_[port % MAX_PORTS]};
    name.keep_only_its_parts();
    return name;
  }

  // That of its session, or else that of its class, or 0.
  uint32_t entry_for(const FlowName& name, Time now) const {
    if (!tag_.is_from_pipeline() || headers_.mark > TRANSFORMED) {
      return 0;
    }
    FlowName of_session = name;
    of_session.class_id = FlowName::ANY_CLASS;
    const uint32_t number = find(of_session, now);
    return number != 0 ? number : find(name, now);
  }

  bool can_finish(const Entry& entry, uint32_t direction, Time now) const {
    const Headers& packet = headers_;
    const Action& action = entry.action;
    const bool has_options = packet.flow.family == FAMILY_IPV4
                                 ? packet.transport != packet.network + 20
                                 : packet.has_extensions;
    bool is_plain = packet.has_transport() && !packet.is_fragment && !has_options &&
                    packet.end - packet.network <= action.mtu &&
                    (!is_tracked(action, packet) || windows_.admits(direction, packet)) &&
                    !(action.is_routed && (packet.ttl <= 1 || packet.has_bad_checksum));
    for (unsigned n = 0; n < METERS_PER_FLOW; ++n) {
      is_plain = is_plain && (n >= action.meters || meters_.holds(entry.meters[n], now));
    }
    return is_plain;
  }

  Passage passage_of_packet(uint32_t found) const {
    const Action& action = entries_[found].action;
    const bool is_opened = found != 0 && headers_.mark == TRANSFORMED;
    const Path path{tag_.core_mac(), is_opened ? action.bucket : tag_.bucket(), is_opened};
    return Passage::of(headers_, tag_.ingress_port(), path,
                       action.is_session || is_opened ? found : 0);
  }

  void decide(Time now, Out<Headers> out, Out<Label> labels) {
    const bool is_to_seal = tag_.class_id() == SEAL_CLASS;
    const uint32_t direction = windows_.find(headers_, tag_.ingress_port(), now);
    const uint32_t found = entry_for(name_of_packet(), now);
    const Passage passage = passage_of_packet(found);
    const bool is_plain = found != 0 && can_finish(entries_[found], direction, now);
    const GateState gate = is_plain ? gates_.state_for(passage, now) : GateState::closed;
    const uint32_t number = gate != GateState::closed ? found : 0;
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
      headers_.mark = tag_.bucket();
    } else if (gate == GateState::open) {
      gates_.note_finished(passage);
      finish(number, direction, now, label);
    } else if (gate == GateState::dropping) {
      gates_.note_dropped(passage);
      drop(number, label);
    } else if (tag_.is_from_pipeline()) {
      gates_.note_left(passage, is_plain);
      leave_to_core(outcome, label);
    }
    if (found != 0 && gate != GateState::open) {
      gates_.barriers.request(passage.path, now);
    }
    figures[MISSES] += label.kind == Label::TO_CORE;
    out.write(headers_);
    labels.write(label);
    has_packet_ = false;
  }

  void leave_to_core(uint16_t outcome, Label& label) {
    if (outcome == UNLEASED) {
      gates_.note_unopened();
    } else if (outcome != UNTOUCHED) {
      store<3>(label.tag.bytes + TAG_CLASS_ID_OFFSET, OPENED_CLASS);
      store<4>(label.tag.bytes + TAG_SERVICE_PATH_OFFSET, uint32_t{outcome} << 16U | headers_.note);
    }
  }

  void note_news(uint32_t number) {
    if (!entries_[number].is_active) {
      active_.write(number);
    }
    entries_[number].has_news = entries_[number].is_active = true;
  }

  void drop(uint32_t number, Label& label) {
    ++entries_[number].tally.overflowed;
    note_news(number);
    headers_.is_dropped = true;
    label.kind = Label::DROPPED;
    label.number = Label::OVERFLOWED;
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
    note_news(number);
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
  Gates<FLOWS> gates_;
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
  Barrier barrier_;
  uint64_t cookie_;
  uint64_t next_cookie_;
  TrackedFlow tracked_;
  bool is_second_;
  uint64_t debited_;
  uint16_t debited_length_;
  uint8_t command_;
  bool has_order_;
};

}  // namespace elements
