// The end of every packet's way on one core: sent, dropped or given to the kernel, and counted.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "io/bucket_map.hpp"
#include "io/device.hpp"
#include "io/tag.hpp"
#include "io/topology.hpp"
#include "packet/headers.hpp"

namespace p4chain {

inline constexpr int32_t NO_FUNCTION = -1;

// The case of a function that decided something.
struct Ruling {
  int32_t function = NO_FUNCTION;
  uint32_t rule = 0;
};

struct Event {
  uint64_t cause = 0;  // a position in a replay; for a live alert, the time
  EventKind kind = EventKind::sent;
  uint8_t port = 0;
  Drop reason = Drop::none;  // none for a drop in the pipeline, whose rule is its class
  Ruling ruling{};
  std::string data{};
  uint8_t generation = 0;  // of the plan that gave an alert
};

// In the form of p4chain.traffic.pack_key.
std::string packed(const Key& key);

// Where a flow entry runs.
enum class FlowPlace : uint8_t { cores, kernel, p4_switch, elements };

struct Counters {
  uint64_t received = 0;
  uint64_t to_cores = 0;
  uint64_t answered = 0;
  uint64_t to_kernel = 0;
  uint64_t pipeline_drops = 0;
  uint64_t busy_nanoseconds = 0;
  std::array<uint64_t, 4> cached{};  // the packets that flow entries have finished, by FlowPlace
  std::array<uint64_t, MAX_PORTS> sent{};
  std::array<uint64_t, DROP_NAMES.size()> dropped{};
};

// A port's devices. In a replay it has none; behind a switch, all have the uplink as their wire.
struct Attachment {
  Device* wire = nullptr;
  Device* kernel = nullptr;
};

class Output {
 public:
  static constexpr size_t MAX_LIVE_ALERTS = 4096;

  Output(unsigned core, const Topology& topology, const BucketMap& bucket_map,
         const Buffers& buffers, const std::vector<Attachment>& attachments)
      : core_(core),
        topology_(topology),
        bucket_map_(bucket_map),
        buffers_(buffers),
        uplink_mac_(topology.uplink ? topology.uplink->own.first_mac + core : 0),
        attachments_(attachments),
        batches_(topology.ports.size()) {}

  // The functions that take a packet take it over.
  [[gnu::always_inline]] void send(const Packet& packet, uint8_t port,
                                   EventKind kind = EventKind::sent) {
    if (topology_.ports[port].has_tunnel) [[unlikely]] {
      send_by_tunnel(packet, port, kind);
    } else {
      enqueue(packet, port, kind);
    }
  }

  // Both send all but the first `skipped` bytes, by a port that has no tunnel.
  void send_untunnelled(const Packet& packet, uint32_t skipped, uint8_t port) {
    enqueue(packet, port, EventKind::sent, 0, skipped);
  }
  [[gnu::noinline]] void send_all(std::span<Packet> packets, uint32_t skipped, uint8_t port);

  // Packets whose `port` is a switch port, as far as they need nothing but sending. Gives how many.
  [[gnu::noinline]] size_t send_switched(std::span<const Packet> packets);

  // None where a frame does not go straight to the device, or is noted on its way.
  [[nodiscard]] Offloads offloads(uint8_t port) const {
    const Device* wire = attachments_[port].wire;
    const bool is_straight = uplink_mac_ == 0 && !topology_.ports[port].has_tunnel;
    return wire != nullptr && is_straight && events_ == nullptr ? wire->offloads() : Offloads{};
  }

  void drop(const Packet& packet, Drop reason, Ruling ruling = {});
  void drop_in_pipeline(const Packet& packet, uint32_t class_id);
  void to_kernel(const Packet& packet, uint8_t port);
  void to_own_kernel(const Packet& packet, uint8_t port);
  void answered(const Packet& packet);
  // Its bytes are with a stream function, or wait for others.
  void taken(const Packet& packet);
  // While it is set, what is sent counts as made by the box. Gives what it was.
  bool set_making(bool is_making) { return std::exchange(is_making_, is_making); }
  // An empty frame holds the place, in a replay, of one that the switch finished by itself.
  void passed_by(const Packet& packet);
  void flush();
  // A NIC keeps no order between its send queues. From now on, frames take this core's.
  void use_queue_of(unsigned core) {
    if (core != queue_) [[unlikely]] {
      flush();
      queue_ = core;
    }
  }
  [[nodiscard]] unsigned queue() const { return queue_; }
  // Takes back what waits for the next flush at the port, and sends it later.
  void withhold(uint8_t port, std::vector<Packet>& frames);
  void send_withheld(uint8_t port, std::span<const Packet> frames);

