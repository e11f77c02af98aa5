#include "switch/core.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <bit>
#include <thread>
#include <utility>

namespace p4chain {
namespace {

constexpr uint32_t LENGTH_PREFIX_SIZE = 2;
constexpr size_t MOST_DRAINED = 4 * MAX_BURST;

}  // namespace

void CoreCommons::settle() {
  // In step, a packet that is handed on once more could overtake those in the rings.
  const bool was_in_step = std::exchange(in_step, false);
  while (!queues.is_idle()) {
    for (const auto& core : cores) {
      core->drain_inbox();
      core->flush();
    }
  }
  in_step = was_in_step;
  stream::Account::tell_others();
}

Core::Core(unsigned number, CoreCommons& commons)
    : number_(number),
      commons_(commons),
      topology_(commons.topology),
      output_(number, topology_, commons.bucket_map, commons.links.buffers, commons.attachments),
      link_(commons.links, output_),
      worker_(number, commons.plan, commons.bucket_map, commons.links.buffers, link_, output_,
              commons.flows,
              [this](unsigned core, Packet packet) { hand_over(core, {&packet, 1}); }),
      alarm_(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd")) {
  if (number_ == 0) {
    commons.usage.adopt(*commons.plan, topology_);
  }
}

Core::~Core() { std::ranges::for_each(awaiting_, Buffers::release); }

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
    if (const auto turn = commons_.engine->run(number_, packets);
        turn && send_in_turn(packets, ingress.data())) [[unlikely]] {
      return;
    }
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
  // A worker is slow on a few packets at a time, so this core's own gather at the front.
  size_t own = 0;
  for (size_t first = sent, end = sent + 1; first < count; first = end++) {
    const unsigned core = core_of(packets[first]);
    if (core == ELSEWHERE || (core != number_ && commons_.in_step)) {
      take_own(packets.first(std::exchange(own, 0)));
    }
    if (core == ELSEWHERE) {
      finish_in_pipeline(packets[first], ingress[first]);
      continue;
    }
    while (end < count && core_of(packets[end]) == core) {
      ++end;
    }
    output_.counters().to_cores += end - first;
    if (core != number_) {
      hand_over(core, packets.subspan(first, end - first));
      continue;
    }
    for (size_t next = first; own != first && next < end; ++next) {
      copy_packet(packets[own + (next - first)], packets[next]);
    }
    own += end - first;
  }
  take_own(packets.first(own));
}

// Behind a gate, a session's packets come by several cores, so each core sends its burst before the
// next meets the registers. Those for a worker go last, since they can come back by another core at
// once. Gives false, and sends nothing, unless this is such a switch, whose cores take no packets.
bool Core::send_in_turn(std::span<const Packet> packets, const uint8_t* ingress) {
  const size_t cores = commons_.cores.size();
  if (cores == 1 || commons_.in_step || std::ranges::any_of(packets, [&](const Packet& packet) {
        return packet.port - size_t{SWITCH_PORT_FIRST_CORE} < cores;
      })) {
    return false;
  }
  std::array<bool, MAX_BURST> is_for_worker;
  std::ranges::transform(packets, is_for_worker.begin(), [](const Packet& packet) {
    return load<2>(packet.data + TAG_ETHER_TYPE_OFFSET) == TAG_ETHER_TYPE;
  });
  for (const bool to_workers : {false, true}) {
    for (size_t next = 0; next < packets.size(); ++next) {
      if (is_for_worker[next] == to_workers) {
        finish_in_pipeline(packets[next], ingress[next]);
      }
    }
    output_.flush();
  }
  return true;
}

void Core::take_own(std::span<Packet> packets) {
  if (packets.empty()) {
    return;
  }
  if (commons_.flows.skips_pipeline) {
    worker_.process_tagged(packets);
  } else {
    worker_.process(packets);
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
    commons_.queues.put(number_, core, packets);
  }
}

size_t Core::drain_inbox() {
  std::array<Packet, MAX_BURST> packets;
  size_t total = 0;
  for (size_t count = 0; total < MOST_DRAINED; total += count) {
    count = commons_.queues.receive(number_, packets);
    if (count == 0) {
      break;
    }
    const std::span burst(packets.data(), count);
    // The other core's cache has them. Tag and headers take two lines.
    for (const Packet& packet : burst) {
      prefetch_to_write(packet.data);
      prefetch_to_write(packet.data + TAG_SIZE + AFTER_IPV4);
      prefetch_to_write(packet.buffer);
    }
    for (const Packet& packet : burst) {
      ++handed_[(has_handoff(packet) ? packet.handoff->bucket : tagged_bucket(packet.data)) %
                MAX_BUCKETS];
    }
    set_time(burst.back().time);
    worker_.process_from(commons_.queues.last_sender(number_), burst);
  }
  return total;
}

void Core::flush() {
  if (commons_.queues.has_unsent(number_)) {
    output_.flush();  // or an owner could send a flow's next packet before ours
    send_outboxes();
  }
  worker_.flush();
  output_.flush();
  worker_.cache().has_sent();
  commons_.queues.finish(number_);
  if (worker_.needs_gap()) [[unlikely]] {
    commons_.queues.await_peers(number_);
  }
  longest_sleep_ = worker_.has_timers() ? TICK : Worker::LONGEST_SLEEP;
  if (number_ == 0 && commons_.usage.is_active()) [[unlikely]] {
    commons_.usage.send_if_due(output_, exact_now_);
    longest_sleep_ = UsageExchange::INTERVAL;
  }
}

void Core::send_outboxes() {
  CoreSet served = commons_.queues.send(number_, [this](Packet packet) {
    detach(packet);
    output_.drop(packet, Drop::queue_full);
  });
  // Pairs with the fence in sleep(): either it sees the packets, or we see it asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (; served != 0; served &= served - 1) {
    Core& other = *commons_.cores[std::countr_zero(served)];
    if (other.is_asleep_.load(std::memory_order_relaxed)) {
      other.wake();
    }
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
  if (commons_.queues.is_empty(number_)) {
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
