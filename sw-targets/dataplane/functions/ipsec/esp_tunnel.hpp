// An IPsec tunnel: ESP in tunnel mode, with manual keys.
#pragma once

#include <algorithm>

#include "functions/ipsec/esp.hpp"
#include "io/tunnel.hpp"

namespace p4chain {

class EspTunnel final : public Tunnel {
 public:
  struct Selector {
    uint8_t family;
    std::array<Address, 2> near;  // the first and the last
    std::array<Address, 2> far;
  };

  struct Direction {
    std::shared_ptr<Association> association;
    uint16_t name;
  };

  using Tunnel::Tunnel;

  [[nodiscard]] bool covers(uint8_t family, const Address& near, const Address& far) const override;
  [[nodiscard]] uint32_t inner_mtu(uint32_t mtu) const override;
  std::optional<Packet> seal(const Packet& packet, const IpView& ip, const Buffers& buffers,
                             unsigned core, bool is_live, Drop& fault) const override;

  [[nodiscard]] std::optional<uint16_t> inbound_for(const Packet& packet,
                                                    const Headers& headers) const override;
  [[nodiscard]] bool has_inbound(uint16_t name) const override {
    return std::ranges::find(in, name, &Direction::name) != in.end();
  }
  Drop open(Packet& packet, const Headers& headers, uint16_t inbound, unsigned core,
            bool is_live) const override;
  // A receiver that has lost its window refuses all that it might have accepted, and so numbers
  // that its peer has yet to use. It then asks the peer to skip those, by an IP packet in the
  // tunnel that has no next header. Other implementations discard that.
  [[nodiscard]] std::optional<Packet> answer(const Packet& refused, uint16_t inbound, Drop fault,
                                             const Buffers& buffers) const override;
  [[nodiscard]] bool take_answer(const Packet& packet, const Headers& headers) const override;

  void program(ElementOrders& orders, uint16_t vlan, bool is_live) const override;
  void take_report(const elements::Report& report) const override;

  std::vector<Selector> selectors;
  Direction out{};
  std::vector<Direction> in;
  bool has_window = false;

 private:
  [[nodiscard]] Association& association_of(uint16_t inbound) const {
    return *std::ranges::find(in, inbound, &Direction::name)->association;
  }
};

}  // namespace p4chain
