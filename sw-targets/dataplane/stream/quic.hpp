// No function reads QUIC. A client whose first datagram is refused goes on over TCP.
#pragma once

#include "stream/stack.hpp"

namespace p4chain::stream {

inline constexpr uint16_t QUIC_PORT = 443;
// A client pads the datagrams that begin a connection to this (RFC 9000, 14.1).
inline constexpr size_t SMALLEST_QUIC_INITIAL = 1200;

class QuicRefusal final : public StreamFunction {
 public:
  // Other datagrams go to `others`, whose handlers are movable, or else pass.
  explicit QuicRefusal(std::shared_ptr<const StreamFunction> others) : others_(std::move(others)) {}

  [[nodiscard]] std::unique_ptr<Handler> open(const Connection& connection) const override;

 private:
  std::shared_ptr<const StreamFunction> others_;
};

}  // namespace p4chain::stream
