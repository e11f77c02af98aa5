// Plans of one bucket and one service path, between the ports LAN and WAN.
#pragma once

#include <initializer_list>

#include "functions/registry.hpp"
#include "functions/streaming.hpp"
#include "p4chain/functions/nat/settings.pb.h"
#include "p4chain/functions/replace/settings.pb.h"
#include "p4chain/proto/plan.pb.h"
#include "sdk/service.hpp"
#include "worker/plan.hpp"

namespace p4chain::rig {

inline constexpr uint8_t LAN = 0;
inline constexpr uint8_t WAN = 1;
inline constexpr uint16_t OWN_SERVER = 100;
inline constexpr uint16_t OTHER_SERVER = 101;

constexpr Address host(uint64_t number) {
  return {.high = (0x0A00'0000 + number) << 32U, .low = 0};
}

inline constexpr Address POOL = host(200);
inline constexpr uint16_t DIALLED_PORT = 8080;

class Counter final : public Function {
 public:
  Drop visit(Visit& visit) override {
    auto tally = load_state<Tally>(visit.state);
    tally.add(1, visit.size);
    store_state(visit.state, tally);
    return Drop::none;
  }
  FlowAction flow_action(const Visit& /*visit*/) override { return {.must_see = false}; }
  void catch_up(Visit& visit, const Elsewhere& work) override {
    auto tally = load_state<Tally>(visit.state);
    tally.add(work.tally.packets, work.tally.bytes);
    store_state(visit.state, tally);
  }
  void report_session(const Flow& first, const uint8_t* state,
                      std::vector<GroupCount>& counts) const override {
    counts.push_back({.level = 0, .group = first, .tally = load_state<Tally>(state)});
  }
};

class Denier final : public Function {
 public:
  Drop visit(Visit& /*visit*/) override { return Drop::firewall; }
  bool readmit(Visit& /*visit*/, const Ends& /*leaving*/) override { return false; }
};

// Gives its client back what it hears from it or, if it `dials`, from the server's DIALLED_PORT.
class Repeater final : public endpoint::Service {
 public:
  explicit Repeater(bool dials) : dials_(dials) {}

  endpoint::Task<> serve(endpoint::Call& call) const override {
    endpoint::Socket client = co_await call.accept();
    endpoint::Socket server;
    if (dials_) {
      stream::Host to = call.connection().server;
      to.port = DIALLED_PORT;
      server = co_await call.connect(to);
    }
    endpoint::Socket& source = dials_ ? server : client;
    while (source) {
      const std::string bytes = co_await source.read();
      if (bytes.empty()) {
        break;
      }
      co_await client.write(bytes);
    }
    co_await client.close();
  }

 private:
  bool dials_;
};

inline void use_for_all_bytes(proto::Stream& stream) {
  stream.add_levels(static_cast<uint32_t>(stream::Level::resized));
  stream.set_directions(stream::BOTH_DIRECTIONS);
}

inline std::unique_ptr<Function> make_function(const std::string& kind,
                                               const FunctionSetup& setup) {
  if (kind == "counter") {
    return std::make_unique<Counter>();
  }
  if (kind == "denier") {
    return std::make_unique<Denier>();
  }
  if (kind == "echo" || kind == "dialler") {
    proto::Stream stream;
    use_for_all_bytes(stream);
    return std::make_unique<Streaming>(stream, std::make_shared<Repeater>(kind == "dialler"));
  }
  return FACTORIES.make_function(kind, setup);
}

inline void describe(proto::Function& function, const std::string& kind) {
  function.set_kind(kind);
  function.set_memory_key(std::hash<std::string>{}(kind));
  function.mutable_cases()->add_items()->add_boxes();
  if (kind == "counter") {
    function.set_every_packet(true);
    function.set_state_bytes(sizeof(Tally));
    function.set_state_key(1);
  } else if (kind == "nat") {
    proto::nat::Settings settings;
    proto::Pool& pool = *settings.add_actions()->mutable_pool();
    pool.add_addresses()->set_high(POOL.high);
    pool.set_first_port(2000);
    pool.set_last_port(2999);
    pool.mutable_alerts()->set_tokens(1);
    pool.mutable_alerts()->set_period(SECOND);
    function.set_settings(settings.SerializeAsString());
    function.set_state_bytes(sizeof(Mappings::Handle));
  } else if (kind == "replace") {
    proto::replace::Settings settings;
    use_for_all_bytes(*settings.mutable_stream());
    settings.set_find("cat");
    settings.add_parts()->set_text("tiger");
    function.set_settings(settings.SerializeAsString());
    function.set_reads_streams(true);
  } else if (kind == "echo" || kind == "dialler") {
    function.set_reads_streams(true);
    function.set_ends_connections(true);
    function.set_ends_service_path(true);
    if (kind == "dialler") {
      function.set_dials(true);
      function.set_last_case_skips(true);
      function.mutable_cases()->add_items()->add_boxes();
    }
  }
}

// `replace` makes "tiger" of "cat", and `nat` gives the address POOL.
inline proto::Plan chain(std::initializer_list<std::string> kinds) {
  proto::Plan plan;
  plan.set_session_limit(64);
  plan.set_cached_sessions(64);
  plan.mutable_steering()->set_buckets(1);
  plan.mutable_steering()->add_pollers();
  plan.add_ports()->set_switch_id(LAN);
  plan.add_ports()->set_switch_id(WAN);
  proto::Timeouts& timeouts = *plan.mutable_timeouts();
  timeouts.set_tcp_opening(30);
  timeouts.set_tcp_established(600);
  timeouts.set_udp(60);
  proto::StreamLimits& limits = *plan.mutable_streams();
  limits.set_total_bytes(1 << 30);
  limits.set_session_bytes(1 << 20);
  limits.set_checks_sums(true);
  limits.set_backlog(16);
  limits.set_idle_time(SECOND);
  plan.add_tcp_classes()->set_congestion("newreno");
  plan.mutable_service_path_classifier()->add_items()->add_boxes();
  proto::ServicePath& path = *plan.add_service_paths();
  path.add_exits(WAN);
  path.set_stateful(true);
  path.set_drops_invalid(true);
  for (const std::string& kind : kinds) {
    proto::ServicePath::Step& step = *path.add_steps();
    step.set_function(plan.functions_size());
    step.set_state(path.block_bytes());
    proto::Function& function = *plan.add_functions();
    describe(function, kind);
    path.set_block_bytes(path.block_bytes() + function.state_bytes());
    plan.set_digest((plan.digest() * 31) + function.memory_key());
  }
  for (uint64_t key = 1; key <= (3 * kinds.size()) + 1; ++key) {
    plan.add_counter_keys(key);
  }
  return plan;
}

// As OWN_SERVER or OTHER_SERVER.
inline proto::Plan behind_switch(proto::Plan plan, uint16_t own = OWN_SERVER) {
  for (const uint16_t port : {OWN_SERVER, OTHER_SERVER}) {
    proto::Uplink::Server& server = *plan.mutable_uplink()->add_servers();
    server.set_switch_port(port);
    server.set_first_mac(uint64_t{port} << 8U);
    if (port == own) {
      *plan.mutable_uplink()->mutable_own() = server;
    }
  }
  return plan;
}

inline std::shared_ptr<Plan> plan_from(const proto::Plan& plan, const Plan* previous = nullptr) {
  Factories factories = FACTORIES;
  factories.make_function = make_function;
  return std::make_shared<Plan>(plan, 1, previous, factories, std::nullopt);
}

}  // namespace p4chain::rig
