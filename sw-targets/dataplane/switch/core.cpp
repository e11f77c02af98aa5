#include "switch/core.hpp"

#include <poll.h>
#include <rte_ring.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <thread>
#include <utility>

namespace p4chain {
namespace {

constexpr uint32_t LENGTH_PREFIX_SIZE = 2;

rte_ring* make_ring(unsigned size) {
  static std::atomic<unsigned> serial;
  const std::string name = "inbox" + std::to_string(serial++);
  rte_ring* ring =
      rte_ring_create_elem(name.c_str(), sizeof(Packet), size, SOCKET_ID_ANY, RING_F_SC_DEQ);
  if (ring == nullptr) {
    throw std::bad_alloc();
  }
  return ring;
}

void discard(Output& output, Packet packet) {
  detach(packet);
  output.drop(packet, Drop::queue_full);
}

}  // namespace

Core::Core(unsigned number, CoreCommons& commons)
    : number_(number),
      commons_(commons),
      topology_(commons.topology),
      output_(number, topology_, commons.bucket_map, commons.links.buffers, commons.attachments),
      link_(commons.links, output_),
      worker_(number, commons.plan, commons.bucket_map, commons.links.buffers, link_, output_,
              commons.flows,
              [this](unsigned core, Packet packet) { hand_over(core, {&packet, 1}); }),
      inbox_(make_ring(INBOX_SIZE)),
      outboxes_(MAX_CORES),
      alarm_(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd")) {
  if (number_ == 0) {
    commons.usage.adopt(*commons.plan, topology_);
  }
}

Core::~Core() {
  for (Packet packet{}; rte_ring_dequeue_elem(inbox_, &packet, sizeof packet) == 0;) {
    discard(output_, packet);
  }
  std::ranges::for_each(awaiting_, Buffers::release);
  rte_ring_free(inbox_);
}

// Takes off the port's own tag.
inline Drop Core::admit(Packet& packet) const {
  const Port& port = topology_.ports[packet.port];
  if (packet.size > MAX_FRAME) [[unlikely]] {
    return Drop::oversize;
  }
  if (const auto vlan = port.vlan != 0 ? outer_vlan(packet) : std::nullopt) {
    if (*vlan != port.vlan) {
      return Drop::wrong_vlan;
    }
    pop_vlan(packet);
  }
  return Drop::none;
}

void Core::receive(std::span<Packet> packets) {
  output_.counters().received += packets.size();
  uint32_t sizes = 0;
  for (const Packet& packet : packets) {
    sizes |= packet.size;
  }
  size_t start = 0;
  const bool needs_checks = sizes > MAX_FRAME || topology_.has_vlans;
  for (size_t next = 0; needs_checks && next < packets.size(); ++next) {
    if (const Drop fault = admit(packets[next]); fault != Drop::none) [[unlikely]] {
      take_admitted(packets.subspan(start, next - start));
      output_.drop(packets[next], fault);
      start = next + 1;
    }
  }
  take_admitted(packets.subspan(start));
}

void Core::take_admitted(std::span<Packet> packets) {
  if (commons_.flows.skips_pipeline) {
    worker_.take_untagged(packets, [this](std::span<Packet> others) { run_pipeline(others); });
  } else {
    run_pipeline(packets);
  }
}

void Core::run_pipeline(std::span<Packet> packets) {
  const size_t count = packets.size();
  std::array<uint8_t, MAX_BURST> ingress;
  const Port* const ports = topology_.ports.data();
  for (size_t next = 0; next < count; ++next) {
    Packet& packet = packets[next];
    const uint16_t port = packet.port;
    const uint32_t size = packet.size;
    uint8_t* const data = packet.data -= LENGTH_PREFIX_SIZE;
    packet.size = size + LENGTH_PREFIX_SIZE;
    packet.port = ports[port].switch_id;
    ingress[next] = static_cast<uint8_t>(port);
    store<LENGTH_PREFIX_SIZE>(data, size);
  }
  if (commons_.engine != nullptr) [[likely]] {
    commons_.engine->run(number_, packets);
  } else {
    std::ranges::for_each(packets, [](Packet& packet) { packet.port = DISCARD; });
  }
  // The bucket map picks the core, so that a bucket and its sessions move in one step.
  const auto core_of = [&, cores = commons_.cores.size()](const Packet& packet) {
    return packet.port - size_t{SWITCH_PORT_FIRST_CORE} < cores
               ? commons_.bucket_map.keepers[tagged_bucket(packet.data) % MAX_BUCKETS]
               : ELSEWHERE;
  };
  const size_t sent = count == 0 ? 0 : output_.send_switched(packets);
  for (size_t first = sent, end = sent + 1; first < count; first = end++) {
    const unsigned core = core_of(packets[first]);
    if (core == ELSEWHERE) {
      finish_in_pipeline(packets[first], ingress[first]);
      continue;
    }
    while (end < count && core_of(packets[end]) == core) {
      ++end;
    }
    output_.counters().to_cores += end - first;
    if (core == number_ && commons_.flows.skips_pipeline) {
      worker_.process_tagged(packets.subspan(first, end - first));
    } else {
      hand_over(core, packets.subspan(first, end - first));
    }
  }
}

void Core::finish_in_pipeline(const Packet& packet, uint8_t ingress) {
  const uint8_t egress =
      packet.port < SWITCH_PORT_FIRST_CORE ? topology_.by_switch_id[packet.port] : NO_PORT;
  if (egress == NO_PORT) {
    const bool is_tagged = packet.port == SWITCH_PORT_DROPPED;
    output_.drop_in_pipeline(packet, is_tagged ? tagged_class(packet.data) : 0);
    return;
  }
  const Port& port = topology_.ports[egress];
  if (!port.routed() && packet.size <= port.mtu + ETHERNET_SIZE) {
    output_.send(packet, egress);
    return;
  }
  Headers headers;
  if (const Drop fault = parse_frame(packet.data, packet.size, headers); fault != Drop::none) {
    output_.drop(packet, fault);
    return;
  }
  headers.flow.port = ingress;
  link_.forward(packet, headers, egress, headers.flow.ends());
}

void Core::hand_over(unsigned core, std::span<Packet> packets) {
  if (core == number_ || commons_.in_step) {
    commons_.cores[core]->worker_.process(packets);
  } else {
    outboxes_[core].insert(outboxes_[core].end(), packets.begin(), packets.end());
  }
}

size_t Core::drain_inbox() {
  std::array<Packet, MAX_BURST> packets;
  const unsigned count =
      rte_ring_sc_dequeue_burst_elem(inbox_, packets.data(), sizeof(Packet), MAX_BURST, nullptr);
  if (count != 0) {
    // The other core's cache has them. Tag and headers take two lines.
    for (const Packet& packet : std::span(packets).first(count)) {
      prefetch(packet.data);
      prefetch(packet.data + TAG_SIZE + AFTER_IPV4);
      prefetch(packet.buffer);
    }
    set_time(packets[count - 1].time);
    worker_.process({packets.data(), count});
  }
  return count;
}

void Core::flush() {
  const auto is_waiting = [](const std::vector<Packet>& outbox) { return !outbox.empty(); };
  const std::span outboxes(outboxes_.data(), commons_.cores.size());
  // Waiting at one inbox can put more into any outbox.
  for (auto next = std::ranges::find_if(outboxes, is_waiting); next != outboxes.end();
       next = std::ranges::find_if(outboxes, is_waiting)) {
    output_.flush();  // or an owner could send a flow's next packet before ours
    send_outbox(static_cast<unsigned>(next - outboxes.begin()));
  }
  worker_.flush();
  output_.flush();
  worker_.cache().has_sent();
  longest_sleep_ = worker_.has_timers() ? TICK : Worker::LONGEST_SLEEP;
  if (number_ == 0 && commons_.usage.is_active()) [[unlikely]] {
    commons_.usage.send_if_due(output_, exact_now_);
    longest_sleep_ = UsageExchange::INTERVAL;
  }
}

void Core::send_outbox(unsigned core) {
  std::vector<Packet>& outbox = outboxes_[core];
  Core& other = *commons_.cores[core];
  if (commons_.in_step) {
    std::vector<Packet> packets = std::exchange(outbox, {});
    other.worker_.process(packets);
    return;
  }
  const unsigned taken = rte_ring_mp_enqueue_burst_elem(
      other.inbox_, outbox.data(), sizeof(Packet), static_cast<unsigned>(outbox.size()), nullptr);
  outbox.erase(outbox.begin(), outbox.begin() + taken);
  // Pairs with the fence in sleep(): either it sees the packets, or we see it asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (other.is_asleep_.load(std::memory_order_relaxed)) {
    other.wake();
  }
  if (!commons_.lossless) {
    for (const Packet& packet : outbox) {
      discard(output_, packet);
    }
    outbox.clear();
  } else if (!outbox.empty() && drain_inbox() == 0) {
    std::this_thread::yield();
  }
}

