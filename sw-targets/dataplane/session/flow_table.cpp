#include "session/flow_table.hpp"

#include <algorithm>
#include <numeric>
#include <system_error>
#include <utility>

namespace p4chain {
namespace {

constexpr uint32_t FEWEST_SESSIONS = 1024;

static_assert(sizeof(flow_entry) == 64 && sizeof(flow_wide) == 64 && sizeof(flow_hop) == 32 &&
              sizeof(flow_sender) == sizeof(flow_bucket));
static_assert(sizeof(TcpSender) <= offsetof(flow_sender, sheds) &&
              offsetof(TcpSender, is_loose) == offsetof(flow_sender, is_loose));
static_assert(FLOW_KEY_IPV4 == FAMILY_IPV4 && FLOW_KEY_IPV6 == (FAMILY_IPV6 | PackedFlow::WIDE));

uint32_t room_for(uint32_t sessions, bool is_kernels) {
  return is_kernels
             ? uint32_t{KERNEL_FLOW_SESSIONS}
             : std::bit_ceil(std::clamp<uint32_t>(sessions, FEWEST_SESSIONS, MOST_FLOW_SESSIONS));
}

}  // namespace

std::optional<uint32_t> NumberPool::take(unsigned core, uint32_t most_in_use) {
  const std::scoped_lock lock(mutex_);
  if (in_use_ >= std::min(most_in_use, bound_)) {
    return std::nullopt;
  }
  std::vector<uint32_t>& own = free_[core];
  if (own.empty()) {
    // Another core's spare ones come first, or memory would grow as sessions move among cores.
    auto& longest = *std::ranges::max_element(free_, {}, &std::vector<uint32_t>::size);
    if (longest.size() > RUN || first_fresh_ == bound_) {
      const size_t left = longest.size() - std::min<size_t>(longest.size(), RUN);
      own.assign(longest.begin() + static_cast<ptrdiff_t>(left), longest.end());
      longest.resize(left);
    } else {
      own.resize(RUN);
      std::iota(own.rbegin(), own.rend(), std::exchange(first_fresh_, first_fresh_ + RUN));
    }
  }
  ++in_use_;
  const uint32_t number = own.back();
  own.pop_back();
  return number;
}

void NumberPool::give_back(unsigned core, uint32_t number) {
  const std::scoped_lock lock(mutex_);
  free_[core].push_back(number);
  --in_use_;
}

uint32_t FlowTableView::hash_of(uint32_t number) const {
  const flow_key& key = entry(number).key;
  return hash_of({.addresses = key.addresses, .rest = key.rest},
                 reinterpret_cast<const uint8_t*>(wide(number).arriving));
}

FlowTable::FlowTable(uint32_t sessions, uint64_t seed, std::optional<int> descriptor)
    : places(room_for(sessions, descriptor.has_value())),
      sessions_(room_for(sessions, descriptor.has_value())),
      buckets_(descriptor ? sessions_ / 2 : FEWEST_SESSIONS / 2) {
  const size_t bytes = flow_table_bytes(sessions_);
  void* memory = descriptor
                     ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *descriptor, 0)
                     : own_memory_.emplace(bytes).data();
  if (memory == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "the kernel's flow table");
  }
  memory_ = static_cast<flow_table*>(memory);
  memory_->seed = seed;
  memory_->shed = 0;
}

FlowTable::~FlowTable() {
  if (!own_memory_) {
    munmap(memory_, flow_table_bytes(sessions_));
  }
}

void FlowTable::wait_for_runner(const flow_entry& entry) const {
  const std::atomic<uint64_t>& turn = turns_[entry.runner].number;
  for (const uint64_t found = turn; found % 2 != 0 && turn == found;) {
    std::this_thread::yield();
  }
}

bool FlowTable::claim(flow_entry& entry, unsigned core) const {
  const Gate gate(entry);
  if (!gate.lock()) {
    return false;
  }
  // Its place may have gone to another entry since the core looked.
  const bool is_for_cores = entry.kind == FLOW_ON_CORES;
  if (is_for_cores) {
    wait_for_runner(entry);
    entry.runner = static_cast<uint8_t>(core);
  }
  gate.unlock();
  return is_for_cores;
}

std::optional<uint32_t> FlowTable::publish(uint32_t number) {
  // With both directions, a bucket is half full on average.
  if (uint32_t buckets = buckets_; places.in_use() > 2 * buckets) {
    buckets_.compare_exchange_strong(buckets, std::min(4 * buckets, sessions_ / 2));
  }
  const FlowTableView now = view();
  const uint32_t bucket = now.bucket_number(now.hash_of(number));
  return replace(bucket, 0, now.marked(number)) ? std::optional(bucket) : std::nullopt;
}

void FlowTable::withdraw(uint32_t number, uint32_t bucket) const {
  std::ignore = replace(bucket, view().marked(number), 0);
}

bool FlowTable::replace(uint32_t bucket, uint32_t before, uint32_t after) const {
  return std::ranges::any_of(view().bucket(bucket).places, [&](uint32_t& place) {
    const std::atomic_ref shared(place);
    uint32_t expected = before;
    return shared == before && shared.compare_exchange_strong(expected, after);
  });
}

uint32_t digest_of(const uint8_t* ip, const uint8_t* transport, uint32_t size, uint8_t protocol) {
  const auto identification = static_cast<uint16_t>(ip[0] >> 4U == 4 ? load<2>(ip + 4) : 0);
  uint32_t next = 8;
  uint64_t hash = flow_digest_start(size - next, 0, identification);
  if (protocol == TCP) {
    const TcpSegment segment = TcpSegment::read(transport, size);
    hash = flow_digest_start(uint64_t{segment.end} << 32U | segment.ack, segment.window,
                             identification);
    next = 20;
    size = (transport[12] >> 4U) * 4;
  }
  for (; next < size; next += sizeof(flow_piece)) {
    flow_piece piece{};
    memcpy(&piece, transport + next, std::min<size_t>(size - next, sizeof piece));
    hash = flow_digest_add(hash, &piece);
  }
  return flow_digest(hash);
}

}  // namespace p4chain
