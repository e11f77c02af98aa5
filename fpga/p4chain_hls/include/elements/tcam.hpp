#pragma once

#include "p4chain/headers.hpp"

namespace elements {

// The first entry that matches a packet marks or drops it. One that matches none, or is malformed,
// is dropped. Each four bits of the key address a RAM with a bit for every entry.
template <unsigned ENTRIES = 2048>
class Tcam : public Element {
 public:
  enum Figure { PASSED, DROPPED };
  // An entry does not match from WRITE until all its rows are in.
  enum Command { STAGE_VALUE, WRITE, ERASE };

  Tcam() {
#pragma HLS array_partition variable = rams_ complete dim = 1
#pragma HLS array_reshape variable = rams_ complete dim = 3
#pragma HLS array_partition variable = is_valid_ complete
#pragma HLS array_partition variable = value_ complete
#pragma HLS array_partition variable = mask_ complete
  }

  void handle(In<Headers> in, Out<Headers> out) {
    if (rows_left_ != 0) {
      write_row();
    } else if (!in.empty() && !out.full()) {
      Headers headers = in.read();
      const Result result = look_up(headers);
      headers.mark = result.mark;
      headers.is_dropped |= !result.passes || headers.is_malformed;
      ++figures[headers.is_dropped ? DROPPED : PASSED];
      out.write(headers);
    }
  }

  void control(Signal& signal) {
    if (signal.command == STAGE_VALUE) {
      signal.get(value_);
    } else if (signal.require(signal.command <= ERASE && signal.index < ENTRIES)) {
      entry_ = signal.index;
      set_bit(is_valid_, false);
      signal.get(mask_, results_[entry_].mark, results_[entry_].passes);
      rows_left_ = signal.command == WRITE ? ROWS : 0;
    }
  }

  bool accepts_signal() const { return rows_left_ == 0; }
  bool is_busy() const { return rows_left_ != 0; }

 private:
  static constexpr unsigned KEY_BYTES = 64;
  static constexpr unsigned ROWS = 16;
  static constexpr unsigned WORDS = ENTRIES / 64;
  static_assert(ENTRIES % 64 == 0 && WORDS != 0 && ENTRIES <= 65536,
                "the entries must be a multiple of 64, up to 65536");

  struct Result {
    uint16_t mark;
    bool passes;
  };

  static unsigned nibble(const uint8_t* bytes, unsigned n) {
    return bytes[n / 2] >> (n % 2 * 4) & 15U;
  }

  // The fields of key_t in p4src/metadata.p4, without the two ports.
  static void write_key(Headers from, uint8_t* key) {
    Flow& flow = from.flow;
    const bool is_icmp = from.has_transport() && flow.is_icmp();
    uint16_t icmp = is_icmp ? load<2>(from.transport_start) : 0;
    pack(key, flow.family, flow.protocol, flow.src.port, flow.dst.port, flow.src.address,
         flow.dst.address, from.tcp_flags, icmp, from.tos, from.ttl, from.ip_flags, from.ether_type,
         from.vlan, from.inner_vlan, from.length);
    copy<6>(key + KEY_BYTES - 12, from.link + 6);
    copy<6>(key + KEY_BYTES - 6, from.link);
  }

  Result look_up(const Headers& headers) const {
    uint8_t key[KEY_BYTES];
    write_key(headers, key);
    unsigned first = ENTRIES;
    for (unsigned word = 0; word < WORDS; ++word) {
      uint64_t hits = is_valid_[word];
      for (unsigned ram = 0; ram < 2 * KEY_BYTES; ++ram) {
        hits &= rams_[ram][nibble(key, ram)][word];
      }
      first = first == ENTRIES && hits != 0 ? 64 * word + __builtin_ctzll(hits) : first;
    }
    return first < ENTRIES ? results_[first] : Result{};
  }

  void set_bit(uint64_t* words, bool value) const {
    const uint64_t bit = uint64_t{1} << entry_ % 64;
    words[entry_ / 64] = value ? words[entry_ / 64] | bit : words[entry_ / 64] & ~bit;
  }

  void write_row() {
    const unsigned row = --rows_left_;
    for (unsigned ram = 0; ram < 2 * KEY_BYTES; ++ram) {
      set_bit(rams_[ram][row], ((row ^ nibble(value_, ram)) & nibble(mask_, ram)) == 0);
    }
    set_bit(is_valid_, row == 0);
  }

  uint64_t rams_[2 * KEY_BYTES][ROWS][WORDS];
  uint64_t is_valid_[WORDS];
  Result results_[ENTRIES];
  uint8_t value_[KEY_BYTES];
  uint8_t mask_[KEY_BYTES];
  unsigned entry_;
  unsigned rows_left_;
};

}  // namespace elements
