// What one core does at the ports: routing's last steps, the MTU, and the box's own answers.
// Packets that the pipeline forwards by itself pass here too.
#pragma once

#include "base/token_bucket.hpp"
#include "io/announcer.hpp"
#include "io/answers.hpp"
#include "io/neighbours.hpp"
#include "io/output.hpp"
#include "packet/rewrite.hpp"

namespace p4chain {

// What the cores' links have in common.
struct LinkCommons {
  const Topology& topology;
  const Buffers& buffers;
  bool is_live;  // a replay resolves next hops at once
  Neighbours neighbours{};
  Announcer announcer{};
  SharedTokenBucket errors{
      {.tokens = ERRORS_PER_SECOND, .period = SECOND, .burst = ERRORS_PER_SECOND}};
};

class Link {
 public:
  Link(LinkCommons& commons, Output& output)
      : commons_(commons), topology_(commons.topology), output_(output) {}

  // Takes over the packet, which leaves with `ends`. It is rewritten last, so that an error about
  // it quotes what its sender knows. `quote` is given for an ICMP error about a session.
  [[gnu::always_inline]] void forward(const Packet& packet, const Headers& headers, uint8_t egress,
                                      const Ends& ends, const Headers* quote = nullptr) {
    const Port& port = topology_.ports[egress];
    if (port.routed() || port.has_tunnel || quote != nullptr ||
        headers.end - headers.network > port.mtu) {
      forward_with_care(packet, headers, egress, ends, quote);
      return;
    }
    rewrite(packet.data, headers, ends);
    output_.send(packet, egress);
  }

  // For a flow entry: whom such packets go to next, unless they need more than routing. On a wire,
  // that is only the port.
  [[nodiscard]] std::optional<Neighbour> neighbour_for(const Flow& arriving, uint8_t egress,
                                                       const Ends& leaving) const;
  // It asks the neighbour if that is due.
  std::optional<uint64_t> mac_of(const Neighbour& neighbour, uint64_t now);
  // As if a packet went to each that is known.
  void confirm_neighbours(uint64_t now);
  [[nodiscard]] uint64_t neighbour_changes() const { return commons_.neighbours.changes(); }

  // The largest IP packet with these ends that can leave by the port.
  [[nodiscard]] uint32_t mtu_towards(uint8_t egress, uint8_t family, const Ends& ends) const {
    const Tunnel* tunnel = topology_.tunnel_for(egress, family, ends);
    const uint32_t mtu = topology_.ports[egress].mtu;
    return tunnel != nullptr ? tunnel->inner_mtu(mtu) : mtu;
  }

  // Takes over a packet for the box itself.
  void deliver_locally(const Packet& packet, const Headers& headers);
  // The switch gave this ARP or neighbour discovery to another server.
  void learn_from_peer(const Packet& packet, uint8_t port);
  // Tells the sender that the packet was refused, and leaves it to the caller.
  void reject(const Packet& packet, const Headers& headers, const IcmpError* error = nullptr);
  void report_no_route(const Packet& packet, const Headers& headers);
  [[nodiscard]] const Topology& topology() const { return topology_; }
  void forget_routes() {
    hops_.assign(CACHED_HOPS, {});
    latest_hops_ = {};
  }
  // Once a second, on one core.
  void tend_neighbours(uint64_t now);

 private:
  static constexpr unsigned HOP_BITS = 14;
  static constexpr size_t CACHED_HOPS = size_t{1} << HOP_BITS;

  struct CachedHop {
    Neighbour destination{};
    uint64_t mac = 0;
    uint64_t valid_until = 0;

    [[nodiscard]] bool serves(const Neighbour& wanted, uint64_t now) const {
      return destination == wanted && now < valid_until;
    }
  };

  void forward_with_care(const Packet& packet, const Headers& headers, uint8_t egress,
                         const Ends& ends, const Headers* quote);
  Drop check_host_policy(const Packet& packet, const Headers& headers, const Ends& ends);
  void give_to_kernel(const Packet& packet, const Flow& flow);
  Drop check_route(const Packet& packet, const Headers& headers, const Neighbour& destination,
                   const Ends& ends, uint32_t mtu);
  Drop check_routable(const Packet& packet, const Headers& headers, uint32_t mtu);
  static size_t place_of(const Neighbour& neighbour) {
    const uint64_t sum = neighbour.address.high + neighbour.address.low + neighbour.port;
    return ((sum ^ sum >> 32U) * 0x9E37'79B9'7F4A'7C15ULL) >> (64 - HOP_BITS);
  }
  CachedHop& cached_hop(const Neighbour& destination) { return hops_[place_of(destination)]; }
  // The next hop towards a destination, and its MAC address if that is known.
  struct NextHop {
    Neighbour neighbour;
    std::optional<uint64_t> mac;
    Neighbours::Notice notice{};  // for the sender, should the hop stay silent
  };

  NextHop next_hop(const Neighbour& destination, uint64_t now);
  void send_fragments(const Packet& packet, NextHop& hop, uint32_t mtu);
  void send_to(const Packet& packet, NextHop& hop);
  void ask_for(const Neighbour& neighbour, uint64_t now);
  // Gives whether the packet names a neighbour.
  bool learn_neighbour(const Packet& packet, const Headers& headers, bool asked_for_us);
  [[nodiscard]] std::optional<Bytes> local_answer(const Packet& packet,
                                                  const Headers& headers) const;
  void send_error(const Packet& packet, const Headers& headers, IcmpError error, uint32_t mtu = 0);
  [[nodiscard]] Bytes error_frame(const Packet& packet, const Headers& headers, IcmpError error,
                                  uint32_t mtu = 0) const;
  [[nodiscard]] Bytes answer_frame(const Packet& packet, const Headers& headers,
                                   const Bytes& body) const;
  void answer(const Packet& packet, const Headers& headers, const Bytes& body);
  void send_copy(std::span<const uint8_t> frame, const Packet& cause, uint8_t port, EventKind kind);

  LinkCommons& commons_;
  const Topology& topology_;
  Output& output_;
  std::vector<CachedHop> hops_{CACHED_HOPS};
  // For each port its latest next hop, so that many destinations behind one gateway take no lock.
  std::array<CachedHop, MAX_PORTS> latest_hops_{};
};

inline bool has_bad_header_checksum(const Packet& packet, const Headers& headers) {
  return headers.flow.family == FAMILY_IPV4 &&
         fold(word_sum(packet.data + headers.network, headers.transport - headers.network)) !=
             0xFFFF;
}

}  // namespace p4chain
