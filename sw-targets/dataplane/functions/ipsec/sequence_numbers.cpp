#include "functions/ipsec/sequence_numbers.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace p4chain {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// A power failure skips the reserve. That costs a sender only numbers, but a receiver packets,
// unless its peer is one that can be asked to skip them too.
constexpr uint64_t LEAST_OUTBOUND_RESERVE = 1U << 20U;
constexpr uint64_t LEAST_INBOUND_RESERVE = 64;
constexpr uint64_t MOST_RESERVE = 1U << 24U;
// For how long a burst that outruns the bound waits for the disk, before its packets are dropped.
constexpr milliseconds DISK_PATIENCE(50);
constexpr uint64_t NANOSECONDS_BETWEEN_REQUESTS = 100'000'000;

struct SequenceRegistry {
  std::mutex mutex;
  std::map<std::pair<uint64_t, bool>, std::weak_ptr<SequenceNumbers>> by_key;
};

SequenceRegistry& sequence_registry() {
  static SequenceRegistry registry;
  return registry;
}

void raise_to(std::atomic<uint64_t>& count, uint64_t least) {
  uint64_t seen = count;
  while (seen < least && !count.compare_exchange_weak(seen, least)) {
  }
}

}  // namespace

std::shared_ptr<SequenceNumbers> SequenceNumbers::of(uint64_t identity, bool is_outbound,
                                                     bool starts_afresh) {
  SequenceRegistry& registry = sequence_registry();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.by_key, [](const auto& item) { return item.second.expired(); });
  std::weak_ptr<SequenceNumbers>& place = registry.by_key[{identity, is_outbound}];
  std::shared_ptr<SequenceNumbers> found = place.lock();
  if (!found || starts_afresh) {
    place = found = std::make_shared<SequenceNumbers>(identity, is_outbound);
  }
  return found;
}

void SequenceNumbers::finish_all() {
  SequenceRegistry& registry = sequence_registry();
  const std::scoped_lock lock(registry.mutex);
  for (const auto& [key, each] : registry.by_key) {
    if (const std::shared_ptr<SequenceNumbers> numbers = each.lock()) {
      numbers->finish();
    }
  }
}

SequenceNumbers::SequenceNumbers(uint64_t identity, bool is_outbound)
    : identity_(identity),
      is_outbound_(is_outbound),
      least_reserve_(is_outbound ? LEAST_OUTBOUND_RESERVE : LEAST_INBOUND_RESERVE),
      reserve_(least_reserve_) {}

// On the cores

uint64_t SequenceNumbers::next(bool is_live) {
  SequenceCounts& own = counts();
  if (&own == &unkept_) {
    return is_live || is_kept_ ? 0 : ++own.used;
  }
  raise_to(own.used, own.lent);
  const uint64_t number = ++own.used;
  return is_covered(number) ? number : 0;
}

bool SequenceNumbers::claim(uint64_t number, bool is_live) {
  SequenceCounts& own = counts();
  if (&own == &unkept_) {
    return !is_live && !is_kept_;
  }
  raise_to(own.used, number);
  return is_covered(number);
}

void SequenceNumbers::advance_to(uint64_t number) { std::ignore = claim(number, true); }

bool SequenceNumbers::is_covered(uint64_t number) {
  if (number <= renew_at_) [[likely]] {
    return true;
  }
  std::unique_lock lock(mutex_);
  if (!urged_) {
    urged_ = Clock::now();
    changed_.notify_all();
  }
  return changed_.wait_until(lock, *urged_ + DISK_PATIENCE, [&] { return number <= bound_; });
}

std::optional<uint64_t> SequenceNumbers::number_to_pass(uint64_t now) {
  const std::scoped_lock lock(mutex_);
  if (!file_ || now - refused_at_ < NANOSECONDS_BETWEEN_REQUESTS) {
    return std::nullopt;
  }
  refused_at_ = now;
  const uint64_t used = counts().used;
  return std::exchange(used_at_refusal_, used) == used ? std::optional(used) : std::nullopt;
}

