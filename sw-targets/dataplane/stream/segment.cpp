#include "stream/segment.hpp"

#include <algorithm>

namespace p4chain::stream {
namespace {

enum Option : uint8_t { END, NOTHING, MSS, SCALE, SACK_ALLOWED, SACK, TIMESTAMPS = 8 };

constexpr uint8_t MAX_SCALE = 14;
constexpr uint32_t SACK_HEAD_SIZE = 4;

size_t sacks_that_fit(const Control& control) {
  return std::min<size_t>(control.sacks.count, control.has_timestamps ? 3 : 4);
}

Offer offer_in(const Control& control) {
  return (control.flags & (SYN | RST)) == SYN ? control.offer : Offer{};
}

uint32_t offer_size(const Offer& offer) {
  return (offer.mss != 0 ? 4 : 0) + (offer.scale >= 0 ? 4 : 0) + (offer.allows_sack ? 4 : 0);
}

uint8_t* write_offer(uint8_t* option, const Offer& offer) {
  if (offer.mss != 0) {
    store<4>(std::exchange(option, option + 4), 0x02040000U | offer.mss);
  }
  if (offer.scale >= 0) {
    store<4>(std::exchange(option, option + 4), 0x01030300U | static_cast<uint8_t>(offer.scale));
  }
  if (offer.allows_sack) {
    store<4>(std::exchange(option, option + 4), 0x01010402U);
  }
  return option;
}

}  // namespace

bool emit_segment(Envelope& envelope, const Control& control, Wire& wire, unsigned side,
                  Payload payload, bool sums) {
  const uint32_t header_size = envelope.header_size(control);
  const std::span<uint8_t> frame = wire.blank(side, header_size + payload.count);
  if (frame.empty()) {
    return false;
  }
  if (payload.count != 0) {
    payload.bytes->copy(payload.at, payload.count, reinterpret_cast<char*>(&frame[header_size]));
  }
  envelope.write(frame, control, sums);
  return true;
}

uint32_t mtu_in(const uint8_t* icmp, uint8_t family) {
  if (family == FAMILY_IPV4) {
    return load<2>(icmp) == 0x0304 ? static_cast<uint32_t>(load<2>(icmp + 6)) : 0;
  }
  return icmp[0] == 2 ? static_cast<uint32_t>(std::max<uint64_t>(load<4>(icmp + 4), 1280)) : 0;
}

void set_ip_end(uint8_t* frame, const Headers& headers, uint32_t end) {
  uint8_t* ip = frame + headers.network;
  if (headers.flow.family == FAMILY_IPV4) {
    const uint64_t before = load<2>(ip + 2);
    store<2>(ip + 2, end - headers.network);
    adjust_checksum(ip + 10, gain(before, end - headers.network));
  } else {
    store<2>(ip + 4, end - headers.network - 40);
  }
}

bool is_checksum_right(const uint8_t* frame, const Headers& headers, uint32_t end) {
  const Flow& flow = headers.flow;
  const uint8_t* segment = frame + headers.transport;
  const uint32_t size = end - headers.transport;
  const uint64_t pseudo = word_sum(flow.src) + word_sum(flow.dst) + flow.protocol + size;
  return is_checksum_right(pseudo, word_sum(segment, size),
                           segment + checksum_offset(flow.protocol));
}

// An option whose length is wrong ends the list, as in Linux.
template <typename Visitor>
void Segment::each_option(Visitor visit) {
  std::span<uint8_t> rest(frame_ + headers_.transport + TCP_HEADER_SIZE, option_size());
  while (!rest.empty() && rest[0] != END) {
    const size_t size = rest[0] == NOTHING ? 1 : rest.size() > 1 ? rest[1] : 0;
    if (rest[0] != NOTHING) {
      if (size < 2 || size > rest.size()) {
        return;
      }
      visit(rest.first(size));
    }
    rest = rest.subspan(size);
  }
}

Segment::Segment(uint8_t* frame, const Headers& headers)
    : frame_(frame), headers_(headers), end_(headers.end) {
  const uint8_t* tcp = frame + headers.transport;
  seq = static_cast<uint32_t>(load<4>(tcp + 4));
  ack = static_cast<uint32_t>(load<4>(tcp + 8));
  flags = tcp[13];
  window = static_cast<uint16_t>(load<2>(tcp + 14));
  each_option([this](std::span<const uint8_t> option) { read_option(option); });
}

void Segment::read_option(std::span<const uint8_t> option) {
  const uint8_t kind = option[0];
  if (kind == TIMESTAMPS && option.size() == 10) {
    has_timestamps = true;
    timestamps_at_ = static_cast<uint32_t>(&option[2] - frame_);
    timestamp = static_cast<uint32_t>(load<4>(&option[2]));
    echo = static_cast<uint32_t>(load<4>(&option[6]));
  } else if (kind == SACK) {
    for (size_t at = 2; at + 8 <= option.size(); at += 8) {
      sacks.add(static_cast<uint32_t>(load<4>(&option[at])),
                static_cast<uint32_t>(load<4>(&option[at + 4])));
    }
  } else if (kind == MSS && option.size() == 4) {
    offer.mss = static_cast<uint16_t>(load<2>(&option[2]));
  } else if (kind == SCALE && option.size() == 3) {
    offer.scale = static_cast<int8_t>(std::min(option[2], MAX_SCALE));
  } else if (kind == SACK_ALLOWED) {
    offer.allows_sack = true;
  } else {
    has_foreign_options = true;
  }
}

bool Segment::has_right_checksum() const { return is_checksum_right(frame_, headers_, end_); }

void Segment::mend() {
  fill_transport_checksum(frame_ + headers_.transport, end_ - headers_.transport, TCP,
                          headers_.flow.src, headers_.flow.dst);
}

void Segment::set(const Control& wanted) {
  const bool has_same_times = !has_timestamps || timestamp == wanted.timestamp;
  if (seq == wanted.seq && ack == wanted.ack && window == wanted.window && flags == wanted.flags &&
      has_same_times) {
    return;
  }
  uint8_t* tcp = frame_ + headers_.transport;
  const uint32_t size = TCP_HEADER_SIZE + option_size();
  const uint64_t before = word_sum(tcp, size);
  store<4>(tcp + 4, seq = wanted.seq);
  store<4>(tcp + 8, ack = wanted.ack);
  tcp[13] = flags = wanted.flags;
  store<2>(tcp + 14, window = wanted.window);
  if (!has_same_times) {
    store<4>(frame_ + timestamps_at_, timestamp = wanted.timestamp);
  }
  adjust_checksum(tcp + 16, gain(before, word_sum(tcp, size)));
}

void Segment::set_window(uint16_t value) {
  Control wanted = static_cast<const Control&>(*this);
  wanted.window = value;
  set(wanted);
}

void Segment::cut_payload(uint32_t front, uint32_t back) {
  const size_t kept = payload().size() - front - back;
  memmove(writable_payload(), writable_payload() + front, kept);
  end_ -= front + back;
  store<4>(frame_ + headers_.transport + 4, seq += front);
  set_ip_end(frame_, headers_, end_);
  mend();
}

void Segment::blank_foreign_options() {
  each_option([](std::span<uint8_t> option) {
    if (option[0] > SACK && option[0] != TIMESTAMPS) {
      std::ranges::fill(option, NOTHING);
    }
  });
  has_foreign_options = false;
  mend();
}

void Envelope::mirror(const Envelope& other) {
  link_ = other.link_;
  link_size_ = other.link_size_;
  std::swap_ranges(link_.begin(), link_.begin() + 6, link_.begin() + 6);
}

void Envelope::learn(const uint8_t* frame, uint32_t network) {
  const uint8_t* ip = frame + network;
  const uint8_t congestion = bears_congestion() ? 3 : 0;
  link_size_ = static_cast<uint8_t>(network);
  memcpy(link_.data(), frame, link_.size());
  if (flow.family == FAMILY_IPV4) {
    tos_ = ip[1] | congestion;
    label_ = static_cast<uint32_t>(load<2>(ip + 4));
    ttl_ = ip[8];
  } else {
    tos_ = static_cast<uint8_t>(load<2>(ip) >> 4U) | congestion;
    label_ = static_cast<uint32_t>(load<3>(ip + 1) & 0xFFFFFU);
    ttl_ = ip[7];
  }
}

uint32_t Envelope::header_size(const Control& control) const {
  const auto sacks = static_cast<uint32_t>(sacks_that_fit(control));
  return link_size_ + ip_size() + TCP_HEADER_SIZE + (control.has_timestamps ? TIMESTAMPS_SIZE : 0) +
         (sacks != 0 ? SACK_HEAD_SIZE + (8 * sacks) : 0) + offer_size(offer_in(control));
}

void Envelope::write(std::span<uint8_t> frame, const Control& control, bool sums) {
  const uint32_t header_end = header_size(control);
  std::fill_n(frame.begin(), header_end, 0);
  std::copy_n(link_.begin(), link_size_, frame.begin());
  uint8_t* ip = &frame[link_size_];
  uint8_t* tcp = ip + ip_size();
  const size_t tcp_size = frame.size() - link_size_ - ip_size();
  // Only data may say that it can take a congestion mark (RFC 3168).
  const uint32_t tos = frame.size() > header_end ? tos_ : tos_ & ~3U;
  if (flow.family == FAMILY_IPV4) {
    store<4>(ip, 0x45U << 24U | tos << 16U | (tcp_size + 20));
    store<4>(ip + 4, label_++ << 16U | DONT_FRAGMENT);
    store<2>(ip + 8, unsigned{ttl_} << 8U | TCP);
    flow.src.write(FAMILY_IPV4, ip + 12);
    flow.dst.write(FAMILY_IPV4, ip + 16);
    fill_ipv4_checksum(ip);
  } else {
    store<4>(ip, 6U << 28U | tos << 20U | label_);
    store<4>(ip + 4, tcp_size << 16U | unsigned{TCP} << 8U | ttl_);
    flow.src.write(FAMILY_IPV6, ip + 8);
    flow.dst.write(FAMILY_IPV6, ip + 24);
  }
  store<2>(tcp, flow.src_port);
  store<2>(tcp + 2, flow.dst_port);
  store<4>(tcp + 4, control.seq);
  store<4>(tcp + 8, control.ack);
  tcp[12] = static_cast<uint8_t>((header_end - link_size_ - ip_size()) << 2U);
  tcp[13] = control.flags;
  store<2>(tcp + 14, control.window);
  uint8_t* option = write_offer(tcp + TCP_HEADER_SIZE, offer_in(control));
  if (control.has_timestamps) {
    store<4>(option, TIMESTAMPS_HEAD);
    store<8>(option + 4, uint64_t{control.timestamp} << 32U | control.echo);
    option += TIMESTAMPS_SIZE;
  }
  if (const size_t sacks = sacks_that_fit(control); sacks != 0) {
    store<4>(option, 0x01010502 + (8 * sacks));
    for (size_t edge = 0; edge < 2 * sacks; ++edge) {
      store<4>(option + SACK_HEAD_SIZE + (4 * edge), control.sacks.edges[edge]);
    }
  }
  if (sums) {
    fill_transport_checksum(tcp, tcp_size, TCP, flow.src, flow.dst);
  }
}

}  // namespace p4chain::stream
