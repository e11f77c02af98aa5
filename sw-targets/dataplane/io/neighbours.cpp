#include "io/neighbours.hpp"

#include <utility>

#include "base/token_bucket.hpp"

namespace p4chain {
namespace {

constexpr uint64_t CONFIRM_AFTER = 15 * SECOND;
constexpr uint64_t FORGET_AFTER = 300 * SECOND;
constexpr unsigned MAX_UNANSWERED = 3;

}  // namespace

Neighbours::Lookup Neighbours::find(const Neighbour& neighbour, uint64_t now) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() >= MAX_ENTRIES && !entries_.contains(neighbour)) {
    return {};
  }
  Entry& entry = entries_[neighbour];
  const bool should_ask =
      entry.unanswered == 0 && (!entry.mac || now > entry.heard_at + CONFIRM_AFTER);
  if (should_ask) {
    entry.unanswered = 1;
    entry.asked_at = now;
  }
  return {.mac = entry.mac, .should_ask = should_ask};
}

bool Neighbours::hold(const Neighbour& neighbour, Bytes frame, Notice notice,
                      std::optional<uint64_t>& mac) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(neighbour);
  if (found == entries_.end()) {
    return false;
  }
  Entry& entry = found->second;
  mac = entry.mac;
  if (mac || entry.waiting.size() >= MAX_WAITING_EACH || waiting_bytes_ >= MAX_WAITING_BYTES) {
    return false;
  }
  waiting_bytes_ += frame.size() + notice.frame.size();
  if (!notice.frame.empty()) {
    entry.notices.push_back(std::move(notice));
  }
  entry.waiting.push_back(std::move(frame));
  return true;
}

std::vector<Bytes> Neighbours::learn(const Neighbour& neighbour, uint64_t mac, bool asked_for_us,
                                     uint64_t now) {
  const std::scoped_lock lock(mutex_);
  // Strangers get half the table, so that a flood of them leaves room for the hops that we need.
  if (!entries_.contains(neighbour) && (!asked_for_us || entries_.size() >= MAX_ENTRIES / 2)) {
    return {};
  }
  Entry& entry = entries_[neighbour];
  changes_ += entry.mac && entry.mac != mac ? 1 : 0;
  entry.mac = mac;
  entry.heard_at = now;
  entry.unanswered = 0;
  return take_waiting(entry);
}

std::vector<Neighbours::Known> Neighbours::known() {
  const std::scoped_lock lock(mutex_);
  std::vector<Known> all;
  for (const auto& [neighbour, entry] : entries_) {
    if (entry.mac) {
      all.push_back({.neighbour = neighbour, .mac = *entry.mac});
    }
  }
  return all;
}

void Neighbours::take_in(const std::vector<Known>& others, uint64_t now) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [neighbour, mac] : others) {
    if (entries_.size() < MAX_ENTRIES) {
      entries_.try_emplace(neighbour, Entry{.mac = mac, .heard_at = now});
    }
  }
}

Neighbours::Chores Neighbours::tick(uint64_t now) {
  const std::scoped_lock lock(mutex_);
  Chores chores;
  for (auto next = entries_.begin(); next != entries_.end();) {
    auto& [neighbour, entry] = *next;
    const bool is_overdue = entry.unanswered != 0 && now > entry.asked_at + (SECOND / 2);
    if (is_overdue && entry.unanswered < MAX_UNANSWERED) {
      ++entry.unanswered;
      entry.asked_at = now;
      chores.ask_again.push_back(neighbour);
    } else if (is_overdue || (entry.unanswered == 0 && now > entry.heard_at + FORGET_AFTER)) {
      chores.notices.insert(chores.notices.end(), entry.notices.begin(), entry.notices.end());
      chores.frames_given_up[neighbour.port] += take_waiting(entry).size();
      changes_ += entry.mac && is_overdue ? 1 : 0;
      next = entries_.erase(next);
      continue;
    }
    ++next;
  }
  return chores;
}

void Neighbours::forget(uint8_t port) {
  const std::scoped_lock lock(mutex_);
  for (auto& [neighbour, entry] : entries_) {
    if (neighbour.port == port) {
      entry.mac.reset();
      entry.unanswered = entry.waiting.empty() ? 0 : 1;
    }
  }
}

std::vector<Bytes> Neighbours::take_waiting(Entry& entry) {
  for (const Bytes& frame : entry.waiting) {
    waiting_bytes_ -= frame.size();
  }
  for (const Notice& notice : std::exchange(entry.notices, {})) {
    waiting_bytes_ -= notice.frame.size();
  }
  return std::exchange(entry.waiting, {});
}

}  // namespace p4chain
