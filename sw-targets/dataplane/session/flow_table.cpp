#include "session/flow_table.hpp"

#include <algorithm>
#include <system_error>

namespace p4chain {
namespace {

constexpr uint32_t FEWEST_SESSIONS = 1024;

static_assert(sizeof(flow_entry) == 64 && sizeof(flow_wide) == 64 && sizeof(flow_hop) == 32 &&
              sizeof(flow_sender) == sizeof(flow_bucket));
static_assert(sizeof(TcpSender) <= sizeof(flow_sender) &&
              offsetof(TcpSender, is_loose) == offsetof(flow_sender, is_loose));
static_assert(FLOW_KEY_IPV4 == FAMILY_IPV4 && FLOW_KEY_IPV6 == (FAMILY_IPV6 | PackedFlow::WIDE));

}  // namespace

std::optional<uint32_t> NumberPool::take(uint32_t most_in_use) {
  const std::scoped_lock lock(mutex_);
  if (in_use_ >= most_in_use) {
    return std::nullopt;
  }
  if (free_.empty()) {
    return in_use_++;
  }
  ++in_use_;
  const uint32_t number = free_.back();
  free_.pop_back();
  return number;
}

void NumberPool::give_back(uint32_t number) {
  const std::scoped_lock lock(mutex_);
  free_.push_back(number);
  --in_use_;
}

uint32_t FlowTableView::hash_of(uint32_t number) const {
  const flow_key& key = entry(number).key;
  return hash_of({.addresses = key.addresses, .rest = key.rest},
                 reinterpret_cast<const uint8_t*>(wide(number).arriving));
}

bool FlowTableView::replace(uint32_t number, uint32_t before, uint32_t after) const {
  return std::ranges::any_of(bucket(hash_of(number)).places, [&](uint32_t& place) {
    const std::atomic_ref shared(place);
    uint32_t expected = before;
    return shared == before && shared.compare_exchange_strong(expected, after);
  });
}

FlowTable::FlowTable(uint32_t sessions, uint64_t seed, std::optional<int> descriptor)
    : sessions_(descriptor ? uint32_t{KERNEL_FLOW_SESSIONS}
                           : std::bit_ceil(std::clamp<uint32_t>(sessions, FEWEST_SESSIONS,
                                                                MOST_FLOW_SESSIONS))) {
  const size_t bytes = flow_table_bytes(sessions_);
  void* memory = descriptor
                     ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *descriptor, 0)
                     : own_memory_.emplace(bytes).data();
  if (memory == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "the kernel's flow table");
  }
  memory_ = static_cast<flow_table*>(memory);
  memory_->seed = seed;
}

FlowTable::~FlowTable() {
  if (!own_memory_) {
    munmap(memory_, flow_table_bytes(sessions_));
  }
}

uint32_t digest_of(const uint8_t* ip, const uint8_t* transport, uint32_t size, uint8_t protocol) {
  if (protocol == TCP) {
    const TcpSegment segment = TcpSegment::read(transport, size);
    return flow_digest(uint64_t{segment.end} << 32U | segment.ack, segment.window, 0);
  }
  constexpr uint32_t UDP_HEADER_SIZE = 8;
  std::array<uint64_t, 2> start{};
  memcpy(start.data(), transport + UDP_HEADER_SIZE,
         std::min<size_t>(size - UDP_HEADER_SIZE, sizeof start));
  return flow_digest(start[0], start[1], ip[0] >> 4U == 4 ? load<2>(ip + 4) : 0);
}

}  // namespace p4chain
