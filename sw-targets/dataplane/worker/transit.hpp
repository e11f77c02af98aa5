// A packet on its way through a worker, with all that is known of it.
#pragma once

#include <optional>

#include "session/mappings.hpp"
#include "session/sessions.hpp"
#include "stream/ip_reassembly.hpp"
#include "worker/handoff.hpp"

namespace p4chain {

struct TraceRecord;

struct Transit {
  Packet packet{};
  Headers headers{};
  const Handoff* handoff = nullptr;
  Sessions::Ref guess = Sessions::NONE;
  stream::Cutting cutting{};
  uint16_t prefiltered = 0;      // the note of the FPGA's matcher on its payload
  bool is_successor = false;     // it is a SYN that has ended a session with streams
  const Flow* owner = nullptr;   // if that session's proxy has sent it
  TraceRecord* trace = nullptr;  // if it, or the packet that caused it, is observed
  const Mappings::Start* mapping_start = nullptr;  // only while it runs as a burst's first packet

  [[nodiscard]] Key key() const {
    return handoff != nullptr && handoff->datagram_key ? *handoff->datagram_key
                                                       : key_of(packet, headers);
  }
  // Of a TCP packet, unless it is a later fragment.
  [[nodiscard]] std::optional<TcpSegment> segment() const;
  [[nodiscard]] const Translation* hairpin() const {
    return handoff != nullptr && handoff->hairpin ? &*handoff->hairpin : nullptr;
  }
};

// The ways back into a worker's packet path. Each takes over the packet.
class PacketPath {
 public:
  // To the worker that has the hand-off's bucket, which may be this one.
  virtual void redirect(const Transit& transit, const Handoff& handoff) = 0;
  virtual void take_fragment(const Transit& transit) = 0;
  // As a first packet. `cases` are those that it meets in the first functions, if known.
  virtual Drop run_service_path(Transit& transit, uint16_t service_path,
                                std::span<const uint32_t> cases) = 0;
  virtual void give_to_proxy(const Transit& transit, Sessions::Ref ref, const Headers* quote) = 0;

 protected:
  ~PacketPath() = default;
};

}  // namespace p4chain
