#include "worker/flow_sampler.hpp"

#include <algorithm>

namespace p4chain {
namespace {

constexpr uint32_t SAMPLES_PER_SECOND = 16384;
constexpr size_t MOST_FLOWS = 16384;
constexpr uint32_t IDLE_SECONDS = 5;

}  // namespace

void FlowSampler::take_samples(std::span<const Packet> packets) {
  const uint64_t first = seen_ - packets.size();
  // At random gaps, so that flows that take turns are all seen.
  for (; next_ < seen_; next_ += 1 + (chance_() % ((2 * uint64_t{interval_}) - 1))) {
    take_sample(packets[next_ - first]);
    if (++taken_this_second_ % SAMPLES_PER_SECOND == 0) {
      interval_ *= 4;
    }
  }
}

void FlowSampler::take_sample(const Packet& packet) {
  Headers headers;
  if (packet.size < SHORTEST_TAGGED_FRAME || tagged_class(packet.data) >= FIRST_MESSAGE_CLASS ||
      parse_frame(packet.data + TAG_SIZE, packet.size - TAG_SIZE, headers) != Drop::none) {
    return;
  }
  Flow& flow = headers.flow;
  flow.port = packet.data[TAG_INGRESS_PORT_OFFSET];
  flow.bucket = tagged_bucket(packet.data);
  const std::vector<Port>& ports = state_.link.topology().ports;
  if ((flow.protocol != TCP && flow.protocol != UDP) || headers.is_fragment() ||
      flow.port >= ports.size() || flow.bucket >= MAX_BUCKETS ||
      (flow.vlans != 0 && ports[flow.port].vlan == 0)) {
    return;
  }
  flow.vlans = 0;
  if (flows_.size() < MOST_FLOWS || flows_.contains(flow)) {
    Samples& own = flows_[flow];
    own = {.count = own.count + 1,
           .second = state_.second,
           .packets = own.packets + static_cast<float>(interval_)};
  }
}

void FlowSampler::advance() {
  interval_ = static_cast<uint32_t>(
      1 + ((seen_ - std::exchange(seen_before_this_second_, seen_)) / SAMPLES_PER_SECOND));
  taken_this_second_ = 0;
  // When it is crowded, those with fewer than two packets' worth make way.
  const float least = flows_.size() > MOST_FLOWS / 2 ? 2 * static_cast<float>(interval_) : 0;
  for (auto next = flows_.begin(); next != flows_.end();) {
    Samples& own = next->second;
    const bool stays = own.second + IDLE_SECONDS > state_.second && own.packets >= least;
    own.packets /= 2;
    next = stays ? std::next(next) : flows_.erase(next);
  }
}

std::vector<FlowSampler::Heavy> FlowSampler::heaviest(uint32_t least_samples) {
  next_ = next_ == UINT64_MAX ? seen_ : next_;
  std::vector<Heavy> found;
  for (const auto& [flow, own] : flows_) {
    if (own.count >= least_samples) {
      found.push_back({.flow = flow, .rate = own.packets / 2});
    }
  }
  std::ranges::sort(found, std::greater{}, &Heavy::rate);
  return found;
}

}  // namespace p4chain
