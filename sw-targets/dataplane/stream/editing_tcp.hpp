// The layer for functions that hold, insert or remove bytes. The two ends keep their connection,
// and each sees sequence numbers, acknowledgements, SACK blocks and windows in its own terms.
#pragma once

#include "stream/outflow.hpp"

namespace p4chain::stream {

class EditingTcp final : public Tcp {
 public:
  using Tcp::Tcp;

  // prediction.cpp. Whether it would send the train on as it comes, if the functions did.
  template <unsigned Side>
  [[nodiscard]] bool admits(const Train<Side>& train) const;
  // Its bytes are the stack's input. Gives whether it may have set a timer.
  template <unsigned Side>
  bool pass(const Train<Side>& train, uint64_t now);

  uint32_t take_error(unsigned side, uint32_t seq, uint32_t mtu, Wire& wire) override;
  void set_mtu(unsigned side, uint32_t mtu) override;
  [[nodiscard]] uint64_t due() const override;
  void tick(Wire& wire, bool is_final) override;
  [[nodiscard]] bool can_step_aside() const override;

  void archive(Archive& archive) override {
    Tcp::archive(archive);
    archive(outflows_, carried_, ecn_flags_, pushes_, uses_sack_);
    for (uint64_t& time : syn_times_) {
      archive.time(time);
    }
  }

 private:
  // The functions get this much at once, so that what they make of it can be held back.
  static constexpr size_t MOST_PER_RUN = 16 << 10;

  // What one packet or timer leads to.
  struct Turn {
    Wire& wire;
    Segment* carrier = nullptr;  // the packet at hand, until it has been used
    unsigned carrier_side = 0;
    // For each side: the bytes that it may send, and what its next packets must say.
    std::array<uint64_t, SIDES> budget{};
    std::array<bool, SIDES> must_speak{};
    Sacks mapped_sacks{};  // the carrier's
    bool ignores_window = false;
  };

  // editing_tcp.cpp: what comes in.
  Drop take(unsigned side, Segment& segment, Wire& wire) override;
  void on_syn(unsigned side, Segment& segment, Wire& wire) override;
  [[nodiscard]] Span expected_by_receiver(unsigned side) const override;
  void take_reset(unsigned side, Segment& segment, Wire& wire);
  void take_ack(unsigned side, const Segment& segment, Turn& turn);
  void take_window(unsigned side, uint16_t window);
  void skip_gap(unsigned side, uint64_t acked, Turn& turn);
  void take_sacks(unsigned side, const Segment& segment, Turn& turn);
  void take_data(unsigned side, const Segment& segment, int64_t at, Turn& turn);
  void take_again(unsigned side, Span span, Turn& turn);
  void deliver(unsigned side, Turn& turn);
  void run_functions(unsigned side, Cue cue, Turn& turn);
  // Tells the sender that all its bytes so far have arrived.
  void own(unsigned side);
  void time_out(unsigned side, Turn& turn);

  // editing_output.cpp: what goes out.
  void finish(Turn& turn);
  void set_timer(unsigned side, uint64_t now);
  void send_due(unsigned side, Turn& turn);
  // Gives how far it got.
  uint64_t send(unsigned side, Span span, Turn& turn);
  bool send_one(unsigned side, Span span, Turn& turn);
  void send_bare(unsigned side, int64_t offset, Turn& turn);
  bool reuse_carrier(unsigned side, const Control& control, Span data, Turn& turn);
  [[nodiscard]] Control control_for(unsigned side, const Turn& turn) const;
  [[nodiscard]] uint16_t window_for(unsigned side) const;
  [[nodiscard]] uint32_t mss_of(unsigned side) const;
  void note_spoken(unsigned side, Turn& turn);

  std::array<Outflow, SIDES> outflows_;
  Rope carried_;                            // the carrier's payload, if it came in order
  std::array<uint8_t, SIDES> ecn_flags_{};  // that the side's next packet is to bear
  std::array<uint64_t, SIDES> syn_times_{};
  std::array<bool, SIDES> pushes_{};
  bool uses_sack_ = false;
};

inline void EditingTcp::take_window(unsigned side, uint16_t window) {
  Outflow& out = outflows_[side];
  out.window = uint64_t{window} << scale_of(1 - side).value_or(0);
  out.largest_window = std::max(out.largest_window, out.window);
}

// Until the receiver has been heard, the sender's retransmissions are the only ones.
inline void EditingTcp::set_timer(unsigned side, uint64_t now) {
  Outflow& out = outflows_[side];
  const bool is_waiting =
      out.backlog() != 0 || (out.acked != out.end() && out.acked < out.owned_end());
  if (!is_waiting || !senders_[1 - side].is_seen) {
    out.due = NEVER;
  } else if (out.due == NEVER) {
    out.due = now + out.timeout();
  }
}

}  // namespace p4chain::stream
