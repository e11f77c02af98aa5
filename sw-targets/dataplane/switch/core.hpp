// One core: the pipeline, unless another switch runs that, a worker and the way out.
#pragma once

#include <atomic>
#include <mutex>

#include "io/descriptor.hpp"
#include "pipeline/engine.hpp"
#include "switch/core_queues.hpp"
#include "switch/usage_exchange.hpp"
#include "worker/worker.hpp"

namespace p4chain {

class Core;

// What the cores have in common.
struct CoreCommons {
  // While all cores are paused: finishes the packets that are on their way between them.
  void settle();

  std::shared_ptr<const Plan> plan;
  // The plan's, with what the devices tell of the ports.
  Topology topology = plan->topology;
  const Buffers& buffers;
  bool is_live;
  FlowTable flows;
  CoreQueues queues;
  LinkCommons links{.topology = topology, .buffers = buffers, .is_live = is_live};
  BucketMap bucket_map{};
  Replicas replicas{plan->steering.seed()};
  UsageExchange usage{};
  std::atomic<size_t> awaiting = 0;  // packets, on all cores
  std::vector<Attachment> attachments{topology.ports.size()};
  std::vector<std::unique_ptr<Core>> cores{};
  Engine* engine = nullptr;
  // The cores take turns on one thread, in the packets' order, as a replay needs.
  bool in_step = true;
};

// A marker that has come back through a switch, and so after all that the switch had for its core.
struct Echo {
  uint32_t number;
  uint32_t link;
  uint32_t core;
  uint32_t size;
};

class Core {
 public:
  Core(unsigned number, CoreCommons& commons);
  ~Core();
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  // Takes over a burst of frames whose `port` is a port of the chain file.
  void receive(std::span<Packet> packets);
  // Takes over a burst from a switch that has run the pipeline.
  void receive_tagged(std::span<Packet> packets);
  // Sends a marker with this many bytes to itself, by one of the links.
  void send_marker(uint32_t number, uint32_t link, uint32_t size);
  std::vector<Echo> take_echoes() { return std::exchange(echoes_, {}); }
  // Goes on with the packets that waited for their buckets.
  void release_awaiting();
  // Gives how many packets other cores had handed over. It takes a few bursts, since those packets
  // come before new ones, and other cores may be waiting for room.
  size_t drain_inbox();
  // How many they have handed over of each bucket, since the last call.
  BucketMap::ByBucket<uint64_t> take_handed() { return std::exchange(handed_, {}); }
  void flush();

  // `position` is that of a replay's next frame.
  void set_time(uint64_t now, uint64_t position = 0) {
    exact_now_ = now;
    if (now >= next_tick_) [[unlikely]] {
      advance(now, position);
    }
  }

  [[nodiscard]] uint64_t now() const { return now_; }

  // Keeps the core out of its loop for as long as the lock is held.
  [[nodiscard]] std::unique_lock<std::mutex> pause();
  [[nodiscard]] std::unique_lock<std::mutex> work();
  // The same from one call to the other, which any threads may make.
  void hold() { ++pauses_; }
  void release() { --pauses_; }
  // Takes up the commons' new plan, while all cores are paused.
  void adopt_plan();
  // Forgets what it has worked out from the ports and the host's policy, also while paused.
  void adopt_links();

  // Until one of the descriptors, or the inbox, has something.
  void sleep(std::span<const int> descriptors);
  void wake();

  Worker& worker() { return worker_; }
  Link& link() { return link_; }
  Output& output() { return output_; }

 private:
  Drop admit(Packet& packet) const;
  void take_admitted(std::span<Packet> packets);
  void run_pipeline(std::span<Packet> packets);
  void advance(uint64_t now, uint64_t position);
  void hand_over(unsigned core, std::span<Packet> packets);
  void take_own(std::span<Packet> packets);
  void send_outboxes();
  bool send_in_turn(std::span<const Packet> packets, const uint8_t* ingress);
  void finish_in_pipeline(const Packet& packet, uint8_t ingress);

  // core_uplink.cpp
  [[nodiscard]] unsigned owner_of(const Packet& tagged) const;
  [[nodiscard]] size_t count_plainly_own(std::span<Packet> packets) const;
  Drop admit_tagged(Packet& packet) const;
  void take_other_frame(Packet packet);
  [[nodiscard]] bool must_wait(const Packet& tagged) const;
  void take_handoff(Packet packet, unsigned owner);
  void take_from_gate(Packet packet, unsigned owner);
  void take_from_peer(Packet packet);
  void take_from_elements(Packet packet);

  unsigned number_;
  CoreCommons& commons_;
  const Topology& topology_;
  Output output_;
  Link link_;
  Worker worker_;
  BucketMap::ByBucket<uint64_t> handed_{};
  std::vector<Packet> awaiting_;
  std::vector<Echo> echoes_;
  uint64_t now_ = 0;  // as of the latest tick
  uint64_t exact_now_ = 0;
  uint64_t next_tick_ = 0;
  uint64_t next_second_ = 0;
  Descriptor alarm_;
  std::mutex mutex_;
  alignas(64) std::atomic<unsigned> pauses_ = 0;
  std::atomic<bool> is_asleep_ = false;
  uint64_t longest_sleep_ = Worker::LONGEST_SLEEP;  // for `sleep`, which holds no lock
};

}  // namespace p4chain
