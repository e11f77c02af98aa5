// What `count` and `limit` group packets by.
#pragma once

#include <algorithm>

#include "p4chain/proto/functions.pb.h"
#include "packet/messages.hpp"

namespace p4chain {

class Level {
 public:
  explicit Level(const proto::Level& level)
      : is_session_(level.is_session()),
        by_source_(level.by_source()),
        by_destination_(level.by_destination()),
        ipv4_length_(level.ipv4_length()),
        ipv6_length_(level.ipv6_length()) {}

  [[nodiscard]] bool is_session() const { return is_session_; }

  // For an IP packet. Both directions of a pair are one group.
  [[nodiscard]] Flow group_of(const Flow& flow) const {
    const unsigned length = flow.family == FAMILY_IPV4 ? ipv4_length_ : ipv6_length_;
    const Address source = flow.src.prefix(length);
    const Address destination = flow.dst.prefix(length);
    Flow group;
    group.family = flow.family;
    group.src = by_source_ ? source : destination;
    if (by_source_ && by_destination_) {
      group.src = std::min(source, destination);
      group.dst = std::max(source, destination);
    }
    return group;
  }

 private:
  bool is_session_;
  bool by_source_;
  bool by_destination_;
  unsigned ipv4_length_;
  unsigned ipv6_length_;
};

}  // namespace p4chain
