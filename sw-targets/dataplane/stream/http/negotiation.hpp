// Edits of heads that keep a client and a server to what the functions can read.
#pragma once

#include "stream/http/head.hpp"

namespace p4chain::stream {

// Each adds the fields that must change, as `Head::change` takes them.

// A request loses its offer of HTTP/2, and a response its alternative services.
void keep_to_http1(const Head& head, std::vector<Field>& changes);
// A request accepts only the codings that can be decoded.
void keep_to_known_codings(const Head& head, std::vector<Field>& changes);

// Takes an item of an Upgrade field, in lower case.
bool names_http2(std::string_view protocol);

}  // namespace p4chain::stream
