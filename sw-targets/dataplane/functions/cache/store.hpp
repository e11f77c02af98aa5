// The responses that one `cache` keeps for all cores. Those that were used longest ago give way.
#pragma once

#include <array>
#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "functions/cache/policy.hpp"

namespace p4chain::endpoint {

class Store;

// Memory that counts as the store's for as long as anyone holds it.
class Holding {
 public:
  explicit Holding(Store& store) : store_(store) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding();

  // Gives whether there was room.
  [[nodiscard]] bool grow(size_t bytes);

 private:
  Store& store_;
  size_t bytes_ = 0;
};

struct StoredBody {
  explicit StoredBody(Store& store) : holding(store) {}

  // `expected` is its whole size, or 0. Gives whether there was room.
  [[nodiscard]] bool append(std::string_view bytes, uint64_t expected);

  Holding holding;
  std::vector<std::string> blocks;
  uint64_t size = 0;
};

// What a request asks for.
struct Locator {
  std::string url;     // as `url_key` gives it
  std::string origin;  // the server's address, and all that names the host
};

inline std::string url_key(std::string_view host, std::string_view target) {
  return std::string(host).append("\n").append(target);
}

struct Entry {
  Entry(Store& store, Head response, const Freshness& own)
      : holding(store), head(std::move(response)), freshness(own) {}

  Holding holding;
  Head head;         // with no Age, and nothing that is for one hop
  std::string text;  // the same with its length, and without the empty line
  Freshness freshness;
  std::string origin;
  std::vector<std::string> varies_by;
  std::string variant;
  std::shared_ptr<const StoredBody> body;
};

class Store {
 public:
  using Stamp = uint64_t;

  struct Figures {
    uint64_t entries = 0;
    uint64_t bytes = 0;
    uint64_t evictions = 0;
    std::array<uint64_t, 4> outcomes{};
  };
  enum Outcome : uint8_t { HIT, MISS, REVALIDATED, BYPASSED };

  Store(size_t memory, size_t largest_body) : largest(largest_body), memory_(memory) {}

  std::shared_ptr<const Entry> find(const Locator& locator, const Head& request);
  // Take it before asking the server, so that a purge meanwhile keeps the answer out.
  Stamp stamp(const std::string& url);
  void put(const std::string& url, std::shared_ptr<const Entry> entry, const Head& request,
           Stamp stamp);
  void remove(const Locator& locator, const Head& request);
  // Gives how many it has removed.
  size_t purge(const std::string& url, bool is_prefix);

  void count(Outcome outcome) { outcomes_[outcome].fetch_add(1, std::memory_order_relaxed); }
  Figures figures();

  const size_t largest;

 private:
  friend Holding;
  struct Item;
  using Index = std::multimap<std::string, Item>;

  struct Item {
    std::shared_ptr<const Entry> entry;
    std::list<Index::iterator>::iterator turn{};
  };

  Index::iterator find_item(const Locator& locator, const Head& request);
  Index::iterator erase(Index::iterator item);
  bool reserve(size_t bytes);
  Stamp& stamp_of(const std::string& url);

  const size_t memory_;
  std::atomic<size_t> used_ = 0;
  std::array<std::atomic<uint64_t>, 4> outcomes_{};
  std::mutex mutex_;
  Index index_;
  std::list<Index::iterator> by_use_;  // the latest first
  std::array<Stamp, 1024> stamps_{};
  Stamp wide_purges_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace p4chain::endpoint
