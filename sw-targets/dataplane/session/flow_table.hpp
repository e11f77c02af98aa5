// The memory of bpf/flow_table.h, which all cores and the kernel share: who has which place in it,
// its index, and its entries' gates.
#pragma once

#include <emmintrin.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/pages.hpp"
#include "base/unaligned.hpp"
#include "bpf/flow_table.h"
#include "packet/packed_flow.hpp"
#include "session/tcp_connection.hpp"

namespace p4chain {

// Numbers below a bound, for any core. Each core takes them in long runs, since processors fetch
// neighbouring lines too, and would take each other's entries away.
class NumberPool {
 public:
  static constexpr uint32_t RUN = 512;

  // The bound is a multiple of RUN.
  explicit NumberPool(uint32_t bound) : bound_(bound) {}

  std::optional<uint32_t> take(unsigned core, uint32_t most_in_use = UINT32_MAX);
  void give_back(unsigned core, uint32_t number);
  [[nodiscard]] uint32_t in_use() const { return in_use_.load(std::memory_order_relaxed); }

 private:
  std::mutex mutex_;
  uint32_t bound_;
  uint32_t first_fresh_ = 0;
  std::array<std::vector<uint32_t>, MAX_CORES> free_;  // the last is the next to go out
  std::atomic<uint32_t> in_use_ = 0;
};

// See GATE_OPEN.
class Gate {
 public:
  explicit Gate(flow_entry& entry) : word_(entry.gate) {}

  [[nodiscard]] bool is_open() const {
    const uint32_t word = word_;
    return word == GATE_OPEN || word == GATE_BUSY;
  }
  [[nodiscard]] bool waits_for(uint32_t digest) const { return word_ == digest; }
  [[nodiscard, gnu::always_inline]] bool lets_pass() const {
    return word_.load(std::memory_order_acquire) == GATE_OPEN;
  }
  [[nodiscard]] bool lock() const { return swap(GATE_OPEN, GATE_BUSY); }
  void unlock() const { word_.store(GATE_OPEN, std::memory_order_release); }
  // By the first executor that a packet meets, if it passes that on.
  void hold_until(uint32_t digest) const {
    change([digest](uint32_t word) { return word == GATE_FREE ? word : digest; });
  }
  // By the owner, for whose packet a later one may hold it already.
  void hold_at_least_until(uint32_t digest) const {
    change([digest](uint32_t word) { return word == GATE_OPEN ? digest : word; });
  }
  [[nodiscard]] bool open_after(uint32_t digest) const { return swap(digest, GATE_OPEN); }
  void set(uint32_t next) const {
    change([next](uint32_t) { return next; });
  }

 private:
  [[nodiscard]] bool swap(uint32_t expected, uint32_t next) const {
    return word_.compare_exchange_strong(expected, next);
  }

  template <typename Next>
  void change(const Next& next) const {
    for (uint32_t word = word_; word == GATE_BUSY || !swap(word, next(word)); word = word_) {
      std::this_thread::yield();
    }
  }

  std::atomic_ref<uint32_t> word_;
};

// It is small, so that a packet loop can keep a copy in registers.
class FlowTableView {
 public:
  static constexpr uint32_t NONE = ~0U;

  FlowTableView(flow_table* memory, uint32_t sessions, uint32_t buckets)
      : memory_(memory), seed_(memory->seed), sessions_(sessions), bucket_mask_(buckets - 1) {}

  [[nodiscard]] flow_hop& hop(uint32_t number) const { return memory_->hops[number]; }
  [[nodiscard]] flow_entry& entry(uint32_t number) const {
    return *flow_entry_at(memory_, sessions_, number);
  }
  [[nodiscard]] flow_wide& wide(uint32_t number) const {
    return *flow_wide_at(memory_, sessions_, number);
  }
  [[nodiscard]] TcpSender& sender(uint32_t number) const {
    return *reinterpret_cast<TcpSender*>(flow_sender_at(memory_, sessions_, number));
  }
  void set_shedding(uint32_t number, bool sheds) const {
    std::atomic_ref(flow_sender_at(memory_, sessions_, number)->sheds) = sheds ? 1 : 0;
  }
  [[nodiscard]] uint32_t bucket_number(uint32_t hash) const { return hash & bucket_mask_; }
  [[nodiscard]] flow_bucket& bucket(uint32_t hash) const {
    return flow_bucket_at(memory_, sessions_, 0)[bucket_number(hash)];
  }

  // `addresses` are those of an IPv6 header, and are read only for a wide flow.
  [[nodiscard, gnu::always_inline]] uint32_t hash_of(const PackedFlow& flow,
                                                     const uint8_t* addresses) const {
    uint64_t seed = seed_;
    for (size_t word = 0; flow.is_wide() && word < 4; ++word) {
      seed = flow_mix(seed, load_state<uint64_t>(addresses + (8 * word)));
    }
    return flow_hash(seed, {.addresses = flow.addresses, .rest = flow.rest});
  }

