// One core's NAT mappings: one outside endpoint for an inside one, whatever it talks to
// (RFC 4787). A port's number names its bucket, so no two cores can give out the same one.
// A mapping holds its port while ports last, and after that shares one (RFC 7857).
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/hash_map.hpp"
#include "base/token_bucket.hpp"
#include "io/host_policy.hpp"
#include "session/steering.hpp"

namespace p4chain::proto {
class Pool;
}

namespace p4chain {

struct Pool {
  explicit Pool(const proto::Pool& pool);

  std::vector<Address> addresses;
  uint16_t first_port;
  uint16_t last_port;
  // For when it is exhausted.
  std::unique_ptr<SharedTokenBucket> alerts;
  std::string alert_text;
};

struct Service {
  uint8_t protocol;
  Endpoint endpoint;

  auto operator<=>(const Service&) const = default;
};

struct Translation {
  Endpoint inside;
  Endpoint outside;
};

// A bit for each port, with a bucket's in one cache line.
class alignas(64) PortSet {
 public:
  [[nodiscard]] bool has(uint16_t port) const {
    return (words_[word_of(port)] & bit_of(port)) != 0;
  }
  void add(uint16_t port) { words_[word_of(port)] |= bit_of(port); }
  void remove(uint16_t port) { words_[word_of(port)] &= ~bit_of(port); }
  void expect(uint32_t port) const { prefetch(&words_[word_of(port)]); }

 private:
  static constexpr uint32_t STRIDE = 2 * MAX_BUCKETS;
  static constexpr uint32_t WORDS = (UINT16_MAX + 1) / 64;

  static uint32_t word_of(uint32_t port) {
    return (port % STRIDE * (WORDS / STRIDE)) + (port / STRIDE / 64);
  }
  static uint64_t bit_of(uint32_t port) { return uint64_t{1} << (port / STRIDE % 64); }

  std::array<uint64_t, WORDS> words_{};
};

class Mappings {
 public:
  // 0 stands for none, so that a zeroed session block holds no mapping.
  using Handle = uint32_t;

  // A mapping as it goes to another core.
  struct Lease {
    Address inside;
    Address outside;
    uint16_t inside_port;
    uint16_t outside_port;
    uint8_t protocol;
    uint8_t port;
    bool holds_port;
  };

  // What `acquire` works out before it looks at any mapping.
  struct Start {
    const Flow* flow;
    const Pool* pool;
    const Address* address;
    uint32_t outside;  // NO_OUTSIDE if the address has had no mapping of this protocol
    uint32_t hash;
    uint16_t port;  // the first that it tries, or 0
  };

  // The mappings outlast a plan, and follow the latest.
  void follow(const Steering& steering, const std::set<Service>& reserved, const HostPolicy& host) {
    steering_ = &steering;
    host_ = &host;
    reserved_ = &reserved;
  }

  // A host keeps one address of the pool for all its sessions.
  [[nodiscard]] const Address& address_for(const Flow& flow, const Pool& pool) const;
  // Gives `flow` its outside source, or gives 0 if the pool has no port for the bucket at all.
  // `expected` saves time if it is from the same packet, and no function has changed the source.
  Handle acquire(Flow& flow, const Pool& pool, const Start* expected = nullptr);
  // Fetches what that would touch.
  [[nodiscard]] Start expect_acquire(const Flow& flow, const Pool& pool) const;
  // The same for a session from an earlier plan, whose source ended as `wanted`. If its inside end
  // has only another mapping, `prefers_existing` takes that in place of making the wanted one.
  Handle reclaim(Flow& flow, const Pool& pool, const Endpoint& wanted, bool prefers_existing);
  [[nodiscard]] Lease lease_of(Handle handle) const;
  Handle take_over(const Lease& lease);
  // For a session that must leave from another port. Gives 0 if the mapping stays with others.
  Handle move(Handle handle, uint16_t port);
  void release(Handle handle);
  void expect_release(std::span<const Handle> handles) const;
  [[nodiscard]] std::optional<Translation> addressed_by(const Flow& flow);

