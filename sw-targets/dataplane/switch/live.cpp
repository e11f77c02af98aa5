#include "switch/live.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "p4chain/proto/workers.pb.h"
#include "packet/messages.hpp"
#include "switch/poll_coalescing.hpp"

namespace p4chain {
namespace {

// The core lets the controller in, and looks at the kernel's devices, after this many polls.
constexpr unsigned POLLS_PER_TURN = 32;
// After a change, this many idle sessions move to the new plan between two polls.
constexpr uint32_t SWEPT_PER_POLL = 16;

}  // namespace

Live::Live(const proto::Setup& setup, CoreCommons& commons, Buffers& buffers)
    : commons_(commons),
      topology_(commons.topology),
      kernel_devices_(commons.topology.ports.size()),
      duties_(commons.cores.size()) {
  commons.topology.is_live = true;
  std::vector<Device*> uplinks;
  auto dpdk_devices = open_dpdk_devices(dpdk_settings(setup), buffers);
  auto next = dpdk_devices.begin();
  for (const proto::Device& description : setup.devices()) {
    add_slot(description);
    auto device =
        description.kind() == proto::Device::DPDK ? std::move(*next++) : open(description);
    if (topology_.uplink) {
      uplinks.push_back(device.get());
    }
    attach(description.name(), std::move(device));
  }
  if (uplinks.size() > 1) {
    uplinks_ = std::make_unique<Uplinks>(uplinks);
  }
  if (!uplinks.empty()) {
    std::ranges::fill(commons.attachments,
                      Attachment{.wire = uplinks_ ? uplinks_.get() : uplinks[0]});
  }
}

std::vector<DpdkSettings> Live::dpdk_settings(const proto::Setup& setup) const {
  std::vector<DpdkSettings> settings;
  for (const proto::Device& description : setup.devices()) {
    if (description.kind() == proto::Device::DPDK) {
      settings.push_back({.arguments = description.name(),
                          .cores = static_cast<unsigned>(commons_.cores.size()),
                          .mtu = description.mtu(),
                          .first_mac = topology_.uplink ? topology_.uplink->own.first_mac : 0,
                          .wants_offloads = commons_.plan->has_services && !topology_.uplink});
    }
  }
  return settings;
}

void Live::add_slot(const proto::Device& description) {
  Slot slot{.source = {.device = nullptr,
                       .queue = 0,
                       .is_kernel = false,
                       .untagged_port = NO_PORT,
                       .tagged_ports = {},
                       .link = topology_.uplink ? ++uplink_count_ : 0,
                       .is_rarely_polled = description.kind() == proto::Device::OPEN_DESCRIPTOR}};
  for (const proto::Device::Port& entry : description.ports()) {
    const uint8_t index = Narrowed{entry.index()};
    slot.ports.emplace_back(index, entry.keeps_mac());
    if (topology_.ports.at(index).vlan == 0) {
      slot.source.untagged_port = index;
    } else {
      slot.source.tagged_ports.push_back(index);
    }
  }
  slots_.emplace(description.name(), std::move(slot));
}

std::unique_ptr<Device> Live::open(const proto::Device& description) const {
  const std::string& name = description.name();
  const Buffers& buffers = commons_.links.buffers;
  switch (description.kind()) {
    case proto::Device::PACKET_SOCKET:
      return open_linux_interface(name, description.input().empty() ? name : description.input(),
                                  buffers);
    case proto::Device::XDP:
      return open_xdp_interface(name, description.is_veth(), buffers);
    case proto::Device::OPEN_DESCRIPTOR:
      return adopt_tap(description.descriptor_number(), buffers);
    case proto::Device::COPIER:
      return make_copier(buffers);
    default:
      return nullptr;
  }
}

void Live::attach(const std::string& name, std::unique_ptr<Device> device) {
  Slot& slot = slots_.at(name);
  std::erase_if(sources_, [&](const Source& source) { return source.device == slot.device.get(); });
  missed_by_closed_ += slot.device ? slot.device->missed() : 0;
  slot.device = std::move(device);
  Source source = slot.source;
  source.device = slot.device.get();
  const RssKey* key = slot.device ? slot.device->rss_key() : nullptr;
  slot.rss = key != nullptr ? std::make_unique<RssSteering>(*key) : nullptr;
  source.rss = slot.rss.get();
  for (const auto& [index, keeps_mac] : slot.ports) {
    Port& port = commons_.topology.ports[index];
    commons_.attachments[index].wire = source.device;
    port.is_up = source.device != nullptr;
    if (port.is_up) {
      port.mac = keeps_mac ? port.mac : source.device->mac();
      port.mtu = std::min(commons_.plan->topology.ports[index].mtu, source.device->mtu());
    }
  }
  for (; source.device != nullptr && source.queue < source.device->queues(); ++source.queue) {
    source.arrivals = std::make_shared<Arrivals>();
    sources_.push_back(source);
  }
}

Live::~Live() {
  for (std::jthread& thread : threads_) {
    thread.request_stop();
  }
  for (const auto& core : commons_.cores) {
    core->wake();
  }
  threads_.clear();
  std::ranges::fill(commons_.attachments, Attachment{});
}

void Live::attach_kernel(uint8_t port, std::unique_ptr<Device> input,
                         std::unique_ptr<Device> output) {
  KernelDevices& own = kernel_devices_.at(port);
  std::erase_if(sources_, [&](const Source& source) { return source.device == own.input.get(); });
  own = {.input = std::move(input), .output = std::move(output)};
  commons_.attachments[port].kernel = own.output ? own.output.get() : own.input.get();
  if (own.input) {
    sources_.push_back({.device = own.input.get(),
                        .queue = 0,
                        .is_kernel = true,
                        .untagged_port = port,
                        .tagged_ports = {},
                        .is_rarely_polled = true,
                        .arrivals = std::make_shared<Arrivals>()});
  }
}

std::vector<int> Live::descriptors(const std::string& name) const {
  std::vector<int> descriptors;
  const Device* device = slots_.at(name).device.get();
  for (unsigned queue = 0; device != nullptr && queue < device->queues(); ++queue) {
    descriptors.push_back(device->descriptor(queue));
  }
  return descriptors;
}

bool Live::is_up(const std::string& name) const {
  const Device* device = slots_.at(name).device.get();
  return device != nullptr && device->is_up();
}

Block Live::block_of(const Source& source) const {
  const std::vector<Block>& pollers = commons_.plan->pollers;
  std::vector<uint8_t> ports = source.tagged_ports;
  if (source.untagged_port != NO_PORT) {
    ports.push_back(source.untagged_port);
  }
  const auto is_alike = [&](uint8_t port) { return pollers[port] == pollers[ports.front()]; };
  return !ports.empty() && std::ranges::all_of(ports, is_alike) ? pollers[ports.front()]
                                                                : pollers.back();
}

CoreSet Live::keepers_of(const Block& block) const {
  CoreSet cores = 0;
  for (const uint8_t core :
       std::span(commons_.bucket_map.keepers).subspan(block.first, block.mask + 1)) {
    cores |= core != ELSEWHERE ? CoreSet{1} << core : 0;
  }
  return cores;
}

std::vector<unsigned> Live::pollers_of(const Block& block) const {
  CoreSet left = keepers_of(block);
  left = left != 0 ? left : keepers_of({.first = 0, .mask = commons_.plan->steering.buckets() - 1});
  std::vector<unsigned> cores;
  for (left = left != 0 ? left : 1; left != 0; left &= left - 1) {
    cores.push_back(std::countr_zero(left));
  }
  return cores;
}

void Live::find_peers() {
  std::vector<CoreSet> peers(duties_.size());
  for (const Block& block : commons_.plan->pollers) {
    const CoreSet cores = keepers_of(block);
    for (CoreSet left = cores; left != 0; left &= left - 1) {
      peers[std::countr_zero(left)] |= cores;
    }
  }
  for (unsigned core = 0; core < peers.size(); ++core) {
    commons_.queues.set_peers(core, peers[core]);
  }
}

void Live::assign_sources() {
  commons_.settle();  // or a queue's next poller could overtake its last
  find_peers();
  for (Duties& duties : duties_) {
    duties = {.sources = {}, .descriptors = {}, .version = duties.version + 1};
  }
  std::map<uint32_t, size_t> turns;
  for (Source& source : sources_) {
    const Block block = block_of(source);
    const std::vector<unsigned> cores = pollers_of(block);
    const bool has_own_core = source.device->steers_by_mac() &&
                              std::ranges::count(commons_.bucket_map.keepers, source.queue) != 0;
    source.core = has_own_core ? source.queue : cores[turns[block.first]++ % cores.size()];
    Duties& duties = duties_[source.core];
    duties.sources.push_back(source);
    duties.descriptors.push_back(source.device->descriptor(source.queue));
    duties.may_sleep &= duties.descriptors.back() != -1;
  }
  update_rss();
  for (const auto& core : commons_.cores) {
    core->wake();
  }
}

std::vector<QueueReport> Live::report_queues() {
  std::vector<QueueReport> reports;
  for (const Source& source : sources_) {
    const uint64_t packets = source.arrivals->packets.load(std::memory_order_relaxed);
    reports.push_back({.core = source.core,
                       .packets = packets - std::exchange(source.arrivals->reported, packets)});
  }
  return reports;
}

std::vector<uint16_t> Live::wanted_rss_table(const Slot& slot) const {
  std::vector<unsigned> pollers;
  for (const Source& source : sources_) {
    if (source.device == slot.device.get()) {
      pollers.push_back(source.core);
    }
  }
  return slot.rss->table(*commons_.plan, commons_.bucket_map, pollers);
}

bool Live::review_rss() {
  bool is_stale = false;
  for (const auto& [name, slot] : slots_) {
    if (slot.rss) {
      slot.rss->age();
      is_stale |= !std::ranges::equal(wanted_rss_table(slot), slot.device->rss_table());
    }
  }
  return is_stale;
}

void Live::update_rss() {
  commons_.settle();
  for (const auto& [name, slot] : slots_) {
    if (slot.rss) {
      const std::vector<uint16_t> table = wanted_rss_table(slot);
      if (!std::ranges::equal(table, slot.device->rss_table())) {
        slot.device->set_rss_table(table);
      }
    }
  }
}

unsigned Live::rss_groups() const {
  unsigned fewest = 0;
  for (const auto& [name, slot] : slots_) {
    if (slot.rss && (fewest == 0 || slot.device->rss_key()->groups() < fewest)) {
      fewest = slot.device->rss_key()->groups();
    }
  }
  return fewest;
}

int Live::numa_node() const {
  std::map<int, unsigned> devices;
  for (const auto& [name, slot] : slots_) {
    if (slot.device && slot.device->numa_node() != Rings::ANY_NODE) {
      ++devices[slot.device->numa_node()];
    }
  }
  const auto most = std::ranges::max_element(devices, {}, [](auto node) { return node.second; });
  return most != devices.end() ? most->first : Rings::ANY_NODE;
}

void Live::start() {
  commons_.in_step = false;
  const auto cores = static_cast<unsigned>(commons_.cores.size());
  const int node = numa_node();
  for (unsigned core = 0; core < cores; ++core) {
    threads_.push_back(start_core_thread(
        core, cores, [this, core](const std::stop_token& stop) { run(core, stop); }, node));
  }
}

uint64_t Live::missed() const {
  uint64_t missed = missed_by_closed_ + commons_.flows.shed();
  for (const auto& [name, slot] : slots_) {
    missed += slot.device ? slot.device->missed() : 0;
  }
  return missed;
}

DeviceErrors Live::errors() const {
  DeviceErrors all;
  for (const auto& [name, slot] : slots_) {
    const DeviceErrors own = slot.device ? slot.device->errors() : DeviceErrors{};
    all.rx_errors += own.rx_errors;
    all.tx_errors += own.tx_errors;
    all.rx_nombuf += own.rx_nombuf;
  }
  return all;
}

void Live::run(unsigned number, const std::stop_token& stop) {
  Core& core = *commons_.cores[number];
  Duties own;
  const bool& may_sleep = own.may_sleep;
  PollCoalescing coalescing;
  while (!stop.stop_requested()) {
    size_t handled = 1;
    bool naps = false;
    bool is_held_up = false;
    std::unique_lock lock = core.work();
    if (own.version != duties_[number].version) {
      own = duties_[number];
    }
    uint64_t now = clock_.now();
    for (unsigned polls = 0; polls < POLLS_PER_TURN && (handled != 0 || !may_sleep) && !naps;
         ++polls) {
      core.set_time(now);
      is_held_up = !commons_.queues.may_poll(number);
      handled = poll_all(core, own.sources, now, polls == 0, is_held_up);
      core.flush();
      naps = may_sleep && handled < MAX_BURST && coalescing.should_nap(now, handled);
      handled += core.worker().sweep(SWEPT_PER_POLL) ? 1 : 0;
      const uint64_t start = std::exchange(now, clock_.now());
      core.output().counters().busy_nanoseconds += handled != 0 ? now - start : 0;
    }
    is_held_up |= commons_.queues.has_unsent(number);
    for (const auto& [name, slot] : slots_) {
      naps |= slot.device && slot.device->flush(number) && handled == 0 && may_sleep;
    }
    lock.unlock();
    if (naps) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(PollCoalescing::NAP_NANOSECONDS));
    } else if (handled == 0 && is_held_up) {
      std::this_thread::yield();
    } else if (handled == 0 && may_sleep) {
      core.sleep(own.descriptors);
    }
  }
}

