// Sends a capture's frames out of the first DPDK port, and times their return on the last.
//
//   generator EAL_OPTIONS -- CAPTURE RECEIVE_QUEUES
//
// Each line of input, "PACKETS_A_SECOND SECONDS", is one trial; a rate of 0 sends as fast as frames
// come back. Each answer is "trial SENT RECEIVED" and the PERCENTILES of the delay in nanoseconds.
#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr std::array PERCENTILES{0.5, 0.9, 0.99, 0.999};
constexpr uint16_t BURST = 32;
constexpr uint16_t DESCRIPTORS = 1024;
constexpr unsigned BUFFERS = 8191;
constexpr unsigned LINK_MILLISECONDS = 20000;
constexpr uint64_t WINDOW = 512;     // frames on their way when no rate is given
constexpr double LOST_AFTER = 0.05;  // seconds

// Takes the place of the zeros that end a frame. Its words add up to zero, so checksums stay right.
struct Stamp {
  uint16_t low;
  uint16_t high;
  uint16_t complement;

  static Stamp of(uint64_t cycles) {
    const auto low = static_cast<uint16_t>(cycles);
    const auto high = static_cast<uint16_t>(cycles >> 16U);
    const auto sum = (uint32_t{low} + high) % 0xFFFF;
    return {.low = low, .high = high, .complement = static_cast<uint16_t>(0xFFFF - sum)};
  }

  [[nodiscard]] uint32_t age(uint64_t now) const {
    return static_cast<uint32_t>(now) - (uint32_t{high} << 16U | low);
  }
};

void require(bool condition, const char* failure) {
  if (!condition) {
    throw std::runtime_error(failure);
  }
}

std::vector<std::string> read_capture(const char* path) {
  constexpr int FILE_HEADER_SIZE = 24;
  std::ifstream file(path, std::ios::binary);
  file.ignore(FILE_HEADER_SIZE);
  std::vector<std::string> frames;
  // Seconds, their fraction, the stored length and the length on the wire.
  for (std::array<uint32_t, 4> head{}; file.read(reinterpret_cast<char*>(&head), sizeof head);) {
    require(sizeof(Stamp) <= head[2] && head[2] <= RTE_MBUF_DEFAULT_DATAROOM, "a frame's size");
    file.read(frames.emplace_back(head[2], '\0').data(), head[2]);
  }
  require(!frames.empty(), "the capture has no frames");
  return frames;
}

class Generator {
 public:
  Generator(const char* capture, uint16_t queues)
      : frames_(read_capture(capture)),
        pool_(rte_pktmbuf_pool_create("frames", BUFFERS, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                      SOCKET_ID_ANY)),
        last_port_(rte_eth_dev_count_avail() - 1),
        queues_(queues) {
    require(pool_ != nullptr && rte_eth_dev_count_avail() != 0, "no buffers or no ports");
    for (uint16_t port = 0; port <= last_port_; ++port) {
      const rte_eth_conf settings{};  // NOLINT(bugprone-invalid-enum-default-initialization)
      const auto socket = static_cast<unsigned>(rte_eth_dev_socket_id(port));
      require(rte_eth_dev_configure(port, queues, 1, &settings) == 0, "a port lacks the queues");
      for (uint16_t queue = 0; queue < queues; ++queue) {
        require(rte_eth_rx_queue_setup(port, queue, DESCRIPTORS, socket, nullptr, pool_) == 0,
                "a port cannot receive");
      }
      require(rte_eth_tx_queue_setup(port, 0, DESCRIPTORS, socket, nullptr) == 0 &&
                  rte_eth_dev_start(port) == 0,
              "a port does not start");
      rte_eth_promiscuous_enable(port);
    }
  }

  void trial(double rate, double seconds) {
    await_links();
    const auto hertz = static_cast<double>(rte_get_tsc_hz());
    const auto patience = static_cast<uint64_t>(LOST_AFTER * hertz);
    // Filled first, so that no page is touched for the first time on the way.
    delays_.assign(static_cast<size_t>(rate * seconds), 0);
    sent_ = received_ = 0;
    const uint64_t start = rte_rdtsc();
    const uint64_t end = start + static_cast<uint64_t>(seconds * hertz);
    uint64_t last_arrival = start;
    uint64_t given_up = 0;
    for (uint64_t now = start; now < end; now = rte_rdtsc()) {
      if (receive()) {
        last_arrival = now;
      } else if (now > last_arrival + patience) {
        given_up = sent_ - std::min(sent_, received_);
        last_arrival = now;
      }
      const uint64_t due =
          rate > 0 ? static_cast<uint64_t>(static_cast<double>(now - start) * rate / hertz)
                   : (received_ + given_up + WINDOW) / BURST * BURST;
      if (due > sent_) {
        send(static_cast<uint16_t>(std::min<uint64_t>(due - sent_, BURST)));
      }
    }
    while (rte_rdtsc() < end + patience) {
      receive();
    }
    report(hertz);
  }

