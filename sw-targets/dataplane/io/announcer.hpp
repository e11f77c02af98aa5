// Tells the neighbours when an address becomes ours or gets another MAC address, by gratuitous ARP
// (RFC 5227) and unsolicited neighbour advertisement (RFC 4861).
#pragma once

#include <map>
#include <vector>

#include "io/neighbours.hpp"
#include "io/topology.hpp"

namespace p4chain {

class Announcer {
 public:
  // Call it once a second. Gives the addresses to announce now, each with its port.
  std::vector<Neighbour> due(const Topology& topology);
  // Its link has come up, or its MAC address has changed.
  void start_again(uint8_t port) {
    std::erase_if(times_, [&](const auto& item) { return item.first.port == port; });
  }

 private:
  std::map<Neighbour, unsigned> times_;  // that each has been announced
};

}  // namespace p4chain
