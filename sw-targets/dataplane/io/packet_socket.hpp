// Linux's packet sockets, and sending by one.
#pragma once

#include <span>

#include "io/descriptor.hpp"
#include "packet/buffers.hpp"

namespace p4chain {

int open_packet_socket(const std::string& name);
void enlarge_socket(const Descriptor& socket, int forcing, int asking);
// With protocol 0, it receives nothing.
void bind_packet_socket(const Descriptor& socket, const std::string& name, uint16_t protocol);

// The kernel passes what is left to the card on to the driver, or does it itself.
class PacketSender {
 public:
  static constexpr Offloads OFFLOADS{.sums = false, .largest = 64'000};

  explicit PacketSender(const std::string& name, uint32_t mark = 0);

  // Leaves the packets to the caller. Gives how many it could send.
  [[nodiscard]] size_t send(std::span<const Packet> packets) const;
  // Its frames then skip the interface's queue, and the packet sockets that listen there.
  void hide_from_captures() const;

 private:
  Descriptor socket_;
};

// Linux hashes a frame with a VLAN tag from a packet socket by its length, and so would spread a
// flow over the transmit queues. Such frames go through a veth pair, whose other end puts the tag
// beside the frame and sends it by the interface.
class InterfaceSender {
 public:
  InterfaceSender(const std::string& name, const std::string& veth) : plain_(name), tagged_(veth) {}

  [[nodiscard]] size_t send(std::span<const Packet> packets) const;

 private:
  PacketSender plain_;
  PacketSender tagged_;
};

}  // namespace p4chain
