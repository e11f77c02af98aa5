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

Sessions::Ref Sessions::find(const Flow& flow, Ref guess) const {
  const PackedFlow packed = PackedFlow::of(flow);
  const WideAddresses wide{.src = flow.src, .dst = flow.dst};
  const auto is_right = [&](Ref ref) {
    return is_named(ref, packed, wide) && (*this)[ref].bucket == flow.bucket;
  };
  return guess != NONE && is_right(guess) ? guess : index_.find(hasher_(packed, wide), is_right);
}

Sessions::Ref Sessions::add(const Session& head, const Opening& opening,
                            std::span<const uint8_t> block, bool comes_with_bucket) {
  if (size_ >= (comes_with_bucket ? capacity_ : limit_) && !shed()) {
    return NONE;
  }
  index_.make_room(2, [this] {
    for (Ref ref = 0; ref < end_ref(); ref += 2) {
      if (is_open(ref)) {
        enter(ref / 2);
      }
    }
  });
  uint32_t number = size_++;
  if (!free_.empty()) {
    number = free_.back();
    free_.pop_back();
  }
  SessionRecord& record = (*this)[number * 2];
  static_cast<SessionStatus&>(record) = head;
  record.has_streams = false;
  record.bucket = static_cast<uint8_t>(head.flows[FORWARD].bucket);
  record.cached_in = 0;
  record.repeats = {};
  for (const unsigned direction : {FORWARD, REPLY}) {
    const Flow& flow = head.flows[direction];
    record.flows[direction] = PackedFlow::of(flow);
    if (presence != nullptr) {
      presence->enter(flow);
    }
    if (record.flows[direction].is_wide()) {
      wide_[(number * 2) + direction] = {.src = flow.src, .dst = flow.dst};
    }
  }
  std::copy_n(block.data(), block.size(), record.block());
  openings_[number] = opening;
  buckets_[number] = record.bucket;
  enter(number);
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

void Sessions::enter(uint32_t number) {
  for (const Ref ref : {(number * 2) + FORWARD, (number * 2) + REPLY}) {
    index_.insert(hash_of(ref), ref);
  }
}

bool Sessions::shed() {
  const uint32_t oldest = sheddable_.first(0);
  if (oldest != IndexLists::NONE) {
    end(oldest * 2);
  }
  return oldest != IndexLists::NONE;
}

Sessions::Ref Sessions::expect_shedding() const {
  const uint32_t oldest = size_ >= limit_ ? sheddable_.first(0) : IndexLists::NONE;
  if (oldest == IndexLists::NONE) {
    return NONE;
  }
  if (const uint32_t next = sheddable_.after(oldest); next != IndexLists::NONE) {
    prefetch(&(*this)[next * 2]);
  }
  index_.prefetch_slot(hash_of((oldest * 2) + FORWARD));
  index_.prefetch_slot(hash_of((oldest * 2) + REPLY));
  return oldest * 2;
}

void Sessions::attach(Ref ref, std::shared_ptr<SessionStreams> streams) {
  streams_.resize(std::max<size_t>(streams_.size(), (ref / 2) + 1));
  streams_[ref / 2] = std::move(streams);
  (*this)[ref].has_streams = true;
}

void Sessions::end(Ref ref, Ending ending) {
  const uint32_t number = ref / 2;
  uncache(ref);
  on_end_(session(ref), (*this)[ref].block(), ending);
  if ((*this)[ref].has_streams) {
    streams_[number].reset();
  }
  for (const Ref each : {(number * 2) + FORWARD, (number * 2) + REPLY}) {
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
    for (uint32_t number = IndexLists::NONE; number != last;) {
      number = wheel_.first(slot);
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
