// A TCP segment in its frame: reading it, changing it in place, and making a new one.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "packet/buffers.hpp"
#include "packet/checksum.hpp"
#include "packet/headers.hpp"
#include "stream/rope.hpp"

namespace p4chain::stream {

inline constexpr uint8_t PUSH = 8;
inline constexpr uint8_t URGENT = 32;
inline constexpr uint8_t ECN_ECHO = 64;
inline constexpr uint8_t WINDOW_REDUCED = 128;
inline constexpr uint32_t TCP_HEADER_SIZE = 20;
inline constexpr uint32_t TIMESTAMPS_SIZE = 12;
inline constexpr uint32_t TIMESTAMPS_HEAD = 0x0101080A;  // with the usual padding

struct Sacks {
  static constexpr size_t MOST = 4;

  std::array<uint32_t, 2 * MOST> edges{};
  size_t count = 0;

  bool operator==(const Sacks& other) const {
    return count == other.count && (count == 0 || edges == other.edges);
  }

  void add(uint32_t start, uint32_t end) {
    if (count < MOST) {
      edges[2 * count] = start;
      edges[(2 * count++) + 1] = end;
    }
  }
};

// What only a SYN says.
struct Offer {
  uint16_t mss = 0;
  int8_t scale = -1;
  bool allows_sack = false;
};

// What a sender says in one segment, beside its payload.
struct Control {
  uint32_t seq = 0;
  uint32_t ack = 0;
  uint16_t window = 0;
  uint8_t flags = 0;
  bool has_timestamps = false;
  uint32_t timestamp = 0;
  uint32_t echo = 0;
  Offer offer{};
  Sacks sacks{};
};

class Segment : public Control {
 public:
  Segment(uint8_t* frame, const Headers& headers);

  [[nodiscard]] std::string_view payload() const {
    return {reinterpret_cast<const char*>(frame_) + headers_.transport_header_end,
            end_ - headers_.transport_header_end};
  }
  [[nodiscard]] uint32_t option_size() const {
    return headers_.transport_header_end - headers_.transport - TCP_HEADER_SIZE;
  }
  // Where its IP packet ends now.
  [[nodiscard]] uint32_t end() const { return end_; }
  [[nodiscard]] const uint8_t* frame() const { return frame_; }
  [[nodiscard]] const Headers& headers() const { return headers_; }
  [[nodiscard]] bool has_right_checksum() const;

  [[nodiscard]] bool has_met_congestion() const {
    const uint8_t* ip = frame_ + headers_.network;
    return ((headers_.flow.family == FAMILY_IPV4 ? ip[1] : ip[1] >> 4U) & 3U) == 3;
  }

  // These keep the checksums right.
  void set(const Control& wanted);  // all but its SACK blocks
  void set_window(uint16_t value);
  void cut_payload(uint32_t front, uint32_t back);
  void cut_all_payload() {
    if (!payload().empty()) {
      cut_payload(0, static_cast<uint32_t>(payload().size()));
    }
  }
  void blank_foreign_options();
  // After writing to it, call `mend`.
  [[nodiscard]] char* writable_payload() const {
    return reinterpret_cast<char*>(frame_) + headers_.transport_header_end;
  }
  void mend();

  bool has_foreign_options = false;

 private:
  void read_option(std::span<const uint8_t> option);
  template <typename Visitor>
  void each_option(Visitor visit);

  uint8_t* frame_;
  const Headers& headers_;
  uint32_t end_;
  uint32_t timestamps_at_ = 0;
};

// What the frames of one direction look like as they arrive.
class Envelope {
 public:
  // Until it has learnt from a frame of its own, it mirrors the other direction's.
  void mirror(const Envelope& other);
  void learn(const Segment& segment) { learn(segment.frame(), segment.headers().network); }
  void learn(const uint8_t* frame, uint32_t network);
  void set_takes_marks(bool takes_marks) { tos_ = takes_marks ? 2 : 0; }
  // Gives whether one that it learnt from had met congestion.
  [[nodiscard]] bool bears_congestion() const { return (tos_ & 3U) == 3; }
  void forget_congestion() { tos_ = bears_congestion() ? tos_ - 1 : tos_; }

  [[nodiscard]] uint32_t ip_size() const { return flow.family == FAMILY_IPV4 ? 20 : 40; }
  [[nodiscard]] uint32_t header_size(const Control& control) const;
  // The payload must be in place. Without `sums`, the TCP checksum is left to the card.
  void write(std::span<uint8_t> frame, const Control& control, bool sums = true);

  Flow flow{};

 private:
  std::array<uint8_t, ETHERNET_SIZE + (2 * VLAN_SIZE)> link_{};
  uint8_t link_size_ = ETHERNET_SIZE;
  uint8_t tos_ = 0;
  uint8_t ttl_ = 64;
  uint32_t label_ = 0;  // IPv6's flow label, or IPv4's last identification
};

// Where a layer's packets go, in order. A side is the way that a packet travels.
class Wire {
 public:
  // The packet at hand goes on. Its IP packet now ends there.
  virtual void keep(uint32_t end) = 0;
  // A new frame, or nothing if there is no buffer.
  virtual std::span<uint8_t> blank(unsigned side, uint32_t size) = 0;
  // Of the latest new frame, if its side has `offloads`.
  virtual void leave_to_card(uint16_t /*segment_size*/) {}

  uint64_t now = 0;
  std::array<Offloads, 2> offloads{};

 protected:
  ~Wire() = default;
};

// Some of a rope's bytes.
struct Payload {
  const Rope* bytes = nullptr;
  size_t at = 0;
  uint32_t count = 0;
};

// Gives whether there was a buffer for it.
bool emit_segment(Envelope& envelope, const Control& control, Wire& wire, unsigned side,
                  Payload payload = {}, bool sums = true);
// The MTU that an ICMP "too big" names, or 0.
uint32_t mtu_in(const uint8_t* icmp, uint8_t family);

// Sets the IP header's length for a packet that ends at `end`.
void set_ip_end(uint8_t* frame, const Headers& headers, uint32_t end);
// A sender that leaves the checksum to its card has written only the pseudo-header's sum, and its
// own captures show that.
inline bool is_checksum_right(uint64_t pseudo_sum, uint64_t own_sum, const uint8_t* field) {
  return fold(pseudo_sum + own_sum) == 0xFFFF || fold(pseudo_sum) == load<2>(field);
}
bool is_checksum_right(const uint8_t* frame, const Headers& headers, uint32_t end);

}  // namespace p4chain::stream
