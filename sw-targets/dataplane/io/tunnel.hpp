// A port transform: a tunnel on a port. It says which packets belong in it, and how they get in and
// out.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "packet/buffers.hpp"
#include "packet/headers.hpp"

namespace elements {
struct Report;
}

namespace p4chain {

class ElementOrders;

// All that a policy looks at. It needs no more of a packet than its IP header.
struct IpView {
  uint8_t family;
  Address src;
  Address dst;
  uint32_t network;
  uint32_t end;

  // Nothing for what no policy covers: other frames than IP, and neighbour discovery.
  static std::optional<IpView> of(const Packet& packet);
};

uint32_t link_header_size(const Packet& packet);

// All cores share it. The FPGA's elements know each of its directions by a name other than 0.
class Tunnel {
 public:
  struct Path {
    uint8_t port;
    uint8_t family;
    uint8_t protocol;  // of the sealed packets
    Address local;
    Address peer;
    uint16_t outbound_name;
    bool on_fpga;  // the elements seal and open in its place
  };

  explicit Tunnel(const Path& own) : path(own) {}
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  virtual ~Tunnel() = default;

  // Whether packets between these hosts must go through it.
  [[nodiscard]] virtual bool covers(uint8_t family, const Address& near,
                                    const Address& far) const = 0;
  // The largest packet that fits into `mtu` once sealed.
  [[nodiscard]] virtual uint32_t inner_mtu(uint32_t mtu) const = 0;
  // Gives a new packet, and leaves the old to the caller.
  virtual std::optional<Packet> seal(const Packet& packet, const IpView& ip, const Buffers& buffers,
                                     unsigned core, bool is_live, Drop& fault) const = 0;

  // The direction that a sealed packet from the peer belongs to, if any.
  [[nodiscard]] virtual std::optional<uint16_t> inbound_for(const Packet& packet,
                                                            const Headers& headers) const = 0;
  [[nodiscard]] virtual bool has_inbound(uint16_t name) const = 0;
  // Leaves the inner packet behind the frame's own link header.
  virtual Drop open(Packet& packet, const Headers& headers, uint16_t inbound, unsigned core,
                    bool is_live) const = 0;
  // What to tell the peer, if anything, about a packet that could not be opened. `refused` has at
  // least its link header.
  [[nodiscard]] virtual std::optional<Packet> answer(const Packet& refused, uint16_t inbound,
                                                     Drop fault, const Buffers& buffers) const = 0;
  // Gives whether the opened packet was such an answer, and so goes no further.
  [[nodiscard]] virtual bool take_answer(const Packet& packet, const Headers& headers) const = 0;

  // Gives the elements what they need to do its work, and takes what they report of that.
  virtual void program(ElementOrders& orders, uint16_t vlan, bool is_live) const = 0;
  virtual void take_report(const elements::Report& report) const = 0;

  const Path path;
};

using Tunnels = std::vector<std::shared_ptr<const Tunnel>>;

}  // namespace p4chain
