// A packet socket's frames in memory that the kernel shares, so that reading takes no system call.
#pragma once

#include <linux/if_packet.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <atomic>
#include <string>

#include "io/descriptor.hpp"

namespace p4chain {

class ReceiveRing {
 public:
  // The socket must have its options, and not be bound yet. A frame that outgrows its slot is cut
  // and marked TP_STATUS_COPY, and the socket has the whole of it.
  ReceiveRing(int socket, const std::string& name) {
    const int version = TPACKET_V2;
    const tpacket_req shape{.tp_block_size = BLOCK_BYTES,
                            .tp_block_nr = BYTES / BLOCK_BYTES,
                            .tp_frame_size = SLOT_BYTES,
                            .tp_frame_nr = BYTES / SLOT_BYTES};
    checked(setsockopt(socket, SOL_PACKET, PACKET_VERSION, &version, sizeof version), name);
    checked(setsockopt(socket, SOL_PACKET, PACKET_RX_RING, &shape, sizeof shape), name);
    void* memory = mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, socket, 0);
    checked(memory == MAP_FAILED ? -1 : 0, name);
    slots_ = static_cast<uint8_t*>(memory);
  }
  ~ReceiveRing() { munmap(slots_, BYTES); }
  ReceiveRing(const ReceiveRing&) = delete;
  ReceiveRing& operator=(const ReceiveRing&) = delete;

  // Null if there is none.
  [[nodiscard]] tpacket2_hdr* front() const {
    auto* slot = reinterpret_cast<tpacket2_hdr*>(slots_ + next_);
    const uint32_t status = std::atomic_ref(slot->tp_status).load(std::memory_order_acquire);
    return (status & TP_STATUS_USER) != 0 ? slot : nullptr;
  }

  void pop() {
    std::atomic_ref(reinterpret_cast<tpacket2_hdr*>(slots_ + next_)->tp_status)
        .store(TP_STATUS_KERNEL, std::memory_order_release);
    next_ = (next_ + SLOT_BYTES) % BYTES;
  }

 private:
  static constexpr uint32_t SLOT_BYTES = 2048;
  static constexpr uint32_t BLOCK_BYTES = 64 << 10;
  static constexpr uint32_t BYTES = 16 << 20;

  uint8_t* slots_;
  uint32_t next_ = 0;
};

}  // namespace p4chain
