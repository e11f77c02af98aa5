#pragma once

#include "p4chain/headers.hpp"

namespace elements {

// Marks each packet by the longest prefix that holds its destination; with 0 if none does.
// The host cuts the address space into ranges, and this searches them by halving.
template <unsigned ROUTES = 1024>
class Lpm : public Element {
 public:
  enum Figure { MISSES };
  // Rows go to a spare bank, and COMMIT swaps the banks between two packets.
  enum Command { WRITE_ROW, COMMIT };

  Lpm() {
#pragma HLS aggregate variable = rows_
  }

  void handle(In<Headers> in, Out<Headers> out) {
    if (in.empty() || out.full()) {
      return;
    }
    Headers headers = in.read();
    const Flow& flow = headers.flow;
    unsigned passed = 0;
    headers.mark = 0;
    for (unsigned level = 1; level <= LEVELS; ++level) {
      const unsigned next = passed + (1U << (LEVELS - level));
      const Row row = rows_[bank_][least(next, ROWS) - 1];
      if (next <= count_ && (row.family < flow.family ||
                             (row.family == flow.family && !(flow.dst.address < row.first)))) {
        passed = next;
        headers.mark = row.family == flow.family ? row.mark : 0;
      }
    }
    figures[MISSES] += headers.mark == 0;
    out.write(headers);
  }

  void control(Signal& signal) {
    if (signal.command == WRITE_ROW && signal.index < ROWS) {
      Row& row = rows_[1 - bank_][signal.index];
      signal.get(row.family, row.first, row.mark);
    } else if (signal.require(signal.command == COMMIT && signal.index <= ROWS)) {
      bank_ = 1 - bank_;
      count_ = signal.index;
    }
  }

 private:
  static constexpr unsigned ROWS = 2 * ROUTES;
  static_assert(ROUTES != 0 && ROUTES <= 1U << 20U, "the routes must be from 1 to 1048576");

  struct Row {
    Address first;
    uint16_t mark;
    uint8_t family;
  };

  static constexpr unsigned LEVELS = bits_for(ROWS);

  Row rows_[2][ROWS];
  unsigned bank_;
  unsigned count_;
};

}  // namespace elements
