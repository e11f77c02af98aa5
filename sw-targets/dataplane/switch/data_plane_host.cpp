// Follows this machine's interfaces and its kernel's policy while the cores run.
#include <utility>

#include "p4chain/proto/host.pb.h"
#include "switch/data_plane.hpp"

namespace p4chain {

void DataPlane::change_links(const std::function<void()>& change) {
  auto paused = pause_all();
  change();
  std::ranges::for_each(commons().cores, &Core::adopt_links);
  review_routing();
  paused.clear();
  review_flows();
}

void DataPlane::attach_device(const proto::Device& description) {
  std::unique_ptr<Device> device = live().open(description);
  change_links([&] {
    live().attach(description.name(), std::move(device));
    live().assign_sources();
  });
}

void DataPlane::detach_device(const std::string& name) {
  change_links([&] {
    live().attach(name, nullptr);
    live().assign_sources();
  });
}

void DataPlane::set_link(uint8_t port, uint64_t mac, uint32_t mtu, bool is_up) {
  CoreCommons& shared = commons();
  change_links([&] {
    Port& own = shared.topology.ports.at(port);
    if (!is_up) {
      shared.links.neighbours.forget(port);
    }
    if (!is_up || mac != own.mac) {
      shared.links.announcer.start_again(port);
    }
    own.mac = mac;
    own.mtu = std::min(shared.plan->topology.ports[port].mtu, mtu);
    own.is_up = is_up;
  });
}

void DataPlane::attach_kernel(uint8_t port, int tap, const std::string& veth, uint32_t mark) {
  auto input = tap < 0 ? nullptr : adopt_tap(tap, buffers_);
  auto output = veth.empty() ? nullptr : open_marked_output(veth, mark, ports().at(port).vlan);
  const auto paused = pause_all();
  live().attach_kernel(port, std::move(input), std::move(output));
  live().assign_sources();
}

void DataPlane::set_kernel_exits(uint8_t port, uint64_t exits) {
  change_links([&] { commons().flows.kernel_exits.at(port) = exits; });
}

void DataPlane::set_host_policy(const proto::HostPolicy& policy) {
  HostPolicy fresh(policy);
  change_links([&] { std::swap(commons().topology.host, fresh); });
}

}  // namespace p4chain
