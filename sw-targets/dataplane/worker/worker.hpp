// One core's worker: finds each packet's session once, and runs what is left of its chain.
#pragma once

#include <functional>
#include <optional>

#include "io/link.hpp"
#include "stream/ip_reassembly.hpp"
#include "worker/fragments.hpp"
#include "worker/handoff.hpp"
#include "worker/inspection.hpp"
#include "worker/offloader.hpp"
#include "worker/replicas.hpp"
#include "worker/stranded_sessions.hpp"

namespace p4chain {

struct WorkerReport {
  std::shared_ptr<const Plan> plan;
  uint32_t sessions = 0;
  std::vector<Tally> cases;
  std::vector<std::vector<GroupCount>> groups;  // by function
};

class Worker {
 public:
  // Without timers, its core may sleep for this long.
  static constexpr uint64_t LONGEST_SLEEP = SECOND / 10;

  using HandOver = std::function<void(unsigned core, const Packet& packet)>;

  Worker(unsigned core, std::shared_ptr<const Plan> plan, const BucketMap& bucket_map,
         const Buffers& buffers, Link& link, Output& output, HandOver hand_over);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() = default;

  // Takes over packets that bear a tag or a handoff.
  void process(std::span<Packet> packets);
  // shortcut.cpp. Takes over a burst of bare frames, whose `port` is a port of the chain file.
  // Those that the pipeline is not sure to send to one of its sessions go to `otherwise`, in their
  // turn.
  using Otherwise = std::function<void(std::span<Packet> packets)>;
  void take_untagged(std::span<Packet> packets, const Otherwise& otherwise);
  void note_new_tables() { sessions_->begin_epoch(); }
  void withdraw_offloaded_flows() { offloader_.withdraw_all(); }
  void advance(uint32_t second);
  void give_up_fragments() { expire_fragments(UINT64_MAX); }
  // streams.cpp. Runs their timers. With `is_final`, they send all that they still have.
  void tick(uint64_t now, uint64_t position, bool is_final = false);
  [[nodiscard]] bool has_timers() const {
    return timers_.earliest() < now_ + LONGEST_SLEEP || round_.is_hasty || is_short_of_memory();
  }
  // dialling.cpp
  [[nodiscard]] bool has_dialled_packets() const { return !dialled_packets_.empty(); }
  void run_dialled_packets();
  [[nodiscard]] uint32_t sessions() const {
    return sessions_->size() + (earlier_sessions_ ? earlier_sessions_->size() : 0);
  }
  [[nodiscard]] WorkerReport report(bool with_groups);

  // change.cpp. Each session moves to the new plan with its next packet, or else in `sweep`.
  void adopt(std::shared_ptr<const Plan> plan);
  // Takes out those whose bucket the new plan changes, which no packet would find.
  std::vector<SessionSnapshot> take_snapshots();
  // Gives whether there was anything to do.
  bool sweep(uint32_t most);
  // The generation of the latest tag that was not of this plan, or -1.
  [[nodiscard]] int other_generation() const { return other_generation_; }

  // moving.cpp. Takes out the buckets' sessions. Pinned ones stay if the buckets leave the server.
  std::vector<BucketState> give_up(const BucketSet& buckets, bool leaves_server);
  void take_in(BucketState& bucket_state);
  void take_in(SessionSnapshot& snapshot, bool comes_with_bucket);
  void follow_bucket_map(bool has_new_standby);
  // The open sessions that have stayed here without their buckets.
  uint32_t count_pinned();
  // For each bucket, since the last call. A session's later packet is one unit.
  BucketMap::ByBucket<uint64_t> take_work() { return std::exchange(work_, {}); }

  // replication.cpp
  [[nodiscard]] bool has_news_for_standbys() const {
    return !sessions_->changes.empty() || !untold_.empty();
  }
  void send_replicas();

