// An RSS key with which a NIC's indirection table can tell buckets apart by the destination port,
// as a NAT's outside port names them.
//
// The Toeplitz hash is linear. This key is the output of a short feedback shift register, so
// whatever an IPv4 packet holds, its index in the table obeys the register's recurrence. One bit
// that breaks the recurrence lets a few bits of the destination port show through. They name the
// index's *group*, and the addresses and the source port pick one of that group's entries. IPv6
// packets reach the random rest of the key, and so any entry.
#pragma once

#include <optional>
#include <vector>

#include "packet/headers.hpp"

namespace p4chain {

class RssKey {
 public:
  // None if the table is too small to give each queue both a group and an entry in every group.
  static std::optional<RssKey> make(unsigned bytes, unsigned entries, unsigned queues);

  [[nodiscard]] const std::vector<uint8_t>& bytes() const { return bytes_; }
  [[nodiscard]] unsigned entries() const { return entries_; }
  // A bucket's group is its number modulo this.
  [[nodiscard]] unsigned groups() const { return 1U << group_bits_; }
  [[nodiscard]] unsigned group_of_entry(unsigned entry) const;
  // Of an IPv4 packet.
  [[nodiscard]] unsigned group_of(const Headers& headers) const {
    return has_hashed_ports(headers) ? group_of_port(headers.flow.dst_port) : 0;
  }
  [[nodiscard]] unsigned group_of_port(uint16_t port) const { return port / 2U % groups(); }
  // Counts through each group's entries, one group after another.
  [[nodiscard]] unsigned rank_of(unsigned entry) const {
    return (group_of_entry(entry) << degree_) + (entry % (1U << degree_));
  }
  // What a NIC makes of an IP packet.
  [[nodiscard]] unsigned entry_of(const Headers& headers) const;

 private:
  RssKey(unsigned bytes, unsigned entries, unsigned degree, unsigned group_bits);

  static bool has_hashed_ports(const Headers& headers) {
    return (headers.flow.protocol == TCP || headers.flow.protocol == UDP) && !headers.is_fragment();
  }

  std::vector<uint8_t> bytes_;
  unsigned entries_;
  unsigned degree_;  // the register's polynomial is x^degree + x^tap + 1
  unsigned tap_;
  unsigned group_bits_;
};

}  // namespace p4chain
