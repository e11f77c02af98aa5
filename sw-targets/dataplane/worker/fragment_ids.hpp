// New identifications for datagrams in fragments. Those of different senders may be alike, which
// matters once they leave with the same addresses (RFC 6864).
#pragma once

#include <array>

#include "packet/checksum.hpp"
#include "packet/hash.hpp"
#include "packet/headers.hpp"

namespace p4chain {

// Buckets count, and cores do not, so the number of cores changes nothing.
class FragmentIds {
 public:
  // The buckets start far apart, in IPv4's 16 bits and in IPv6's 32.
  uint32_t next(uint32_t bucket) { return counts_[bucket]++ + (bucket * 0x0100'0100U); }
  uint32_t& count_of(uint32_t bucket) { return counts_[bucket]; }

  // What one receiver sees does not tell what another gets (RFC 7739).
  static uint32_t id_for(uint32_t number, const Address& receiver, uint64_t seed) {
    return number + static_cast<uint32_t>(endpoint_hash(receiver, 0, seed));
  }

  // Of any IPv4 packet, or of an IPv6 fragment.
  static void write(uint8_t* frame, const Headers& headers, uint32_t id) {
    if (headers.flow.family == FAMILY_IPV6) {
      store<4>(frame + headers.fragment_start - 4, id);
      return;
    }
    uint8_t* ip = frame + headers.network;
    adjust_checksum(ip + 10, gain(load<2>(ip + 4), id & 0xFFFFU));
    store<2>(ip + 4, id & 0xFFFFU);
  }

 private:
  std::array<uint32_t, MAX_BUCKETS> counts_{};
};

}  // namespace p4chain
