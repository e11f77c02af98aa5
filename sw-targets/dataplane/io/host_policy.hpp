// What this machine's kernel would do with a packet in place of forwarding it.
// p4chain/host/policy.py reads that from its routes, its routing rules and its IPsec policy.
#pragma once

#include <array>
#include <vector>

#include "base/token_bucket.hpp"
#include "packet/flow.hpp"

namespace p4chain::proto {
class HostPolicy;
class HostPolicy_Rule;
}  // namespace p4chain::proto

namespace p4chain {

class HostPolicy {
 public:
  // In the order of host.proto.
  enum class Verdict : uint8_t { forward, local, blackhole, unreachable, prohibit, ipsec };

  // Without one, as in a replay or on a worker's own server, every packet may be forwarded.
  HostPolicy() = default;
  explicit HostPolicy(const proto::HostPolicy& policy);

  [[nodiscard]] bool is_known() const { return !routing_.empty(); }
  [[nodiscard]] bool is_local(uint8_t family, const Address& address) const;
  // False if every packet for this destination may be forwarded.
  [[nodiscard]] bool covers(uint8_t family, const Address& destination) const;
  // The destinations for which that is true, as intervals that may overlap.
  [[nodiscard]] std::vector<std::pair<Wide, Wide>> covered(uint8_t family) const;
  [[nodiscard]] Verdict judge(const Flow& arrived, const Ends& leaving) const;
  // Whether a NAT must leave this port to the kernel's own sockets.
  [[nodiscard]] bool keeps(uint8_t family, const Endpoint& source) const {
    return !kept_ports_.empty() && is_kept(family, source);
  }

 private:
  using Ranges = std::vector<std::pair<Wide, Wide>>;  // in order, and apart
  enum Field : uint8_t { PORT, PROTOCOL, SRC, DST, SRC_PORT, DST_PORT, FIELDS };

  struct Rule {
    uint8_t family;
    Verdict verdict;
    std::array<Ranges, FIELDS> fields;  // an empty one takes any value
  };

  [[nodiscard]] bool is_kept(uint8_t family, const Endpoint& source) const;
  static Rule rule_from(const proto::HostPolicy_Rule& rule);
  static bool holds(const Ranges& ranges, Wide value);
  static Verdict first_match(const std::vector<Rule>& rules, const Flow& flow, const Ends& ends);

  std::vector<Rule> kept_ports_;
  std::vector<Rule> routing_;
  std::array<std::vector<Rule>, 2> ipsec_;  // for what is sent, and for what is forwarded
};

}  // namespace p4chain
