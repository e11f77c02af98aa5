// The chain file's ports and routes.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "io/host_policy.hpp"
#include "io/tunnel.hpp"

namespace p4chain {

struct Port {
  std::string name;
  uint16_t switch_id = 0;
  uint16_t vlan = 0;  // 0 for none
  bool has_tunnel = false;
  bool is_up = true;
  uint32_t mtu = MAX_FRAME;
  uint64_t mac = 0;
  std::vector<Network> networks;  // with the port's own addresses

  [[nodiscard]] bool routed() const { return !networks.empty(); }
  [[nodiscard]] bool holds(uint8_t family, const Address& address) const {
    return std::ranges::any_of(networks,
                               [&](const Network& n) { return n.holds(family, address); });
  }

  // The port's address that suits `peer` best.
  [[nodiscard]] std::optional<Address> address_for(uint8_t family, const Address& peer) const {
    auto found =
        std::ranges::find_if(networks, [&](const Network& n) { return n.holds(family, peer); });
    if (found == networks.end()) {
      found = std::ranges::find(networks, family, &Network::family);
    }
    return found == networks.end() ? std::nullopt : std::optional(found->address);
  }
};

// Whether a frame from a live link is meant for the port.
inline Drop check_addressee(const Port& port, const Packet& packet) {
  if (!port.routed() || packet.size < ETHERNET_SIZE) {
    return Drop::none;
  }
  // VLAN 0 only carries a priority.
  if (outer_vlan(packet).value_or(0) != port.vlan) {
    return Drop::wrong_vlan;
  }
  const bool is_group = (packet.data[0] & 1U) != 0;
  return is_group || load<6>(packet.data) == port.mac ? Drop::none : Drop::other_host;
}

// How many in a row pass that check with no VLAN tag, in a tight loop.
inline size_t count_addressed(const Port& port, std::span<const Packet> packets) {
  if (!port.routed()) {
    return packets.size();
  }
  const auto is_plain = [mac = port.mac, has_vlan = port.vlan != 0](const Packet& packet) {
    return load<6>(packet.data) == mac && !is_vlan_type(load<2>(packet.data + 12)) && !has_vlan;
  };
  return static_cast<size_t>(std::ranges::find_if_not(packets, is_plain) - packets.begin());
}

// A server's place behind a switch that has the ports.
struct Uplink {
  struct Server {
    uint16_t switch_port;
    uint8_t exit;        // the egress port in a tag that leads to it
    uint64_t first_mac;  // of core 0; the others count up
  };

  [[nodiscard]] const Server* find(uint16_t switch_port) const {
    const auto found = std::ranges::find(servers, switch_port, &Server::switch_port);
    return found == servers.end() ? nullptr : &*found;
  }

  Server own;
  std::vector<Server> servers;  // this one too
};

struct Route {
  Network network;
  uint8_t port;
  std::optional<Address> gateway;
};

struct Topology {
  std::vector<Port> ports;
  std::vector<Route> routes;  // longest prefix first
  std::vector<Network> own_networks;
  Tunnels tunnels;
  std::optional<Uplink> uplink;
  HostPolicy host;
  bool has_vlans = false;
  bool is_live = false;
  std::array<uint8_t, SWITCH_PORT_FIRST_CORE> by_switch_id{};  // NO_PORT where there is none

  [[nodiscard]] uint16_t own_server() const {
    return uplink ? uplink->own.switch_port : SWITCH_PORT_FIRST_CORE;
  }

  [[nodiscard]] uint8_t port_towards(uint8_t family, const Address& address) const {
    const auto route = std::ranges::find_if(
        routes, [&](const Route& r) { return r.network.holds(family, address); });
    return route == routes.end() ? NO_PORT : route->port;
  }

  // Without a route by that port, the destination is taken to be on its link.
  [[nodiscard]] Address next_hop(uint8_t port, uint8_t family, const Address& address) const {
    const auto route = std::ranges::find_if(
        routes, [&](const Route& r) { return r.port == port && r.network.holds(family, address); });
    return route == routes.end() ? address : route->gateway.value_or(address);
  }

  // The one that a packet must take to leave by this port, if any.
  [[nodiscard]] const Tunnel* tunnel_for(uint8_t port, uint8_t family, const Ends& ends) const {
    const auto tunnel = std::ranges::find_if(tunnels, [&](const auto& t) {
      return t->path.port == port && t->covers(family, ends.src, ends.dst);
    });
    return tunnel == tunnels.end() ? nullptr : tunnel->get();
  }

  [[nodiscard]] bool is_own(uint8_t family, const Address& address) const {
    return std::ranges::any_of(own_networks,
                               [&](const Network& n) { return n.holds(family, address); });
  }
};

}  // namespace p4chain
