// Where frames come from and go to.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/rss_key.hpp"
#include "packet/buffers.hpp"

namespace p4chain {

// As a driver counts them.
struct DeviceErrors {
  uint64_t rx_errors = 0, tx_errors = 0;
  uint64_t rx_nombuf = 0;  // the buffers that it asked for in vain, which are not frames
};

class Device {
 public:
  Device() = default;
  virtual ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // Fills in each packet's data, size and buffer. One core polls each queue.
  virtual size_t receive(unsigned queue, std::span<Packet> packets) = 0;
  // Takes all the packets, from any core, and says how many it could send.
  virtual size_t send(unsigned core, std::span<const Packet> packets) = 0;
  // Goes on with what `send` has taken. Gives whether the core must call it again soon.
  virtual bool flush(unsigned /*core*/) { return false; }

  // Whether each core has a send queue, by which others may send too if they give its number.
  [[nodiscard]] virtual bool shares_send_queues() const { return false; }
  [[nodiscard]] virtual unsigned queues() const { return 1; }
  [[nodiscard]] virtual bool steers_by_mac() const { return false; }
  // Null unless it has taken such a key, and its indirection table can be set.
  [[nodiscard]] virtual const RssKey* rss_key() const { return nullptr; }
  // The queue of each entry.
  [[nodiscard]] virtual std::span<const uint16_t> rss_table() const { return {}; }
  // While no core polls. Packets that wait in a queue follow their entries, and keep their order.
  virtual void set_rss_table(std::span<const uint16_t> /*table*/) {}
  // A descriptor to sleep on, or -1 if the device must be polled.
  [[nodiscard]] virtual int descriptor(unsigned /*queue*/) const { return -1; }
  [[nodiscard]] virtual uint64_t mac() const { return 0; }
  [[nodiscard]] virtual uint32_t mtu() const { return 0; }
  [[nodiscard]] virtual int numa_node() const { return Rings::ANY_NODE; }
  [[nodiscard]] virtual bool is_up() const { return true; }
  [[nodiscard]] virtual Offloads offloads() const { return {}; }
  // Frames that were lost before `receive` could return them.
  [[nodiscard]] virtual uint64_t missed() { return 0; }
  [[nodiscard]] virtual DeviceErrors errors() const { return {}; }
};

struct DpdkSettings {
  std::string arguments;
  unsigned cores;
  uint32_t mtu = 1500;
  // If set, frames for this address and the next ones go to queue 0, 1, ... where the device can.
  uint64_t first_mac = 0;
  // Many drivers then take a slower path for all frames.
  bool wants_offloads = false;
};

// It reads from `input`, which is the interface itself or a veth that its frames are led to.
std::unique_ptr<Device> open_linux_interface(const std::string& name, const std::string& input,
                                             const Buffers& buffers);
// It only sends, with this mark on each frame and, unless `vlan` is 0, that tag.
std::unique_ptr<Device> open_marked_output(const std::string& name, uint32_t mark, uint16_t vlan);
// A program of p4chain_xdp must lead frames to its descriptors.
std::unique_ptr<Device> open_xdp_interface(const std::string& name, bool is_veth,
                                           const Buffers& buffers);
// Takes over an open TAP descriptor, or a socket that keeps frames apart.
std::unique_ptr<Device> adopt_tap(int descriptor, const Buffers& buffers);
std::unique_ptr<Device> make_copier(const Buffers& buffers);
// All at once, and with no other open, since their rings decide how many buffers there must be.
std::vector<std::unique_ptr<Device>> open_dpdk_devices(std::span<const DpdkSettings> devices,
                                                       Buffers& buffers);

}  // namespace p4chain
