// One direction's bytes that have come early. For each place, the first byte to come stays.
#pragma once

#include <map>

#include "stream/archive.hpp"

namespace p4chain::stream {

struct Span {
  uint64_t start;
  uint64_t end;
};

class Reassembly {
 public:
  explicit Reassembly(Account& account) : account_(account), charge_(account) {}

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] bool is_ready() const { return !empty() && runs_.begin()->first == next; }
  [[nodiscard]] size_t ready_bytes() const { return is_ready() ? runs_.begin()->second.size() : 0; }
  [[nodiscard]] uint64_t highest() const { return empty() ? next : span_of(*runs_.rbegin()).end; }

  // Bytes before `next` are ignored.
  void add(uint64_t at, std::string_view bytes);
  // Moves up to `most` bytes that are in order.
  void take(Rope& into, size_t most);
  // Gives up on the missing bytes before `until`, as far as the first run.
  void skip_towards(uint64_t until);
  // Overwrites those from `next` on. Gives whether it has them all.
  bool overlay(uint64_t at, size_t count, char* bytes) const;

  // The run with the latest arrival first, and then from the lowest on, until `visit` gives false.
  template <typename Visitor>
  void each_run(Visitor visit) const {
    auto latest = runs_.upper_bound(latest_);
    latest = latest == runs_.begin() ? runs_.end() : std::prev(latest);
    bool goes_on = latest == runs_.end() || visit(span_of(*latest));
    for (auto run = runs_.begin(); goes_on && run != runs_.end(); ++run) {
      goes_on = run == latest || visit(span_of(*run));
    }
  }

  void archive(Archive& archive);

  uint64_t next = 0;

 private:
  using Runs = std::map<uint64_t, Rope>;

  static Span span_of(const Runs::value_type& run) {
    return {.start = run.first, .end = run.first + run.second.size()};
  }

  Account& account_;
  Runs runs_;  // no two touch
  Charge charge_;
  uint64_t latest_ = 0;
};

}  // namespace p4chain::stream
