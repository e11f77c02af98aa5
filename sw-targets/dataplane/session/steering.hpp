// The pipeline's choice of bucket (p4src/steer.p4), for the packets whose flow it cannot see:
// fragments, ICMP errors, and those that it tagged under another generation.
#pragma once

#include <vector>

#include "packet/hash.hpp"
#include "session/rules.hpp"

namespace p4chain::proto {
class Block;
class Steering;
class Steering_Side;
}  // namespace p4chain::proto

namespace p4chain {

// The buckets of the chains that share some cores.
struct Block {
  uint32_t first = 0;
  uint32_t mask = MAX_BUCKETS - 1;

  bool operator==(const Block&) const = default;
};

Block block_from(const proto::Block& block);

class Steering {
 public:
  explicit Steering(const proto::Steering& steering);

  [[nodiscard]] uint32_t bucket_of(const Flow& flow) const;
  [[nodiscard]] uint32_t bucket_of_source(const Flow& flow) const;
  [[nodiscard]] uint32_t bucket_of_port(uint16_t port) const { return port / 2U & (buckets_ - 1); }
  [[nodiscard]] uint32_t buckets() const { return buckets_; }
  [[nodiscard]] uint64_t seed() const { return seed_; }

 private:
  struct Role {
    uint8_t rank = ROLE_PLAIN;
    Block block{};
  };

  struct Roles {
    explicit Roles(const proto::Steering_Side& side);
    [[nodiscard]] const Role& of(const Flow& flow) const;

    Rules rules;
    std::vector<Role> roles;
  };

  [[nodiscard]] uint32_t bucket_of_hash(uint64_t hash, const Block& block) const {
    return (static_cast<uint32_t>(hash >> HASH_BUCKET_RIGHT) & block.mask & (buckets_ - 1)) |
           block.first;
  }

  uint64_t seed_;
  uint32_t buckets_;
  Roles source_;
  Roles destination_;
};

}  // namespace p4chain