 private:
  void await_links() const {
    for (unsigned port = 0, waited = 0; port <= last_port_;) {
      rte_eth_link link{};
      if (rte_eth_link_get_nowait(static_cast<uint16_t>(port), &link) == 0 &&
          link.link_status == RTE_ETH_LINK_UP) {
        ++port;
      } else {
        require(++waited < LINK_MILLISECONDS, "a link stays down");
        rte_delay_us_sleep(1000);
      }
    }
  }

  // What the port refuses counts as sent, and so as lost.
  void send(uint16_t count) {
    std::array<rte_mbuf*, BURST> buffers{};
    if (rte_pktmbuf_alloc_bulk(pool_, buffers.data(), count) != 0) {
      return;
    }
    const Stamp stamp = Stamp::of(rte_rdtsc());
    for (rte_mbuf* buffer : std::span(buffers).first(count)) {
      const std::string& frame = frames_[next_frame_];
      next_frame_ = next_frame_ + 1 == frames_.size() ? 0 : next_frame_ + 1;
      char* data = rte_pktmbuf_append(buffer, static_cast<uint16_t>(frame.size()));
      std::copy_n(frame.data(), frame.size(), data);
      memcpy(data + frame.size() - sizeof stamp, &stamp, sizeof stamp);
    }
    const uint16_t taken = rte_eth_tx_burst(0, 0, buffers.data(), count);
    rte_pktmbuf_free_bulk(buffers.data() + taken, count - taken);
    sent_ += count;
  }

  bool receive() {
    std::array<rte_mbuf*, BURST> buffers{};
    queue_ = queue_ + 1 == queues_ ? 0 : queue_ + 1;
    const uint16_t count = rte_eth_rx_burst(last_port_, queue_, buffers.data(), BURST);
    const uint64_t now = rte_rdtsc();
    for (const rte_mbuf* buffer : std::span(buffers).first(count)) {
      if (rte_pktmbuf_mtod(buffer, const rte_ether_hdr*)->ether_type !=
          rte_cpu_to_be_16(RTE_ETHER_TYPE_IPV4)) {
        continue;
      }
      if (received_ < delays_.size()) {
        Stamp stamp{};
        memcpy(&stamp, rte_pktmbuf_mtod(buffer, const char*) + buffer->data_len - sizeof stamp,
               sizeof stamp);
        delays_[received_] = stamp.age(now);
      }
      ++received_;
    }
    rte_pktmbuf_free_bulk(buffers.data(), count);
    return count != 0;
  }

  void report(double hertz) {
    delays_.resize(std::min<size_t>(delays_.size(), received_));
    std::cout << "trial " << sent_ << ' ' << received_;
    for (const double part :
         std::span(PERCENTILES).first(delays_.empty() ? 0 : PERCENTILES.size())) {
      const auto place =
          delays_.begin() + static_cast<ptrdiff_t>(part * static_cast<double>(delays_.size()));
      std::ranges::nth_element(delays_, place);
      std::cout << ' ' << *place * 1e9 / hertz;
    }
    std::cout << '\n' << std::flush;
  }

  std::vector<std::string> frames_;
  rte_mempool* pool_;
  uint16_t last_port_;
  uint16_t queues_;
  uint16_t queue_ = 0;
  size_t next_frame_ = 0;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  std::vector<uint32_t> delays_;  // in cycles
};

}  // namespace

int main(int count, char** arguments) try {
  require(rte_eal_init(count, arguments) == count - 3,
          "usage: generator EAL_OPTIONS -- CAPTURE RECEIVE_QUEUES");
  Generator generator(arguments[count - 2],
                      static_cast<uint16_t>(std::stoul(arguments[count - 1])));
  std::cout << "ready\n" << std::flush;
  for (double rate = 0, seconds = 0; std::cin >> rate >> seconds;) {
    generator.trial(rate, seconds);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "generator: " << error.what() << '\n';
  return 1;
}
