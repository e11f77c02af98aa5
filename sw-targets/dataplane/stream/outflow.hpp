// One direction's bytes as the functions have left them, until the receiver has them.
//
// Offsets count the FIN as a last byte. Lost bytes are the sender's to send again, unless it has
// been told that they arrived: those are *owned*, and this recovers them itself.
#pragma once

#include "stream/offset_map.hpp"
#include "stream/scoreboard.hpp"
#include "stream/tcp.hpp"

namespace p4chain::stream {

class Outflow {
 public:
  [[nodiscard]] uint64_t end() const { return map.last().out; }
  [[nodiscard]] uint64_t data_end() const { return end() - (has_fin ? 1 : 0); }
  // Where `bytes` start.
  [[nodiscard]] uint64_t base() const { return data_end() - bytes.size(); }
  [[nodiscard]] uint64_t owned_end() const { return map.out_until(told); }
  [[nodiscard]] uint64_t backlog() const { return end() - sent; }
  [[nodiscard]] bool has_holes() const { return lost_before_ > acked || !sacked_.empty(); }

  // Gives how many bytes it newly covers.
  uint64_t acknowledge(uint64_t offset, uint64_t now);
  uint64_t note_sack(Span block, uint32_t mss);
  void note_duplicate(uint32_t mss);
  void note_sent(uint64_t until, uint64_t now);
  void note_round_trip(uint64_t time);
  // All that is not known to have arrived counts as lost.
  void note_all_lost();
  // Gives false once it is time to give up.
  bool note_timeout();

  // The first stretch of this that has been sent, and is not known to have arrived.
  [[nodiscard]] Span first_hole(Span within) const;
  // The next owned stretch to send again. Call `note_repaired` after it.
  [[nodiscard]] Span next_repair() const;
  void note_repaired(uint64_t until);
  [[nodiscard]] uint64_t timeout() const;

  void archive(Archive& archive);

  Rope bytes;
  OffsetMap map;
  uint64_t acked = 0;
  uint64_t sent = 0;
  bool has_fin = false;
  bool has_shifted = false;  // an offset in the output has differed from that in the input

  // In the sender's offsets.
  uint64_t told = 0;
  uint64_t announced = 0;  // as far as a packet has said so

  // The receiver's, in bytes.
  uint64_t window = 0;
  uint64_t largest_window = 0;
  uint32_t mtu = MAX_FRAME - 64;
  uint32_t largest_segment = 0;  // with its options

  uint64_t due = NEVER;
  uint64_t idle_at = NEVER;

 private:
  Scoreboard sacked_;
  uint64_t lost_before_ = 0;
  uint64_t repaired_ = 0;
  uint64_t round_trip_ = 0;
  uint64_t timed_offset_ = 0;
  uint64_t timed_at_ = NEVER;
  uint8_t timeouts_ = 0;
  uint8_t duplicates_ = 0;
};

}  // namespace p4chain::stream
