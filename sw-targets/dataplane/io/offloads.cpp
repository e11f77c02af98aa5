#include "io/offloads.hpp"

#include <nmmintrin.h>

#include <algorithm>
#include <vector>

#include "packet/checksum.hpp"
#include "packet/headers.hpp"

namespace p4chain {
namespace {

constexpr uint8_t NEEDS_CHECKSUM = 1;
constexpr uint8_t PUSH = 8;
constexpr uint8_t CWR = 128;
constexpr uint16_t SCTP_CHECKSUM_OFFSET = 8;
// Geneve with all its options, around an Ethernet header with two tags.
constexpr size_t MOST_TUNNEL_BYTES = 8 + 260 + 22;

bool fill_checksum(const OffloadHeader& offload, std::span<uint8_t> frame) {
  const bool is_sctp = offload.checksum_offset == SCTP_CHECKSUM_OFFSET;
  if (size_t{offload.checksum_start} + offload.checksum_offset + (is_sctp ? 4 : 2) > frame.size()) {
    return false;
  }
  const std::span<uint8_t> covered = frame.subspan(offload.checksum_start);
  uint8_t* field = &covered[offload.checksum_offset];
  if (is_sctp) {
    uint32_t crc = ~0U;
    for (const uint8_t byte : covered) {
      crc = _mm_crc32_u8(crc, byte);
    }
    store<4>(field, __builtin_bswap32(~crc));
  } else {
    // The field already holds the pseudo-header's sum.
    store_checksum(field, word_sum(covered.data(), covered.size()),
                   offload.checksum_offset != checksum_offset(TCP));
  }
  return true;
}

// Gives whether the checksum held just what Linux leaves in it for the card.
bool finish_segment(std::span<uint8_t> segment, uint8_t protocol, uint64_t addresses) {
  OffloadHeader offload{};
  offload.checksum_offset =
      protocol == SCTP ? SCTP_CHECKSUM_OFFSET : static_cast<uint16_t>(checksum_offset(protocol));
  const size_t at = offload.checksum_offset;
  const bool is_unfinished =
      protocol == SCTP ? segment.size() >= at + 4 && load<4>(&segment[at]) == 0
                       : (protocol == TCP || protocol == UDP) && segment.size() >= at + 2 &&
                             load<2>(&segment[at]) == fold(addresses + protocol + segment.size());
  return is_unfinished && fill_checksum(offload, segment);
}

struct InnerPacket {
  std::span<uint8_t> segment;
  uint8_t protocol;
  uint64_t addresses;  // their sum
};

// Tunnels are many, and can use any port. But all end with an IP packet that states its length.
std::optional<InnerPacket> inner_packet(std::span<uint8_t> rest) {
  const uint8_t* ip = rest.data();
  if (const size_t size = size_t{ip[0] & 15U} * 4;
      ip[0] >> 4U == 4 && load<2>(ip + 2) == rest.size() && size >= 20 && size < rest.size() &&
      (load<2>(ip + 6) & 0x3FFFU) == 0 && fold(word_sum(ip, size)) == 0xFFFF) {
    return InnerPacket{
        .segment = rest.subspan(size), .protocol = ip[9], .addresses = word_sum(ip + 12, 8)};
  }
  if (ip[0] >> 4U == 6 && load<2>(ip + 4) + 40 == rest.size()) {
    return InnerPacket{
        .segment = rest.subspan(40), .protocol = ip[6], .addresses = word_sum(ip + 8, 32)};
  }
  return std::nullopt;
}

void mend_segment(std::span<uint8_t> segment, const Headers& headers, uint32_t number,
                  uint32_t skipped, bool is_last) {
  const Flow& flow = headers.flow;
  uint8_t* ip = &segment[headers.network];
  uint8_t* transport = &segment[headers.transport];
  const size_t transport_size = segment.size() - headers.transport;
  if (flow.family == FAMILY_IPV4) {
    store<2>(ip + 2, segment.size() - headers.network);
    store<2>(ip + 4, load<2>(ip + 4) + number);
    fill_ipv4_checksum(ip);
  } else {
    store<2>(ip + 4, segment.size() - headers.network - 40);
  }
  if (flow.protocol == TCP) {
    store<4>(transport + 4, load<4>(transport + 4) + skipped);
    transport[13] &=
        static_cast<uint8_t>(~((is_last ? 0U : FIN | PUSH) | (number == 0 ? 0U : CWR)));
  } else {
    store<2>(transport + 4, transport_size);
  }
  fill_transport_checksum(transport, transport_size, flow.protocol, flow.src, flow.dst);
}

bool cut_segments(const OffloadHeader& offload, std::span<const uint8_t> frame,
                  const FrameSink& sink) {
  Headers headers;
  if (parse_any_frame(frame.data(), static_cast<uint32_t>(frame.size()), headers) != Drop::none) {
    return false;
  }
  const bool is_tunnel =
      (offload.flags & NEEDS_CHECKSUM) != 0 && offload.checksum_start != headers.transport;
  if ((headers.flow.protocol != TCP && headers.flow.protocol != UDP) || is_tunnel ||
      headers.is_fragment() || offload.segment_size == 0) {
    return false;
  }
  const uint32_t header_size = headers.transport_header_end;
  const uint32_t payload_size = headers.end - header_size;
  std::vector<uint8_t> segment;
  for (uint32_t number = 0, done = 0; done < payload_size || number == 0; ++number) {
    const auto piece = frame.subspan(header_size + done,
                                     std::min<uint32_t>(offload.segment_size, payload_size - done));
    segment.assign(frame.begin(), frame.begin() + header_size);
    segment.insert(segment.end(), piece.begin(), piece.end());
    mend_segment(segment, headers, number, done, done + piece.size() == payload_size);
    sink(segment);
    done += static_cast<uint32_t>(piece.size());
  }
  return true;
}

}  // namespace

void finish_checksum(std::span<uint8_t> frame) {
  Headers headers;
  if (parse_frame(frame.data(), static_cast<uint32_t>(frame.size()), headers) != Drop::none ||
      !headers.flow.is_ip() || headers.is_fragment()) {
    return;
  }
  const Flow& flow = headers.flow;
  const std::span<uint8_t> segment = frame.first(headers.end).subspan(headers.transport);
  const uint64_t addresses = word_sum(flow.src) + word_sum(flow.dst);
  if (finish_segment(segment, flow.protocol, addresses) || flow.protocol == TCP ||
      flow.protocol == SCTP || flow.is_icmp()) {
    return;
  }
  // A tunnel's own checksum is made as if the inner one were finished. So where it holds, nothing
  // is left to do, and a datagram that merely looks like a tunnel's is not touched.
  const auto is_whole = [&] {
    return flow.protocol == UDP && load<2>(&segment[checksum_offset(UDP)]) != 0 &&
           fold(addresses + UDP + segment.size() + word_sum(segment.data(), segment.size())) ==
               0xFFFF;
  };
  for (size_t at = 0; at <= MOST_TUNNEL_BYTES && at + 28 <= segment.size(); at += 2) {
    if (const auto inner = inner_packet(segment.subspan(at));
        inner &&
        (is_whole() || finish_segment(inner->segment, inner->protocol, inner->addresses))) {
      return;
    }
  }
}

void put_pseudo_sum(uint8_t* frame, const Headers& headers, bool with_length) {
  const uint64_t length = with_length ? headers.end - headers.transport : 0;
  store<2>(frame + headers.transport + checksum_offset(TCP),
           fold(word_sum(headers.flow.src) + word_sum(headers.flow.dst) + TCP + length));
}

OffloadHeader leave_to_kernel(const Packet& packet, uint16_t segment_size) {
  constexpr uint8_t CUT_TCP_IPV4 = 1;
  constexpr uint8_t CUT_TCP_IPV6 = 4;
  constexpr uint8_t CUT_WITH_CWR = 0x80;
  Headers headers;
  parse_frame(packet.data, packet.size, headers);
  put_pseudo_sum(packet.data, headers, true);
  uint8_t kind = headers.flow.family == FAMILY_IPV4 ? CUT_TCP_IPV4 : CUT_TCP_IPV6;
  kind |= (headers.tcp_flags & CWR) != 0 ? CUT_WITH_CWR : 0;
  const bool is_cut = headers.end - headers.transport_header_end > segment_size;
  return {.flags = NEEDS_CHECKSUM,
          .segmentation = is_cut ? kind : uint8_t{0},
          .header_size = static_cast<uint16_t>(headers.transport_header_end),
          .segment_size = segment_size,
          .checksum_start = static_cast<uint16_t>(headers.transport),
          .checksum_offset = static_cast<uint16_t>(checksum_offset(TCP))};
}

bool finish_offloads(const OffloadHeader& offload, std::span<uint8_t> frame,
                     const FrameSink& sink) {
  if (offload.segmentation != 0) {
    return cut_segments(offload, frame, sink);
  }
  if ((offload.flags & NEEDS_CHECKSUM) != 0 && !fill_checksum(offload, frame)) {
    return false;
  }
  sink(frame);
  return true;
}

}  // namespace p4chain
