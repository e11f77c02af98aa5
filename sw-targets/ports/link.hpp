// What one core does at the ports: routing's last steps, the MTU, and the box's own answers.
// Packets that the pipeline forwards by itself pass here too.
#pragma once

#include "base/token_bucket.hpp"
#include "packet/rewrite.hpp"
#include "ports/answers.hpp"
#include "ports/neighbours.hpp"
#include "ports/output.hpp"

namespace p4chain {

// What the cores' links have in common.
struct LinkCommons {
  const Topology& topology;
  const Buffers& buffers;
  bool is_live;  // a replay resolves next hops at once
  Neighbours neighbours{};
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
  void reject(const Packet& packet, const Headers& headers);
  [[nodiscard]] const Topology& topology() const { return topology_; }
  void forget_routes() { hops_.assign(CACHED_HOPS, {}); }
  // Once a second, on one core.
  void tend_neighbours(uint64_t now);

 private:
  static constexpr size_t CACHED_HOPS = 4096;

  struct CachedHop {
    Neighbour destination{};
    uint64_t mac = 0;
    uint64_t valid_until = 0;
  };

  void forward_with_care(const Packet& packet, const Headers& headers, uint8_t egress,
                         const Ends& ends, const Headers* quote);
  Drop check_routable(const Packet& packet, const Headers& headers, uint32_t mtu);
  CachedHop& cached_hop(const Neighbour& destination);
  void send_fragments(const Packet& packet, const Neighbour& destination, uint32_t mtu);
  void send_to_next_hop(const Packet& packet, const Neighbour& destination);
  void ask_for(const Neighbour& neighbour, uint64_t now);
  // Gives whether the packet names a neighbour.
  bool learn_neighbour(const Packet& packet, const Headers& headers, bool asked_for_us);
  [[nodiscard]] std::optional<Bytes> local_answer(const Packet& packet,
                                                  const Headers& headers) const;
  void send_error(const Packet& packet, const Headers& headers, IcmpError error, uint32_t mtu = 0);
  void answer(const Packet& packet, const Headers& headers, const Bytes& body);
  void send_copy(std::span<const uint8_t> frame, const Packet& cause, uint8_t port, EventKind kind);

  LinkCommons& commons_;
  const Topology& topology_;
  Output& output_;
  std::vector<CachedHop> hops_{CACHED_HOPS};
};

inline bool has_bad_header_checksum(const Packet& packet, const Headers& headers) {
  return headers.flow.family == FAMILY_IPV4 &&
         fold(word_sum(packet.data + headers.network, headers.transport - headers.network)) !=
             0xFFFF;
}

}  // namespace p4chain
