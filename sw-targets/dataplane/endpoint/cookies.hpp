// Numbers that outsiders cannot guess: first sequence numbers (RFC 6528) and SYN cookies (RFC
// 4987).
#pragma once

#include <optional>

#include "stream/segment.hpp"

namespace p4chain::endpoint {

// What a cookie remembers of a SYN.
struct Cookie {
  stream::Offer offer;
  bool asks_for_ecn;
};

class Secrets {
 public:
  // A replay has a fixed key, so that it gives the same packets every time.
  Secrets(const Flow& flow, bool is_replay) : ends_(flow.ends()), is_replay_(is_replay) {}

  [[nodiscard]] uint64_t hash(uint64_t more = 0) const;
  [[nodiscard]] uint32_t bake(const Cookie& cookie, uint32_t peer_start, uint64_t now) const;
  // A cookie is good for one to two minutes.
  [[nodiscard]] std::optional<Cookie> taste(uint32_t own_start, uint32_t peer_start,
                                            uint64_t now) const;
  // Whether any cookie may still be good. Otherwise there is none to guess.
  static bool are_cookies_out(uint64_t now);

 private:
  [[nodiscard]] uint32_t signed_bits(uint32_t bits, uint32_t peer_start, uint64_t period) const;

  Ends ends_;
  bool is_replay_;
};

}  // namespace p4chain::endpoint
