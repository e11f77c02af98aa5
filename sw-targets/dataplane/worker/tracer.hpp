// Keeps a record of each packet that a user's filter takes.
#pragma once

#include "worker/plan_change.hpp"
#include "worker/trace.hpp"

namespace p4chain {

struct Watch {
  Rules filter;
  uint64_t until;  // nanoseconds
};

class Tracer {
 public:
  static constexpr size_t MAX_RECORDS = 2048;

  Tracer(const WorkerState& state, PlanChange& change) : state_(state), change_(change) {}

  void set_watch(std::shared_ptr<const Watch> watch) { watch_ = std::move(watch); }
  [[nodiscard]] bool is_on() const { return watch_ != nullptr; }
  void expire() {
    if (watch_ && watch_->until < state_.second * SECOND) {
      watch_.reset();
    }
  }

  // Whether the filter could take a packet of this direction.
  [[nodiscard]] bool may_watch(Sessions::Ref ref) const;
  // Or one that is like this flow wherever `mask` has bits.
  [[nodiscard]] bool may_watch(const Flow& flow, const Flow& mask) const;
  // While it is on. Gives the start of the packet's record, if that is wanted and has room.
  std::optional<TraceRecord> begin(const Transit& transit);
  void keep(TraceRecord record) {
    if (!record.is_handed_on) {
      records_.push_back(std::move(record));
    }
  }
  // Also gives how many did not fit.
  std::pair<std::vector<TraceRecord>, uint64_t> take_records() {
    return {std::exchange(records_, {}), std::exchange(missed_, 0)};
  }

 private:
  bool is_watched(const Transit& transit);

  const WorkerState& state_;
  PlanChange& change_;
  std::shared_ptr<const Watch> watch_;
  std::vector<TraceRecord> records_;
  uint64_t missed_ = 0;
};

}  // namespace p4chain
