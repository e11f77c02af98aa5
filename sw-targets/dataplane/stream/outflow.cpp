#include "stream/outflow.hpp"

#include "base/token_bucket.hpp"

namespace p4chain::stream {
namespace {

// The first timeout only probes with one segment, so it can be short (as in RFC 8985).
constexpr uint64_t SHORTEST_TIMEOUT = SECOND / 50;
constexpr uint64_t LONGEST_TIMEOUT = 30 * SECOND;
constexpr uint8_t MAX_TIMEOUTS = 16;
constexpr uint8_t DUPLICATES_FOR_LOSS = 3;

}  // namespace

uint64_t Outflow::acknowledge(uint64_t offset, uint64_t now) {
  // A receiver that answers is alive, even if it has no room.
  timeouts_ = window == 0 ? std::min<uint8_t>(timeouts_, MAX_TIMEOUTS / 2) : timeouts_;
  if (offset <= acked) {
    return 0;
  }
  bytes.drop(std::min(offset, data_end()) - base());
  told = std::max(told, map.in_until(offset));
  map.forget_before(offset);
  sacked_.acknowledge(offset);
  if (timed_at_ != NEVER && offset >= timed_offset_) {
    note_round_trip(now - std::min(now, std::exchange(timed_at_, NEVER)));
  }
  timeouts_ = duplicates_ = 0;
  due = NEVER;
  return offset - std::exchange(acked, offset);
}

uint64_t Outflow::note_sack(Span block, uint32_t mss) {
  if (block.start <= acked || block.start >= block.end || block.end > sent) {
    return 0;
  }
  const uint64_t news = sacked_.add(block);
  // What only one segment has overtaken may still come, unless no more will follow to tell.
  const uint64_t margin = block.end == sent ? 0 : std::min<uint64_t>(block.end, 2 * mss);
  lost_before_ = std::max(lost_before_, block.end - margin);
  return news;
}

void Outflow::note_duplicate(uint32_t mss) {
  if (++duplicates_ == DUPLICATES_FOR_LOSS) {
    lost_before_ = std::max(lost_before_, acked + mss);
  }
}

void Outflow::note_sent(uint64_t until, uint64_t now) {
  sent = until;
  if (timed_at_ == NEVER) {
    timed_offset_ = until;
    timed_at_ = now;
  }
}

void Outflow::note_round_trip(uint64_t time) {
  round_trip_ = std::max<uint64_t>(round_trip_ == 0 ? time : ((7 * round_trip_) + time) / 8, 1);
}

void Outflow::note_all_lost() {
  lost_before_ = sent;
  repaired_ = acked;
}

bool Outflow::note_timeout() {
  // The receiver may have thrown away what it had (RFC 2018).
  if (timeouts_ > 1) {
    sacked_.clear();
  }
  note_all_lost();
  due = NEVER;
  return ++timeouts_ <= MAX_TIMEOUTS;
}

Span Outflow::first_hole(Span within) const {
  return sacked_.first_hole(
      {.start = std::max(within.start, acked), .end = std::min(within.end, sent)});
}

Span Outflow::next_repair() const {
  if (lost_before_ <= acked) [[likely]] {
    return {};
  }
  return first_hole({.start = repaired_, .end = std::min(lost_before_, owned_end())});
}

void Outflow::note_repaired(uint64_t until) {
  repaired_ = std::max(repaired_, until);
  timed_at_ = NEVER;  // Karn's rule
}

uint64_t Outflow::timeout() const {
  const uint64_t first = round_trip_ == 0 ? SECOND : std::max(SHORTEST_TIMEOUT, 2 * round_trip_);
  return std::min(std::min(first, LONGEST_TIMEOUT) << timeouts_, LONGEST_TIMEOUT);
}

void Outflow::archive(Archive& archive) {
  archive(bytes, map, acked, sent, has_fin, has_shifted, told, announced, window, largest_window,
          mtu, largest_segment, sacked_, lost_before_, repaired_, round_trip_, timed_offset_,
          timeouts_, duplicates_);
  archive.time(due);
  archive.time(idle_at);
  archive.time(timed_at_);
}

}  // namespace p4chain::stream
