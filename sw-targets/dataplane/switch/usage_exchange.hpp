// Makes limits hold over all servers: each reports to the others what its groups have spent.
#pragma once

#include <map>

#include "io/output.hpp"
#include "worker/group_buckets.hpp"
#include "worker/plan.hpp"

namespace p4chain {

class UsageExchange {
 public:
  static constexpr uint64_t INTERVAL = 2'000'000;  // nanoseconds

  // While all cores are paused. The plan must last until the next is adopted.
  void adopt(const Plan& plan, const Topology& topology);
  // Whether there are both such limits and other servers.
  [[nodiscard]] bool is_active() const { return !limits_.empty(); }
  // Always from the same core, which keeps the reports in order.
  void send_if_due(Output& output, uint64_t now);
  // From any core.
  void receive(const PeerHead& from, std::span<const uint8_t> report, uint64_t now);

 private:
  // A report is this, and then any number of Usage.
  struct Head {
    uint64_t senders_time;
    // The same moment on the receiver's clock, or 0 if that is unknown. It errs on the early side,
    // or else two servers would raise each other's debts by the delay with every report.
    uint64_t receivers_time;
    uint64_t has_missed;  // the sender asks for all levels again
  };

  struct Peer {
    std::optional<uint64_t> clock_ahead;  // of ours, modulo 2^64, less its last report's delay
    uint32_t last_number = 0;
    uint64_t heard_at = 0;    // in our heartbeats, which stand still when we do
    bool has_missed = false;  // we have, some of its reports
  };

  void queue_repeats(uint64_t now);
  std::vector<Usage> collect(uint64_t now);
  void send(Output& output, std::span<const Usage> usages, uint64_t now, bool is_heartbeat);

  std::map<uint64_t, GroupBuckets*> limits_;
  UsageQueues queues_;
  size_t usages_per_report_ = 0;
  size_t reports_per_interval_ = 0;

  std::mutex mutex_;  // for what `peers_` holds of each
  std::map<uint16_t, Peer> peers_;
  std::atomic<bool> is_asked_to_repeat_ = false;

  uint64_t next_interval_ = 0;
  uint64_t next_heartbeat_ = 0;
  uint64_t heartbeats_ = 0;  // under the lock
  uint32_t number_ = 0;
  // Shards to report again. A request during one pass starts another after it.
  std::vector<std::pair<GroupBuckets*, uint32_t>> repeats_;
};

}  // namespace p4chain
