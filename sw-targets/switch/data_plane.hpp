// The whole switch, as its control interfaces see it. Calls must come one at a time.
#pragma once

#include <memory>
#include <string>

#include "switch/live.hpp"
#include "switch/replay.hpp"

namespace p4chain {

struct CoreReport {
  Counters counters;
  WorkerReport worker;
};

class DataPlane {
 public:
  DataPlane(unsigned cores, unsigned buffers) : cores_(cores), buffers_(cores, buffers) {}
  ~DataPlane() { stop(); }
  DataPlane(const DataPlane&) = delete;
  DataPlane& operator=(const DataPlane&) = delete;

  // A new pipeline runs no packet until it is committed, by when every table must have been set.
  void load_pipeline(const std::string& description);
  void commit_pipeline();
  void set_table(size_t table, const TableImage& image);
  std::vector<uint64_t> read_register(size_t array, size_t first, size_t count);
  void write_register(size_t array, size_t first, size_t count, uint64_t value);

  // Starts afresh: no sessions, no counts, no devices. No devices in the plan means a replay.
  void configure(const std::string& plan);
  // data_plane_change.cpp. A plan for the same ports is built beside the running one, which may
  // overlap with calls about the pipeline.
  void stage(const std::string& plan);
  // Whether the pipeline has gone over to it.
  [[nodiscard]] bool is_staged_plan_due() const;
  // Puts it in force, and gives the sessions that now belong to other servers. With `holds`, the
  // cores take no packet until `release`, so that those can get there first.
  std::string commit(bool holds);
  // Takes those of all servers' migrants that belong here.
  void take_in(std::span<const uint8_t> migrants);
  void release();

  void update_function(size_t function, const std::string& options);
  [[nodiscard]] const std::vector<Port>& ports() const;

  // How many queues a DPDK device has for our cores, and whether it can pick them by MAC address.
  [[nodiscard]] std::pair<unsigned, bool> inspect_uplink(const std::string& arguments,
                                                         uint64_t first_mac) const;
  void probe(uint32_t bucket, uint32_t size);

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
  uint64_t take_sightings(std::vector<Sighting>& sightings);
  [[nodiscard]] uint64_t missed() const { return live_ ? live_->missed() : 0; }

 private:
  [[nodiscard]] Fabric& fabric() const;
  [[nodiscard]] Engine& newest_engine() const;
  void note_new_tables(unsigned core) const;
  [[nodiscard]] std::unique_lock<std::mutex> pause(unsigned core) const;
  [[nodiscard]] std::vector<std::unique_lock<std::mutex>> pause_all() const;

  unsigned cores_;
  Buffers buffers_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Engine> staged_engine_;
  std::shared_ptr<const Plan> staged_plan_;
  std::shared_ptr<const Plan> earlier_plan_;
  bool is_holding_ = false;
  std::unique_ptr<Fabric> fabric_;
  std::unique_ptr<Replay> replay_;
  std::unique_ptr<Live> live_;
};

}  // namespace p4chain
