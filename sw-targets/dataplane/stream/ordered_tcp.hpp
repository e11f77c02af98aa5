// The layer for functions that only read. Segments go on as they come, with their own numbers, and
// it keeps their bytes until they are acknowledged, so that no retransmission can change them.
#pragma once

#include "stream/tcp.hpp"

namespace p4chain::stream {

class OrderedTcp final : public Tcp {
 public:
  using Tcp::Tcp;

  // prediction.cpp. Whether it would send the train on as it comes, if the functions did.
  template <unsigned Side>
  [[nodiscard]] bool admits(const Train<Side>& train) const;
  // Its bytes are the stack's input. Gives whether it may have set a timer.
  template <unsigned Side>
  bool pass(const Train<Side>& train, uint64_t now);

  void archive(Archive& archive) override {
    Tcp::archive(archive);
    archive(unacked_);
  }

 private:
  Drop take(unsigned side, Segment& segment, Wire& wire) override;
  [[nodiscard]] Span expected_by_receiver(unsigned side) const override;

  void take_ack(unsigned side, uint32_t number);
  void take_unusual(unsigned side, Segment& segment, int64_t at);
  void skip_to(unsigned side, uint64_t offset);
  // Runs the functions on the stack's input, and on all that is in order after it.
  void deliver(unsigned side);

  // Each ends at its side's next byte.
  std::array<Rope, SIDES> unacked_;
};

}  // namespace p4chain::stream
