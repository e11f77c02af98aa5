// The IP layer: joins a datagram's fragments for the stream functions, and cuts it up again.
#pragma once

#include <list>
#include <map>
#include <optional>

#include "packet/headers.hpp"
#include "stream/reassembly.hpp"

namespace p4chain::stream {

using Frame = std::vector<uint8_t>;

// How to cut a datagram up.
struct Cutting {
  uint32_t most = 0;  // bytes in an IP packet; 0 to leave it whole
  uint32_t id = 0;
};

class IpReassembly {
 public:
  struct Whole {
    Frame frame;  // empty if the fragments make no datagram
    Cutting cutting;
  };

  // Gives the datagram with its last fragment. Where two overlap, the first to come counts.
  std::optional<Whole> add(const uint8_t* frame, const Headers& headers, uint32_t second);
  // Gives how many datagrams it has given up since the last call.
  size_t expire(uint64_t second);
  // Writes a bucket's datagrams and forgets them, or reads them.
  void move(Archive& archive, uint32_t bucket);

 private:
  static constexpr ptrdiff_t MAX_BYTES = 8 << 20;

  using Name = std::tuple<Address, Address, uint32_t, uint32_t, uint8_t, uint8_t>;

  struct Datagram {
    Datagram(Account& account, Name own, uint32_t second)
        : name(std::move(own)), started(second), bytes(account), charge(account, 512) {}

    Name name;
    uint32_t started;
    Reassembly bytes;
    Charge charge;
    Frame head;
    Headers headers;
    std::optional<uint32_t> size;
    uint32_t largest = 0;
    uint32_t bucket = 0;
  };

  static Whole whole_of(Datagram& datagram);
  void forget(std::list<Datagram>::iterator datagram);

  Account account_;
  std::list<Datagram> oldest_first_;
  std::map<Name, std::list<Datagram>::iterator> by_name_;
  size_t given_up_ = 0;
};

std::vector<Frame> fragments_of(const uint8_t* frame, const Headers& headers, Cutting cutting);

}  // namespace p4chain::stream
