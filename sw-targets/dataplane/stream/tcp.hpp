// What both TCP layers share: the handshake, and what it tells of each end.
#pragma once

#include <optional>

#include "stream/prediction.hpp"
#include "stream/reassembly.hpp"
#include "stream/segment.hpp"
#include "stream/stack.hpp"

namespace p4chain::stream {

// The host that sends on one side, and its bytes.
struct Sender {
  explicit Sender(Account& account) : early(account) {}

  [[nodiscard]] int64_t offset_of(uint32_t number, uint64_t near) const {
    return static_cast<int64_t>(near) + static_cast<int32_t>(number - number_of(near));
  }
  [[nodiscard]] uint32_t number_of(uint64_t offset) const {
    return start + static_cast<uint32_t>(offset);
  }

  void archive(Archive& archive) {
    archive(envelope, early, fin, start, timestamp, ack, window, offer, is_seen, has_start, has_syn,
            has_timestamps, has_ended);
  }

  Envelope envelope;
  Reassembly early;
  uint64_t fin = NEVER;  // its offset
  uint32_t start = 0;    // the sequence number of the first byte
  uint32_t timestamp = 0;
  uint32_t ack = 0;
  uint16_t window = 0;
  Offer offer{};
  bool is_seen = false;
  bool has_start = false;
  bool has_syn = false;
  bool has_timestamps = false;
  bool has_ended = false;  // the functions know it
};

class Tcp {
 public:
  // `flows` are as each side's packets arrive.
  Tcp(Context& context, Stack& stack, const std::array<Flow, SIDES>& flows);
  Tcp(const Tcp&) = delete;
  Tcp& operator=(const Tcp&) = delete;
  virtual ~Tcp() = default;

  // Gives why it refuses the segment. Otherwise, if it has not kept it, it has taken it in.
  Drop receive(unsigned side, Segment& segment, Wire& wire);
  // Whether this answers a SYN for another connection between the same ends.
  [[nodiscard]] bool is_superseded_by(unsigned side, const Segment& segment) const;
  // A new layer starts from that SYN.
  void succeed(const Tcp& earlier, unsigned side);
  // Later functions of the chain settle how the answers will arrive.
  void set_reply(const Flow& flow) { senders_[1].envelope.flow = flow; }
  // Resets both ends.
  void abort(Wire& wire);

  // An ICMP error quotes a segment of this side. Gives the sequence number that its sender knows.
  virtual uint32_t take_error(unsigned /*side*/, uint32_t seq, uint32_t /*mtu*/, Wire& /*wire*/) {
    return seq;
  }
  virtual void set_mtu(unsigned /*side*/, uint32_t /*mtu*/) {}
  [[nodiscard]] virtual uint64_t due() const { return NEVER; }
  // With `is_final`, no more packets will come, so all that it has goes out.
  virtual void tick(Wire& /*wire*/, bool /*is_final*/) {}
  // Whether the ends could go on without it.
  [[nodiscard]] virtual bool can_step_aside() const { return true; }

  virtual void archive(Archive& archive) { archive(is_reset, senders_, rival_); }

  // One end has reset the connection, with the exact sequence number.
  bool is_reset = false;

 protected:
  virtual Drop take(unsigned side, Segment& segment, Wire& wire) = 0;
  virtual void on_syn(unsigned /*side*/, Segment& /*segment*/, Wire& /*wire*/) {}
  // The offsets on the wire at which the receiver may stand.
  [[nodiscard]] virtual Span expected_by_receiver(unsigned side) const = 0;

  // prediction.cpp. Whether it comes next, while nothing is missing and no end has closed.
  template <unsigned Side>
  [[nodiscard]] bool is_expected(const Train<Side>& train) const;
  template <unsigned Side>
  void learn(const Train<Side>& train, Rope& unacked);

  // Notes a segment that is to be believed.
  void learn(unsigned side, const Segment& segment);
  // Gives the part of the payload that lies before the FIN, and notes a FIN of its own.
  static std::string_view note_fin(Sender& sender, const Segment& segment, int64_t at);
  // By how many bits this side's windows are shifted; unknown for one picked up in mid-stream.
  [[nodiscard]] std::optional<unsigned> scale_of(unsigned side) const;
  // The most bytes of one side that may be under way.
  [[nodiscard]] uint64_t window_limit() const;
  [[nodiscard]] uint16_t window_within_limit(unsigned side, uint16_t window) const;
  [[nodiscard]] bool uses_timestamps() const;
  bool emit(unsigned side, const Control& control, Wire& wire, const Rope* bytes = nullptr,
            size_t at = 0, uint32_t count = 0);

  Context& context_;
  Stack& stack_;
  std::array<Sender, SIDES> senders_;

 private:
  struct Syn {
    unsigned side;
    uint32_t start;
    Offer offer;
    bool has_timestamps;
    uint32_t timestamp;
  };

  void take_syn(unsigned side, Segment& segment, Wire& wire);

  std::optional<Syn> rival_;
};

}  // namespace p4chain::stream
