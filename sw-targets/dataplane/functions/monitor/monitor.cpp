// The data plane ends the intervals and judges the conditions itself, so that a flood is met even
// while the controller is away, and a replay gives the same as a run.
#include <chrono>
#include <deque>

#include "functions/monitor/analysis.hpp"
#include "functions/monitor/block_list.hpp"
#include "functions/monitor/flow_cache.hpp"
#include "functions/monitor/flow_estimate.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Monitor final : public Function {
 public:
  Monitor(const proto::monitor::Settings& settings, const FunctionSetup& setup)
      : interval_(settings.interval()),
        is_mirror_(settings.is_mirror()),
        counts_flows_(settings.counts_flows()),
        seed_(setup.seed),
        counts_(setup.cores),
        blocks_(settings.most_blocks(), setup.seed) {
    for (const proto::monitor::Analysis& analysis : settings.analyses()) {
      analyses_.emplace_back(analysis, seed_);
    }
    if (settings.has_ipfix()) {
      flow_cache_.emplace(settings.ipfix(), seed_);
    }
  }

  Drop visit(Visit& visit) override {
    const Flow& flow = *visit.flow;
    keep_time(visit.now);
    if (blocks_.holds(monitor::host(flow.family, flow.src), visit.now) && flow.is_ip()) {
      return Drop::blocked;
    }
    Counts& counts = counts_[visit.context.core];
    add(counts[PACKETS], 1);
    add(counts[BYTES], visit.size);
    add(counts[SYNS], (visit.tcp_flags & (SYN | ACK)) == SYN ? 1 : 0);
    const bool is_blocked = flow.is_ip() && examine(visit);
    if (is_mirror_) {
      return Drop::mirrored;
    }
    return is_blocked ? Drop::blocked : Drop::none;
  }

  // Without these it blocks nobody, and its report has only its cases' counters.
  FlowAction flow_action(const Visit& /*visit*/) override {
    return {.must_see = is_mirror_ || counts_flows_ || flow_cache_ || !analyses_.empty()};
  }

  void update(std::string_view told) override {
    const auto update = parsed<proto::monitor::Update>(told);
    const uint64_t now =
        std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
    for (const proto::Blocks::Block& block : update.blocks().blocks()) {
      if (now < block.until()) {
        blocks_.add(host_from(block.source()), block.until(), "request");
      }
    }
    for (monitor::Analysis& analysis : analyses_) {
      if (const auto run = update.runs().find(analysis.name); run != update.runs().end()) {
        analysis.request(run->second, now);
      }
    }
  }

  std::optional<std::string> consult(std::string_view asked, uint64_t now) override {
    const auto question = parsed<Question>(asked);
    keep_time(now);
    Answer answer;
    for (monitor::Analysis& analysis : analyses_) {
      if (const Question::Run& run = question.run(); analysis.name == run.analysis()) {
        analysis.request(run.duration() == 0 ? 0 : now + run.duration(), now);
      }
    }
    if (const Question::Block& block = question.block(); question.has_block()) {
      const Flow source = host_from(block.source());
      answer.set_is_done(block.duration() == 0
                             ? blocks_.remove(source)
                             : blocks_.add(source, now + block.duration(), "request"));
    }
    if (question.lists_blocks()) {
      list_blocks(now, *answer.mutable_blocks());
    }
    if (question.records() != Question::NO_RECORDS && flow_cache_) {
      flow_cache_->take(now, question.records() == Question::ALL, answer);
    }
    if (question.has_top()) {
      report(question.top(), answer);
    }
    return answer.SerializeAsString();
  }

  uint64_t blocks_version(uint64_t now) override {
    keep_time(now);
    return blocks_.turn();
  }
  void list_blocks(uint64_t now, proto::Blocks& blocks) const override {
    blocks_.list(now, blocks);
  }

 private:
  using Question = proto::monitor::Question;
  using Answer = proto::monitor::Answer;

  enum Count : uint8_t { PACKETS, BYTES, SYNS };
  using Counts = std::array<std::atomic<uint64_t>, 3>;

  // After this many empty intervals, more of them change nothing.
  static constexpr uint64_t MOST_EMPTY_INTERVALS = 4;

  static Flow host_from(const proto::Address& address) {
    return monitor::host(Narrowed{address.family()}, address_from(address));
  }

  // Only its own core writes it.
  static void add(std::atomic<uint64_t>& count, uint64_t more) {
    count.store(count.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
  }

  // Gives whether it has blocked the source.
  bool examine(Visit& visit) {
    if (counts_flows_) {
      recent_flows_.add(*visit.flow, seed_);
    }
    if (flow_cache_) {
      flow_cache_->add(visit);
    }
    for (monitor::Analysis& analysis : analyses_) {
      if (!analysis.is_running() || !analysis.observe(visit)) {
        continue;
      }
      const bool blocks = analysis.block_time != 0 &&
                          blocks_.add(monitor::host(visit.flow->family, visit.flow->src),
                                      visit.now + analysis.block_time, analysis.name);
      if (thread_local std::string finding; findings_.take(visit.now)) {
        visit.alerts = true;
        visit.finding = &(finding = (blocks ? "!B" : "!A") + analysis.finding);
      }
      if (blocks) {
        return true;
      }
    }
    return false;
  }

  void keep_time(uint64_t now) {
    if (now < interval_end_.load(std::memory_order_relaxed)) [[likely]] {
      return;
    }
    const std::scoped_lock lock(mutex_);
    const uint64_t latest_end = now / interval_ * interval_;
    for (uint64_t end = interval_end_; end != 0 && end <= latest_end;) {
      end_interval(end);
      end = std::max(end + interval_,
                     latest_end - std::min(latest_end, MOST_EMPTY_INTERVALS * interval_));
    }
    interval_end_ = std::max(interval_end_.load(), latest_end + interval_);
  }

  void end_interval(uint64_t end) {
    const double per_second = SECOND / static_cast<double>(interval_);
    for (const auto& [count, name] : {std::pair{PACKETS, "packets_per_second"},
                                      {BYTES, "bytes_per_second"},
                                      {SYNS, "syns_per_second"}}) {
      uint64_t total = 0;
      for (const Counts& counts : counts_) {
        total += counts[count].load(std::memory_order_relaxed);
      }
      rates_[name] = static_cast<double>(total - std::exchange(totals_[count], total)) * per_second;
    }
    rates_["flows_per_second"] = recent_flows_.count() * per_second;
    all_flows_.add_all(recent_flows_);
    recent_flows_.clear();
    blocks_.expire(end);
    for (monitor::Analysis& analysis : analyses_) {
      analysis.end_interval(rates_, end);
    }
  }

  void report(size_t most, Answer& answer) {
    for (monitor::Analysis& analysis : analyses_) {
      analysis.report(most, *answer.add_analyses());
    }
    const std::scoped_lock lock(mutex_);
    all_flows_.add_all(recent_flows_);
    answer.set_flows(all_flows_.count());
    answer.mutable_rates()->insert(rates_.begin(), rates_.end());
  }

  uint64_t interval_;
  bool is_mirror_;
  bool counts_flows_;
  uint64_t seed_;
  std::atomic<uint64_t> interval_end_ = 0;
  std::vector<PerCore<Counts>> counts_;
  monitor::FlowEstimate recent_flows_;
  std::deque<monitor::Analysis> analyses_;
  monitor::BlockList blocks_;
  std::optional<monitor::FlowCache> flow_cache_;
  SharedTokenBucket findings_{{.tokens = 100, .period = SECOND, .burst = 100}};

  std::mutex mutex_;  // for ending an interval, and the rest
  std::array<uint64_t, 3> totals_{};
  monitor::Rates rates_;
  monitor::FlowEstimate all_flows_;
};

}  // namespace

std::unique_ptr<Function> make_monitor(const FunctionSetup& setup) {
  return std::make_unique<Monitor>(parsed<proto::monitor::Settings>(setup.settings), setup);
}

}  // namespace p4chain
