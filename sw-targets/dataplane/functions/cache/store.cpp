#include "functions/cache/store.hpp"

#include <algorithm>

namespace p4chain::endpoint {
namespace {

constexpr size_t LARGEST_BLOCK = 64 << 10;
constexpr size_t BLOCK_OVERHEAD = 64;
constexpr ptrdiff_t MOST_VARIANTS = 32;

}  // namespace

Holding::~Holding() { store_.used_ -= bytes_; }

bool Holding::grow(size_t bytes) {
  const bool has_room = store_.reserve(bytes);
  bytes_ += has_room ? bytes : 0;
  return has_room;
}

// Room is taken as bytes come, so a slow download cannot empty the store in advance.
bool StoredBody::append(std::string_view bytes, uint64_t expected) {
  while (!bytes.empty()) {
    if (blocks.empty() || blocks.back().size() == blocks.back().capacity()) {
      const size_t likely = expected > size ? expected - size : std::max(size, bytes.size());
      const size_t room = std::min(likely, LARGEST_BLOCK);
      if (!holding.grow(room + BLOCK_OVERHEAD)) {
        return false;
      }
      blocks.emplace_back().reserve(room);
    }
    const std::string_view part = bytes.substr(0, blocks.back().capacity() - blocks.back().size());
    blocks.back() += part;
    size += part.size();
    bytes.remove_prefix(part.size());
  }
  return true;
}

bool Store::reserve(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (; used_ + bytes > memory_ && !by_use_.empty(); ++evictions_) {
    erase(by_use_.back());
  }
  const bool has_room = used_ + bytes <= memory_;
  used_ += has_room ? bytes : 0;
  return has_room;
}

Store::Index::iterator Store::erase(Index::iterator item) {
  by_use_.erase(item->second.turn);
  return index_.erase(item);
}

Store::Index::iterator Store::find_item(const Locator& locator, const Head& request) {
  auto found = index_.end();
  for (auto item = index_.lower_bound(locator.url);
       item != index_.end() && item->first == locator.url; ++item) {
    const Entry& entry = *item->second.entry;
    if (entry.origin == locator.origin && entry.variant == variant_of(request, entry.varies_by)) {
      found = item;  // the last is the latest
    }
  }
  return found;
}

std::shared_ptr<const Entry> Store::find(const Locator& locator, const Head& request) {
  const std::scoped_lock lock(mutex_);
  const auto item = find_item(locator, request);
  if (item == index_.end()) {
    return nullptr;
  }
  by_use_.splice(by_use_.begin(), by_use_, item->second.turn);
  return item->second.entry;
}

Store::Stamp& Store::stamp_of(const std::string& url) {
  return stamps_[std::hash<std::string>()(url) % stamps_.size()];
}

Store::Stamp Store::stamp(const std::string& url) {
  const std::scoped_lock lock(mutex_);
  return stamp_of(url) + wide_purges_;
}

void Store::put(const std::string& url, std::shared_ptr<const Entry> entry, const Head& request,
                Stamp stamp) {
  const std::scoped_lock lock(mutex_);
  if (stamp != stamp_of(url) + wide_purges_) {
    return;
  }
  if (const auto same = find_item({.url = url, .origin = entry->origin}, request);
      same != index_.end()) {
    erase(same);
  }
  if (const auto [first, end] = index_.equal_range(url);
      std::distance(first, end) >= MOST_VARIANTS) {
    erase(first);
    ++evictions_;
  }
  const auto item = index_.emplace(url, Item{.entry = std::move(entry)});
  item->second.turn = by_use_.insert(by_use_.begin(), item);
}

void Store::remove(const Locator& locator, const Head& request) {
  const std::scoped_lock lock(mutex_);
  if (const auto item = find_item(locator, request); item != index_.end()) {
    erase(item);
  }
}

size_t Store::purge(const std::string& url, bool is_prefix) {
  const std::scoped_lock lock(mutex_);
  ++(is_prefix ? wide_purges_ : stamp_of(url));
  size_t count = 0;
  for (auto item = index_.lower_bound(url);
       item != index_.end() && (is_prefix ? item->first.starts_with(url) : item->first == url);
       ++count) {
    item = erase(item);
  }
  return count;
}

Store::Figures Store::figures() {
  const std::scoped_lock lock(mutex_);
  Figures all{.entries = index_.size(), .bytes = used_, .evictions = evictions_};
  std::copy_n(outcomes_.begin(), outcomes_.size(), all.outcomes.begin());
  return all;
}

}  // namespace p4chain::endpoint
