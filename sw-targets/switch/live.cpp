#include "switch/live.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "switch/moderator.hpp"

namespace p4chain {
namespace {

// The core lets the controller in, and looks at the kernel's devices, after this many polls.
constexpr unsigned POLLS_PER_TURN = 32;
// After a change, this many idle sessions move to the new plan between two polls.
constexpr uint32_t SWEPT_PER_POLL = 16;

}  // namespace

Live::Live(const nlohmann::json& devices, Fabric& fabric)
    : fabric_(fabric), topology_(fabric.topology), duties_(fabric.cores.size()) {
  Topology& topology = fabric.topology;
  topology.is_live = true;
  std::vector<Device*> uplinks;
  for (const nlohmann::json& json : devices) {
    Device& device = open(json);
    Source source{.device = &device,
                  .queue = 0,
                  .is_kernel = false,
                  .untagged_port = NO_PORT,
                  .tagged_ports = {},
                  .is_rarely_polled = json.contains("descriptor")};
    for (const nlohmann::json& entry : json.at("ports")) {
      const uint8_t index = entry.at("index");
      Port& port = topology.ports.at(index);
      port.mac = entry.at("keeps_mac") ? port.mac : device.mac();
      port.mtu = std::min(port.mtu, device.mtu());
      fabric.attachments[index].wire = &device;
      if (port.vlan == 0) {
        source.untagged_port = index;
      } else {
        source.tagged_ports.push_back(index);
      }
    }
    if (topology.uplink) {
      uplinks.push_back(&device);
      source.link = ++uplink_count_;
    }
    for (; source.queue < device.queues(); ++source.queue) {
      sources_.push_back(source);
    }
  }
  if (uplinks.size() > 1) {
    uplinks_ = std::make_unique<Uplinks>(uplinks);
  }
  if (!uplinks.empty()) {
    std::ranges::fill(fabric.attachments,
                      Attachment{.wire = uplinks_ ? uplinks_.get() : uplinks[0]});
  }
}

Device& Live::open(const nlohmann::json& description) {
  const std::string name = description.at("name");
  const Buffers& buffers = fabric_.links.buffers;
  if (description.contains("descriptor")) {
    return *devices_.emplace_back(adopt_tap(description.at("descriptor"), buffers));
  }
  if (description.value("is_copier", false)) {
    return *devices_.emplace_back(make_copier(buffers));
  }
  if (description.at("is_dpdk")) {
    const DpdkSettings settings{.cores = static_cast<unsigned>(fabric_.cores.size()),
                                .mtu = description.at("mtu"),
                                .first_mac = topology_.uplink ? topology_.uplink->own.first_mac : 0,
                                .wants_offloads = fabric_.plan->has_services && !topology_.uplink};
    return *devices_.emplace_back(open_dpdk_device(name, settings, buffers));
  }
  if (!description.value("is_xdp", false)) {
    return *devices_.emplace_back(open_linux_interface(name, buffers));
  }
  Device& device =
      *devices_.emplace_back(open_xdp_interface(name, description.at("is_veth"), buffers));
  std::vector<int>& sockets = xdp_sockets_.emplace_back(name, std::vector<int>()).second;
  for (unsigned queue = 0; queue < device.queues(); ++queue) {
    sockets.push_back(device.descriptor(queue));
  }
  return device;
}

Live::~Live() {
  for (std::jthread& thread : threads_) {
    thread.request_stop();
  }
  for (const auto& core : fabric_.cores) {
    core->wake();
  }
  threads_.clear();
  std::ranges::fill(fabric_.attachments, Attachment{});
}

void Live::attach_kernel(uint8_t port, int descriptor) {
  Device*& tap = fabric_.attachments.at(port).kernel;
  std::erase_if(sources_, [&](const Source& source) { return source.device == tap; });
  std::erase_if(devices_, [&](const auto& device) { return device.get() == tap; });
  tap = descriptor < 0 ? nullptr
                       : devices_.emplace_back(adopt_tap(descriptor, fabric_.links.buffers)).get();
  if (tap != nullptr) {
    sources_.push_back({.device = tap,
                        .queue = 0,
                        .is_kernel = true,
                        .untagged_port = port,
                        .tagged_ports = {},
                        .is_rarely_polled = true});
  }
  deal_sources();
}

Block Live::block_of(const Source& source) const {
  const std::vector<Block>& pollers = fabric_.plan->pollers;
  std::vector<uint8_t> ports = source.tagged_ports;
  if (source.untagged_port != NO_PORT) {
    ports.push_back(source.untagged_port);
  }
  const auto is_alike = [&](uint8_t port) { return pollers[port] == pollers[ports.front()]; };
  return !ports.empty() && std::ranges::all_of(ports, is_alike) ? pollers[ports.front()]
                                                                : pollers.back();
}

std::vector<unsigned> Live::pollers_of(const Block& block) const {
  const std::span keepers(fabric_.deal.keepers);
  for (const std::span<const uint8_t> own : {keepers.subspan(block.first, block.mask + 1),
                                             keepers.first(fabric_.plan->steering.buckets())}) {
    std::set<unsigned> cores(own.begin(), own.end());
    if (cores.erase(ELSEWHERE); !cores.empty()) {
      return {cores.begin(), cores.end()};
    }
  }
  return {0};
}

void Live::deal_sources() {
  for (Duties& duties : duties_) {
    duties = {.sources = {}, .descriptors = {}, .version = duties.version + 1};
  }
  std::map<uint32_t, size_t> turns;
  for (const Source& source : sources_) {
    const Block block = block_of(source);
    const std::vector<unsigned> cores = pollers_of(block);
    const bool has_own_core = source.device->steers_by_mac() &&
                              std::ranges::count(fabric_.deal.keepers, source.queue) != 0;
    Duties& duties =
        duties_[has_own_core ? source.queue : cores[turns[block.first]++ % cores.size()]];
    duties.sources.push_back(source);
    duties.descriptors.push_back(source.device->descriptor(source.queue));
    duties.may_sleep &= duties.descriptors.back() != -1;
  }
  for (const auto& core : fabric_.cores) {
    core->wake();
  }
}

void Live::start() {
  fabric_.in_step = false;
  const auto cores = static_cast<unsigned>(fabric_.cores.size());
  for (unsigned core = 0; core < cores; ++core) {
    threads_.push_back(start_core_thread(
        core, cores, [this, core](const std::stop_token& stop) { run(core, stop); }));
  }
}

uint64_t Live::missed() const {
  uint64_t missed = 0;
  for (const auto& device : devices_) {
    missed += device->missed();
  }
  return missed;
}

void Live::run(unsigned number, const std::stop_token& stop) {
  Core& core = *fabric_.cores[number];
  Duties own;
  const bool& may_sleep = own.may_sleep;
  Moderator moderator;
  while (!stop.stop_requested()) {
    size_t handled = 1;
    bool naps = false;
    std::unique_lock lock = core.work();
    if (own.version != duties_[number].version) {
      own = duties_[number];
    }
    uint64_t now = clock_.now();
    for (unsigned polls = 0; polls < POLLS_PER_TURN && (handled != 0 || !may_sleep) && !naps;
         ++polls) {
      core.set_time(now);
      handled = poll_all(core, own.sources, now, polls == 0);
      core.flush();
      naps = may_sleep && handled < MAX_BURST && moderator.should_nap(now, handled);
      handled += core.worker().sweep(SWEPT_PER_POLL) ? 1 : 0;
      const uint64_t start = std::exchange(now, clock_.now());
      core.output().counters().busy_nanoseconds += handled != 0 ? now - start : 0;
    }
    lock.unlock();
    if (naps) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(Moderator::NAP_NANOSECONDS));
    } else if (handled == 0 && may_sleep) {
      core.sleep(own.descriptors);
    }
  }
}

