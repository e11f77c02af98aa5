// Changes addresses and ports. Checksums are adjusted, so a wrong one stays wrong.
#pragma once

#include "packet/checksum.hpp"
#include "packet/headers.hpp"

namespace p4chain {

[[gnu::always_inline]] inline void rewrite_transport(uint8_t* data, const Headers& headers,
                                                     const Ends& ends, uint64_t gained) {
  const Flow& flow = headers.flow;
  uint8_t* header = data + headers.transport;
  if (flow.protocol == TCP || flow.protocol == UDP) [[likely]] {
    store<2>(header, ends.src_port);
    store<2>(header + 2, ends.dst_port);
  } else if (!flow.is_icmp()) {
    return;
  } else if (ends.src_port != flow.src_port || ends.dst_port != flow.dst_port) {
    store<2>(header + 4, ends.src_port | ends.dst_port);
  }
  gained = (flow.protocol == ICMP ? 0 : gained) +
           gain(flow.src_port + flow.dst_port, ends.src_port + ends.dst_port);
  const uint32_t field = headers.transport + checksum_offset(flow.protocol);
  if (field + 2 <= headers.end && (flow.protocol != UDP || load<2>(data + field) != 0)) {
    adjust_checksum(data + field, gained, flow.protocol != TCP);
  }
}

[[gnu::always_inline]] inline void rewrite(uint8_t* data, const Headers& headers,
                                           const Ends& ends) {
  const Flow& flow = headers.flow;
  if (ends == flow.ends()) {
    return;
  }
  uint8_t* ip = data + headers.network;
  uint64_t gained = 0;
  if (flow.family == FAMILY_IPV4) [[likely]] {
    gained = gain((flow.src.high >> 32U) + (flow.dst.high >> 32U),
                  (ends.src.high >> 32U) + (ends.dst.high >> 32U));
    ends.src.write(FAMILY_IPV4, ip + 12);
    ends.dst.write(FAMILY_IPV4, ip + 16);
    adjust_checksum(ip + 10, gained);
  } else {
    gained = gain(word_sum(flow.src), word_sum(ends.src)) +
             (headers.is_rerouted ? 0 : gain(word_sum(flow.dst), word_sum(ends.dst)));
    ends.src.write(FAMILY_IPV6, ip + 8);
    ends.dst.write(FAMILY_IPV6, ip + 24);
  }
  if (headers.fragment_offset == 0) [[likely]] {
    rewrite_transport(data, headers, ends, gained);
  }
}

// The ends of an ICMP error about a session. A router on the way keeps its own address, unless it
// stands behind an address that the session hides.
inline Ends outer_ends(const Flow& error, const Headers& quote, const Ends& leaving) {
  return {.src = leaving.src != quote.flow.dst ? leaving.src : error.src, .dst = leaving.dst};
}

// Rewrites an ICMP error that travels like a session's packet that leaves as `leaving`.
inline void rewrite_error(uint8_t* data, const Headers& error, const Headers& quote,
                          const Ends& leaving) {
  if (leaving.reversed() == quote.flow.ends()) {
    return;
  }
  const uint64_t before = word_sum(data + quote.network, quote.end - quote.network);
  rewrite(data, quote, leaving.reversed());
  const uint64_t after = word_sum(data + quote.network, quote.end - quote.network);
  adjust_checksum(data + error.transport + 2, gain(before, after), true);
  rewrite(data, error, outer_ends(error.flow, quote, leaving));
}

}  // namespace p4chain
