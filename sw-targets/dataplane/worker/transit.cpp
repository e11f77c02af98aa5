#include "worker/transit.hpp"

#include "stream/segment.hpp"

namespace p4chain {

std::optional<TcpSegment> Transit::segment() const {
  if (headers.fragment_offset != 0) {
    return std::nullopt;
  }
  TcpSegment segment =
      TcpSegment::read(packet.data + headers.transport, headers.end - headers.transport);
  segment.is_fragment = headers.more_fragments;
  if ((segment.flags & SYN) != 0 &&
      headers.transport_header_end > headers.transport + stream::TCP_HEADER_SIZE) {
    segment.scale = stream::Segment(packet.data, headers).offer.scale;
  }
  return segment;
}

}  // namespace p4chain