  // inspection.cpp. Gives the place to go on from, or 0 at the end.
  uint32_t find_sessions(const SessionQuery& query, uint32_t from, std::vector<SessionView>& found);
  bool end_session(const Flow& forward);
  void set_watch(std::shared_ptr<const Watch> watch);
  // Also gives how many did not fit.
  std::pair<std::vector<TraceRecord>, uint64_t> take_trace_records();

  // tunnels.cpp. Takes over a frame that a core or the elements have decrypted, or failed to.
  void take_opened(const Packet& packet, uint8_t port, uint16_t association, Drop fault);

 private:
  static constexpr Sessions::Ref NONE = Sessions::NONE;
  // Rough costs, in later packets.
  static constexpr uint64_t FIRST_PACKET_WORK = 6;
  static uint64_t stream_work(uint32_t size) { return 4 + (size / 128); }

  struct Transit {
    Packet packet{};
    Headers headers{};
    const Handoff* handoff = nullptr;
    Sessions::Ref guess = Sessions::NONE;
    stream::Cutting cutting{};
    uint16_t prefiltered = 0;     // the note of the FPGA's matcher on its payload
    const Flow* owner = nullptr;  // if that session's proxy has sent it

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

  // The last function that gave a first packet a source from its pool.
  struct Translated {
    const Pool* pool = nullptr;
    const Step* step = nullptr;
    uint32_t rule = 0;
  };

  struct Verdict {
    Drop drop = Drop::none;
    Ruling ruling{};
    Translated source{};
  };

  // What a first packet has made of its streams so far.
  struct StreamStart {
    std::shared_ptr<SessionStreams> streams{};
    bool is_turned = false;
    bool is_taken = false;   // a stage has it, and it goes on only to open the session
    bool is_passed = false;  // there was no room for them
    bool has_no_server = false;
  };

  // worker.cpp: finding the session.
  bool parse(Transit& transit, uint8_t port, uint32_t bucket);
  void arrive_at(Transit& transit, uint8_t port, uint32_t bucket) const;
  void process_tagged(std::span<const Packet> packets);
  void take_unusual(Transit& transit, const uint8_t* tag);
  void take_fragment(const Transit& transit);
  void expire_fragments(uint64_t second);
  void redirect(const Packet& packet, const Handoff& handoff);
  void resume(const Packet& packet, const Handoff& handoff);
  void dispatch(Transit& transit, uint32_t class_id);
  bool follow_error(Transit& transit);
  void follow_pinned(Transit& transit);

  // worker.cpp: a session's later packets.
  void follow(Transit& transit, Sessions::Ref ref, const Headers* quote);
  // Gives whether the packet is still there.
  bool passes_tracking(const Transit& transit, Sessions::Ref ref);
  void note(const Transit& transit, Sessions::Ref ref);
  bool run_steps(const Transit& transit, Sessions::Ref ref, std::span<const Step> steps,
                 const Headers* quote);
  bool passes_steps(const Transit& transit, Sessions::Ref ref, std::span<const Step> steps,
                    const Headers* quote);
  [[nodiscard]] Ends ends_at(const Transit& transit, Sessions::Ref ref, const Step& step,
                             const Headers* quote) const;
  [[nodiscard]] Key key_at(const Transit& transit, Sessions::Ref ref, const Ends& ends) const;
  Drop visit_with_view(const Transit& transit, Sessions::Ref ref, const Step& step,
                       const Headers* quote, Visit& visit);

