// The pipeline's choice of bucket (p4src/steer.p4), for the packets whose flow it cannot see:
// fragments, ICMP errors, and those that it tagged under another generation.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "packet/hash.hpp"
#include "worker/rules.hpp"

namespace p4chain {

// The owner of a bucket that another server has.
inline constexpr unsigned ELSEWHERE = MAX_CORES;

class Steering {
 public:
  explicit Steering(const nlohmann::json& plan);

  [[nodiscard]] uint32_t bucket_of(const Flow& flow) const;
  [[nodiscard]] uint32_t bucket_of_source(const Flow& flow) const {
    return bucket_of_hash(endpoint_hash(flow.src, flow.src_port, seed_));
  }
  [[nodiscard]] uint32_t bucket_of_port(uint16_t port) const { return port / 2U & (buckets() - 1); }
  [[nodiscard]] unsigned owner(uint32_t bucket) const { return owners_[bucket]; }
  [[nodiscard]] std::span<const unsigned> owners() const { return owners_; }
  [[nodiscard]] uint32_t buckets() const { return static_cast<uint32_t>(owners_.size()); }
  [[nodiscard]] uint64_t seed() const { return seed_; }

 private:
  struct Roles {
    explicit Roles(const nlohmann::json& side);
    [[nodiscard]] uint8_t of(const Key& key) const { return roles[rules.first_match(key)]; }

    Rules rules;
    std::vector<uint8_t> roles;
  };

  [[nodiscard]] uint32_t bucket_of_hash(uint64_t hash) const {
    return static_cast<uint32_t>((hash >> HASH_BUCKET_RIGHT) % buckets());
  }

  uint64_t seed_;
  std::vector<unsigned> owners_;
  Roles source_;
  Roles destination_;
};

}  // namespace p4chain
