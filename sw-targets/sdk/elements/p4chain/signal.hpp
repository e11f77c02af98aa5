// What the host sends to an element's control port, and gets back.
#pragma once

#include "p4chain/bytes.hpp"

namespace elements {

constexpr unsigned SIGNAL_BYTES = 96;
constexpr uint8_t READ_FIGURES = 255;  // the one command that every element knows

struct Signal {
  enum Status : uint8_t { UNANSWERED, DONE, REFUSED };

  uint16_t element;
  uint8_t command;
  uint8_t status;
  uint32_t index;
  uint8_t data[SIGNAL_BYTES - 8];

  template <typename... Values>
  void get(Values&... values) {
    unpack(data, values...);
  }

  template <typename... Values>
  void put(Values&... values) {
    pack(data, values...);
  }

  // Refuses the signal if the condition does not hold.
  bool require(bool condition) {
    status = condition ? status : static_cast<uint8_t>(REFUSED);
    return condition;
  }

  template <typename Io>
  void fields(Io& io) {
    io(element, command, status, index, data);
  }
};

}  // namespace elements