  [[nodiscard]] bool may_serve(const Flow& flow, const Endpoint& outside) const;
  // Offers the bucket's ports from a hashed start, those of the flow's parity first.
  // Gives the one that is taken, or 0.
  template <typename Takes>
  uint16_t find_port(const Flow& flow, const Pool& pool, const Address& address, uint32_t start,
                     Takes takes) const {
    const uint32_t stride = 2 * steering_->buckets();
    for (const uint32_t parity : {flow.src_port % 2U, 1 - (flow.src_port % 2U)}) {
      const auto [first, count] = ports_of(flow, pool, parity);
      uint32_t port = count == 0 ? 0 : first + (start % count * stride);
      // Going on from there would make the first port after the kernel's easy to guess.
      for (unsigned tries = 0;
           count != 0 && tries < MOST_STARTS &&
           host_->keeps(flow.family, {.address = address, .port = static_cast<uint16_t>(port)});
           ++tries) {
        start = (start * 0x9E37'79B1U) + 1;
        port = first + ((start >> 8U) % count * stride);
      }
      for (uint32_t left = count; left != 0; --left) {
        if (takes(static_cast<uint16_t>(port))) {
          return static_cast<uint16_t>(port);
        }
        port = port + stride > pool.last_port ? first : port + stride;
      }
    }
    return 0;
  }

 private:
  static constexpr unsigned MOST_STARTS = 8;
  static constexpr uint32_t NO_OUTSIDE = ~0U;

  // One protocol's ports on one outside address.
  struct Outside {
    uint8_t protocol;
    Address address;

    bool operator==(const Outside&) const = default;
  };

  struct OutsideHash {
    uint64_t operator()(const Outside& outside) const {
      const uint64_t sum = outside.address.high + outside.address.low + outside.protocol;
      return ((sum ^ sum >> 32U) * 0x9E37'79B9'7F4A'7C15ULL) >> 32U;
    }
  };

  struct alignas(32) Mapping {
    Address inside_address;
    uint16_t inside_port;
    uint16_t outside_port;
    uint32_t outside : 23;
    uint32_t holds_port : 1;
    uint32_t port : 8;
    uint32_t users;  // 0 if it is free
    uint32_t hash;
  };

  // The first of the bucket's ports with this parity, and their number.
  [[nodiscard]] std::pair<uint32_t, uint32_t> ports_of(const Flow& flow, const Pool& pool,
                                                       uint32_t parity) const {
    const uint32_t stride = 2 * steering_->buckets();
    const uint32_t first =
        pool.first_port + (((2 * flow.bucket) + parity - pool.first_port) & (stride - 1));
    return {first, first > pool.last_port
                       ? 0
                       : ((pool.last_port - first) >> std::countr_zero(stride)) + 1};
  }
  [[nodiscard, gnu::noinline]] uint16_t search_port(const Flow& flow, const Pool& pool,
                                                    const Start& start, uint32_t outside) const;
  [[nodiscard]] Translation ends_of(const Mapping& mapping) const;
  uint32_t outside_for(uint8_t protocol, const Address& address);
  [[gnu::noinline]] uint32_t add_outside(const Outside& outside);
  [[nodiscard]] bool may_give(const Flow& flow, const Pool& pool, const Endpoint& outside) const;
  [[nodiscard]] uint32_t hash_of(const Flow& flow) const;
  [[nodiscard]] static uint32_t outside_hash(uint32_t outside, uint16_t port);
  // Gives false if another does.
  bool hold_port(Handle handle, uint32_t outside, uint16_t port);
  void free_port(Handle handle);
  [[gnu::noinline]] void index_holders();
  template <typename Suits>
  [[nodiscard]] Handle find(const Flow& flow, uint32_t hash, Suits suits) const;
  Handle create(const Flow& flow, uint32_t hash, uint32_t outside, uint16_t port,
                bool wants_to_hold = true);
  Handle use(Handle handle, Flow& flow);

  const Steering* steering_ = nullptr;
  const HostPolicy* host_ = nullptr;
  const std::set<Service>* reserved_ = nullptr;
  std::vector<Mapping> mappings_{1};
  std::vector<Handle> free_;
  HashIndex by_inside_;
  // Only those that hold their ports, and only since a packet was first addressed to one of them.
  std::unique_ptr<HashIndex> by_outside_;
  std::vector<Outside> outsides_;
  std::vector<PortSet> held_ports_;  // for each of those
  HashMap<Outside, uint32_t, OutsideHash> outside_numbers_{{}};
};

}  // namespace p4chain
