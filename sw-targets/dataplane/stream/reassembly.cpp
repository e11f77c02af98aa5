#include "stream/reassembly.hpp"

#include <algorithm>

namespace p4chain::stream {
namespace {

constexpr size_t RUN_OVERHEAD = 128;
// Bytes that would start one more are ignored, and their sender tries again.
constexpr size_t MAX_RUNS = 1024;

}  // namespace

void Reassembly::add(uint64_t at, std::string_view bytes) {
  const uint64_t end = at + bytes.size();
  const uint64_t start = std::max(at, next);
  if (start >= end) {
    return;
  }
  auto run = runs_.upper_bound(start);
  if (run != runs_.begin() && span_of(*std::prev(run)).end >= start) {
    --run;
  } else if (runs_.size() < MAX_RUNS || start == next) {
    run = runs_.try_emplace(run, start);
  } else {
    return;
  }
  latest_ = start;
  for (uint64_t reached = span_of(*run).end;; reached = span_of(*run).end) {
    const auto later = std::next(run);
    const uint64_t stop = later == runs_.end() ? end : std::min(end, later->first);
    if (reached < stop) {
      run->second.append(account_, bytes.substr(reached - at, stop - reached));
    }
    if (later == runs_.end() || later->first > span_of(*run).end) {
      break;
    }
    run->second.take(later->second);
    runs_.erase(later);
  }
  charge_.set(runs_.size() * RUN_OVERHEAD);
}

void Reassembly::take(Rope& into, size_t most) {
  if (!is_ready()) {
    return;
  }
  auto node = runs_.extract(runs_.begin());
  const size_t count = std::min(most, node.mapped().size());
  into.take(node.mapped(), count);
  node.key() = next += count;
  if (!node.mapped().empty()) {
    runs_.insert(std::move(node));
  }
  charge_.set(runs_.size() * RUN_OVERHEAD);
}

void Reassembly::archive(Archive& archive) {
  archive.account = &account_;
  archive(next, runs_, latest_);
  charge_.set(runs_.size() * RUN_OVERHEAD);
}

void Reassembly::skip_towards(uint64_t until) {
  next = std::max(next, empty() ? until : std::min(until, runs_.begin()->first));
}

bool Reassembly::overlay(uint64_t at, size_t count, char* bytes) const {
  const uint64_t start = std::max(at, next);
  if (start >= at + count) {
    return true;
  }
  auto run = runs_.upper_bound(start);
  if (run == runs_.begin() || span_of(*std::prev(run)).end < at + count) {
    return false;
  }
  --run;
  run->second.copy(start - run->first, at + count - start, bytes + (start - at));
  return true;
}

}  // namespace p4chain::stream
