// The fabric profile's copier, which DPDK's pipeline cannot be: see copy_h in p4src/fabric.
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <mutex>

#include "base/unaligned.hpp"
#include "io/descriptor.hpp"
#include "io/device.hpp"
#include "packet/headers.hpp"

namespace p4chain {
namespace {

class Copier final : public Device {
 public:
  explicit Copier(const Buffers& buffers)
      : buffers_(buffers), bell_(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd")) {}
  ~Copier() override { std::ranges::for_each(waiting_, Buffers::release); }
  Copier(const Copier&) = delete;
  Copier& operator=(const Copier&) = delete;

  size_t receive(unsigned /*queue*/, std::span<Packet> packets) override {
    if (!has_work_.load(std::memory_order_relaxed)) {
      return 0;
    }
    const std::scoped_lock lock(mutex_);
    size_t count = 0;
    while (count < packets.size() && !waiting_.empty()) {
      if (const std::optional<Packet> copy = next_copy()) {
        packets[count++] = *copy;
      } else {
        ++missed_;
      }
    }
    if (eventfd_t ignored = 0; waiting_.empty()) {
      has_work_ = false;
      eventfd_read(bell_.get(), &ignored);
    }
    return count;
  }

  size_t send(unsigned /*core*/, std::span<const Packet> packets) override {
    const std::scoped_lock lock(mutex_);
    const size_t before = waiting_.size();
    for (const Packet& packet : packets) {
      if (waiting_.size() < MOST_WAITING && packet.size > PORT_OFFSET && ports_of(packet) != 0) {
        waiting_.push_back(packet);
      } else {
        Buffers::release(packet);
      }
    }
    if (!waiting_.empty() && !has_work_.exchange(true)) {
      eventfd_write(bell_.get(), 1);
    }
    return waiting_.size() - before;
  }

  [[nodiscard]] int descriptor(unsigned /*queue*/) const override { return bell_.get(); }
  [[nodiscard]] uint32_t mtu() const override { return MAX_FRAME; }
  uint64_t missed() override { return missed_; }

 private:
  static constexpr size_t MOST_WAITING = 512;
  static constexpr size_t PORT_OFFSET = 8;

  static uint64_t ports_of(const Packet& packet) { return load<PORT_OFFSET>(packet.data); }

  // The last copy is the frame itself.
  std::optional<Packet> next_copy() {
    const Packet first = waiting_.front();
    const uint64_t ports = ports_of(first);
    first.data[PORT_OFFSET] = static_cast<uint8_t>(std::countr_zero(ports));
    if (std::has_single_bit(ports)) {
      waiting_.pop_front();
      return first;
    }
    store<PORT_OFFSET>(first.data, ports & (ports - 1));
    return buffers_.copy_of(bytes_of(first), {});
  }

  const Buffers& buffers_;
  Descriptor bell_;
  std::mutex mutex_;
  std::deque<Packet> waiting_;
  std::atomic<bool> has_work_ = false;
  std::atomic<uint64_t> missed_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_copier(const Buffers& buffers) {
  return std::make_unique<Copier>(buffers);
}

}  // namespace p4chain