void Core::advance(uint64_t now, uint64_t position) {
  now_ = now;
  next_tick_ = ((now / TICK) + 1) * TICK;
  if (now >= next_second_) {
    next_second_ = ((now / SECOND) + 1) * SECOND;
    worker_.advance(static_cast<uint32_t>(now / SECOND));
    if (number_ == 0) {
      commons_.replicas.expire(static_cast<uint32_t>(now / SECOND));
    }
    if (number_ == 0 && commons_.links.is_live) {
      link_.tend_neighbours(now);
    }
  }
  worker_.tick(now, position);
}

void Core::adopt_plan() {
  if (number_ == 0) {
    commons_.usage.adopt(*commons_.plan, topology_);
  }
  worker_.adopt(commons_.plan);
  link_.forget_routes();
  wake();
}

void Core::adopt_links() {
  worker_.cache().invalidate();
  link_.forget_routes();
  next_tick_ = next_second_ = 0;  // so that new addresses are announced at once
  wake();
}

std::unique_lock<std::mutex> Core::pause() {
  ++pauses_;
  std::unique_lock lock(mutex_);
  --pauses_;
  return lock;
}

std::unique_lock<std::mutex> Core::work() {
  // A mutex is not fair, and a busy core would take it again at once.
  while (pauses_.load(std::memory_order_relaxed) != 0) {
    std::this_thread::yield();
  }
  return std::unique_lock(mutex_);
}

void Core::sleep(std::span<const int> descriptors) {
  std::vector<pollfd> watched{{.fd = alarm_.get(), .events = POLLIN, .revents = 0}};
  for (const int descriptor : descriptors) {
    watched.push_back({.fd = descriptor, .events = POLLIN, .revents = 0});
  }
  is_asleep_.store(true, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (rte_ring_empty(inbox_) != 0) {
    poll(watched.data(), watched.size(), static_cast<int>(longest_sleep_ / 1'000'000));
  }
  is_asleep_.store(false, std::memory_order_relaxed);
  if (eventfd_t ignored = 0; watched.front().revents != 0) {
    eventfd_read(alarm_.get(), &ignored);
  }
  // A socket whose link went down would wake us until its error is read.
  for (const pollfd& each : watched) {
    if (int error = 0; (each.revents & POLLERR) != 0) {
      socklen_t size = sizeof error;
      getsockopt(each.fd, SOL_SOCKET, SO_ERROR, &error, &size);
    }
  }
}

void Core::wake() { eventfd_write(alarm_.get(), 1); }

}  // namespace p4chain
