// How much a sender may have under way. To add a kind, derive one and list it in congestion.cpp.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace p4chain::endpoint {

// An acknowledgement of new bytes.
struct Progress {
  uint64_t bytes;
  uint64_t acked;  // the offset that it has reached
  uint64_t sent;   // the offset that the sender has reached
  uint64_t now;
  uint64_t round_trip;
  bool is_marked;
};

// All sizes are bytes.
class Congestion {
 public:
  using Maker = std::unique_ptr<Congestion> (*)();
  static Maker named(std::string_view name);

  virtual ~Congestion() = default;

  void begin(uint32_t segment, bool has_lost_syn);
  // Only while the window is what holds the sender back.
  void grow(const Progress& progress);
  void on_loss(uint64_t flight);
  void on_timeout(uint64_t flight, bool is_first);
  void on_idle();
  // Once for each window with marks.
  virtual void on_mark(uint64_t flight) { on_loss(flight); }
  virtual void observe(const Progress& /*progress*/) {}
  // Whether its receiver tells of each mark (RFC 8257), and not only that there was one.
  [[nodiscard]] virtual bool echoes_each_mark() const { return false; }

  uint32_t window = 0;
  uint32_t mss = 0;

 protected:
  virtual void avoid(const Progress& progress) = 0;
  virtual uint64_t threshold_after_loss(uint64_t flight) = 0;
  virtual void restart() {}
  void reduce_to(uint64_t size);

 private:
  uint32_t threshold_ = UINT32_MAX;
};

}  // namespace p4chain::endpoint
