// What runs a pipeline's spec.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "sdk/program_abi.hpp"

namespace p4chain::proto {
class Pipeline;
}

namespace p4chain {

// A table's whole content, in the engine's own layout. Each record is a key, a mask, a 32-bit
// action and its data. They come best first, and the last is the default.
class TableImage {
 public:
  TableImage(std::span<const uint8_t> records, size_t key_size, size_t data_size)
      : records_(records), key_size_(key_size), data_size_(data_size) {}

  [[nodiscard]] uint32_t entries() const {
    return static_cast<uint32_t>((records_.size() / record_size()) - 1);
  }
  [[nodiscard]] size_t key_size() const { return key_size_; }
  [[nodiscard]] size_t data_size() const { return data_size_; }
  [[nodiscard]] size_t record_size() const { return (2 * key_size_) + 4 + data_size_; }
  [[nodiscard]] const uint8_t* key(size_t entry) const { return &records_[entry * record_size()]; }
  [[nodiscard]] const uint8_t* mask(size_t entry) const { return key(entry) + key_size_; }
  [[nodiscard]] const uint8_t* data(size_t entry) const { return mask(entry) + key_size_ + 4; }
  [[nodiscard]] uint32_t action(size_t entry) const {
    uint32_t action = 0;
    memcpy(&action, mask(entry) + key_size_, sizeof action);
    return action;
  }

 private:
  std::span<const uint8_t> records_;
  size_t key_size_;
  size_t data_size_;
};

class Engine {
 public:
  // Puts a prepared table in force for one core, which must be paused.
  using Install = std::function<void(unsigned core)>;

  Engine() = default;
  virtual ~Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // At most MAX_BURST packets. If they have met registers that the cores share, it gives the lock
  // on those. Packets leave in the order in which they met them only if they are sent under it.
  virtual std::unique_lock<std::mutex> run(unsigned core, std::span<Packet> packets) = 0;
  virtual Install prepare_table(size_t table, const TableImage& image) = 0;
  // A counter's value is the sum of the cores' shares.
  virtual void add_share(unsigned core, size_t array, size_t first, std::span<uint64_t> sums) = 0;
  virtual void set_share(unsigned core, size_t array, size_t first, size_t count,
                         uint64_t value) = 0;

  // The program is known to do nothing with a session's packets but tag them for its bucket.
  bool spares_sessions = false;
};

// The spec translated to code that works on bursts.
std::unique_ptr<Engine> make_tuned_engine(const proto::Pipeline& pipeline, unsigned cores);
// DPDK's own interpreter, as the reference.
std::unique_ptr<Engine> make_swx_engine(const proto::Pipeline& pipeline);

}  // namespace p4chain
