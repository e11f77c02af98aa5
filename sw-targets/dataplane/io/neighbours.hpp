// The MAC addresses of next hops, and the frames that wait for one. All cores share it, behind a
// lock that each takes about once a second for a destination.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "io/answers.hpp"

namespace p4chain {

struct Neighbour {
  uint8_t port;
  uint8_t family;
  Address address;

  auto operator<=>(const Neighbour&) const = default;
};

class Neighbours {
 public:
  struct Lookup {
    std::optional<uint64_t> mac;
    bool should_ask = false;
  };

  // The error that a frame's sender gets if the next hop never answers.
  struct Notice {
    uint8_t port = 0;
    Bytes frame{};  // empty for none
  };

  struct Chores {
    std::vector<Notice> notices;
    std::vector<Neighbour> ask_again;
    std::map<uint8_t, size_t> frames_given_up;  // by port
  };

  struct Known {
    Neighbour neighbour;
    uint64_t mac;
  };

  Lookup find(const Neighbour& neighbour, uint64_t now);
  // False if the frame cannot wait. The address may have come in the meantime, and is then given.
  bool hold(const Neighbour& neighbour, Bytes frame, Notice notice, std::optional<uint64_t>& mac);
  // Gives the frames that were waiting. A stranger is noted only if it asked for us.
  std::vector<Bytes> learn(const Neighbour& neighbour, uint64_t mac, bool asked_for_us,
                           uint64_t now);
  Chores tick(uint64_t now);
  // It rises whenever a neighbour moves to another MAC address, or falls silent.
  [[nodiscard]] uint64_t changes() const { return changes_.load(std::memory_order_relaxed); }
  // After its link has been down, other machines may be there.
  void forget(uint8_t port);
  // For a server that takes over sessions, so that their packets need not wait.
  std::vector<Known> known();
  void take_in(const std::vector<Known>& others, uint64_t now);

 private:
  static constexpr size_t MAX_ENTRIES = 16384;
  static constexpr size_t MAX_WAITING_EACH = 128;
  static constexpr size_t MAX_WAITING_BYTES = size_t{8} << 20U;

  struct Entry {
    std::optional<uint64_t> mac;
    uint64_t heard_at = 0;
    uint64_t asked_at = 0;
    unsigned unanswered = 0;
    std::vector<Bytes> waiting{};
    std::vector<Notice> notices{};
  };

  std::vector<Bytes> take_waiting(Entry& entry);

  std::mutex mutex_;
  std::map<Neighbour, Entry> entries_;
  size_t waiting_bytes_ = 0;
  alignas(64) std::atomic<uint64_t> changes_ = 0;
};

}  // namespace p4chain
