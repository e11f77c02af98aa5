#include "io/rss_key.hpp"

#include <rte_thash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <random>

namespace p4chain {
namespace {

constexpr unsigned SHORTEST_KEY = 40;
// The last of the 96 bits that are hashed of an IPv4 packet meets this bit of the key last.
constexpr unsigned LAST_IPV4_BIT = 95 + 31;
constexpr unsigned LEAST_DEGREE = 3;
constexpr unsigned MOST_DEGREE = 7;
constexpr unsigned BUCKET_BITS = std::countr_zero(unsigned{MAX_BUCKETS});

}  // namespace

std::optional<RssKey> RssKey::make(unsigned bytes, unsigned entries, unsigned queues) {
  const unsigned queue_bits = std::bit_width(queues - 1);
  // Unless the queues share a group's entries evenly, each needs several.
  const unsigned degree =
      std::max(LEAST_DEGREE, queue_bits + (std::has_single_bit(queues) ? 0 : 2));
  const unsigned index_bits = std::countr_zero(entries);
  if (bytes < SHORTEST_KEY || !std::has_single_bit(entries) || degree > MOST_DEGREE ||
      index_bits < degree + queue_bits) {
    return std::nullopt;
  }
  return RssKey(bytes, entries, degree, std::min(index_bits - degree, BUCKET_BITS));
}

RssKey::RssKey(unsigned bytes, unsigned entries, unsigned degree, unsigned group_bits)
    : bytes_(bytes),
      entries_(entries),
      degree_(degree),
      tap_(degree == 5 ? 2 : 1),  // which makes each polynomial primitive
      group_bits_(group_bits) {
  std::random_device chance;
  const auto bit = [this](unsigned place) { return bytes_[place / 8] >> (7 - (place % 8)) & 1U; };
  for (unsigned place = 0; place < 8 * bytes; ++place) {
    unsigned next = place == 0 ? 1 : 0;
    if (place > LAST_IPV4_BIT) {
      next = chance() % 2;
    } else if (place >= degree) {
      next =
          bit(place - degree) ^ bit(place - tap_) ^ (place == LAST_IPV4_BIT - group_bits ? 1 : 0);
    }
    bytes_[place / 8] |= static_cast<uint8_t>(next << (7 - (place % 8)));
  }
}

// The port's bits show in the reverse order.
unsigned RssKey::group_of_entry(unsigned entry) const {
  const unsigned breaks = entry ^ (entry >> tap_) ^ (entry >> degree_);
  unsigned group = 0;
  for (unsigned place = 0; place < group_bits_; ++place) {
    group = group << 1U | (breaks >> place & 1U);
  }
  return group;
}

unsigned RssKey::entry_of(const Headers& headers) const {
  const Flow& flow = headers.flow;
  std::array<uint32_t, RTE_THASH_V6_L4_LEN> words{};
  uint32_t count = 0;
  for (const Address& address : {flow.src, flow.dst}) {
    words[count++] = static_cast<uint32_t>(address.high >> 32U);
    if (flow.family == FAMILY_IPV6) {
      for (const uint64_t part : {address.high, address.low >> 32U, address.low}) {
        words[count++] = static_cast<uint32_t>(part);
      }
    }
  }
  if (has_hashed_ports(headers)) {
    words[count++] = uint32_t{flow.src_port} << 16U | flow.dst_port;
  }
  return rte_softrss(words.data(), count, bytes_.data()) % entries_;
}

}  // namespace p4chain
