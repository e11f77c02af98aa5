// Gathers packets into IPFIX records, one for each direction of a session. It is apart from the
// session table, since mirrored traffic and stateless chains have no sessions there.
#pragma once

#include <mutex>

#include "base/pages.hpp"
#include "p4chain/functions/monitor/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain::monitor {

class FlowCache {
 public:
  FlowCache(const proto::monitor::Settings::Ipfix& settings, uint64_t seed);

  void add(const Visit& visit);
  // The records that are due, or with `all` every one: in hex for each family, by the templates of
  // p4chain/ipfix.py, and then how many were lost since the last call.
  void take(uint64_t now, bool all, proto::monitor::Answer& answer);

 private:
  // RFC 7012's flowEndReason.
  enum class End : uint8_t { none, idle, active, finished, forced, no_room };

  struct Record {
    Flow flow;
    Tally tally;  // no packets in a free one
    uint64_t first;
    uint64_t last;
    uint8_t tcp_flags;
  };

  struct alignas(64) Shard {
    std::mutex mutex;
    uint32_t used = 0;
  };

  static constexpr size_t WAYS = 4;
  static constexpr size_t SHARDS = 1024;
  static constexpr size_t SHARD_RECORDS = 256;
  static constexpr size_t MOST_WAITING = size_t{1} << 19U;

  [[nodiscard]] End end_of(const Record& record, uint64_t now) const;
  void finish(Record& record, End end, Shard& shard);

  uint64_t active_time_;
  uint64_t idle_time_;
  uint64_t seed_;
  Pages<Record> records_{SHARDS * SHARD_RECORDS, false};
  std::vector<Shard> shards_{SHARDS};
  std::mutex waiting_mutex_;
  std::array<std::string, 2> waiting_;
  size_t waiting_count_ = 0;
  uint64_t lost_ = 0;
};

}  // namespace p4chain::monitor