size_t Live::poll_all(Core& core, std::span<const Source> sources, uint64_t now, bool with_rare,
                      bool is_held_up) const {
  size_t handled = core.drain_inbox();
  for (const Source& source : sources) {
    // The kernel's packets go to no other core.
    if ((!is_held_up || source.is_kernel) && (with_rare || !source.is_rarely_polled)) {
      handled += poll(core, source, now);
    }
  }
  return handled;
}

size_t Live::poll(Core& core, const Source& source, uint64_t now) const {
  std::array<Packet, MAX_BURST> packets;
  const size_t arrived = source.device->receive(source.queue, packets);
  const bool is_uplink = topology_.uplink.has_value();
  const uint8_t port = source.untagged_port;
  const uint32_t link = source.link;
  for (Packet& packet : std::span(packets).first(arrived)) {
    packet.port = port;
    packet.time = now;
    packet.position = link;
    packet.handoff = nullptr;
  }
  const std::span<Packet> burst(packets.data(), arrived);
  size_t count = 0;
  if (!source.is_kernel && (is_uplink || source.tagged_ports.empty())) {
    count = is_uplink ? arrived : count_addressed(topology_.ports[port], burst);
  }
  for (Packet& packet : burst.subspan(count)) {
    if (source.is_kernel) {
      core.output().send(packet, source.untagged_port, EventKind::made);
    } else if (const Drop fault = assign_port(source, packet); fault != Drop::none) {
      ++core.output().counters().received;
      core.output().drop(packet, fault);
    } else {
      packets[count++] = packet;
    }
  }
  if (count != 0) {
    const uint64_t before = source.arrivals->packets.load(std::memory_order_relaxed);
    source.arrivals->packets.store(before + count, std::memory_order_relaxed);
    const uint64_t skipped = -before % RssSteering::PACKETS_PER_SAMPLE;
    if (source.rss != nullptr && skipped < count) {
      source.rss->sample(packets[skipped], commons_.plan->steering);
    }
    // The kernel has no entries for a DPDK device, whose counters only one thread may read.
    if (-before % Overflow::PACKETS_PER_LOOK < count && commons_.flows.is_kernels() &&
        source.device->descriptor(source.queue) != -1 &&
        source.arrivals->overflow.goes_on(source.device->missed(), now)) {
      commons_.flows.overflows_until = now + Overflow::QUIET;
    }
  }
  if (count != 0 && is_uplink) {
    if (uplinks_) {
      uplinks_->note_heard(source.link, now);
    }
    core.receive_tagged({packets.data(), count});
  } else if (count != 0) {
    core.receive({packets.data(), count});
  }
  return arrived;
}

Drop Live::assign_port(const Source& source, Packet& packet) const {
  const std::optional<uint16_t> vlan = outer_vlan(packet);
  for (const uint8_t tagged : source.tagged_ports) {
    packet.port = vlan == topology_.ports[tagged].vlan ? tagged : packet.port;
  }
  return packet.port == NO_PORT ? Drop::wrong_vlan
                                : check_addressee(topology_.ports[packet.port], packet);
}

}  // namespace p4chain
