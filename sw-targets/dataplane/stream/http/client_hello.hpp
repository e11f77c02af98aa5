// The server name that a TLS client asks for (RFC 6066).
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace p4chain::stream {

inline constexpr char TLS_HANDSHAKE = 22;

// Takes a connection's first bytes. Gives nothing if more are needed, and "" if they name no
// server.
std::optional<std::string> server_name_in(std::string_view bytes);

}  // namespace p4chain::stream
