// A gate in a P4 switch, as frames tell of it (p4src/gate.p4).
#pragma once

#include <array>

#include "base/token_bucket.hpp"
#include "packet/flow.hpp"

namespace p4chain {

// From the switch, its registers for one slot. To the switch, an order.
struct SwitchGate {
  // So that orders do not crowd packets out of a small switch's queues.
  static constexpr size_t MOST_AWAITED = 16;
  // An order that may have been lost is given again after this long.
  static constexpr uint64_t REPEAT_TIME = SECOND / 10;

  struct Sender {
    uint32_t end, ack, edge, widest_window;
  };

  uint8_t order = FLOW_ORDER_NONE;  // none for a packet that the switch has held
  bool is_loaded = false;           // the registers are this cookie's
  uint16_t cell = 0;
  uint32_t cookie = 0;  // or 0 for a routing gate
  uint32_t ticket = 0;  // it rises with each packet that is held
  uint32_t opened = 0;  // the ticket with which the gate was last opened
  std::array<Sender, 2> senders{};

  static SwitchGate read(const uint8_t* header) {
    const auto word = [header](size_t at) { return static_cast<uint32_t>(load<4>(header + at)); };
    const auto sender = [&](size_t at) {
      return Sender{.end = word(at),
                    .ack = word(at + 4),
                    .edge = word(at + 8),
                    .widest_window = word(at + 12)};
    };
    return {
        .order = header[FLOW_HEADER_ORDER_OFFSET],
        .is_loaded = header[FLOW_HEADER_IS_LOADED_OFFSET] != 0,
        .cell = static_cast<uint16_t>(load<2>(header + FLOW_HEADER_CELL_OFFSET)),
        .cookie = word(FLOW_HEADER_COOKIE_OFFSET),
        .ticket = word(FLOW_HEADER_TICKET_OFFSET),
        .opened = word(FLOW_HEADER_OPENED_OFFSET),
        .senders = {sender(FLOW_HEADER_FORWARD_END_OFFSET), sender(FLOW_HEADER_REPLY_END_OFFSET)}};
  }

  [[nodiscard]] std::array<uint8_t, FLOW_HEADER_SIZE> written() const {
    std::array<uint8_t, FLOW_HEADER_SIZE> header{};
    header[FLOW_HEADER_ORDER_OFFSET] = order;
    store<2>(&header[FLOW_HEADER_CELL_OFFSET], cell);
    store<4>(&header[FLOW_HEADER_COOKIE_OFFSET], cookie);
    store<4>(&header[FLOW_HEADER_TICKET_OFFSET], ticket);
    uint8_t* next = &header[FLOW_HEADER_FORWARD_END_OFFSET];
    for (const Sender& own : senders) {
      for (const uint32_t word : {own.end, own.ack, own.edge, own.widest_window}) {
        store<4>(next, word);
        next += 4;
      }
    }
    return header;
  }
};

static_assert(FLOW_HEADER_FORWARD_END_OFFSET + sizeof(SwitchGate::senders) == FLOW_HEADER_SIZE);

}  // namespace p4chain
