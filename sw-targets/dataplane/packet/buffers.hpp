// Packet buffers. A frame always lies in one piece, with room before it for the tag.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "sdk/program_abi.hpp"

struct rte_mempool;

namespace p4chain {

// What a port's device can finish of a TCP frame that the box makes.
struct Offloads {
  bool sums = false;
  uint32_t largest = 0;        // the frame that it will cut into segments and sum
  uint32_t least_segment = 0;  // the payload of those
};

// The buffers that a device can hold on to. A driver frees what it has sent only as it sends more.
struct Rings {
  static constexpr int ANY_NODE = -1;

  int node = ANY_NODE;
  uint32_t largest_received = 0, largest_sent = 0;  // frames
  unsigned receiving = 0, sending = 0;              // buffers, in all of its queues
};

class Buffers {
 public:
  static constexpr uint32_t SMALL_FRAME = 2048;

  Buffers(unsigned cores, unsigned small_count);
  ~Buffers();
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;

  // Sizes the pools so that as many are left as with no device, when all these rings are full. Call
  // it while no core runs and no device is started.
  void make_room(std::span<const Rings> devices);
  // For one of those devices.
  [[nodiscard]] rte_mempool* pool_to_receive(const Rings& device) const;

  // The packet takes its time, port and position from `cause`.
  [[nodiscard]] std::optional<Packet> copy_of(std::span<const uint8_t> frame,
                                              const Packet& cause) const;
  [[nodiscard]] std::optional<Packet> blank(uint32_t size, const Packet& cause) const;
  // Leaves its time, port and position to the caller.
  [[nodiscard]] bool fill(Packet& packet, std::span<const uint8_t> frame) const;
  // Gives each a buffer for a frame of up to SMALL_FRAME bytes, or none to any.
  [[nodiscard]] bool allocate_small(std::span<Packet> burst) const;
  [[nodiscard]] rte_mempool* pool_for(uint32_t size) const;

  static void release(const Packet& packet);
  static void release_burst(std::span<const Packet> packets);
  // The device is to cut it into segments with so much payload, and fill in their TCP checksums.
  static void leave_to_card(const Packet& packet, uint16_t segment_size);
  // Gives that size, or 0.
  static uint16_t left_to_card(const Packet& packet);

 private:
  using Kind = std::pair<int, size_t>;  // a NUMA node, and an index of `pools_`

  void free_pools();
  bool allocate(Packet& packet, uint32_t size) const;

  std::array<rte_mempool*, 3> pools_{};  // for the frames that the cores make, by size
  std::array<unsigned, 3> spare_;
  std::map<Kind, rte_mempool*> by_kind_;
  std::vector<rte_mempool*> outgrown_;  // of which buffers were still in use
};

// Field by field, since a wider read of what was just written waits for the write to finish.
[[gnu::always_inline]] inline void copy_packet(Packet& to, const Packet& from,
                                               uint32_t skipped = 0) {
  to.data = from.data + skipped;
  to.size = from.size - skipped;
  to.port = from.port;
  to.buffer = from.buffer;
  to.time = from.time;
  to.position = from.position;
  to.handoff = nullptr;
}

inline std::span<const uint8_t> bytes_of(const Packet& packet) {
  return {packet.data, packet.size};
}

}  // namespace p4chain
