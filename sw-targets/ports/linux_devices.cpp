// Linux interfaces through packet sockets, and the TAP devices that lead to the kernel.
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <utility>
#include <vector>

#include "packet/headers.hpp"
#include "ports/descriptor.hpp"
#include "ports/device.hpp"
#include "ports/offloads.hpp"

namespace p4chain {
namespace {

constexpr size_t LARGEST_READ = 65536 + 64;
constexpr int SOCKET_BYTES = 8 << 20;

class LinuxInterface final : public Device {
 public:
  LinuxInterface(const std::string& name, const Buffers& buffers)
      : buffers_(buffers), input_(open_socket(name)), output_(open_socket(name)) {
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    checked(ioctl(input_.get(), SIOCGIFHWADDR, &request), name);
    mac_ = load<6>(reinterpret_cast<const uint8_t*>(request.ifr_hwaddr.sa_data));
    checked(ioctl(input_.get(), SIOCGIFMTU, &request), name);
    mtu_ = static_cast<uint32_t>(request.ifr_mtu);
    checked(ioctl(input_.get(), SIOCGIFINDEX, &request), name);

    for (const int option : {PACKET_VNET_HDR, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING}) {
      const int on = 1;
      checked(setsockopt(input_.get(), SOL_PACKET, option, &on, sizeof on), name);
    }
    // A membership ends with the socket, so even a crash leaves the interface as it was.
    packet_mreq promiscuous{};
    promiscuous.mr_ifindex = request.ifr_ifindex;
    promiscuous.mr_type = PACKET_MR_PROMISC;
    checked(setsockopt(input_.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &promiscuous,
                       sizeof promiscuous),
            name);
    enlarge(input_, SO_RCVBUFFORCE, SO_RCVBUF);
    enlarge(output_, SO_SNDBUFFORCE, SO_SNDBUF);
    attach(input_, request.ifr_ifindex, ETH_P_ALL, name);
    attach(output_, request.ifr_ifindex, 0, name);
  }

  ~LinuxInterface() override { std::ranges::for_each(ready_, Buffers::release); }
  LinuxInterface(const LinuxInterface&) = delete;
  LinuxInterface& operator=(const LinuxInterface&) = delete;

  size_t receive(unsigned /*queue*/, std::span<Packet> packets) override {
    if (ready_.empty()) {
      read_batch();
    }
    const size_t count = std::min(packets.size(), ready_.size());
    std::copy_n(ready_.begin(), count, packets.begin());
    ready_.erase(ready_.begin(), ready_.begin() + static_cast<ptrdiff_t>(count));
    return count;
  }

  size_t send(unsigned /*core*/, std::span<const Packet> packets) override {
    std::array<iovec, MAX_BURST> vectors{};
    std::array<mmsghdr, MAX_BURST> messages{};
    for (size_t index = 0; index < packets.size(); ++index) {
      vectors[index] = {.iov_base = packets[index].data, .iov_len = packets[index].size};
      messages[index].msg_hdr.msg_iov = &vectors[index];
      messages[index].msg_hdr.msg_iovlen = 1;
    }
    size_t sent = 0;
    for (size_t next = 0; next < packets.size();) {
      const int result =
          sendmmsg(output_.get(), &messages[next], static_cast<unsigned>(packets.size() - next), 0);
      sent += static_cast<size_t>(std::max(result, 0));
      next += static_cast<size_t>(std::max(result, 1));
    }
    std::ranges::for_each(packets, Buffers::release);
    return sent;
  }

  [[nodiscard]] int descriptor() const override { return input_.get(); }
  [[nodiscard]] uint64_t mac() const override { return mac_; }
  [[nodiscard]] uint32_t mtu() const override { return mtu_; }

  uint64_t missed() override {
    tpacket_stats since_last{};
    socklen_t size = sizeof since_last;
    getsockopt(input_.get(), SOL_PACKET, PACKET_STATISTICS, &since_last, &size);
    return missed_ += since_last.tp_drops;
  }

 private:
  static constexpr size_t BATCH = 16;

  struct Slot {
    OffloadHeader offload;
    alignas(cmsghdr) std::array<uint8_t, CMSG_SPACE(sizeof(tpacket_auxdata))> control;
    std::array<iovec, 2> vectors;
    std::array<uint8_t, LARGEST_READ> frame;
  };

  static int open_socket(const std::string& name) {
    return checked(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), name);
  }