  [[nodiscard, gnu::always_inline]] bool is_for(uint32_t number, const PackedFlow& flow,
                                                const uint8_t* addresses) const {
    const flow_key& key = entry(number).key;
    return PackedFlow{.addresses = key.addresses, .rest = key.rest} == flow &&
           (!flow.is_wide() || memcmp(wide(number).arriving, addresses, 32) == 0);
  }

  // The first entry with the top byte of this hash for which `is_right` holds, or NONE.
  template <typename IsRight>
  [[nodiscard, gnu::always_inline]] uint32_t find(uint32_t hash, const IsRight& is_right) const {
    const flow_bucket& own = bucket(hash);
    const auto* halves = reinterpret_cast<const __m128i*>(own.places);
    const __m128i places = _mm_packs_epi32(_mm_srli_epi32(_mm_load_si128(halves), MARK_SHIFT),
                                           _mm_srli_epi32(_mm_load_si128(halves + 1), MARK_SHIFT));
    const __m128i mark = _mm_set1_epi16(static_cast<int16_t>(hash >> MARK_SHIFT));
    for (unsigned same = _mm_movemask_epi8(_mm_cmpeq_epi16(places, mark)) & 0x5555U; same != 0;
         same &= same - 1) {
      // A free place gives NONE.
      const uint32_t number = (own.places[std::countr_zero(same) / 2] % (1U << MARK_SHIFT)) - 1;
      if (number != NONE && is_right(number)) {
        return number;
      }
    }
    return NONE;
  }

  [[nodiscard]] uint32_t hash_of(uint32_t number) const;
  // As the index has it.
  [[nodiscard]] uint32_t marked(uint32_t number) const {
    return hash_of(number) >> MARK_SHIFT << MARK_SHIFT | (number + 1);
  }

 private:
  static constexpr int MARK_SHIFT = 24;

  flow_table* memory_;
  uint64_t seed_;
  uint32_t sessions_;
  uint32_t bucket_mask_;
};

class FlowTable {
 public:
  // With the `descriptor` of the kernel's map, it has that one's size instead.
  FlowTable(uint32_t sessions, uint64_t seed, std::optional<int> descriptor = std::nullopt);
  ~FlowTable();
  FlowTable(const FlowTable&) = delete;
  FlowTable& operator=(const FlowTable&) = delete;

  static constexpr uint8_t NO_RUNNER = MAX_CORES;

  // For as long as a core runs entries.
  class Running {
   public:
    Running(FlowTable& table, unsigned core) : turn_(table.turns_[core].number) { ++turn_; }
    ~Running() {
      turn_.store(turn_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;

   private:
    std::atomic<uint64_t>& turn_;
  };

  [[nodiscard]] FlowTableView view() const {
    return {memory_, sessions_, buckets_.load(std::memory_order_relaxed)};
  }
  [[nodiscard]] bool is_kernels() const { return !own_memory_; }
  [[nodiscard]] uint64_t shed() const { return std::atomic_ref(memory_->shed); }
  // After its gate has closed: until no core is running the entry.
  void wait_for_runner(const flow_entry& entry) const;
  // Gives whether the core may run the entry now.
  bool claim(flow_entry& entry, unsigned core) const;
  // The index starts small, to stay in the processor's cache. When it grows, most entries are no
  // longer found, and their owners publish them again. Gives the entry's bucket, if that had room.
  std::optional<uint32_t> publish(uint32_t number);
  void withdraw(uint32_t number, uint32_t bucket) const;
  [[nodiscard]] bool is_found_in(uint32_t number, uint32_t bucket) const {
    return view().bucket_number(view().hash_of(number)) == bucket;
  }
  [[nodiscard]] bool runs_in_kernel(uint8_t ingress, uint8_t egress) const {
    return is_kernels() && skips_pipeline && (kernel_exits[ingress] >> egress & 1U) != 0;
  }

  alignas(64) NumberPool places;
  alignas(64) NumberPool hops{FLOW_HOPS};
  // A queue from the kernel keeps losing packets, and counts as doing so until this time.
  alignas(64) std::atomic<uint64_t> overflows_until = 0;
  // These two change only while the cores are paused. Unless packets may skip the pipeline, only
  // their owner runs their entries.
  alignas(64) bool skips_pipeline = false;
  std::array<uint64_t, MAX_PORTS> kernel_exits{};  // a bit for each egress port

 private:
  struct alignas(64) Turn {
    std::atomic<uint64_t> number = 0;  // odd while the core runs entries
  };

  [[nodiscard]] bool replace(uint32_t bucket, uint32_t before, uint32_t after) const;

  std::array<Turn, MAX_CORES + 1> turns_{};
  uint32_t sessions_;
  std::atomic<uint32_t> buckets_;
  std::optional<Pages<uint8_t>> own_memory_;
  flow_table* memory_;
};

// Of a whole TCP or UDP packet, whose transport header has `size` bytes with its payload.
uint32_t digest_of(const uint8_t* ip, const uint8_t* transport, uint32_t size, uint8_t protocol);

}  // namespace p4chain