  // shortcut.cpp: the same, for ordinary packets, with no more parsing than they need.
  struct Sought;
  template <bool IsTagged>
  void take_burst(std::span<Packet> packets, const Otherwise& otherwise);
  template <bool IsTagged>
  void seek(std::span<const Packet> packets, Sought* sought) const;
  template <bool IsTagged>
  size_t take_known(std::span<Packet> packets, Sought* sought);
  template <bool IsTagged, bool IsIpv6>
  size_t take_run(std::span<Packet> packets, const Sought* sought, Sessions::Ref first);
  template <bool IsTagged, bool IsIpv6>
  size_t take_predicted(std::span<Packet> packets, const Sought* sought, Sessions::Ref ref);
  inline void count_run(const ServicePath& service_path, uint64_t packets, uint64_t bytes);
  [[nodiscard]] bool looks_known(const Sought& sought, bool is_tagged) const;
  void take_tagged(std::span<Packet> packets);
  void follow_known(const Packet& packet, bool is_tagged, Sessions::Ref ref);
  Transit& parse_known(const Packet& packet, bool is_tagged, Sessions::Ref ref);
  [[gnu::noinline]] void leave_known(const Packet& packet, bool is_tagged, Sessions::Ref ref);
  [[nodiscard]] bool needs_care() const {
    return watch_ || plan_->offloads || !plan_->topology.tunnels.empty();
  }

  // first_packet.cpp: packets of no session.
  void start(Transit& transit, uint32_t class_id);
  void take_local(const Transit& transit, uint8_t to);
  Drop run_service_path(Transit& transit, uint16_t service_path, std::span<const uint32_t> cases);
  void send_first(Transit& transit, const ServicePath& service_path, const Flow& leaving,
                  uint8_t egress);
  Verdict run_functions(Transit& transit, const ServicePath& service_path,
                        std::span<const uint32_t> cases, Flow& flow, bool keeps,
                        StreamStart& start);
  Sessions::Ref open(const Transit& transit, uint16_t service_path, Flow& leaving, uint8_t egress,
                     Verdict& verdict);
  [[gnu::noinline]] bool make_way(const Transit& transit, Session& head, Verdict& verdict);
  void close(const ServicePath& service_path, const Flow& first, uint8_t* block);
  Sessions::Ref add(const Session& head, const Opening& opening, Drop& fault,
                    bool comes_with_bucket = false);

  // stream_opening.cpp
  bool has_room_for_streams(const Packet& cause);
  [[nodiscard]] stream::Use use_of(int32_t function, uint32_t rule, const Flow& flow) const;
  stream::Stage& enlist(SessionStreams& streams, const Step& step, const Visit& visit,
                        bool is_turned);
  Verdict start_streams(Transit& transit, const Step& step, const Visit& visit, StreamStart& start);
  Drop enlist_for_first(const Transit& transit, const Step& step, const Visit& visit,
                        StreamStart& start);
  void go_on_with_first(Transit& transit, const Emitter& emitter, StreamStart& start);
  void attach_streams(Sessions::Ref ref, std::shared_ptr<SessionStreams> streams);

  // streams.cpp
  void follow_streams(Transit& transit, Sessions::Ref ref, const Headers* quote);
  void carry(Transit& transit, Sessions::Ref ref, size_t done, const Headers* quote);
  void leave_streams(const Transit& transit, Sessions::Ref ref, const Headers* quote);
  Drop run_stage(SessionStreams& streams, size_t row, Transit& transit, unsigned side,
                 const Headers* quote, Emitter& emitter);
  void end_in_stage(const Transit& transit, const SessionStreams& streams, size_t row, Drop drop);
  Ruling blame(const stream::FilterChain& row, Drop drop, uint32_t size);
  static void take_up_kept(Transit& transit, uint32_t end);
  void take_up(Transit& transit, const Emission& emission, const Flow& flow);
  // Those from `first` on, which it then takes off the list.
  void carry_emissions(Sessions::Ref ref, size_t first, const Transit* cause, const Headers* quote);
  void raise_alerts(stream::Stage& stage, const Packet& cause) {
    raise_alerts(stage, stage.is_turned(), stage.reply_port(), cause);
  }
  void raise_alerts(stream::FilterChain& row, bool is_turned, uint8_t reply_port,
                    const Packet& cause);
  [[gnu::noinline]] void watch_timers(const std::shared_ptr<SessionStreams>& streams);
  void run_timers(Sessions::Ref ref, const Packet& cause, bool is_final);

