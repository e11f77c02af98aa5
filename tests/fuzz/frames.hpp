// TCP frames for the fuzz targets.
#pragma once

#include "fuzzing.hpp"
#include "stream/ip_reassembly.hpp"

namespace p4chain::stream {

inline Frame frame_of(const Flow& flow, const Control& control, std::string_view payload) {
  Envelope envelope;
  envelope.flow = flow;
  const uint32_t header_size = envelope.header_size(control);
  Frame frame(header_size + payload.size());
  std::copy_n(payload.data(), payload.size(), frame.begin() + header_size);
  envelope.write(frame, control);
  store<2>(&frame[12], flow.family == FAMILY_IPV4 ? TYPE_IPV4 : TYPE_IPV6);
  return frame;
}

inline Frame next_frame(Input& input, const Flow& flow, uint32_t base, uint32_t other_base) {
  Control control{.seq = base + input.byte() - 3,
                  .ack = other_base + input.byte() - 3,
                  .window = static_cast<uint16_t>(input.byte() * 3),
                  .flags = input.byte(),
                  .has_timestamps = input.flag()};
  for (uint32_t count = input.below(3); count > 0; --count) {
    const uint32_t start = other_base + input.byte();
    control.sacks.add(start, start + input.byte());
  }
  const std::string_view payload = input.text(300);
  Frame frame = frame_of(flow, control, payload);
  // Any bytes in the place of the numbers and the options.
  const uint32_t transport = flow.family == FAMILY_IPV4 ? AFTER_IPV4 : AFTER_IPV6;
  for (uint32_t count = input.below(4); count > 0; --count) {
    frame[transport + 4 + input.below(frame.size() - payload.size() - transport - 4)] =
        input.byte();
  }
  fill_transport_checksum(&frame[transport], frame.size() - transport, TCP, flow.src, flow.dst);
  return frame;
}

}  // namespace p4chain::stream
