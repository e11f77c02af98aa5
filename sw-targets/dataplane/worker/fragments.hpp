// Gives each fragment its datagram's key, holding it until the first fragment has come.
// Nothing is reassembled, so the fragments leave as they came.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "io/output.hpp"
#include "stream/archive.hpp"
#include "worker/fragment_ids.hpp"

namespace p4chain {

class Fragments {
 public:
  static constexpr size_t MAX_DATAGRAMS = 4096;
  static constexpr size_t MAX_HELD_BYTES = size_t{4} << 20U;

  struct Released {
    Key key;
    uint32_t number;  // for a new identification
    std::vector<Packet> packets;
  };

  Fragments(const Buffers& buffers, Output& output) : buffers_(buffers), output_(output) {}

  // Takes over the packet, and gives back those that can go on now.
  Released accept(const Packet& packet, const Headers& headers, uint32_t second);
  void expire(uint64_t second);
  // Writes a bucket's datagrams and forgets them, or reads them.
  void move(stream::Archive& archive, uint32_t bucket);
  // For a datagram that the box itself cuts up.
  uint32_t next_number(uint32_t bucket) { return ids_.next(bucket); }

 private:
  // More separate stretches than this, and the record lasts until its timeout.
  static constexpr size_t MAX_STRETCHES = 64;

  struct Name {
    Address src;
    Address dst;
    uint32_t id;
    uint16_t vlan;
    uint16_t inner_vlan;
    uint8_t port;
    uint8_t family;
    uint8_t protocol;

    auto operator<=>(const Name&) const = default;
  };

  struct Held {
    std::vector<uint8_t> frame;
    uint64_t position;
    uint16_t offset;

    void archive(stream::Archive& archive) { archive(frame, position, offset); }
  };

  struct Datagram {
    Name name{};
    uint32_t started = 0;
    uint32_t bucket = 0;
    uint32_t number = 0;
    std::optional<Key> key{};
    uint32_t header_size = 0;
    uint32_t size = 0;
    std::map<uint32_t, uint32_t> seen{};  // start to end
    std::vector<Held> held{};

    void archive(stream::Archive& archive);
    void note(uint32_t start, uint32_t stop);
    [[nodiscard]] bool is_complete() const;
  };

  using Queue = std::list<Datagram>;

  Queue::iterator datagram_of(const Key& key, const Headers& headers, uint32_t second);
  void release(Datagram& datagram, const Packet& packet, uint16_t offset, Released& released);
  void forget(Queue::iterator datagram, Drop reason);

  const Buffers& buffers_;
  Output& output_;
  FragmentIds ids_;
  Queue oldest_first_;
  std::map<Name, Queue::iterator> by_name_;
  size_t held_bytes_ = 0;
};

}  // namespace p4chain
