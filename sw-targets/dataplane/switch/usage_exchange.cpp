#include "switch/usage_exchange.hpp"

#include <algorithm>
#include <utility>

namespace p4chain {
namespace {

// A report goes this often even if empty. It tells the time, and shows whether the last one was
// lost.
constexpr uint64_t USAGE_HEARTBEAT = SECOND / 10;
// A server that is silent for so many gets only those, since a commons floods what is for nobody.
constexpr uint64_t HEARTBEATS_UNTIL_ABSENT = 10;
constexpr size_t USAGE_FRAMES_PER_INTERVAL = 8;  // to all servers together, but one to each
constexpr size_t LONGEST_USAGE_REPORT = 1400;
constexpr size_t MOST_INTERVALS_QUEUED = 250;

}  // namespace

void UsageExchange::adopt(const Plan& plan, const Topology& topology) {
  std::map<uint16_t, Peer> peers;
  if (topology.uplink) {
    for (const Uplink::Server& server : topology.uplink->servers) {
      peers[server.switch_port] = peers_[server.switch_port];
    }
    peers.erase(topology.own_server());
  }
  peers_ = std::move(peers);
  limits_.clear();
  if (!std::exchange(repeats_, {}).empty()) {
    is_asked_to_repeat_ = true;
  }
  for (const PlannedFunction& planned : plan.functions) {
    auto* limiter = dynamic_cast<Limiter*>(planned.function.get());
    if (GroupBuckets* buckets = limiter != nullptr ? limiter->group_buckets() : nullptr) {
      buckets->report_to(peers_.empty() ? nullptr : &queues_, planned.memory_key);
      if (!peers_.empty()) {
        limits_[planned.memory_key] = buckets;
      }
    }
  }
  if (!is_active()) {
    return;
  }
  const size_t mtu = std::ranges::max_element(topology.ports, {}, &Port::mtu)->mtu;
  const size_t size = std::clamp(mtu, sizeof(Head) + sizeof(Usage), LONGEST_USAGE_REPORT);
  usages_per_report_ = (size - sizeof(Head)) / sizeof(Usage);
  reports_per_interval_ = std::max<size_t>(1, USAGE_FRAMES_PER_INTERVAL / peers_.size());
  for (UsageQueue& queue : queues_) {
    queue.set_capacity(usages_per_report_ * reports_per_interval_ * MOST_INTERVALS_QUEUED);
  }
}

void UsageExchange::send_if_due(Output& output, uint64_t now) {
  if (now < next_interval_) {
    return;
  }
  next_interval_ = now + INTERVAL;
  queue_repeats(now);
  const std::vector<Usage> usages = collect(now);
  for (std::span left(usages); !left.empty() || now >= next_heartbeat_;) {
    const size_t count = std::min(left.size(), usages_per_report_);
    const bool is_heartbeat = now >= next_heartbeat_;
    next_heartbeat_ = is_heartbeat ? now + USAGE_HEARTBEAT : next_heartbeat_;
    send(output, left.first(count), now, is_heartbeat);
    left = left.subspan(count);
  }
}

// A little at a time, and only while reports have room to spare.
void UsageExchange::queue_repeats(uint64_t now) {
  if (repeats_.empty() && is_asked_to_repeat_.exchange(false)) {
    for (const auto& [limit, buckets] : limits_) {
      for (uint32_t shard = 0; shard < GroupBuckets::SHARDS; ++shard) {
        repeats_.emplace_back(buckets, shard);
      }
    }
  }
  for (size_t work = 0; !repeats_.empty() && work < GroupBuckets::MAX_GROUPS_PER_SHARD &&
                        queues_[LIGHT].size() < usages_per_report_ * reports_per_interval_;
       repeats_.pop_back()) {
    const auto [buckets, shard] = repeats_.back();
    work += 1 + buckets->report_again(shard, now);
  }
}

std::vector<Usage> UsageExchange::collect(uint64_t now) {
  std::vector<Usage> usages;
  size_t room = usages_per_report_ * reports_per_interval_;
  for (const Priority priority : {HEAVY, LIGHT}) {
    // Not those that the cores queue again meanwhile.
    for (size_t left = std::min(room, queues_[priority].size()); left != 0; --left, --room) {
      Usage usage = queues_[priority].pop();
      const auto limit = limits_.find(usage.limit);
      if (limit != limits_.end() && limit->second->complete(usage, priority, now)) {
        usages.push_back(usage);
      }
    }
  }
  return usages;
}

void UsageExchange::send(Output& output, std::span<const Usage> usages, uint64_t now,
                         bool is_heartbeat) {
  std::array<uint8_t, LONGEST_USAGE_REPORT> report;
  size_t size = sizeof(Head);
  for (const Usage& usage : usages) {
    store_state(&report[size], usage);
    size += sizeof usage;
  }
  const PeerHead head{.purpose = Purpose::usage, .number = ++number_};
  const std::scoped_lock lock(mutex_);
  heartbeats_ += is_heartbeat ? 1 : 0;
  for (auto& [server, peer] : peers_) {
    if (!is_heartbeat && heartbeats_ > peer.heard_at + HEARTBEATS_UNTIL_ABSENT) {
      continue;
    }
    store_state(report.data(),
                Head{.senders_time = now,
                     .receivers_time = peer.clock_ahead ? now + *peer.clock_ahead : 0,
                     .has_missed = std::exchange(peer.has_missed, false) ? 1U : 0U});
    std::ignore = output.send_to_server(server, head, {report.data(), size}, Packet{});
  }
}

void UsageExchange::receive(const PeerHead& from, std::span<const uint8_t> report, uint64_t now) {
  const auto sender = peers_.find(from.sender);
  if (sender == peers_.end() || report.size() < sizeof(Head)) {
    return;
  }
  const auto head = load_state<Head>(report.data());
  // Reports that have waited in a queue must not all count as of now.
  const uint64_t then = head.receivers_time != 0 ? std::min(head.receivers_time, now) : now;
  bool is_early = false;  // the sender has made a change that is yet to come here
  for (report = report.subspan(sizeof head); report.size() >= sizeof(Usage);
       report = report.subspan(sizeof(Usage))) {
    const auto usage = load_state<Usage>(report.data());
    if (const auto limit = limits_.find(usage.limit); limit != limits_.end()) {
      limit->second->charge(usage, then);
    } else {
      is_early = true;
    }
  }
  const std::scoped_lock lock(mutex_);
  Peer& peer = sender->second;
  const bool has_gap = from.number != peer.last_number + 1;
  // A lost report may have asked too.
  if (head.has_missed != 0 || has_gap) {
    is_asked_to_repeat_ = true;
  }
  peer.has_missed |= is_early || has_gap;
  peer.last_number = from.number;
  peer.heard_at = heartbeats_;
  peer.clock_ahead = head.senders_time - now;
}

}  // namespace p4chain
