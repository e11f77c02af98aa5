#include "worker/switch_routing_epoch.hpp"

#include "p4chain/proto/switch_cache.pb.h"
#include "worker/switch_gate.hpp"

namespace p4chain {
namespace {

// So long a core keeps a next hop. The controller is quicker, and then all other flows stay put.
constexpr uint64_t LONGEST_STALE = SECOND;
constexpr uint64_t CONFIRMING_INTERVAL = 2 * SECOND;

}  // namespace

void RoutingEpoch::take_query(const proto::NextHopQuery& query, uint64_t digest, size_t switches,
                              uint64_t now) {
  switches_ = switches;
  digest_ = digest;
  next_confirmation_ = now + CONFIRMING_INTERVAL;
  if (query.is_written()) {
    stopped_ = stopped_ < query.epoch() ? 0 : stopped_;
    if (std::exchange(written_changes_, answered_changes_) != answered_changes_) {
      stale_since_.reset();
    }
  }
  answered_changes_ = link_.neighbour_changes();
  epoch_ = std::max(epoch_, query.epoch());
  stop(query.stopped());
}

void RoutingEpoch::describe(proto::NextHops& hops) const {
  hops.set_epoch(epoch_);
  hops.set_stopped(stopped_);
}

void RoutingEpoch::follow_links(uint64_t digest) {
  if (digest != digest_) {
    stop(epoch_);
  }
}

void RoutingEpoch::stop(uint32_t epoch) {
  is_due_ |= epoch > stopped_;
  stopped_ = std::max(stopped_, epoch);
}

void RoutingEpoch::tick(uint64_t now) {
  if (!is_in_use()) {
    return;
  }
  if (link_.neighbour_changes() != written_changes_) {
    stale_since_ = stale_since_.value_or(now);
    if (now >= *stale_since_ + LONGEST_STALE) {
      stop(epoch_);
    }
  }
  // No controller says by which ports the switches send, so it may be any.
  if (now >= next_confirmation_) {
    next_confirmation_ = now + CONFIRMING_INTERVAL;
    link_.confirm_neighbours(now);
  }
  // The answer goes to a bucket's owner, so it cannot tell here that an order has arrived.
  if (stopped_ != 0 && now >= next_order_) {
    next_order_ = now + SwitchGate::REPEAT_TIME;
    is_due_ = true;
  }
}

void RoutingEpoch::send_orders() {
  is_due_ = false;
  const SwitchGate order{.order = FLOW_ORDER_STOP, .ticket = stopped_};
  for (uint64_t position = 1; position <= switches_; ++position) {
    output_.order_switch(0, order.written(), position);
  }
}

}  // namespace p4chain
