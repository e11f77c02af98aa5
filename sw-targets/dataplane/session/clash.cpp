#include "session/clash.hpp"

#include <tuple>

namespace p4chain {
namespace {

// As in model/clash.py.
constexpr uint32_t VICTIM_CANDIDATES = 32;
constexpr uint32_t MOST_PORTS_TRIED = 16 * MAX_BUCKETS;
constexpr uint32_t FIRST_OTHER_PORT = 1024;
constexpr uint32_t OTHER_PORTS = UINT16_MAX + 1 - FIRST_OTHER_PORT;

}  // namespace

bool Clash::ends_closed_session() {
  const Sessions::Ref other = sessions_.find(reply_);
  const bool is_closed = other != Sessions::NONE && sessions_[other].is_closed();
  if (is_closed) {
    sessions_.end(other);
  }
  return is_closed;
}

uint16_t Clash::find_port(const Mappings& mappings, const Pool& pool, uint64_t seed) {
  const Flow leaving = reply_.reversed();
  std::ignore = mappings.find_port(
      leaving, pool, leaving.src, session_hash(forward_.ends(), seed), [&](uint16_t port) {
        return mappings.may_serve(leaving, {.address = leaving.src, .port = port}) && look_at(port);
      });
  return take_best();
}

uint16_t Clash::find_port(const Steering& steering) {
  // Where neither is translated, the two are one flow that has come by two ways.
  const Sessions::Ref other = sessions_.find(reply_);
  if ((forward_.protocol != TCP && forward_.protocol != UDP) || other == Sessions::NONE ||
      (forward_.ends() == reply_.ends().reversed() && sessions_.leaving(other) == reply_.ends())) {
    return 0;
  }
  const uint32_t start = session_hash(forward_.ends(), steering.seed()) % OTHER_PORTS;
  for (uint32_t tried = 0; tried < MOST_PORTS_TRIED; ++tried) {
    const auto port = static_cast<uint16_t>(FIRST_OTHER_PORT + ((start + tried) % OTHER_PORTS));
    if (steering.bucket_of(reply_to(port)) == reply_.bucket && look_at(port)) {
      break;
    }
  }
  return take_best();
}

Flow Clash::reply_to(uint16_t port) const {
  Flow reply = reply_;
  reply.dst_port = port;
  return reply;
}

bool Clash::look_at(uint16_t port) {
  const Flow reply = reply_to(port);
  if (reply == forward_ || (earlier_ != nullptr && earlier_->find(reply) != Sessions::NONE)) {
    return false;
  }
  const auto rank = [this](Sessions::Ref ref) {
    return std::tuple(!sessions_[ref].is_closed(), sessions_[ref].last_seen);
  };
  const Sessions::Ref other = sessions_.find(reply);
  if (other == Sessions::NONE || (reply.protocol == TCP && sessions_[other].is_sheddable() &&
                                  (victim_ == Sessions::NONE || rank(other) < rank(victim_)))) {
    best_port_ = port;
    victim_ = other;
  }
  return other == Sessions::NONE || (++looked_at_ >= VICTIM_CANDIDATES && best_port_ != 0);
}

uint16_t Clash::take_best() {
  if (victim_ != Sessions::NONE) {
    sessions_.end(victim_);
  }
  return best_port_;
}

}  // namespace p4chain
