#include "switch/rss_steering.hpp"

#include <algorithm>

namespace p4chain {
namespace {

// What a core needs of a group's samples. All cores stand still for a change, so it takes more to
// get a group than to keep it.
struct Majority {
  uint64_t samples;
  uint64_t percent;
};
constexpr Majority TO_GET{.samples = 16, .percent = 80};
constexpr Majority TO_KEEP{.samples = 2, .percent = 60};

}  // namespace

void RssSteering::sample(const Packet& packet, const Steering& steering) {
  Headers headers;
  Flow& flow = headers.flow;
  if (parse_frame(packet.data, packet.size, headers) != Drop::none || flow.family != FAMILY_IPV4) {
    return;
  }
  flow.port = static_cast<uint8_t>(packet.port);
  if (key_.group_of(headers) != 0) {
    const bool is_reply = steering.bucket_of(flow) == steering.bucket_of_port(flow.dst_port);
    (is_reply ? replies_ : others_)[flow.dst_port / 2U % MAX_BUCKETS].fresh.fetch_add(
        1, std::memory_order_relaxed);
  }
}

void RssSteering::age() {
  for (BucketMap::ByBucket<Samples>* kind : {&replies_, &others_}) {
    for (Samples& samples : *kind) {
      samples.weight = (samples.weight / 2) + samples.fresh.exchange(0, std::memory_order_relaxed);
    }
  }
}

unsigned RssSteering::owner_of(unsigned group, const Steering& steering,
                               const BucketMap& bucket_map) const {
  std::array<uint64_t, ELSEWHERE + 1> votes{};
  uint64_t all = 0;
  for (unsigned named = group; named < MAX_BUCKETS; named += key_.groups()) {
    votes[bucket_map.keepers[named % steering.buckets()]] += replies_[named].weight;
    all += uint64_t{replies_[named].weight} + others_[named].weight;
  }
  const auto core = static_cast<unsigned>(std::ranges::max_element(votes) - votes.begin());
  const Majority needed = owners_[group] != ELSEWHERE ? TO_KEEP : TO_GET;
  return votes[core] >= needed.samples && 100 * votes[core] >= needed.percent * all ? core
                                                                                    : ELSEWHERE;
}

std::vector<uint16_t> RssSteering::table(const Plan& plan, const BucketMap& bucket_map,
                                         std::span<const unsigned> pollers) {
  for (unsigned group = 0; group < owners_.size(); ++group) {
    owners_[group] = owner_of(group, plan.steering, bucket_map);
  }
  // The first group has all packets without ports, and so is not even sampled. A service's is
  // likewise spread before its clients come.
  for (const Service& service : plan.fixed_endpoints) {
    owners_[key_.group_of_port(service.endpoint.port)] = ELSEWHERE;
  }
  std::array<std::vector<uint16_t>, ELSEWHERE + 1> queues;
  for (size_t queue = 0; queue < pollers.size(); ++queue) {
    queues[pollers[queue]].push_back(static_cast<uint16_t>(queue));
    queues[ELSEWHERE].push_back(static_cast<uint16_t>(queue));
  }
  std::vector<uint16_t> table(key_.entries());
  for (unsigned entry = 0; entry < table.size(); ++entry) {
    const std::vector<uint16_t>& own = queues[owners_[key_.group_of_entry(entry)]];
    const std::vector<uint16_t>& choices = own.empty() ? queues[ELSEWHERE] : own;
    table[entry] = choices[key_.rank_of(entry) % choices.size()];
  }
  return table;
}

}  // namespace p4chain
