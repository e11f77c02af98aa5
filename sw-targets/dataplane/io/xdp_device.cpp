// Linux interfaces through AF_XDP, with a socket for each queue. Frames are copied out of and into
// the sockets' memory, since functions hold and grow packets.
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <xdp/xsk.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "base/pages.hpp"
#include "io/descriptor.hpp"
#include "io/device.hpp"
#include "io/offloads.hpp"
#include "io/packet_socket.hpp"
#include "io/xdp_chunks.hpp"

namespace p4chain {
namespace {

constexpr uint32_t RECEIVE_FRAMES = 8192;  // shared among the queues
constexpr uint32_t FEWEST_FRAMES = 1024;
constexpr uint32_t SEND_FRAMES = 1024;
constexpr uint32_t CALLS_PER_FLUSH = 8;  // of 32 frames each
// The kernel frees a closed socket's queue a little later.
constexpr unsigned BIND_ATTEMPTS = 300;

// A driver may receive on more queues than the kernel sends by, as virtio-net does under XDP. A
// socket on such a queue takes frames and never sends them.
size_t sending_queues(const std::string& name, uint64_t mac) {
  const std::filesystem::path folder = std::filesystem::path("/sys/class/net") / name;
  std::string address;
  std::ifstream(folder / "address") >> address;
  std::erase(address, ':');
  size_t count = 1;
  // sysfs may be that of another network namespace.
  if (std::strtoull(address.c_str(), nullptr, 16) == mac) {
    for (std::error_code ignored;
         exists(folder / ("queues/tx-" + std::to_string(count)), ignored);) {
      ++count;
    }
  }
  return count;
}

class XdpSocket {
 public:
  XdpSocket(const std::string& name, unsigned queue, uint32_t frames, uint32_t frame_size)
      : frames_(frames),
        frame_size_(frame_size),
        memory_(size_t{frames + SEND_FRAMES} * frame_size) {
    int result = open(name, queue);
    for (unsigned attempt = 0; result == -EBUSY && attempt < BIND_ATTEMPTS; ++attempt) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      result = open(name, queue);
    }
    if (result == -ENOBUFS) {
      throw std::runtime_error(
          name + " takes no AF_XDP socket without CAP_IPC_LOCK or a higher memlock limit");
    }
    if (result != 0) {
      throw std::system_error(-result, std::generic_category(), name + " takes no AF_XDP socket");
    }
    // Without zero copy, the usual buffer would leave the NIC fewer than a hundred frames to send.
    enlarge_socket(Descriptor(checked(dup(descriptor()), name)), SO_SNDBUFFORCE, SO_SNDBUF);
    uint32_t first = 0;
    xsk_ring_prod__reserve(&fill_, frames, &first);
    for (uint32_t frame = 0; frame < frames; ++frame) {
      *xsk_ring_prod__fill_addr(&fill_, first + frame) = uint64_t{frame} * frame_size;
    }
    xsk_ring_prod__submit(&fill_, frames);
    for (uint32_t frame = frames; frame < frames + SEND_FRAMES; ++frame) {
      free_.push_back(uint64_t{frame} * frame_size);
    }
  }

  [[nodiscard]] int descriptor() const { return xsk_socket__fd(socket_.get()); }

  template <typename Take>
  void receive(uint32_t most, const Take& take) {
    uint32_t first = 0;
    uint32_t first_free = 0;
    const uint32_t count = xsk_ring_cons__peek(&received_, most, &first);
    if (count == 0) {
      wake_driver();  // which may have run out of buffers just as the last ones were given back
      return;
    }
    xsk_ring_prod__reserve(&fill_, count, &first_free);  // it has room for every frame
    for (uint32_t next = 0; next < count; ++next) {
      __builtin_prefetch(&memory_[xsk_ring_cons__rx_desc(&received_, first + next)->addr]);
    }
    for (uint32_t next = 0; next < count; ++next) {
      const xdp_desc& frame = *xsk_ring_cons__rx_desc(&received_, first + next);
      take(std::span<const uint8_t>(&memory_[frame.addr], frame.len));
      *xsk_ring_prod__fill_addr(&fill_, first_free + next) = frame.addr;
    }
    xsk_ring_cons__release(&received_, count);
    xsk_ring_prod__submit(&fill_, count);
    wake_driver();
  }