  // proxying.cpp
  class Surroundings;
  using ProxyWork = std::function<void(endpoint::Proxy&, endpoint::Surroundings&)>;
  // Sends on what comes of it.
  void work_with_proxy(Sessions::Ref ref, const Packet& cause, const ProxyWork& work);
  // Takes over the packet. `dialled` is given for an answer from a session that the proxy opened.
  void give_to_proxy(const Transit& transit, Sessions::Ref ref, const Headers* quote,
                     const Flow* dialled = nullptr);
  [[nodiscard]] Offloads offloads_for(Sessions::Ref ref) const;
  [[nodiscard]] bool is_short_of_memory() const;
  void make_room_for_proxies(const Packet& cause);
  Sessions::Ref find_stalled(uint64_t least_stall);

  // dialling.cpp
  endpoint::Fault find_way(Sessions::Ref ref, const Endpoint& to,
                           const std::function<bool(const Flow&)>& is_taken, Flow& found);
  Sessions::Ref find_proxy(const Flow& flow);
  void hand_to_dialled(const Packet& packet, const Flow& owner);
  void take_from_owner(Transit& transit, const DialledPacket& handoff);
  void take_from_dialled(Transit& transit, const DialledPacket& handoff);
  void reject(const Transit& transit, const IcmpError* error = nullptr) {
    if (transit.owner == nullptr) {
      link_.reject(transit.packet, transit.headers, error);
    }
  }

