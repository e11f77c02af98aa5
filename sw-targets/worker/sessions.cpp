#include "worker/sessions.hpp"

#include <algorithm>
#include <utility>

namespace p4chain {

Sessions::Sessions(uint32_t limit, size_t block_size, const Timeouts& timeouts,
                   std::function<void(Session&)> on_end)
    : limit_(limit),
      stride_((sizeof(Session) + block_size + 31) / 32 * 32),
      timeouts_(timeouts),
      on_end_(std::move(on_end)),
      records_(limit * stride_),
      seldom_read_(limit),
      wheel_(WHEEL_SECONDS, limit),
      sheddable_(1, limit) {}

Sessions::Ref Sessions::add(const Session& head, const std::array<uint32_t, 2>& hashes,
                            const Opening& opening, std::span<const uint8_t> block) {
  if (size_ == limit_ && !shed()) {
    return NONE;
  }
  uint32_t number = size_++;
  if (!free_.empty()) {
    number = free_.back();
    free_.pop_back();
  }
  Session& session = (*this)[number * 2];
  session = head;
  session.has_streams = false;
  std::copy_n(block.data(), block.size(), session.block());
  seldom_read_[number] = {.hashes = hashes, .opening = opening};
  index_.insert(hashes[FORWARD], (number * 2) + FORWARD);
  index_.insert(hashes[REPLY], (number * 2) + REPLY);
  if (head.is_sheddable()) {
    sheddable_.append(0, number);
  }
  schedule(number);
  return number * 2;
}

bool Sessions::shed() {
  const uint32_t oldest = sheddable_.first(0);
  if (oldest != IndexLists::NONE) {
    end(oldest * 2);
  }
  return oldest != IndexLists::NONE;
}

void Sessions::attach(Ref ref, std::shared_ptr<SessionStreams> streams) {
  streams_.resize(std::max<size_t>(streams_.size(), (ref / 2) + 1));
  streams_[ref / 2] = std::move(streams);
  (*this)[ref].has_streams = true;
}

void Sessions::end(Ref ref) {
  const uint32_t number = ref / 2;
  on_end_((*this)[ref]);
  if ((*this)[ref].has_streams) {
    streams_[number].reset();
  }
  index_.erase(seldom_read_[number].hashes[FORWARD], (number * 2) + FORWARD);
  index_.erase(seldom_read_[number].hashes[REPLY], (number * 2) + REPLY);
  wheel_.remove(number);
  if ((*this)[ref].is_sheddable()) {
    sheddable_.remove(number);
  }
  for (Flow& flow : (*this)[ref].flows) {
    flow.port = NO_PORT;  // so that no guess fits it any more
  }
  free_.push_back(number);
  --size_;
}

void Sessions::change_state(Ref ref, uint8_t state) {
  Session& session = (*this)[ref];
  const bool was_sheddable = session.is_sheddable();
  session.state = state;
  if (was_sheddable && !session.is_sheddable()) {
    sheddable_.remove(ref / 2);
  } else if (!was_sheddable && session.is_sheddable()) {
    sheddable_.append(0, ref / 2);
  }
  wheel_.remove(ref / 2);
  schedule(ref / 2);
}

uint64_t Sessions::expiry_of(const Session& session) const {
  const Flow& flow = session.flows[FORWARD];
  uint32_t timeout = timeouts_.other;
  if (flow.protocol == TCP && session.is_closed()) {
    timeout = timeouts_.tcp_closed;
  } else if (flow.protocol == TCP) {
    timeout = session.is_sheddable() ? timeouts_.tcp_opening : timeouts_.tcp_established;
  } else if (flow.protocol == UDP) {
    timeout = timeouts_.udp;
  } else if (flow.is_icmp()) {
    timeout = timeouts_.icmp;
  }
  return uint64_t{session.last_seen} + timeout + 1;
}

void Sessions::schedule(uint32_t number) {
  wheel_.append(static_cast<uint32_t>(expiry_of((*this)[number * 2]) % WHEEL_SECONDS), number);
}

void Sessions::advance(uint32_t second) {
  const uint32_t turns = std::min(second - second_, WHEEL_SECONDS);
  second_ = second;
  for (uint32_t turn = 0; turn < turns && size_ != 0; ++turn) {
    const uint32_t slot = (second - turn) % WHEEL_SECONDS;
    const uint32_t last = wheel_.last(slot);
    for (uint32_t number = IndexLists::NONE; number != last;) {
      number = wheel_.first(slot);
      if (expiry_of((*this)[number * 2]) <= second) {
        end(number * 2);
      } else {
        wheel_.remove(number);
        schedule(number);
      }
    }
  }
}

}  // namespace p4chain