  size_t send(std::span<const Packet> packets) {
    const std::scoped_lock lock(sending_);
    collect_sent();
    uint32_t count = 0;
    for (const Packet& packet : packets) {
      if (uint32_t place = 0; packet.size <= frame_size_ && !free_.empty() &&
                              xsk_ring_prod__reserve(&to_send_, 1, &place) == 1) {
        std::copy_n(packet.data, packet.size, &memory_[free_.back()]);
        *xsk_ring_prod__tx_desc(&to_send_, place) = {
            .addr = free_.back(), .len = packet.size, .options = 0};
        free_.pop_back();
        ++count;
      }
    }
    xsk_ring_prod__submit(&to_send_, count);
    transmit(count + 1);
    return count;
  }

  // Gives whether frames still wait for room in the NIC.
  bool flush() {
    if (has_unsent_.load(std::memory_order_relaxed)) {
      const std::scoped_lock lock(sending_);
      transmit(CALLS_PER_FLUSH);
    }
    return has_unsent_.load(std::memory_order_relaxed);
  }

  [[nodiscard]] uint64_t missed() const {
    xdp_statistics statistics{};
    socklen_t size = sizeof statistics;
    getsockopt(descriptor(), SOL_XDP, XDP_STATISTICS, &statistics, &size);
    return statistics.rx_dropped + statistics.rx_ring_full;
  }

 private:
  int open(const std::string& name, unsigned queue) {
    xsk_umem_config memory_settings{};
    memory_settings.fill_size = 2 * frames_;
    memory_settings.comp_size = SEND_FRAMES;
    memory_settings.frame_size = frame_size_;
    xsk_umem* memory = nullptr;
    if (const int result =
            xsk_umem__create(&memory, memory_.data(), size_t{frames_ + SEND_FRAMES} * frame_size_,
                             &fill_, &sent_, &memory_settings)) {
      return result;
    }
    registered_.reset(memory);
    xsk_socket_config settings{};
    settings.rx_size = frames_;
    settings.tx_size = SEND_FRAMES;
    settings.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD;
    settings.bind_flags = XDP_USE_NEED_WAKEUP;
    xsk_socket* socket = nullptr;
    const int result =
        xsk_socket__create(&socket, name.c_str(), queue, memory, &received_, &to_send_, &settings);
    socket_.reset(socket);
    if (result != 0) {
      registered_.reset();
    }
    return result;
  }

  // Only a driver with zero copy ever asks for it.
  void wake_driver() const {
    if (xsk_ring_prod__needs_wakeup(&fill_) != 0) {
      recv(descriptor(), nullptr, 0, MSG_DONTWAIT);
    }
  }

  // A call that copies sends only so many, and stops at a frame that the NIC refuses or has no room
  // for. The rest leave only by further calls.
  void transmit(uint32_t calls) {
    bool has_more = true;
    for (; has_more && calls != 0; --calls) {
      has_more = xsk_ring_prod__needs_wakeup(&to_send_) != 0 &&
                 ::send(descriptor(), nullptr, 0, MSG_DONTWAIT) != 0 &&
                 (errno == EAGAIN || errno == EBUSY);
    }
    has_unsent_.store(has_more, std::memory_order_relaxed);
  }

  void collect_sent() {
    uint32_t first = 0;
    const uint32_t count = xsk_ring_cons__peek(&sent_, SEND_FRAMES, &first);
    for (uint32_t next = 0; next < count; ++next) {
      free_.push_back(*xsk_ring_cons__comp_addr(&sent_, first + next));
    }
    xsk_ring_cons__release(&sent_, count);
  }

