// Takes packets through a session's stream functions, and sends on what comes out.
#pragma once

#include "worker/datagrams.hpp"
#include "worker/dialled_packets.hpp"

namespace p4chain {

class Streams {
 public:
  Streams(WorkerState& state, Datagrams& datagrams, DialledPackets& dialled, PacketPath& path)
      : state_(state), datagrams_(datagrams), dialled_(dialled), path_(path) {}

  // Both take over a later packet. For `leave`, it has passed all functions.
  void follow(Transit& transit, Sessions::Ref ref, const Headers* quote);
  void leave(const Transit& transit, Sessions::Ref ref, const Headers* quote);
  // With `is_final`, the stages send all that they still have.
  void run_timers(Sessions::Ref ref, const Transit& cause, bool is_final);

  // What the stage at that place, or the proxy after the last, gives out goes on a list.
  Emitter emitter(const Packet& cause, unsigned side, size_t place) {
    return {state_.buffers, emissions_, cause, side, place};
  }
  [[nodiscard]] size_t emission_count() const { return emissions_.size(); }
  // Both take those from `first` on off the list. If the cause `has_entered` the stage by `ref`,
  // those on its side stand for it.
  void carry_emissions(Sessions::Ref ref, size_t first, const Transit& cause, bool has_entered,
                       const Headers* quote = nullptr);
  void discard_emissions(size_t first);
  // Makes a first packet's transit stand for the first that goes forward, if any does. That one
  // opens the session, and the others follow once it is open.
  bool go_on_with_first(Transit& transit, const Emitter& emitter);

  void raise_alerts(stream::FilterChain& chain, bool is_turned, uint8_t reply_port,
                    const Packet& cause);
  void raise_alerts(stream::Stage& stage, const Packet& cause) {
    raise_alerts(stage, stage.is_turned(), stage.reply_port(), cause);
  }
  // Counts the drop for the function that decided it, if one did.
  Ruling blame(const stream::FilterChain& chain, Drop drop, uint32_t size);

 private:
  void carry(Transit& transit, Sessions::Ref ref, size_t done, const Headers* quote);
  Drop run_stage(SessionStreams& streams, size_t place, Transit& transit, unsigned side,
                 const Headers* quote, Emitter& emitter);
  void end_in_stage(const Transit& transit, const SessionStreams& streams, size_t place, Drop drop);
  static void take_up_kept(Transit& transit, uint32_t end);
  void take_up(Transit& transit, const Emission& emission, const Flow& flow) const;

  WorkerState& state_;
  Datagrams& datagrams_;
  DialledPackets& dialled_;
  PacketPath& path_;
  std::vector<Emission> emissions_;
  std::string cleared_;
};

}  // namespace p4chain