  // Sends a copy, with the note, to the server that owns the bucket.
  template <typename Note>
  void relay(const Packet& packet, uint32_t bucket, const Note& note) {
    relay_bytes(packet, bucket, {reinterpret_cast<const uint8_t*>(&note), sizeof note});
  }

  // Sends a copy of the bytes to a server's core, by the switch that `cause` came from.
  [[nodiscard]] bool send_to_server(uint16_t server, PeerHead head, std::span<const uint8_t> bytes,
                                    const Packet& cause, unsigned core = 0);
  // Takes over a packet, and sends it to a server with this head.
  void hand_to_server(uint16_t server, const PeerHead& head, const Packet& packet);
  // Takes over a tagged frame that belongs to that server.
  void pass_on(uint16_t server, Packet packet);

  // Signals for the FPGA's elements. They follow all that this core has sent so far.
  void order_elements(std::span<const uint8_t> signals);
  // For a gate in the switch, which answers to the bucket's owner. It follows all that this core
  // has sent so far, and leaves by the link of a packet with that position.
  void order_switch(uint32_t bucket, std::span<const uint8_t> order, uint64_t position = 0);
  [[nodiscard]] uint64_t uplink_mac() const { return uplink_mac_; }

  void count_drop(uint64_t position, Drop reason, Ruling ruling = {});
  void alert(const Packet& packet, Ruling ruling, const Key& key, uint8_t generation,
             std::string_view details = {});

  // While there is a list, everything is noted in it. Otherwise only alerts are kept.
  std::vector<Event>* record_in(std::vector<Event>* events) {
    return std::exchange(events_, events);
  }
  // For an event that went to another list first.
  void record_late(Event event, uint64_t time);
  std::vector<Event> take_alerts() { return std::exchange(alerts_, {}); }
  Counters& counters() { return counters_; }

 private:
  struct Batch {
    uint32_t count = 0;
    std::array<Packet, MAX_BURST> packets{};
  };

  // With a `tunnel`, it goes by way of the elements, which seal it.
  [[gnu::always_inline]] void enqueue(const Packet& packet, uint8_t port, EventKind kind,
                                      uint16_t tunnel = 0, uint32_t skipped = 0) {
    Batch& batch = batches_[port];
    Packet& leaving = batch.packets[batch.count++];
    copy_packet(leaving, packet, skipped);
    if (const uint16_t vlan = topology_.ports[port].vlan; vlan != 0) {
      push_vlan(leaving, TYPE_VLAN, vlan);
    }
    if (uplink_mac_ != 0) {
      push_tag(leaving, uplink_mac_, port, tunnel);
    }
    if (tunnel != 0) {
      address_to_elements(leaving, uplink_mac_, SEAL_CLASS);
    }
    if (events_ != nullptr) [[unlikely]] {
      record_sent(leaving, port, kind);
    }
    pending_ |= uint64_t{1} << port;
    if (batch.count == MAX_BURST) {
      flush_port(port);
    }
  }

  // The longest frame that can leave by this switch port as it is, or 0.
  [[nodiscard]] uint32_t plain_size(uint16_t switch_port) const;
  void send_picked(std::span<const Packet> packets, uint64_t places, uint8_t port);
  void send_by_tunnel(const Packet& packet, uint8_t port, EventKind kind);
  [[nodiscard]] bool send_up(const Packet& packet);
  [[gnu::noinline]] void record_sent(const Packet& packet, uint8_t port, EventKind kind);
  [[gnu::noinline]] void flush_port(uint8_t port);
  void transmit(std::span<const Packet> packets, uint8_t port);
  void relay_bytes(const Packet& packet, uint32_t bucket, std::span<const uint8_t> note);

  unsigned core_;
  const Topology& topology_;
  const BucketMap& bucket_map_;
  const Buffers& buffers_;
  uint64_t uplink_mac_;  // 0 unless the ports are another switch's
  const std::vector<Attachment>& attachments_;
  std::vector<Batch> batches_;
  unsigned queue_ = core_;
  uint64_t pending_ = 0;  // a bit for each port
  bool is_making_ = false;
  Counters counters_;
  std::vector<Event>* events_ = nullptr;
  std::vector<Event> alerts_;
};

}  // namespace p4chain