  uint32_t frames_;
  uint32_t frame_size_;
  Pages<uint8_t> memory_;
  xsk_ring_prod fill_{};
  xsk_ring_cons received_{};
  xsk_ring_prod to_send_{};
  xsk_ring_cons sent_{};
  std::unique_ptr<xsk_umem, decltype(&xsk_umem__delete)> registered_{nullptr, xsk_umem__delete};
  std::unique_ptr<xsk_socket, decltype(&xsk_socket__delete)> socket_{nullptr, xsk_socket__delete};
  std::mutex sending_;
  std::vector<uint64_t> free_;
  std::atomic<bool> has_unsent_ = false;
};

class XdpDevice final : public Device {
 public:
  XdpDevice(const std::string& name, bool is_veth, const Buffers& buffers)
      : buffers_(buffers), is_veth_(is_veth) {
    if (is_veth) {
      large_frames_ = std::make_unique<PacketSender>(name);
    }
    const Descriptor control(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), name));
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    checked(ioctl(control.get(), SIOCGIFHWADDR, &request), name);
    mac_ = load<6>(reinterpret_cast<const uint8_t*>(request.ifr_hwaddr.sa_data));
    checked(ioctl(control.get(), SIOCGIFMTU, &request), name);
    mtu_ = static_cast<uint32_t>(request.ifr_mtu);
    ethtool_channels channels{};
    channels.cmd = ETHTOOL_GCHANNELS;
    request.ifr_data = reinterpret_cast<char*>(&channels);
    ioctl(control.get(), SIOCETHTOOL, &request);  // a driver that cannot say has one queue
    const uint32_t queues = std::max(channels.combined_count + channels.rx_count, 1U);
    const uint32_t frames = std::max(std::bit_floor(RECEIVE_FRAMES / queues), FEWEST_FRAMES);
    ethtool_drvinfo about{};
    about.cmd = ETHTOOL_GDRVINFO;
    request.ifr_data = reinterpret_cast<char*>(&about);
    ioctl(control.get(), SIOCETHTOOL, &request);
    const uint32_t chunk_size = xdp_chunk_size(about.driver, mtu_);
    for (unsigned queue = 0; queue < queues; ++queue) {
      sockets_.push_back(std::make_unique<XdpSocket>(name, queue, frames, chunk_size));
    }
    senders_ = std::min(sockets_.size(), sending_queues(name, mac_));
  }

  size_t receive(unsigned queue, std::span<Packet> packets) override {
    size_t count = 0;
    sockets_[queue]->receive(static_cast<uint32_t>(packets.size()), [&](auto frame) {
      Packet& packet = packets[count];
      if (!buffers_.fill(packet, frame)) {
        ++missed_;
        return;
      }
      if (is_veth_) {
        finish_checksum({packet.data, packet.size});
      }
      ++count;
    });
    return count;
  }

  size_t send(unsigned core, std::span<const Packet> packets) override {
    const auto is_large = [this](const Packet& packet) {
      return large_frames_ && Buffers::left_to_card(packet) != 0;
    };
    size_t sent = 0;
    for (auto first = packets.begin(); first != packets.end();) {
      const bool are_large = is_large(*first);
      const auto end =
          std::find_if(first, packets.end(), [&](auto& p) { return is_large(p) != are_large; });
      const std::span run(std::exchange(first, end), end);
      sent += are_large ? large_frames_->send(run) : sockets_[core % senders_]->send(run);
    }
    std::ranges::for_each(packets, Buffers::release);
    return sent;
  }

  bool flush(unsigned core) override { return sockets_[core % senders_]->flush(); }

  [[nodiscard]] unsigned queues() const override { return static_cast<unsigned>(sockets_.size()); }
  [[nodiscard]] int descriptor(unsigned queue) const override {
    return sockets_[queue]->descriptor();
  }
  [[nodiscard]] uint64_t mac() const override { return mac_; }
  [[nodiscard]] uint32_t mtu() const override { return mtu_; }
  [[nodiscard]] Offloads offloads() const override {
    return large_frames_ ? PacketSender::OFFLOADS : Offloads{};
  }

  uint64_t missed() override {
    uint64_t missed = missed_;
    for (const auto& socket : sockets_) {
      missed += socket->missed();
    }
    return missed;
  }

 private:
  const Buffers& buffers_;
  bool is_veth_;
  uint64_t mac_ = 0;
  uint32_t mtu_ = 0;
  std::vector<std::unique_ptr<XdpSocket>> sockets_;
  size_t senders_ = 1;  // the first of them
  // AF_XDP has no segmentation. Only on a veth do both ways send at once, and so keep their order.
  std::unique_ptr<PacketSender> large_frames_;
  std::atomic<uint64_t> missed_ = 0;
};

}  // namespace

std::unique_ptr<Device> open_xdp_interface(const std::string& name, bool is_veth,
                                           const Buffers& buffers) {
  return std::make_unique<XdpDevice>(name, is_veth, buffers);
}

}  // namespace p4chain
