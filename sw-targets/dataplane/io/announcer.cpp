#include "io/announcer.hpp"

namespace p4chain {
namespace {

constexpr unsigned TIMES = 3;
constexpr size_t MOST_AT_ONCE = 1024;

// A network of our own is a part of a pool, so it has 256 addresses at most.
std::vector<Address> addresses_in(const Network& network) {
  std::vector<Address> addresses;
  for (Address next = network.address;
       network.holds(network.family, next) && addresses.size() < 256;) {
    addresses.push_back(next);
    next.high += network.family == FAMILY_IPV4 ? uint64_t{1} << 32U : 0;
    next.low += network.family == FAMILY_IPV4 ? 0 : 1;
  }
  return addresses;
}

}  // namespace

std::vector<Neighbour> Announcer::due(const Topology& topology) {
  std::map<Neighbour, unsigned> times;
  std::vector<Neighbour> chosen;
  for (const Network& network : topology.own_networks) {
    for (const Address& address : addresses_in(network)) {
      for (size_t port = 0; port < topology.ports.size(); ++port) {
        if (!topology.ports[port].is_up || !topology.ports[port].holds(network.family, address)) {
          continue;
        }
        const Neighbour own{
            .port = static_cast<uint8_t>(port), .family = network.family, .address = address};
        const auto [entry, is_new] = times.emplace(own, times_[own]);
        if (is_new && entry->second < TIMES && chosen.size() < MOST_AT_ONCE) {
          ++entry->second;
          chosen.push_back(own);
        }
      }
    }
  }
  times_ = std::move(times);
  return chosen;
}

}  // namespace p4chain
