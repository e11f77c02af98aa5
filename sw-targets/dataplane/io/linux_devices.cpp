// Linux interfaces through packet sockets, and the TAP devices that lead to the kernel.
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

#include "base/unaligned.hpp"
#include "io/descriptor.hpp"
#include "io/device.hpp"
#include "io/offloads.hpp"
#include "io/packet_socket.hpp"
#include "io/receive_ring.hpp"
#include "packet/headers.hpp"

namespace p4chain {
namespace {

constexpr size_t LARGEST_READ = 65536 + 64;

class LinuxInterface final : public Device {
 public:
  LinuxInterface(const std::string& name, const std::string& input, const Buffers& buffers)
      : buffers_(buffers),
        input_(open_packet_socket(name)),
        output_(name, input),
        ring_(with_options(input_, name), name) {
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    checked(ioctl(input_.get(), SIOCGIFHWADDR, &request), name);
    mac_ = load<6>(reinterpret_cast<const uint8_t*>(request.ifr_hwaddr.sa_data));
    checked(ioctl(input_.get(), SIOCGIFMTU, &request), name);
    mtu_ = static_cast<uint32_t>(request.ifr_mtu);
    checked(ioctl(input_.get(), SIOCGIFINDEX, &request), name);

    // A membership ends with the socket, so even a crash leaves the interface as it was.
    packet_mreq promiscuous{};
    promiscuous.mr_ifindex = request.ifr_ifindex;
    promiscuous.mr_type = PACKET_MR_PROMISC;
    checked(setsockopt(input_.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &promiscuous,
                       sizeof promiscuous),
            name);
    enlarge_socket(input_, SO_RCVBUFFORCE, SO_RCVBUF);
    bind_packet_socket(input_, input, ETH_P_ALL);
  }

  ~LinuxInterface() override { std::ranges::for_each(ready_, Buffers::release); }
  LinuxInterface(const LinuxInterface&) = delete;
  LinuxInterface& operator=(const LinuxInterface&) = delete;

  size_t receive(unsigned /*queue*/, std::span<Packet> packets) override {
    for (size_t tried = ready_.size(); tried < packets.size() && ready_.size() < packets.size();
         ++tried) {
      tpacket2_hdr* slot = ring_.front();
      if (slot == nullptr) {
        break;
      }
      if (!read(*slot)) {
        ++missed_;
      }
      ring_.pop();
    }
    const size_t count = std::min(packets.size(), ready_.size());
    std::copy_n(ready_.begin(), count, packets.begin());
    ready_.erase(ready_.begin(), ready_.begin() + static_cast<ptrdiff_t>(count));
    return count;
  }

  size_t send(unsigned /*core*/, std::span<const Packet> packets) override {
    const size_t sent = output_.send(packets);
    std::ranges::for_each(packets, Buffers::release);
    return sent;
  }

  [[nodiscard]] int descriptor(unsigned /*queue*/) const override { return input_.get(); }
  [[nodiscard]] uint64_t mac() const override { return mac_; }
  [[nodiscard]] uint32_t mtu() const override { return mtu_; }
  [[nodiscard]] Offloads offloads() const override { return PacketSender::OFFLOADS; }

  uint64_t missed() override {
    tpacket_stats since_last{};
    socklen_t size = sizeof since_last;
    getsockopt(input_.get(), SOL_PACKET, PACKET_STATISTICS, &since_last, &size);
    return missed_ += since_last.tp_drops;
  }

 private:
  static int with_options(const Descriptor& input, const std::string& name) {
    for (const int option : {PACKET_VNET_HDR, PACKET_COPY_THRESH, PACKET_IGNORE_OUTGOING}) {
      const int on = 1;
      checked(setsockopt(input.get(), SOL_PACKET, option, &on, sizeof on), name);
    }
    return input.get();
  }

  // Gives whether the frame was whole, and its offloads could be done.
  bool read(tpacket2_hdr& slot) {
    uint8_t* frame = reinterpret_cast<uint8_t*>(&slot) + slot.tp_mac;
    if ((slot.tp_status & TP_STATUS_COPY) != 0) {
      frame = large_.data() + sizeof(OffloadHeader);
      // An error from when the link was down comes first.
      ssize_t size = recv(input_.get(), large_.data(), large_.size(), 0);
      size = size < 0 ? recv(input_.get(), large_.data(), large_.size(), 0) : size;
      if (std::cmp_not_equal(size, sizeof(OffloadHeader) + slot.tp_len)) {
        return false;
      }
    } else if (slot.tp_snaplen != slot.tp_len) {
      return false;
    }
    return finish_offloads(load_state<OffloadHeader>(frame - sizeof(OffloadHeader)),
                           {frame, slot.tp_len}, [&](auto piece) { keep(piece, slot); });
  }

  // The kernel has taken the outer VLAN tag off, so it goes back in.
  void keep(std::span<const uint8_t> frame, const tpacket2_hdr& extras) {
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
  InterfaceSender output_;
  ReceiveRing ring_;
  uint64_t mac_ = 0;
  uint32_t mtu_ = 0;
  std::vector<uint8_t> large_ = std::vector<uint8_t>(sizeof(OffloadHeader) + LARGEST_READ);
  std::deque<Packet> ready_;
  std::atomic<uint64_t> missed_ = 0;
};

class MarkedOutput final : public Device {
 public:
  MarkedOutput(const std::string& name, uint32_t mark, uint16_t vlan)
      : output_(name, mark), vlan_(vlan) {
    // BMv2 reads the same interface, and would take them for new frames, again and again.
    output_.hide_from_captures();
  }

  size_t receive(unsigned /*queue*/, std::span<Packet> /*packets*/) override { return 0; }

  size_t send(unsigned /*core*/, std::span<const Packet> packets) override {
    size_t sent = 0;
    for (Packet packet : packets) {
      if (vlan_ != 0) {
        push_vlan(packet, TYPE_VLAN, vlan_);
      }
      sent += output_.send({&packet, 1});
      Buffers::release(packet);
    }
    return sent;
  }

 private:
  PacketSender output_;
  uint16_t vlan_;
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

  [[nodiscard]] int descriptor(unsigned /*queue*/) const override { return tap_.get(); }
  [[nodiscard]] uint32_t mtu() const override { return MAX_FRAME; }

 private:
  const Buffers& buffers_;
  Descriptor tap_;
  std::vector<uint8_t> frame_ = std::vector<uint8_t>(LARGEST_READ);
};

}  // namespace

std::unique_ptr<Device> open_linux_interface(const std::string& name, const std::string& input,
                                             const Buffers& buffers) {
  return std::make_unique<LinuxInterface>(name, input, buffers);
}

std::unique_ptr<Device> open_marked_output(const std::string& name, uint32_t mark, uint16_t vlan) {
  return std::make_unique<MarkedOutput>(name, mark, vlan);
}

std::unique_ptr<Device> adopt_tap(int descriptor, const Buffers& buffers) {
  return std::make_unique<Tap>(descriptor, buffers);
}

}  // namespace p4chain
