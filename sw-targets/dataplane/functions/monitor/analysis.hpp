// One of a monitor's costlier analyses: when it runs, and what it has counted.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "functions/monitor/ranking.hpp"
#include "p4chain/functions/monitor/settings.pb.h"
#include "packet/messages.hpp"
#include "session/rules.hpp"

namespace p4chain::monitor {

// Of the latest whole interval, by the names that conditions use.
using Rates = std::map<std::string, double>;

class Analysis {
 public:
  Analysis(const proto::monitor::Analysis& settings, uint64_t seed);

  [[nodiscard]] bool is_running() const { return is_running_.load(std::memory_order_relaxed); }
  // Gives whether the packet has taken its source over the threshold.
  bool observe(const Visit& visit);
  void end_interval(const Rates& rates, uint64_t now);
  // Until then, or with 0 no longer.
  void request(uint64_t until, uint64_t now);
  void report(size_t most, proto::monitor::Answer::AnalysisState& state);

  const std::string name;
  const std::string finding;
  const uint64_t block_time;

 private:
  enum class Kind : uint8_t { accounting, half_open, dns, heavy_hitters };
  enum List : uint8_t { SOURCES, DESTINATIONS, ANSWERED };

  // Counts are kept for two periods, so that there is always a whole one to show.
  struct Period {
    std::vector<Ranking> lists;
    HashMap<Flow, bool, FlowHash> handshakes;  // whether each is still half open
    Tally total{};
  };

  [[nodiscard]] Period fresh_period() const;
  void begin_period(uint64_t now);
  void start_or_stop(uint64_t now);
  uint64_t count(const Flow& flow, uint64_t size);
  bool observe_handshake(const Visit& visit);
  void close_handshake(const Flow& connection);

  Kind kind_;
  Rules match_;
  bool runs_always_;
  std::string metric_;  // empty if there is no condition
  double level_;
  bool wants_more_;     // than the level, and not less
  uint64_t threshold_;  // 0 for none
  bool by_bytes_;
  uint64_t seed_;

  std::mutex mutex_;
  std::atomic<bool> is_running_;
  unsigned intervals_left_ = 0;
  uint64_t requested_until_ = 0;
  uint64_t started_ = 0;
  uint64_t period_start_ = 0;
  Period current_ = fresh_period();
  Period previous_ = fresh_period();
};

}  // namespace p4chain::monitor
