#include "session/sessions.hpp"

#include <algorithm>
#include <utility>

namespace p4chain {

Sessions::Sessions(uint32_t capacity, size_t block_size, const Timeouts& timeouts, uint64_t seed,
                   OnEnd on_end)
    : capacity_(capacity),
      limit_(capacity),
      stride_((SessionRecord::SIZE + block_size + LINE - 1) / LINE * LINE),
      timeouts_(timeouts),
      hasher_(seed),
      on_end_(std::move(on_end)),
      records_(capacity * stride_),
      wide_(size_t{2} * capacity),
      openings_(capacity),
      syns_(capacity),
      senders_(capacity),
      tenant_numbers_(capacity, false),
      buckets_(capacity, false),
      wheel_(WHEEL_SECONDS, capacity),
      sheddable_(1, capacity) {}

[[gnu::always_inline]] inline Sessions::Ref Sessions::find(const Flow& flow,
                                                           const PackedFlow& packed,
                                                           uint32_t hash) const {
  return index_.find(hash, [&](Ref ref) { return is_for(ref, flow, packed); });
}

Sessions::Ref Sessions::find(const Flow& flow, Ref guess) const {
  const PackedFlow packed = PackedFlow::of(flow);
  return guess != NONE && is_for(guess, flow, packed)
             ? guess
             : find(flow, packed, hasher_(packed, {.src = flow.src, .dst = flow.dst}));
}

Sessions::Ref Sessions::add(const Session& head, const Opening& opening,
                            std::span<const uint8_t> block, Drop& fault, bool comes_with_bucket) {
  const auto& [forward, reply] = head.flows;
  const std::array packed{PackedFlow::of(forward), PackedFlow::of(reply)};
  const std::array hashes{hasher_(packed[FORWARD], {.src = forward.src, .dst = forward.dst}),
                          hasher_(packed[REPLY], {.src = reply.src, .dst = reply.dst})};
  if ((hashes[REPLY] == hashes[FORWARD] && reply == forward) ||
      find(reply, packed[REPLY], hashes[REPLY]) != NONE) [[unlikely]] {
    fault = Drop::session_clash;
    return NONE;
  }
  if (size_ >= (comes_with_bucket ? capacity_ : limit_) && !shed()) {
    fault = Drop::session_limit;
    return NONE;
  }
  fault = Drop::none;
  index_.make_room(2, [this] { enter_all(); });
  uint32_t number = size_++;
  if (!free_.empty()) {
    number = free_.back();
    free_.pop_back();
  }
  SessionRecord& record = (*this)[number * 2];
  // Field by field, since a wider read of what was just written waits for the write to finish.
  record.last_seen = head.last_seen;
  record.service_path = head.service_path;
  record.state = head.state;
  record.has_streams = false;
  record.bucket = static_cast<uint8_t>(head.flows[FORWARD].bucket);
  record.cached_in = 0;
  record.repeats = {};
#pragma GCC unroll 2
  for (unsigned direction = FORWARD; direction <= REPLY; ++direction) {
    const Flow& flow = head.flows[direction];
    record.flows[direction] = packed[direction];
    index_.insert(hashes[direction], (number * 2) + direction);
    if (presence != nullptr) {
      presence->enter(flow);
    }
    if (packed[direction].is_wide()) {
      wide_[(number * 2) + direction] = {.src = flow.src, .dst = flow.dst};
    }
  }
  std::copy_n(block.data(), block.size(), record.block());
  openings_[number] = opening;
  buckets_[number] = record.bucket;
  if (head.is_sheddable()) {
    sheddable_.append(0, number);
  }
  schedule(number);
  if (notes_changes) {
    changes.push_back(number * 2);
  }
  return number * 2;
}

std::vector<Sessions::Ref> Sessions::in_buckets(const BucketSet& buckets) const {
  std::vector<Ref> found;
  for (Ref ref = 0, end = end_ref(); ref < end; ref += 2) {
    if (buckets[buckets_[ref / 2]] && is_open(ref)) {
      found.push_back(ref);
    }
  }
  return found;
}

void Sessions::enter_all() {
  for (Ref ref = 0; ref < end_ref(); ++ref) {
    if (is_open(ref)) {
      index_.insert(hash_of(ref), ref);
    }
  }
}

bool Sessions::shed() {
  const uint32_t oldest = sheddable_.first(0);
  if (oldest != IndexLists::NONE) {
    end(oldest * 2);
  }
  return oldest != IndexLists::NONE;
}

void Sessions::expect_additions(uint32_t count) const {
  const auto fetch_place = [this](uint32_t number) {
    fetch_record(number);
    prefetch(&openings_[number]);
    prefetch(&syns_[number]);
    prefetch(&buckets_[number]);
    wheel_.expect(number);
  };
  const uint32_t room = std::min(count, limit_ - std::min(limit_, size_));
  for (const uint32_t number : std::span(free_).last(std::min<size_t>(room, free_.size()))) {
    fetch_place(number);
    sheddable_.expect(number);
  }
  std::array<Ref, MAX_BURST> shed;
  uint32_t found = 0;
  for (uint32_t number = sheddable_.first(0); room + found < count && number != IndexLists::NONE;
       number = sheddable_.after(number)) {
    fetch_place(number);
    shed[found++] = number * 2;
  }
  fetch_ending({shed.data(), found});
}

void Sessions::fetch_expiring(uint32_t first) const {
  std::array<Ref, MAX_BURST> due;
  size_t count = 0;
  for (uint32_t number = first; count < due.size() && number != IndexLists::NONE;
       number = wheel_.after(number)) {
    fetch_record(number);
    due[count++] = number * 2;
  }
  const auto lasting = std::ranges::remove_if(
      std::span(due).first(count), [this](Ref ref) { return expiry_of(ref / 2) > second_; });
  fetch_ending({due.data(), count - lasting.size()});
}

void Sessions::fetch_ending(std::span<const Ref> ending) const {
  for (const Ref ref : ending) {
    index_.prefetch_slot(hash_of(ref + FORWARD));
    index_.prefetch_slot(hash_of(ref + REPLY));
    if (presence != nullptr) {
      presence->expect(flow(ref + FORWARD));
      presence->expect(flow(ref + REPLY));
    }
  }
  if (!ending.empty() && expect_ends) {
    expect_ends(ending);
  }
}

void Sessions::attach(Ref ref, std::shared_ptr<SessionStreams> streams) {
  streams_.resize(std::max<size_t>(streams_.size(), (ref / 2) + 1));
  streams_[ref / 2] = std::move(streams);
  (*this)[ref].has_streams = true;
}

[[gnu::flatten, gnu::noinline]] void Sessions::end(Ref ref, Ending ending) {
  const uint32_t number = ref / 2;
  uncache(ref);
  on_end_(*this, number * 2, ending);
  if ((*this)[ref].has_streams) {
    streams_[number].reset();
  }
#pragma GCC unroll 2
  for (unsigned direction = FORWARD; direction <= REPLY; ++direction) {
    const Ref each = (number * 2) + direction;
    index_.erase(hash_of(each), each);
    if (presence != nullptr) {
      presence->leave(flow(each));
    }
  }
  wheel_.remove(number);
  if ((*this)[ref].is_sheddable()) {
    sheddable_.remove(number);
  }
  (*this)[ref].flows = {ENDED, ENDED};
  free_.push_back(number);
  --size_;
}

bool Sessions::is_in_window(Ref ref, const TcpSegment& segment) const {
  const TcpSenders& senders = senders_[ref / 2];
  return segment.flags == ACK && !segment.is_fragment && (*this)[ref].is_settled(ref % 2) &&
         senders[ref % 2].fit(segment, senders[1 - (ref % 2)]) == TcpSender::WITHIN;
}

bool Sessions::is_invalid(Ref ref, const TcpSegment& segment) const {
  return !is_in_window(ref, segment) &&
         connection(ref).follow(ref % 2, segment) == TcpConnection::Verdict::invalid;
}

void Sessions::track(Ref ref, const TcpSegment& segment) {
  if (is_in_window(ref, segment)) {
    senders_[ref / 2][ref % 2].advance(segment);
    (*this)[ref].last_seen = second_;
    return;
  }
  TcpConnection followed = connection(ref);
  const TcpConnection::Verdict verdict = followed.follow(ref % 2, segment);
  set_numbers(ref, followed);
  // Where invalid segments pass, they may be all that is left of a connection with gaps.
  if (verdict != TcpConnection::Verdict::ignored) {
    set_state(ref, followed.state);
  }
}

void Sessions::catch_up(Ref ref, const TcpSender& seen) {
  if (TcpSender& sender = senders_[ref / 2][ref % 2]; sender.start == seen.start) {
    sender.catch_up(seen);
  }
}

TcpConnection Sessions::connection(Ref ref) const {
  const uint8_t state = (*this)[ref].state;
  return {.state = state,
          .syn = syns_[ref / 2],
          .senders = (state & SessionStatus::SYN_SENT) != 0 ? TcpSenders{} : senders_[ref / 2]};
}

void Sessions::set_numbers(Ref ref, const TcpConnection& connection) {
  syns_[ref / 2] = connection.syn;
  if ((connection.state & SessionStatus::SYN_SENT) == 0) {
    senders_[ref / 2] = connection.senders;
  }
}

void Sessions::change_state(Ref ref, uint8_t state) {
  SessionRecord& session = (*this)[ref];
  const bool was_sheddable = session.is_sheddable();
  session.state = state;
  if (was_sheddable && !session.is_sheddable()) {
    sheddable_.remove(ref / 2);
  } else if (!was_sheddable && session.is_sheddable()) {
    sheddable_.append(0, ref / 2);
  }
  wheel_.remove(ref / 2);
  schedule(ref / 2);
  if (notes_changes) {
    changes.push_back(ref & ~REPLY);
  }
}

uint64_t Sessions::expiry_of(const SessionStatus& status, uint8_t family, uint8_t protocol) const {
  uint32_t timeout = timeouts_.other;
  if (protocol == TCP && status.is_closed()) {
    timeout = timeouts_.tcp_closed;
  } else if (protocol == TCP) {
    timeout = status.is_sheddable() ? timeouts_.tcp_opening : timeouts_.tcp_established;
  } else if (protocol == UDP) {
    timeout = timeouts_.udp;
  } else if (is_icmp(family, protocol)) {
    timeout = timeouts_.icmp;
  }
  return uint64_t{status.last_seen} + timeout + 1;
}

uint64_t Sessions::expiry_of(uint32_t number) const {
  const SessionRecord& record = (*this)[number * 2];
  return expiry_of(record, record.flows[FORWARD].family(), record.flows[FORWARD].protocol());
}

void Sessions::schedule(uint32_t number) {
  wheel_.append(static_cast<uint32_t>(expiry_of(number) % WHEEL_SECONDS), number);
}

void Sessions::advance(uint32_t second) {
  const uint32_t turns = std::min(second - second_, WHEEL_SECONDS);
  second_ = second;
  for (uint32_t turn = 0; turn < turns && size_ != 0; ++turn) {
    const uint32_t slot = (second - turn) % WHEEL_SECONDS;
    const uint32_t last = wheel_.last(slot);
    for (uint32_t number = IndexLists::NONE, done = 0; number != last; ++done) {
      number = wheel_.first(slot);
      if (done % MAX_BURST == 0) {
        fetch_expiring(number);
      }
      collect(number * 2);
      if (expiry_of(number) <= second) {
        end(number * 2);
      } else {
        wheel_.remove(number);
        schedule(number);
      }
    }
  }
}

}  // namespace p4chain
