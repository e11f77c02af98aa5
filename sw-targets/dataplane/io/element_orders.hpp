// One core's orders to the FPGA's elements. Those that are sent together share a frame, so that no
// other core's come between them.
#pragma once

#include "io/output.hpp"
#include "p4chain/orders.hpp"

namespace p4chain {

class ElementOrders {
 public:
  explicit ElementOrders(Output& output) : output_(output) {}

  template <typename... Values>
  void add(uint16_t element, uint8_t command, uint32_t index, Values... values) {
    elements::Signal signal{
        .element = element, .command = command, .status = 0, .index = index, .data = {}};
    signal.put(values...);
    signals_.resize(signals_.size() + elements::SIGNAL_BYTES);
    elements::pack(&signals_[signals_.size() - elements::SIGNAL_BYTES], signal);
  }

  void send() {
    if (!signals_.empty()) {
      output_.order_elements(signals_);
      signals_.clear();
    }
  }

  void send_if_full() {
    if (signals_.size() >= MOST_PER_FRAME * elements::SIGNAL_BYTES) {
      send();
    }
  }

  // Where the elements send their reports.
  [[nodiscard]] uint64_t core_mac() const { return output_.uplink_mac(); }

 private:
  static constexpr size_t MOST_PER_FRAME = 8;

  Output& output_;
  std::vector<uint8_t> signals_;
};

inline elements::Address address_for_elements(const Address& address) {
  return {.high = address.high, .low = address.low};
}

}  // namespace p4chain
