#include "worker/first_packet_prefetch.hpp"

namespace p4chain {

static_assert(MAX_BURST <= 64);

[[gnu::flatten]] void FirstPacketPrefetch::fetch_for(std::span<const Transit> burst) {
  uint32_t count = 0;
  with_start_ = 0;
  for (size_t place = 0; place < burst.size(); ++place) {
    const Transit& transit = burst[place];
    const Flow& flow = transit.headers.flow;
    if (transit.guess != Sessions::NONE || !precedents_[flow.port].opens) {
      continue;
    }
    ++count;
    prefetch(state_.plan->path_of(tagged_class(transit.packet.data - TAG_SIZE)).data());
    state_.sessions->expect_presence(flow);
    if (const Pool* pool = precedents_[flow.port].pool) {
      starts_[place] = state_.mappings.expect_acquire(flow, *pool);
      with_start_ |= uint64_t{1} << place;
    }
  }
  if (count != 0) {
    state_.sessions->expect_additions(count);
  }
}

}  // namespace p4chain