  static void enlarge(const Descriptor& socket, int forcing, int asking) {
    if (setsockopt(socket.get(), SOL_SOCKET, forcing, &SOCKET_BYTES, sizeof SOCKET_BYTES) != 0) {
      setsockopt(socket.get(), SOL_SOCKET, asking, &SOCKET_BYTES, sizeof SOCKET_BYTES);
    }
  }

  static void attach(const Descriptor& socket, int interface, uint16_t protocol,
                     const std::string& name) {
    sockaddr_ll address{};
    address.sll_family = AF_PACKET;
    address.sll_protocol = htons(protocol);
    address.sll_ifindex = interface;
    checked(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), name);
  }

  void read_batch() {
    std::array<mmsghdr, BATCH> messages{};
    for (size_t index = 0; index < BATCH; ++index) {
      Slot& slot = slots_[index];
      slot.vectors = {iovec{.iov_base = &slot.offload, .iov_len = sizeof slot.offload},
                      iovec{.iov_base = slot.frame.data(), .iov_len = slot.frame.size()}};
      msghdr& header = messages[index].msg_hdr;
      header.msg_iov = slot.vectors.data();
      header.msg_iovlen = slot.vectors.size();
      header.msg_control = slot.control.data();
      header.msg_controllen = slot.control.size();
    }
    const int count = recvmmsg(input_.get(), messages.data(), BATCH, 0, nullptr);
    for (size_t index = 0; std::cmp_less(index, count); ++index) {
      Slot& slot = slots_[index];
      const msghdr& header = messages[index].msg_hdr;
      tpacket_auxdata extras{};
      if (const cmsghdr* control = CMSG_FIRSTHDR(&header)) {
        memcpy(&extras, CMSG_DATA(control), sizeof extras);
      }
      const std::span frame(slot.frame.data(), messages[index].msg_len - sizeof slot.offload);
      if ((header.msg_flags & MSG_TRUNC) != 0 ||
          !finish_offloads(slot.offload, frame, [&](auto piece) { keep(piece, extras); })) {
        ++missed_;
      }
    }
  }

  // The kernel has taken the outer VLAN tag off, so it goes back in.
  void keep(std::span<const uint8_t> frame, const tpacket_auxdata& extras) {
    std::optional<Packet> packet = buffers_.copy_of(frame, {});
    if (!packet) {
      ++missed_;
      return;
    }
    if ((extras.tp_status & TP_STATUS_VLAN_VALID) != 0) {
      const bool knows_type = (extras.tp_status & TP_STATUS_VLAN_TPID_VALID) != 0;
      push_vlan(*packet, knows_type ? extras.tp_vlan_tpid : TYPE_VLAN, extras.tp_vlan_tci);
    }
    ready_.push_back(*packet);
  }

  const Buffers& buffers_;
  Descriptor input_;
  Descriptor output_;
  uint64_t mac_ = 0;
  uint32_t mtu_ = 0;
  std::vector<Slot> slots_{BATCH};
  std::deque<Packet> ready_;
  std::atomic<uint64_t> missed_ = 0;
};

class Tap final : public Device {
 public:
  Tap(int descriptor, const Buffers& buffers) : buffers_(buffers), tap_(descriptor) {}

  size_t receive(unsigned /*queue*/, std::span<Packet> packets) override {
    size_t count = 0;
    while (count < packets.size()) {
      const ssize_t size = read(tap_.get(), frame_.data(), frame_.size());
      if (size < ssize_t{ETHERNET_SIZE}) {
        break;
      }
      if (const auto packet = buffers_.copy_of({frame_.data(), static_cast<size_t>(size)}, {})) {
        packets[count++] = *packet;
      }
    }
    return count;
  }

  size_t send(unsigned /*core*/, std::span<const Packet> packets) override {
    size_t sent = 0;
    for (const Packet& packet : packets) {
      sent += write(tap_.get(), packet.data, packet.size) > 0 ? 1 : 0;
      Buffers::release(packet);
    }
    return sent;
  }

  [[nodiscard]] int descriptor() const override { return tap_.get(); }

 private:
  const Buffers& buffers_;
  Descriptor tap_;
  std::vector<uint8_t> frame_ = std::vector<uint8_t>(LARGEST_READ);
};

}  // namespace

std::unique_ptr<Device> open_linux_interface(const std::string& name, const Buffers& buffers) {
  return std::make_unique<LinuxInterface>(name, buffers);
}

std::unique_ptr<Device> adopt_tap(int descriptor, const Buffers& buffers) {
  return std::make_unique<Tap>(descriptor, buffers);
}

}  // namespace p4chain