elements::Lease SequenceNumbers::lend() {
  const std::scoped_lock lock(mutex_);
  SequenceCounts& own = counts();
  const uint64_t used = own.used;
  uint64_t from = own.lent;
  // The cores have had the numbers since the last lease. Packets that are on their way to them
  // must stay theirs.
  if (used > from && used < bound_) {
    from = is_outbound_ ? used : used + ((bound_ - used) / 2);
    raise_to(floor_, own.lent);
    lent_from_ = from;
  }
  if (used <= from) {
    raise_to(own.lent, bound_);
  }
  return {.identity = identity_, .from = from, .to = own.lent, .used = used, .core_mac = 0};
}

void SequenceNumbers::end_lease() {
  raise_to(floor_, counts().lent);
  advance_to(counts().lent);
}

// Elsewhere

void SequenceNumbers::keep_in(const std::filesystem::path& path, Marks known) {
  std::unique_lock lock(mutex_);
  known_ = known;
  if (is_kept_.exchange(true)) {
    catch_up();
    return;
  }
  path_ = path;
  keeper_ = std::jthread([this](const std::stop_token& stop) { keep(stop); });
  changed_.wait_for(lock, seconds(2), [&] { return bound_ != 0 || !fault_.empty(); });
}

std::optional<SequenceNumbers::Marks> SequenceNumbers::marks() const {
  const std::scoped_lock lock(mutex_);
  const Marks own{.used = counts().used, .bound = bound_};
  return file_ && own.used > start_ ? std::optional(own) : std::nullopt;
}

std::string SequenceNumbers::fault() const {
  const std::scoped_lock lock(mutex_);
  return fault_;
}

void SequenceNumbers::catch_up() {
  if (file_ && known_.used > counts().used) {
    used_at_refusal_ = start_ = std::max(known_.used, known_.bound);
    raise_to(floor_, start_);
    raise_to(counts().used, start_);
  }
}

void SequenceNumbers::keep(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    try {
      if (!file_) {
        open(lock);
      }
      renew(lock);
      fault_.clear();
    } catch (const std::runtime_error& error) {
      if (!lock.owns_lock()) {
        lock.lock();
      }
      fault_ = error.what();
    }
    changed_.notify_all();
    changed_.wait_for(lock, stop, seconds(1), [&] { return urged_ && fault_.empty(); });
  }
}

void SequenceNumbers::open(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  auto file = std::make_unique<SequenceFile>(path_);
  lock.lock();
  file_ = std::move(file);
  SequenceCounts& found = file_->counts();
  raise_to(found.used, found.lent);
  raise_to(found.used, known_.used > found.used ? std::max(known_.used, known_.bound) : 0);
  floor_ = used_at_refusal_ = start_ = found.used;
  counts_ = &found;
}

void SequenceNumbers::renew(std::unique_lock<std::mutex>& lock) {
  const Clock::duration age = Clock::now() - renewed_;
  if (const uint64_t used = counts().used; used > renew_at_ || bound_ == 0) {
    const bool is_rushed = bound_ != 0 && (used > bound_ || age < seconds(1));
    reserve_ = std::min(MOST_RESERVE, reserve_ * (is_rushed ? 8 : age < seconds(4) ? 2 : 1));
  } else if (age > seconds(16) && reserve_ > least_reserve_) {
    reserve_ = std::max(least_reserve_, reserve_ / 4);
    // Before the count is read, so that no core takes a number between the new bound and the old.
    bound_ = std::min<uint64_t>(bound_, std::max<uint64_t>(used + reserve_, counts().lent));
    renew_at_ = std::min<uint64_t>(renew_at_, bound_);
  } else {
    urged_.reset();
    return;
  }
  const uint64_t used = counts().used;
  const uint64_t bound = std::max({used + reserve_, bound_.load(), highest()});
  lock.unlock();
  file_->write(bound);
  lock.lock();
  bound_ = bound;
  renew_at_ = used + (reserve_ / 2);
  renewed_ = Clock::now();
  urged_.reset();
}

void SequenceNumbers::finish() {
  keeper_ = {};
  std::unique_lock lock(mutex_);
  renew_at_ = bound_ = 0;
  const std::unique_ptr<SequenceFile> file = std::move(file_);
  const uint64_t bound = highest();
  counts_ = &unkept_;
  lock.unlock();
  try {
    if (file) {
      file->finish(bound);
    }
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the last bound holds
  }
}

}  // namespace p4chain
