// Gives a new session its stream functions, as its first packet meets them.
#pragma once

#include "worker/proxies.hpp"
#include "worker/steps.hpp"
#include "worker/stream_setup.hpp"

namespace p4chain {

// One for each first packet.
class StreamOpening {
 public:
  StreamOpening(WorkerState& state, Streams& streams, Proxies& proxies, const Transit& first)
      : state_(state),
        streams_(streams),
        proxies_(proxies),
        first_emission_(streams.emission_count()) {
    if (first.owner != nullptr) [[unlikely]] {
      own_ = std::make_shared<SessionStreams>();
      own_->owner = std::make_unique<const Flow>(*first.owner);
    }
  }

  // The packet has come to a stream function. It may go on as another.
  Verdict meet(Transit& transit, const Step& step, const Visit& visit);
  // A service is the server, and no later function meets the session.
  [[nodiscard]] bool has_no_server() const { return has_no_server_; }

  // The packet is dropped.
  void abandon() { streams_.discard_emissions(first_emission_); }
  // It has passed, and opened that session or none. `send` sends it on.
  template <typename Send>
  void finish(const Transit& transit, Sessions::Ref ref, Send send) {
    const bool has_streams = own_ && ref != Sessions::NONE;
    if (has_streams) {
      own_->has_no_server = has_no_server_;
      attach_streams(state_, ref, own_);
    }
    if (is_taken_) {
      state_.output.taken(transit.packet);
    } else if (has_streams && own_->proxy) {
      proxies_.take(transit, ref, nullptr);
    } else {
      send();
    }
    if (has_streams) {
      streams_.carry_emissions(ref, first_emission_, transit, true);
      state_.watch_timers(own_);
    }
  }

 private:
  bool has_room(const Transit& cause);
  Drop add_function(const Transit& transit, const Step& step, const Visit& visit);

  WorkerState& state_;
  Streams& streams_;
  Proxies& proxies_;
  size_t first_emission_;
  std::shared_ptr<SessionStreams> own_;
  bool is_turned_ = false;
  bool is_taken_ = false;   // a stage has the packet, which goes on only to open the session
  bool is_passed_ = false;  // there was no room for streams
  bool has_no_server_ = false;
};

}  // namespace p4chain
