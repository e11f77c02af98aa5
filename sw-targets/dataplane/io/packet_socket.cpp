#include "io/packet_socket.hpp"

#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/unaligned.hpp"
#include "io/offloads.hpp"
#include "packet/headers.hpp"

namespace p4chain {

int open_packet_socket(const std::string& name) {
  return checked(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), name);
}

void enlarge_socket(const Descriptor& socket, int forcing, int asking) {
  const int bytes = 8 << 20;
  if (setsockopt(socket.get(), SOL_SOCKET, forcing, &bytes, sizeof bytes) != 0) {
    setsockopt(socket.get(), SOL_SOCKET, asking, &bytes, sizeof bytes);
  }
}

void bind_packet_socket(const Descriptor& socket, const std::string& name, uint16_t protocol) {
  sockaddr_ll address{};
  address.sll_family = AF_PACKET;
  address.sll_protocol = htons(protocol);
  address.sll_ifindex = static_cast<int>(if_nametoindex(name.c_str()));
  checked(address.sll_ifindex != 0 ? 0 : -1, name);
  checked(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), name);
}

PacketSender::PacketSender(const std::string& name, uint32_t mark)
    : socket_(open_packet_socket(name)) {
  const int on = 1;
  checked(setsockopt(socket_.get(), SOL_PACKET, PACKET_VNET_HDR, &on, sizeof on), name);
  checked(setsockopt(socket_.get(), SOL_SOCKET, SO_MARK, &mark, sizeof mark), name);
  enlarge_socket(socket_, SO_SNDBUFFORCE, SO_SNDBUF);
  bind_packet_socket(socket_, name, 0);
}

void PacketSender::hide_from_captures() const {
  const int on = 1;
  checked(setsockopt(socket_.get(), SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof on), "setsockopt");
}

size_t PacketSender::send(std::span<const Packet> packets) const {
  std::array<OffloadHeader, MAX_BURST> offloads;
  std::array<std::array<iovec, 2>, MAX_BURST> vectors;
  std::array<mmsghdr, MAX_BURST> messages;
  for (size_t index = 0; index < packets.size(); ++index) {
    const Packet& packet = packets[index];
    const uint16_t segment_size = Buffers::left_to_card(packet);
    offloads[index] = segment_size != 0 ? leave_to_kernel(packet, segment_size) : OffloadHeader{};
    vectors[index] = {{{.iov_base = &offloads[index], .iov_len = sizeof(OffloadHeader)},
                       {.iov_base = packet.data, .iov_len = packet.size}}};
    messages[index] = {};
    messages[index].msg_hdr.msg_iov = vectors[index].data();
    messages[index].msg_hdr.msg_iovlen = vectors[index].size();
  }
  size_t sent = 0;
  for (size_t next = 0; next < packets.size();) {
    const int result =
        sendmmsg(socket_.get(), &messages[next], static_cast<unsigned>(packets.size() - next), 0);
    sent += static_cast<size_t>(std::max(result, 0));
    next += static_cast<size_t>(std::max(result, 1));
  }
  return sent;
}

size_t InterfaceSender::send(std::span<const Packet> packets) const {
  const auto is_tagged = [](const Packet& packet) {
    return packet.size >= ETHERNET_SIZE + VLAN_SIZE && is_vlan_type(load<2>(packet.data + 12));
  };
  size_t sent = 0;
  while (!packets.empty()) {
    const bool are_tagged = is_tagged(packets.front());
    const auto end =
        std::ranges::find_if(packets, [&](auto& own) { return is_tagged(own) != are_tagged; });
    sent += (are_tagged ? tagged_ : plain_).send({packets.begin(), end});
    packets = {end, packets.end()};
  }
  return sent;
}

}  // namespace p4chain