size_t Live::poll_all(Core& core, std::span<const Source> sources, uint64_t now,
                      bool with_rare) const {
  size_t handled = core.drain_inbox();
  for (const Source& source : sources) {
    handled += with_rare || !source.is_rarely_polled ? poll(core, source, now) : 0;
  }
  return handled;
}

size_t Live::poll(Core& core, const Source& source, uint64_t now) const {
  std::array<Packet, MAX_BURST> packets;
  const size_t arrived = source.device->receive(source.queue, packets);
  const bool is_uplink = topology_.uplink.has_value();
  const bool needs_no_check =
      is_uplink || (source.tagged_ports.empty() && !topology_.ports[source.untagged_port].routed());
  const uint8_t port = source.untagged_port;
  const uint32_t link = source.link;
  for (Packet& packet : std::span(packets).first(arrived)) {
    packet.port = port;
    packet.time = now;
    packet.position = link;
    packet.detour = nullptr;
  }
  size_t count = needs_no_check && !source.is_kernel ? arrived : 0;
  for (Packet& packet : std::span(packets).first(arrived - count)) {
    if (source.is_kernel) {
      core.output().send(packet, source.untagged_port, EventKind::made);
    } else if (const Drop fault = assign_port(source, packet); fault != Drop::none) {
      ++core.output().counters().received;
      core.output().drop(packet, fault);
    } else {
      packets[count++] = packet;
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
