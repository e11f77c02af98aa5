// An IPsec tunnel on a port: which packets belong in it, and how they get in and out.
#pragma once

#include <optional>

#include "io/esp.hpp"
#include "packet/buffers.hpp"
#include "packet/headers.hpp"

namespace p4chain {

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

struct Tunnel {
  struct Selector {
    uint8_t family;
    std::array<Address, 2> near;  // the first and the last
    std::array<Address, 2> far;
  };

  struct Direction {
    std::shared_ptr<Association> association;
    uint16_t name;  // for the elements
  };

  uint8_t port;
  uint8_t family;
  Address local;
  Address peer;
  std::vector<Selector> selectors;
  Direction out;
  std::vector<Direction> in;
  bool has_window;
  bool on_fpga;

  [[nodiscard]] bool covers(uint8_t inner_family, const Address& near, const Address& far) const;
  // The largest packet that fits into `mtu` once sealed.
  [[nodiscard]] uint32_t inner_mtu(uint32_t mtu) const;

  // Gives a new packet, and leaves the old to the caller.
  std::optional<Packet> seal(const Packet& packet, const IpView& ip, const Buffers& buffers,
                             unsigned core, bool is_live, Drop& fault) const;
  // Leaves the inner packet behind the frame's own link header.
  Drop open(Packet& packet, const Headers& headers, Association& association, unsigned core,
            bool is_live) const;

  // A receiver that has lost its window refuses all that it might have accepted, and so numbers
  // that its peer has yet to use. It then asks the peer to skip those, by an IP packet in the
  // tunnel that has no next header. Other implementations discard that. Gives the request, to be
  // sent like any packet. `refused` has at least its link header.
  [[nodiscard]] std::optional<Packet> skip_request(const Packet& refused,
                                                   const Association& inbound, uint64_t number,
                                                   const Buffers& buffers) const;
  // Gives whether the opened packet was one.
  [[nodiscard]] bool take_skip_request(const Packet& packet, const Headers& headers) const;
};

}  // namespace p4chain
