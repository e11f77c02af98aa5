// A transparent HTTP/1 cache. Each client has at most one connection to its server at a time.
#pragma once

#include "functions/cache/store.hpp"
#include "sdk/service.hpp"

namespace p4chain::endpoint {

class Cache final : public Service {
 public:
  Cache(size_t memory, size_t largest) : store(memory, largest) {}

  Task<> serve(Call& call) const override;

  mutable Store store;
};

}  // namespace p4chain::endpoint
