// Reads and writes the values that recur in the controller's messages.
#pragma once

#include <concepts>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token_bucket.hpp"
#include "p4chain/proto/values.pb.h"
#include "packet/flow.hpp"

namespace p4chain {

struct DamagedMessage : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

template <typename Message>
Message parsed(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw DamagedMessage("a damaged " + message.GetTypeName());
  }
  return message;
}

// Protobuf has no numbers below 32 bits. This becomes any that its value fits.
struct Narrowed {
  uint64_t value;

  template <std::integral T>
  operator T() const {
    if (!std::in_range<T>(value)) {
      throw std::out_of_range("a number in a message is too large");
    }
    return static_cast<T>(value);
  }
};

// Makes one of each item of a repeated field.
template <typename Make>
auto each_of(const auto& items, Make make) {
  std::vector<decltype(make(*items.begin()))> made;
  made.reserve(items.size());
  for (const auto& item : items) {
    made.push_back(make(item));
  }
  return made;
}

template <std::integral T>
std::vector<T> numbers_from(const auto& numbers) {
  return each_of(numbers, [](uint64_t number) -> T { return Narrowed{number}; });
}

inline Address address_from(const proto::Address& address) {
  return {.high = address.high(), .low = address.low()};
}

inline void write_address(proto::Address& message, uint8_t family, const Address& address) {
  message.set_family(family);
  message.set_high(address.high);
  message.set_low(address.low);
}

inline Endpoint endpoint_from(const proto::Endpoint& endpoint) {
  return {.address = address_from(endpoint.address()), .port = Narrowed{endpoint.port()}};
}

inline Allowance allowance_from(const proto::Allowance& allowance) {
  return {.tokens = allowance.tokens(), .period = allowance.period(), .burst = allowance.burst()};
}

inline std::vector<std::pair<Wide, Wide>> intervals_from(const proto::Intervals& intervals) {
  const auto number = [&](int at) {
    return Wide{intervals.halves(at)} << 64U | intervals.halves(at + 1);
  };
  std::vector<std::pair<Wide, Wide>> pairs;
  for (int at = 0; at + 4 <= intervals.halves_size(); at += 4) {
    pairs.emplace_back(number(at), number(at + 2));
  }
  return pairs;
}

}  // namespace p4chain
