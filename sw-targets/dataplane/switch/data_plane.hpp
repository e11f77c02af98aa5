// The whole switch, as its control interfaces see it. Calls must come one at a time.
#pragma once

#include <memory>
#include <string>

#include "functions/registry.hpp"
#include "switch/live.hpp"
#include "switch/replay.hpp"

namespace p4chain::proto {
class Blocks;
class BucketMap;
class Change;
class Device;
class FlowNews;
class FlowOrders;
class HostPolicy;
class NextHopQuery;
class NextHops;
class Pipeline;
class Setup;
}  // namespace p4chain::proto

namespace p4chain {

struct CoreReport {
  Counters counters;
  WorkerReport worker;
};

struct Heartbeat {
  BucketMap::ByBucket<uint64_t> work{};    // since the last one
  std::vector<uint64_t> busy_nanoseconds;  // for each core
  std::vector<uint32_t> sessions;
  uint32_t pinned = 0;
  size_t replicas = 0;
  // As in workers.proto.
  BucketMap::ByBucket<int64_t> movable{};
  std::vector<QueueReport> queues;
  unsigned rss_groups = 0;
};

class DataPlane {
 public:
  DataPlane(unsigned cores, unsigned buffers) : cores_(cores), buffers_(cores, buffers) {}
  ~DataPlane() { stop(); }
  DataPlane(const DataPlane&) = delete;
  DataPlane& operator=(const DataPlane&) = delete;

  [[nodiscard]] unsigned cores() const { return cores_; }

  // A new pipeline runs no packet until it is committed, by when every table must have been set.
  void load_pipeline(const proto::Pipeline& pipeline);
  void commit_pipeline();
  void set_table(size_t table, const TableImage& image);
  // Every flow's next packet passes the tables.
  void flush_flows() const;
  std::vector<uint64_t> read_register(size_t array, size_t first, size_t count);
  void write_register(size_t array, size_t first, size_t count, uint64_t value);

  // Starts afresh: no sessions, no counts, no devices. With no devices, it is for a replay.
  void configure(const proto::Setup& setup);
  // data_plane_change.cpp. A plan for the same ports is built beside the running one, which may
  // overlap with calls about the pipeline.
  void stage(const proto::Change& change);
  // Whether the pipeline has gone over to it.
  [[nodiscard]] bool is_staged_plan_due() const;
  // Puts it in force, and gives the sessions that now belong to other servers. With `holds`, the
  // cores take no packet until `release`, so that those can get there first.
  std::string commit(bool holds);
  // Takes those of all servers' session snapshots that belong here.
  void take_in(std::string_view transfer_batches);
  void release();

  // data_plane_bucket_map.cpp. From now until the next bucket map, these buckets' packets wait for
  // these cores.
  void expect(const std::vector<std::pair<uint32_t, unsigned>>& heirs);
  // Gives these buckets up to these servers, and gives their sessions.
  std::string yield(const std::vector<std::pair<uint32_t, uint16_t>>& heirs);
  // A bucket that comes gets its sessions from the transfer batches, or else from the replicas. One
  // that goes without having been yielded has gone on elsewhere, so its sessions here are
  // forgotten.
  void set_bucket_map(const proto::BucketMap& map, std::string_view transfer_batches);
  // From the first core or from all, by each link.
  void send_markers(uint32_t number, uint32_t size, bool from_all_cores);
  std::vector<Echo> take_echoes();
  Heartbeat heartbeat();
  uint32_t count_pinned();

  void update_function(size_t function, std::string_view update);
  std::optional<std::string> consult(size_t function, std::string_view question);
  // See Function. The version changes whenever that of any function does.
  uint64_t blocks_version();
  void list_blocks(proto::Blocks& blocks);
  [[nodiscard]] const std::vector<Port>& ports() const;

  // How many queues a DPDK device has for our cores, and whether it can pick them by MAC address.
  [[nodiscard]] std::pair<unsigned, bool> inspect_uplink(const std::string& arguments,
                                                         uint64_t first_mac);

