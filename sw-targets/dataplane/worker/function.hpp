// What a network function implements. One object serves all cores, so state that changes lives
// in the session block, in a PerCore, or behind a lock. The kinds:
//
//   judges or counts packets   Function
//   translates                 Translator
//   stream filter              StreamFunction or HttpFunction, given out by a StreamProcessor
//   ends connections           Service (sdk/service.hpp), likewise
//   port transform             Tunnel (io/tunnel.hpp)
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/token_bucket.hpp"
#include "base/unaligned.hpp"
#include "io/answers.hpp"
#include "io/tunnel.hpp"
#include "session/mappings.hpp"
#include "stream/filter_chain.hpp"

namespace p4chain::proto {
class Blocks;
class Tunnel;
}  // namespace p4chain::proto

namespace p4chain {

// What belongs to the core that calls.
struct CoreContext {
  unsigned core;
  Mappings& mappings;
};

// The token bucket that a flow's packets meet, as it is now.
struct Metered {
  Allowance allowance{};
  TokenBucket bucket{};
  std::optional<Flow> group{};  // none if the bucket is the session's own
  bool counts_bytes = false;
};

// One packet's stay in one function.
struct Visit {
  CoreContext context;
  uint64_t now;
  uint32_t size;
  uint32_t rule = 0;  // the case that the packet met
  // The packet as this function sees it. On a session's first packet the function may change it;
  // on later ones it is there only for functions that declare that they read addresses.
  Flow* flow = nullptr;
  uint8_t* state = nullptr;  // its part of the session block, zeroed at first; null if no session
  const Translation* hairpin = nullptr;            // the mapping that an inside host addressed
  const Mappings::Start* mapping_start = nullptr;  // if that was worked out ahead
  const Pool* pool = nullptr;  // set by a function whose state now maps the source to a port of it
  bool alerts = false;
  bool rejects = false;
  const IcmpError* answer = nullptr;     // in place of the usual one
  const std::string* finding = nullptr;  // what its alert says, in place of the rule
  uint32_t ip_size = 0;
  uint8_t tcp_flags = 0;
  bool is_established = false;   // its session has been answered, or this is the answer
  bool prefers_mapping = false;  // in `readmit`; see Mappings::reclaim
};

struct Tally {
  uint64_t packets = 0;
  uint64_t bytes = 0;

  void add(uint64_t more_packets, uint64_t more_bytes) {
    packets += more_packets;
    bytes += more_bytes;
  }
};

// A function's part in a flow entry. Unless it must see the packets, it lets them pass, as far as
// they pass its meter, and `catch_up` tells it of them later.
struct FlowAction {
  bool must_see = true;
  std::optional<Metered> meter{};
};

// What a flow entry has done in a function's place.
struct Elsewhere {
  Tally tally;
  const Flow* session;  // the forward flow, if they belonged to a session, which may have ended
  Wide debt = 0;        // of the bucket that they met
};

struct GroupCount {
  uint32_t level;
  Flow group;  // of no family if it stands for all groups beyond the table's limit
  Tally tally;
};

class Function {
 public:
  Function() = default;
  virtual ~Function() = default;
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;

  virtual Drop visit(Visit& visit) = 0;
  // What `visit` would do to each later packet of a flow that meets this case.
  [[nodiscard]] virtual FlowAction flow_action(const Visit& /*visit*/) { return {}; }
  // A session from before a change of configuration meets the function, as its first packet would.
  // That one left with `leaving`, and the session ends unless the chain gives the same again.
  // Nothing is counted or logged. Gives whether the function lets it go on.
  virtual bool readmit(Visit& /*visit*/, const Ends& /*leaving*/) { return true; }
  // `visit` is like those of the packets, all of which had the same flow.
  virtual void catch_up(Visit& /*visit*/, const Elsewhere& /*work*/) {}
  // The session has ended, or its first packet was dropped.
  virtual void close(const CoreContext& /*context*/, const Flow& /*first*/, uint8_t* /*state*/) {}

  // These run on any thread, while the cores run. A question, its answer and an update are messages
  // of the function's settings.proto. It gives nothing if it takes no questions.
  virtual std::optional<std::string> consult(std::string_view /*question*/, uint64_t /*now*/) {
    return std::nullopt;
  }
  // The sources that it drops, which the guard may drop for it. The number rises with each change.
  virtual uint64_t blocks_version(uint64_t /*now*/) { return 0; }
  virtual void list_blocks(uint64_t /*now*/, proto::Blocks& /*blocks*/) const {}

  // These run while the core, or for `update` every core, is paused.
  virtual void report(unsigned /*core*/, std::vector<GroupCount>& /*counts*/) {}
  virtual void report_session(const Flow& /*first*/, const uint8_t* /*state*/,
                              std::vector<GroupCount>& /*counts*/) const {}
  virtual void update(std::string_view /*update*/) {}
};

// It may change a first packet's flow. Its state is the handle of a mapping, or 0, which means
// nothing on another core.
class Translator : public Function {
 public:
  void close(const CoreContext& context, const Flow& /*first*/, uint8_t* state) final {
    context.mappings.release(load_state<Mappings::Handle>(state));
  }

  // How often it has heard that backends are down, and whether sessions should leave this one.
  [[nodiscard]] virtual uint64_t outages() const { return 0; }
  [[nodiscard]] virtual bool is_down(const Endpoint& /*backend*/) const { return false; }
  // How many free choices it has made for the bucket, if the next depends on that.
  virtual uint64_t* turn_of(uint32_t /*bucket*/) { return nullptr; }
};

// Gives null for a function of another kind.
inline Translator* as_translator(Function* function) { return dynamic_cast<Translator*>(function); }

// It works on a session's bytes, and not on its packets.
class StreamProcessor : public Function {
 public:
  // How a session that meets this case uses it.
  [[nodiscard]] virtual stream::Use stream_use(uint32_t rule) const = 0;
};

struct FunctionSetup {
  std::string_view settings;
  unsigned cores;
  uint64_t seed;
  // Whether a packet would leave by the port that it came by.
  std::function<bool(const Flow&)> turns_back;
};

// `earlier` are the running plan's, if there is one.
using TunnelFactory = std::shared_ptr<const Tunnel>(const proto::Tunnel& tunnel,
                                                    const Tunnels* earlier, unsigned cores);

// How a plan gets its functions, which only the layers above know.
struct Factories {
  std::unique_ptr<Function> (*make_function)(const std::string& kind, const FunctionSetup& setup);
  TunnelFactory* make_tunnel;
  void (*finish_tunnels)();  // once the cores have stopped
};

// A cache line of its own for each core's share.
template <typename T>
struct alignas(64) PerCore : T {};

}  // namespace p4chain
