#include "io/host_policy.hpp"

#include <algorithm>

#include "p4chain/proto/host.pb.h"
#include "packet/messages.hpp"

namespace p4chain {
namespace {

Wide as_number(const Address& address) { return Wide{address.high} << 64U | address.low; }

}  // namespace

HostPolicy::HostPolicy(const proto::HostPolicy& policy)
    : kept_ports_(each_of(policy.kept_ports(), rule_from)),
      routing_(each_of(policy.routing(), rule_from)),
      ipsec_{each_of(policy.ipsec_out(), rule_from), each_of(policy.ipsec_forward(), rule_from)} {}

HostPolicy::Rule HostPolicy::rule_from(const proto::HostPolicy::Rule& rule) {
  return {.family = Narrowed{rule.family()},
          .verdict = static_cast<Verdict>(rule.verdict()),
          .fields = {intervals_from(rule.port()), intervals_from(rule.protocol()),
                     intervals_from(rule.src()), intervals_from(rule.dst()),
                     intervals_from(rule.src_port()), intervals_from(rule.dst_port())}};
}

bool HostPolicy::holds(const Ranges& ranges, Wide value) {
  const auto found = std::ranges::lower_bound(ranges, value, {}, &Ranges::value_type::second);
  return ranges.empty() || (found != ranges.end() && found->first <= value);
}

bool HostPolicy::is_local(uint8_t family, const Address& address) const {
  return std::ranges::any_of(routing_, [&](const Rule& rule) {
    return rule.family == family && rule.verdict == Verdict::local &&
           holds(rule.fields[DST], as_number(address));
  });
}

bool HostPolicy::is_kept(uint8_t family, const Endpoint& source) const {
  return std::ranges::any_of(kept_ports_, [&](const Rule& rule) {
    return rule.family == family && holds(rule.fields[SRC_PORT], source.port) &&
           holds(rule.fields[SRC], as_number(source.address));
  });
}

bool HostPolicy::covers(uint8_t family, const Address& destination) const {
  const auto may_stop = [&](const Rule& rule) {
    return rule.family == family && rule.verdict != Verdict::forward &&
           holds(rule.fields[DST], as_number(destination));
  };
  return std::ranges::any_of(routing_, may_stop) || std::ranges::any_of(ipsec_[0], may_stop) ||
         std::ranges::any_of(ipsec_[1], may_stop);
}

std::vector<std::pair<Wide, Wide>> HostPolicy::covered(uint8_t family) const {
  const Ranges everything{{0, ~Wide{0}}};
  Ranges all;
  for (const std::vector<Rule>* rules : {&routing_, &ipsec_.front(), &ipsec_.back()}) {
    for (const Rule& rule : *rules) {
      if (rule.family == family && rule.verdict != Verdict::forward) {
        const Ranges& own = rule.fields[DST].empty() ? everything : rule.fields[DST];
        all.insert(all.end(), own.begin(), own.end());
      }
    }
  }
  return all;
}

HostPolicy::Verdict HostPolicy::first_match(const std::vector<Rule>& rules, const Flow& flow,
                                            const Ends& ends) {
  const std::array<Wide, FIELDS> values{flow.port,           flow.protocol, as_number(ends.src),
                                        as_number(ends.dst), ends.src_port, ends.dst_port};
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return rule.family == flow.family && std::ranges::equal(rule.fields, values, holds);
  });
  return found == rules.end() ? Verdict::forward : found->verdict;
}

// Linux routes a packet after its destination has been translated, and before its source is.
HostPolicy::Verdict HostPolicy::judge(const Flow& arrived, const Ends& leaving) const {
  Ends routed = leaving;
  routed.src = arrived.src;
  routed.src_port = arrived.src_port;
  Verdict verdict = first_match(routing_, arrived, routed);
  for (const Ends& ends : {routed, leaving, arrived.ends()}) {
    for (const std::vector<Rule>& rules : ipsec_) {
      verdict = verdict == Verdict::forward ? first_match(rules, arrived, ends) : verdict;
    }
  }
  return verdict;
}

}  // namespace p4chain
