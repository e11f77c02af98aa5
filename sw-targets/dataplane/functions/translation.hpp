// What `nat` and `balance` share.
#pragma once

#include <algorithm>
#include <optional>

#include "p4chain/proto/functions.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {

// `leaving` is given for a session that has its mapping already.
inline Drop translate_source(Visit& visit, const Pool& pool, const Ends* leaving) {
  Flow& flow = *visit.flow;
  if (visit.state == nullptr || flow.protocol == SCTP) {
    return Drop::nat_protocol;
  }
  Mappings& mappings = visit.context.mappings;
  if (flow.protocol != TCP && flow.protocol != UDP && !flow.is_icmp()) {
    const bool keeps =
        leaving != nullptr && std::ranges::binary_search(pool.addresses, leaving->src);
    flow.src = keeps ? leaving->src : mappings.address_for(flow, pool);
    return Drop::none;
  }
  const Mappings::Handle handle =
      leaving == nullptr
          ? mappings.acquire(flow, pool, visit.mapping_start)
          : mappings.reclaim(flow, pool, {.address = leaving->src, .port = leaving->src_port},
                             visit.prefers_mapping);
  store_state(visit.state, handle);
  visit.pool = &pool;
  return handle == 0 ? Drop::nat_exhausted : Drop::none;
}

// Sends a service's traffic to one of its servers.
class Redirect {
 public:
  Redirect(const proto::Redirect& redirect, const FunctionSetup& setup)
      : targets_(each_of(redirect.targets(), endpoint_from)),
        always_source_(redirect.always_source()),
        turns_back_(setup.turns_back) {
    if (redirect.has_pool()) {
      pool_.emplace(redirect.pool());
    }
  }

  Drop apply(Visit& visit, size_t target, const Ends* leaving) const {
    visit.flow->dst = targets_[target].address;
    visit.flow->dst_port = targets_[target].port;
    // A server on the client's own side would answer it directly, from the wrong address.
    return pool_ && (always_source_ || turns_back_(*visit.flow))
               ? translate_source(visit, *pool_, leaving)
               : Drop::none;
  }

  [[nodiscard]] const std::vector<Endpoint>& targets() const { return targets_; }

 private:
  std::vector<Endpoint> targets_;
  std::optional<Pool> pool_;
  bool always_source_;
  std::function<bool(const Flow&)> turns_back_;
};

}  // namespace p4chain
