// Counts in little memory, by flow or by address. Frames that are not IP are not counted.
#pragma once

#include "p4chain/hash.hpp"
#include "p4chain/headers.hpp"

namespace elements {

enum Grouping : uint8_t { BY_FLOW, BY_SOURCE, BY_DESTINATION };

inline uint64_t group_hash(const Flow& flow, uint8_t grouping) {
  const Address& address = grouping == BY_SOURCE ? flow.src.address : flow.dst.address;
  return words_of(grouping == BY_FLOW ? flow : Flow{{address, 0}, {}, flow.family, 0}).hash();
}

// Keeps 2^PRECISION registers, from which the host estimates how many groups it has seen.
template <unsigned PRECISION = 12>
class HyperLogLog : public Element {
 public:
  enum Command { SET_GROUPING, READ_ROW, CLEAR_ROW };

  HyperLogLog() {
#pragma HLS array_reshape variable = registers_ complete dim = 2
  }

  void handle(In<Headers> in, Out<Headers> out) {
    if (in.empty() || out.full()) {
      return;
    }
    const Headers headers = in.read();
    if (headers.is_ip()) {
      const uint64_t hash = group_hash(headers.flow, grouping_);
      const unsigned index = hash >> (64 - PRECISION);
      const ap_uint<6> rank = __builtin_clzll(hash << PRECISION | 1U << (PRECISION - 1)) + 1;
      ap_uint<6>& highest = registers_[index / ROW][index % ROW];
      highest = highest < rank ? rank : highest;
    }
    out.write(headers);
  }

  void control(Signal& signal) {
    if (signal.command == SET_GROUPING) {
      grouping_ = signal.index;
    } else if (signal.require(signal.command <= CLEAR_ROW && signal.index < ROWS)) {
      for (unsigned n = 0; n < ROW; ++n) {
        signal.data[n] = registers_[signal.index][n].to_uint();
        registers_[signal.index][n] = signal.command == CLEAR_ROW ? 0 : signal.data[n];
      }
    }
  }

 private:
  static constexpr unsigned ROW = 64;
  static constexpr unsigned ROWS = (1U << PRECISION) / ROW;
  static_assert(PRECISION >= 7 && PRECISION <= 18, "the precision must be from 7 to 18");

  ap_uint<6> registers_[ROWS][ROW];
  uint8_t grouping_;
};

// Counts each group's packets or bytes, never too low. A packet gets mark 1 if its group has then
// reached the threshold, and else 0.
template <unsigned WIDTH = 4096>
class CountMin : public Element {
 public:
  enum Figure { TOTAL, HEAVY };
  enum Command { CONFIGURE, ESTIMATE, CLEAR_COLUMN };

  CountMin() {
#pragma HLS array_partition variable = counts_ complete dim = 1
  }

  void handle(In<Headers> in, Out<Headers> out) {
    if (in.empty() || out.full()) {
      return;
    }
    Headers headers = in.read();
    headers.mark = 0;
    if (headers.is_ip()) {
      const unsigned amount = counts_bytes_ ? headers.length : 1;
      headers.mark = add(headers.flow, amount) >= threshold_ ? 1 : 0;
      figures[TOTAL] += amount;
      figures[HEAVY] += headers.mark;
    }
    out.write(headers);
  }

  void control(Signal& signal) {
    Flow flow{};
    if (signal.command == CONFIGURE) {
      signal.get(grouping_, counts_bytes_, threshold_);
    } else if (signal.command == ESTIMATE) {
      signal.get(flow);
      uint64_t estimate = add(flow, 0);
      signal.put(estimate);
    } else if (signal.require(signal.command == CLEAR_COLUMN && signal.index < WIDTH)) {
      for (unsigned row = 0; row < ROWS; ++row) {
        counts_[row][signal.index] = 0;
      }
    }
  }

 private:
  static constexpr unsigned ROWS = 4;
  static_assert(WIDTH != 0 && WIDTH <= 65536 && (WIDTH & (WIDTH - 1)) == 0,
                "the width must be a power of two, up to 65536");

  uint64_t add(const Flow& flow, unsigned amount) {
    const uint64_t hash = group_hash(flow, grouping_);
    uint64_t lowest = ~uint64_t{0};
    for (unsigned row = 0; row < ROWS; ++row) {
      uint64_t& count = counts_[row][(hash >> (16 * row)) % WIDTH];
      count += amount;
      lowest = count < lowest ? count : lowest;
    }
    return lowest;
  }

  uint64_t counts_[ROWS][WIDTH];
  uint64_t threshold_;
  uint8_t grouping_;
  bool counts_bytes_;
};

}  // namespace elements
