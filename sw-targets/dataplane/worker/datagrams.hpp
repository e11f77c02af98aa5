// A worker's IP fragments. Most only learn their datagram's key. Stream functions need whole
// datagrams, so their chains' fragments are reassembled, and cut up again as they leave.
#pragma once

#include "worker/fragments.hpp"
#include "worker/state.hpp"

namespace p4chain {

class Datagrams {
 public:
  explicit Datagrams(const WorkerState& state)
      : state_(state), link_(state.link), fragments_(state.buffers, state.output) {}

  // Takes over a fragment, and gives back those whose datagram's key is known now.
  Fragments::Released accept(const Transit& fragment) {
    return fragments_.accept(fragment.packet, fragment.headers, state_.second);
  }
  // `ref` is its session, if it has one.
  [[nodiscard]] bool needs_reassembly(const Transit& transit, Sessions::Ref ref) const;
  // Takes over a fragment. Gives true if it was the last, and the transit is now the datagram.
  bool reassemble(Transit& transit);
  void expire(uint64_t second);
  // Writes a bucket's datagrams and forgets them, or reads them.
  void move(stream::Archive& archive, uint32_t bucket) {
    fragments_.move(archive, bucket);
    reassembly_.move(archive, bucket);
  }

  // Takes over any packet, which leaves with `ends`.
  [[gnu::always_inline]] void send(const Transit& transit, uint8_t egress, const Ends& ends,
                                   const Headers* quote = nullptr) {
    if (transit.cutting.most != 0) [[unlikely]] {
      send_cut(transit, egress, ends, quote);
      return;
    }
    const Port& port = link_.topology().ports[egress];
    if (quote == nullptr && (transit.headers.is_fragment() || port.has_tunnel ||
                             transit.packet.size > port.mtu)) [[unlikely]] {
      renumber(transit, egress, ends);
    }
    link_.forward(transit.packet, transit.headers, egress, ends, quote);
  }

 private:
  [[nodiscard]] uint32_t id_for(uint32_t number, const Ends& ends) const {
    return FragmentIds::id_for(number, ends.dst, state_.plan->steering.seed());
  }
  void renumber(const Transit& transit, uint8_t egress, const Ends& ends);
  void send_cut(const Transit& transit, uint8_t egress, const Ends& ends, const Headers* quote);

  const WorkerState& state_;
  Link& link_;
  Fragments fragments_;
  stream::IpReassembly reassembly_;
};

}  // namespace p4chain