  // data_plane_host.cpp. Opens a device of the plan, in the place of what is open under its name.
  void attach_device(const proto::Device& description);
  void detach_device(const std::string& name);
  void set_link(uint8_t port, uint64_t mac, uint32_t mtu, bool is_up);
  // The kernel sends by the port through `tap`, unless that is -1. It receives through the
  // interface `veth` if one is named, with the `mark`, and else through the TAP device too.
  void attach_kernel(uint8_t port, int tap, const std::string& veth, uint32_t mark);
  // The ports, with a bit for each, to which the kernel can send this one's cached flows.
  void set_kernel_exits(uint8_t port, uint64_t exits);
  void set_host_policy(const proto::HostPolicy& policy);

  // data_plane_switch_cache.cpp
  void list_next_hops(const proto::NextHopQuery& query, proto::NextHops& hops);
  void exchange_flows(const proto::FlowOrders& orders, proto::FlowNews& news);

  // For test_traffic.hpp, before the cores start.
  [[nodiscard]] Device* device_of(uint8_t port) const {
    return commons().attachments.at(port).wire;
  }
  [[nodiscard]] const Buffers& buffers() const { return buffers_; }

  Live& live();
  Replay& replay();
  void stop();

  std::vector<CoreReport> report(bool with_groups);
  std::vector<Event> take_alerts();
  // Goes on from a core and a place in its table, and gives the next, with `cores` for the end.
  std::pair<unsigned, uint32_t> find_sessions(const SessionQuery& query, unsigned core,
                                              uint32_t from, std::vector<SessionView>& found);
  bool end_session(const Flow& forward);
  void set_watch(const std::shared_ptr<const Watch>& watch);
  // Gives how many did not fit.
  uint64_t take_trace_records(std::vector<TraceRecord>& trace_records);
  [[nodiscard]] uint64_t missed() const { return live_ ? live_->missed() : 0; }
  [[nodiscard]] DeviceErrors errors() const { return live_ ? live_->errors() : DeviceErrors{}; }

 private:
  class Standstill;

  void move_buckets(const BucketMap& next);
  void follow_bucket_map(bool has_new_standby);
  [[nodiscard]] CoreCommons& commons() const;
  [[nodiscard]] uint64_t now() const;
  [[nodiscard]] Engine& newest_engine() const;
  void use_engine();
  std::string put_in_force(bool holds);
  // Runs `change` while the cores are paused, and brings the flow entries in line with it.
  void change_links(const std::function<void()>& change);
  // The cores go on meanwhile.
  void visit_cached(const std::function<void(Worker& worker, Sessions& sessions,
                                             Sessions::Ref ref)>& visit) const;
  void review_flows() const;
  // While the first core is paused.
  void review_routing() const;
  [[nodiscard]] std::unique_lock<std::mutex> pause(unsigned core) const;
  [[nodiscard]] std::vector<std::unique_lock<std::mutex>> pause_all() const;

  unsigned cores_;
  Buffers buffers_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Engine> staged_engine_;
  std::shared_ptr<const Plan> staged_plan_;
  std::shared_ptr<const Plan> earlier_plan_;
  bool is_holding_ = false;
  std::unique_ptr<CoreCommons> commons_;
  std::unique_ptr<Replay> replay_;
  std::unique_ptr<Live> live_;
};

// While it lasts, no packet is between two cores, and the calling thread does all their work.
class DataPlane::Standstill {
 public:
  explicit Standstill(DataPlane& plane);
  ~Standstill();
  Standstill(const Standstill&) = delete;
  Standstill& operator=(const Standstill&) = delete;

  [[nodiscard]] uint64_t now() const { return commons_.cores.front()->now(); }

 private:
  CoreCommons& commons_;
  Replay* replay_;
  std::vector<std::unique_lock<std::mutex>> paused_;
  bool was_in_step_;
};

}  // namespace p4chain
