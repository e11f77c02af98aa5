// Reads the values that recur in a worker plan; see p4chain/compiler/worker_plan.py.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/token_bucket.hpp"
#include "packet/flow.hpp"

namespace p4chain {

using Json = nlohmann::json;

inline Wide wide_from(const Json& hex) {
  Wide value = 0;
  for (const char digit : hex.get_ref<const std::string&>()) {
    value = (value << 4U) | static_cast<unsigned>(digit <= '9' ? digit - '0' : digit - 'a' + 10);
  }
  return value;
}

inline Address address_from(const Json& hex) {
  const Wide value = wide_from(hex);
  return {.high = static_cast<uint64_t>(value >> 64U), .low = static_cast<uint64_t>(value)};
}

inline Endpoint endpoint_from(const Json& json) {
  return {.address = address_from(json.at("address")), .port = json.at("port")};
}

inline Allowance allowance_from(const Json& json) {
  return {.tokens = json.at("tokens"), .period = json.at("period"), .burst = json.at("burst")};
}

}  // namespace p4chain