  // joining.cpp
  bool is_for_streams(const Transit& transit);
  void join(const Transit& fragment);
  [[nodiscard]] uint32_t id_for(uint32_t number, const Ends& ends) const {
    return FragmentIds::id_for(number, ends.dst, plan_->steering.seed());
  }
  void renumber(const Transit& transit, uint8_t egress, const Ends& ends);
  void send_cut(const Transit& transit, uint8_t egress, const Ends& ends, const Headers* quote);
  [[gnu::always_inline]] void send_on(const Transit& transit, uint8_t egress, const Ends& ends,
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

  // change.cpp
  bool inherit(const Flow& flow);
  void move_over(Sessions::Ref earlier);
  [[nodiscard]] uint32_t service_path_for(Opening& opening, const Flow& forward) const;
  Sessions::Ref readmit(const Session& earlier, Opening opening,
                        std::shared_ptr<SessionStreams> streams, bool comes_with_bucket);
  bool passes_again(const ServicePath& service_path, Key key, Visit& visit, const Ends& leaving,
                    std::shared_ptr<SessionStreams>& streams);

  // moving.cpp
  [[nodiscard]] SessionSnapshot copy_of(const Sessions& sessions, const Plan& plan,
                                        Sessions::Ref ref) const;
  SessionSnapshot take_out(Sessions& sessions, const Plan& plan, Sessions::Ref ref);
  SessionSnapshot send_away(Sessions::Ref ref);
  // For a session that goes on elsewhere, whose copy on the standby must stay.
  void end_untold(Sessions& sessions, Sessions::Ref ref);
  // Gives false if they are pinned.
  bool write_streams(SessionSnapshot& snapshot) const;
  [[nodiscard]] std::shared_ptr<SessionStreams> read_streams(std::string_view bytes) const;
  [[nodiscard]] bool can_transplant(const SessionSnapshot& snapshot) const;
  Sessions::Ref transplant(const SessionSnapshot& snapshot);
  void restore(SessionSnapshot& snapshot, const SessionSnapshot::State& state, Sessions::Ref ref);
  void relay_pinned(const Transit& transit, Sessions::Ref ref, const Headers* quote);
  [[nodiscard]] bool is_pinned_elsewhere(Sessions::Ref ref) const {
    return (*sessions_)[ref].has_streams && sessions_->streams(ref)->pinned_at != NO_SERVER;
  }

  // replication.cpp
  [[nodiscard]] bool is_replicated(const Session& session) const;
  void replicate(Sessions::Ref ref);
  void tell_standby(Replica replica);
  void send_to_standby(uint16_t standby, std::string& frame);
  void refresh_replicas();

  // inspection.cpp
  void dispatch_watched(Transit& transit, uint32_t class_id);
  [[nodiscard]] bool is_watched(const Transit& transit);
  void dispatch_plainly(Transit& transit, uint32_t class_id);

  void observe(Transit& transit, uint32_t class_id, TraceRecord& trace_record);
  Sessions::Ref find_session(const Flow& flow);

  // tunnels.cpp. Takes over the packet unless it is to go on as it is.
  [[nodiscard]] bool is_sealed(const Flow& flow) const {
    return std::ranges::any_of(plan_->topology.tunnels, [&](const auto& tunnel) {
      return tunnel->path.protocol == flow.protocol;
    });
  }
  bool passes_tunnels(Transit& transit);

  // offloading.cpp
  Drop call_watched(const Step& step, Visit& visit);
  void dispatch_learning(Transit& transit, uint32_t class_id);
  bool is_model_for_more(const Transit& transit, const TraceRecord& trace_record,
                         std::span<const Lesson> lessons, const elements::FlowName& name);
  void offload(const Transit& transit, const TraceRecord& trace_record,
               std::span<const Lesson> lessons, const elements::FlowName& name);
  void take_report(const Packet& packet);
  uint8_t* state_of(SessionRecord& session, const Function& function) const;
  void load_elements();

  Drop call(const Step& step, Visit& visit) {
    if (step.awaits_answer && !visit.is_established) [[unlikely]] {
      return Drop::none;
    }
    if (trace_record_ != nullptr) [[unlikely]] {
      return call_watched(step, visit);
    }
    return call_plainly(step, visit);
  }
  Drop call_plainly(const Step& step, Visit& visit) {
    cases_[step.first_counter + visit.rule].add(1, visit.size);
    return visit.rule == step.skipping_case ? Drop::none : step.function->visit(visit);
  }
  void act_on(const Transit& transit, const Step& step, Visit& visit, const Key& key);

  std::shared_ptr<const Plan> plan_;
  const BucketMap& bucket_map_;
  const Buffers& buffers_;
  Link& link_;
  Output& output_;
  HandOver hand_over_;
  Mappings mappings_;
  CoreContext context_;
  Timers timers_;
  std::unique_ptr<Sessions> sessions_;
  Fragments fragments_;
  std::vector<Tally> cases_;
  std::vector<uint8_t> new_block_;  // filled by a first packet, and kept only if it passes
  std::array<Transit, MAX_BURST> burst_{};
  uint32_t second_ = 0;
  uint64_t now_ = 0;  // as of the latest tick

  stream::IpReassembly reassembly_;
  std::vector<Emission> emissions_;
  std::vector<DialledPacket> dialled_packets_;
  Sessions::Ref eviction_hand_ = 0;
  std::string cleared_;
  bool is_successor_ = false;  // the SYN at hand has ended a session with streams

  std::shared_ptr<const Plan> earlier_plan_;
  std::unique_ptr<Sessions> earlier_sessions_;  // until all have moved over
  Sessions::Ref swept_ = 0;
  int other_generation_ = -1;
  StrandedSessions stranded_;

  // One pass through the table, for the standbys.
  struct Round {
    uint64_t start = 0;
    uint32_t done = 0;
    bool is_hasty = false;
  };

  BucketMap::ByBucket<uint64_t> work_{};
  bool has_pinned_ = false;
  bool goes_on_elsewhere_ = false;          // the session that is ending
  std::map<uint16_t, std::string> untold_;  // for each standby, the start of a frame
  Round round_;

  std::shared_ptr<const Watch> watch_;
  TraceRecord* trace_record_ = nullptr;  // of the packet at hand
  std::vector<TraceRecord> trace_records_;
  uint64_t missed_trace_records_ = 0;

  Offloader offloader_{output_};
  uint16_t seen_automaton_ = 0;
  std::vector<Lesson>* lessons_ = nullptr;  // of the packet at hand
};

}  // namespace p4chain
