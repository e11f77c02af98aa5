#include <rte_bus.h>
#include <rte_cycles.h>
#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <deque>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "io/device.hpp"
#include "io/dpdk_drivers.hpp"
#include "io/offloads.hpp"

namespace p4chain {
namespace {

constexpr uint16_t DESCRIPTORS = 1024;
// Some drivers refill a receive queue from a batch that they keep beside it.
constexpr unsigned STAGED = 64;
// An Ethernet header and a VLAN tag, and then either a second tag and a CRC, or virtio's header.
constexpr uint32_t LINK_OVERHEAD = 30;
// Frames stay in a send queue for a while, and there are few of the larger buffers.
constexpr uint32_t LARGEST_TO_CUT = 10'000;
// The i40e driver refuses to cut smaller ones, and a peer chooses their size.
constexpr uint32_t LEAST_SEGMENT = 256;
constexpr uint64_t SUMS = RTE_ETH_TX_OFFLOAD_TCP_CKSUM | RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
constexpr uint64_t HASHED = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;
constexpr uint64_t IPV4_PORTS = RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP;
constexpr uint8_t USUAL_KEY_SIZE = 40;
// For a frame that has been given a queue to appear there.
constexpr unsigned DELIVERY_MICROSECONDS = 10;

struct alignas(64) OutputLock {
  std::mutex mutex;
};

class DpdkDevice final : public Device {
 public:
  DpdkDevice(DpdkSettings settings, const Buffers& buffers)
      : settings_(std::move(settings)), buffers_(buffers) {
    const std::string& arguments = settings_.arguments;
    const std::string name = arguments.substr(0, arguments.find(','));
    // DPDK has probed the PCI devices as it started.
    if (rte_eth_dev_get_port_by_name(name.c_str(), &id_) != 0) {
      check(rte_dev_probe(arguments.c_str()), "cannot open");
      check(rte_eth_dev_get_port_by_name(name.c_str(), &id_), "finds no port in");
    }
    rte_eth_dev_owner owner{.id = 0, .name = "p4chain"};
    check(rte_eth_dev_owner_new(&owner.id), "cannot open");
    check(rte_eth_dev_owner_set(id_, &owner), "has already opened");
    try {
      inspect();
    } catch (const std::system_error&) {
      remove();
      throw;
    }
  }

  ~DpdkDevice() override {
    for (const std::deque<Packet>& own : taken_) {
      std::ranges::for_each(own, Buffers::release);
    }
    remove();
  }
  DpdkDevice(const DpdkDevice&) = delete;
  DpdkDevice& operator=(const DpdkDevice&) = delete;

  [[nodiscard]] const Rings& rings() const { return rings_; }

  // Once the pools have room for its rings.
  void set_up() {
    const auto cores = static_cast<uint16_t>(settings_.cores);
    if (settings_.first_mac != 0 && 1 < cores && cores == most_inputs_) {
      start(cores, 0);
      steers_by_mac_ = steer(settings_.first_mac);
      if (steers_by_mac_) {
        return;
      }
      rte_flow_flush(id_, nullptr);
      check(rte_eth_dev_stop(id_), "cannot stop");
    }
    start(spread_ == 0 ? 1 : most_inputs_, spread_);
    if (queues_ > 1 && driver_.changes_rss_table) {
      offer_rss_key(spread_);
    }
  }

  size_t receive(unsigned queue, std::span<Packet> packets) override {
    std::deque<Packet>& taken = taken_[queue];
    if (taken.empty()) [[likely]] {
      return take(queue, packets);
    }
    const size_t count = std::min(taken.size(), packets.size());
    std::copy_n(taken.begin(), count, packets.begin());
    taken.erase(taken.begin(), taken.begin() + static_cast<ptrdiff_t>(count));
    return count;
  }

  size_t send(unsigned core, std::span<const Packet> packets) override {
    std::array<rte_mbuf*, MAX_BURST> buffers;
    std::ranges::transform(packets, buffers.begin(), [](const Packet& packet) {
      rte_mbuf* buffer = packet.buffer;
      buffer->data_off =
          static_cast<uint16_t>(packet.data - static_cast<uint8_t*>(buffer->buf_addr));
      buffer->data_len = static_cast<uint16_t>(packet.size);
      buffer->pkt_len = packet.size;
      return buffer;
    });
    for (const Packet& packet : offloads_ != 0 ? packets : std::span<const Packet>()) {
      if (const uint16_t segment_size = Buffers::left_to_card(packet)) {
        describe_to_card(packet, segment_size);
      }
    }
    std::unique_lock<std::mutex> lock;
    if (!output_locks_.empty()) {
      core %= static_cast<unsigned>(output_locks_.size());
      lock = std::unique_lock(output_locks_[core].mutex);
    }
    const auto queue = static_cast<uint16_t>(core);
    auto count = static_cast<uint16_t>(packets.size());
    // Each driver wants the checksum fields its own way.
    count = offloads_ != 0 ? rte_eth_tx_prepare(id_, queue, buffers.data(), count) : count;
    const uint16_t sent = rte_eth_tx_burst(id_, queue, buffers.data(), count);
    std::ranges::for_each(packets.subspan(sent), Buffers::release);
    return sent;
  }

  [[nodiscard]] bool shares_send_queues() const override { return true; }
  [[nodiscard]] unsigned queues() const override { return queues_; }
  [[nodiscard]] bool steers_by_mac() const override { return steers_by_mac_; }
  [[nodiscard]] const RssKey* rss_key() const override { return rss_key_.get(); }
  [[nodiscard]] std::span<const uint16_t> rss_table() const override { return rss_table_; }

  void set_rss_table(std::span<const uint16_t> table) override {
    if (!write_rss_table(table)) {
      return;
    }
    rte_delay_us_block(DELIVERY_MICROSECONDS);
    std::vector<std::deque<Packet>> moved(queues_);
    for (uint16_t queue = 0; queue < queues_; ++queue) {
      take_waiting(queue);
      for (const Packet& packet : std::exchange(taken_[queue], {})) {
        const std::optional<unsigned> entry = rss_entry_of(packet);
        const bool moves = entry && rss_table_[*entry] == queue && table[*entry] != queue;
        (moves ? moved[table[*entry]] : taken_[queue]).push_back(packet);
      }
    }
    for (uint16_t queue = 0; queue < queues_; ++queue) {
      taken_[queue].insert(taken_[queue].begin(), moved[queue].begin(), moved[queue].end());
    }
    rss_table_.assign(table.begin(), table.end());
  }

  [[nodiscard]] Offloads offloads() const override {
    return {.sums = offloads_ != 0,
            .largest = (offloads_ & RTE_ETH_TX_OFFLOAD_TCP_TSO) != 0 ? LARGEST_TO_CUT : 0,
            .least_segment = LEAST_SEGMENT};
  }

  [[nodiscard]] uint64_t mac() const override {
    rte_ether_addr address{};
    check(rte_eth_macaddr_get(id_, &address), "cannot query");
    return load<6>(address.addr_bytes);
  }

  [[nodiscard]] uint32_t mtu() const override {
    uint16_t mtu = 0;
    check(rte_eth_dev_get_mtu(id_, &mtu), "cannot query");
    return mtu;
  }

  [[nodiscard]] int numa_node() const override { return rings_.node; }

  [[nodiscard]] bool is_up() const override {
    rte_eth_link link{};
    return rte_eth_link_get_nowait(id_, &link) != 0 || link.link_status == RTE_ETH_LINK_UP;
  }

  uint64_t missed() override { return statistics().imissed + missed_; }

  [[nodiscard]] DeviceErrors errors() const override {
    const rte_eth_stats counted = statistics();
    return {
        .rx_errors = counted.ierrors, .tx_errors = counted.oerrors, .rx_nombuf = counted.rx_nombuf};
  }

 private:
  [[nodiscard]] rte_eth_stats statistics() const {
    rte_eth_stats counted{};
    rte_eth_stats_get(id_, &counted);
    return counted;
  }

  void check(int status, const char* failure) const {
    if (status < 0) {
      throw std::system_error(-status, std::generic_category(),
                              std::string("DPDK ") + failure + " " + settings_.arguments);
    }
  }

  [[gnu::always_inline]] size_t take(unsigned queue, std::span<Packet> packets) {
    std::array<rte_mbuf*, MAX_BURST> buffers;
    const uint16_t arrived = rte_eth_rx_burst(id_, static_cast<uint16_t>(queue), buffers.data(),
                                              static_cast<uint16_t>(packets.size()));
    size_t count = 0;
    for (rte_mbuf* buffer : std::span(buffers.data(), arrived)) {
      if (buffer->nb_segs != 1) [[unlikely]] {
        buffer = in_one_piece(buffer);
        if (buffer == nullptr) {
          continue;
        }
      }
      Packet& packet = packets[count++];
      packet.data = rte_pktmbuf_mtod(buffer, uint8_t*);
      packet.size = buffer->data_len;
      packet.buffer = buffer;
      __builtin_prefetch(packet.data);
    }
    return count;
  }

  void take_waiting(uint16_t queue) {
    std::array<Packet, MAX_BURST> packets;
    for (size_t total = 0, count = 1; count != 0 && total < ring_size_; total += count) {
      count = take(queue, packets);
      taken_[queue].insert(taken_[queue].end(), packets.begin(), packets.begin() + count);
    }
  }

  // Not every driver tells the hash.
  [[nodiscard]] std::optional<unsigned> rss_entry_of(const Packet& packet) const {
    if ((packet.buffer->ol_flags & RTE_MBUF_F_RX_RSS_HASH) != 0) {
      return packet.buffer->hash.rss % rss_key_->entries();
    }
    Headers headers;
    const bool is_ip =
        parse_frame(packet.data, packet.size, headers) == Drop::none && headers.flow.is_ip();
    return is_ip ? std::optional(rss_key_->entry_of(headers)) : std::nullopt;
  }

  [[nodiscard]] bool write_rss_table(std::span<const uint16_t> table) const {
    constexpr size_t PART = RTE_ETH_RETA_GROUP_SIZE;
    std::vector<rte_eth_rss_reta_entry64> parts((table.size() + PART - 1) / PART);
    for (size_t entry = 0; entry < table.size(); ++entry) {
      parts[entry / PART].mask |= uint64_t{1} << (entry % PART);
      parts[entry / PART].reta[entry % PART] = table[entry];
    }
    return rte_eth_dev_rss_reta_update(id_, parts.data(), static_cast<uint16_t>(table.size())) == 0;
  }

  void offer_rss_key(uint64_t spread) {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(id_, &info), "cannot query");
    const uint8_t size = info.hash_key_size != 0 ? info.hash_key_size : USUAL_KEY_SIZE;
    std::optional<RssKey> key = RssKey::make(size, info.reta_size, queues_);
    if (!key || (spread & IPV4_PORTS) != IPV4_PORTS) {
      return;
    }
    std::vector<uint16_t> table(key->entries());
    for (unsigned entry = 0; entry < table.size(); ++entry) {
      table[entry] = static_cast<uint16_t>(key->rank_of(entry) % queues_);
    }
    std::vector<uint8_t> bytes = key->bytes();
    rte_eth_rss_conf settings{};  // NOLINT(bugprone-invalid-enum-default-initialization)
    settings.rss_key = bytes.data();
    settings.rss_key_len = size;
    settings.rss_hf = spread;
    if (write_rss_table(table) && rte_eth_dev_rss_hash_update(id_, &settings) == 0) {
      rss_key_ = std::make_unique<const RssKey>(std::move(*key));
      rss_table_ = std::move(table);
    }
  }

  void describe_to_card(const Packet& packet, uint16_t segment_size) const {
    Headers headers;
    parse_frame(packet.data, packet.size, headers);
    rte_mbuf* buffer = packet.buffer;
    const bool is_cut = headers.end - headers.transport_header_end > segment_size;
    buffer->tx_offload = rte_mbuf_tx_offload(headers.network, headers.transport - headers.network,
                                             headers.transport_header_end - headers.transport,
                                             is_cut ? segment_size : 0, 0, 0, 0);
    buffer->ol_flags |= is_cut ? RTE_MBUF_F_TX_TCP_SEG : 0;
    if (headers.flow.family == FAMILY_IPV4) {
      const bool sums_header = (offloads_ & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM) != 0;
      buffer->ol_flags |= RTE_MBUF_F_TX_IPV4 | (sums_header ? RTE_MBUF_F_TX_IP_CKSUM : 0);
      if (sums_header || (is_cut && driver_.cuts_unsummed)) {
        store<2>(packet.data + headers.network + 10, 0);
      }
    } else {
      buffer->ol_flags |= RTE_MBUF_F_TX_IPV6;
    }
    put_pseudo_sum(packet.data, headers, !is_cut);
  }

  void inspect() {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(id_, &info), "cannot query");
    driver_ = dpdk_driver(info.driver_name);
    if (settings_.wants_offloads && driver_.sums &&
        (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_TCP_CKSUM) != 0) {
      offloads_ = info.tx_offload_capa & (SUMS | (driver_.cuts ? RTE_ETH_TX_OFFLOAD_TCP_TSO : 0));
    }
    const uint16_t wanted = std::min(static_cast<uint16_t>(settings_.cores), driver_.most_queues);
    most_outputs_ = std::min(wanted, info.max_tx_queues);
    most_inputs_ = std::min(wanted, info.max_rx_queues);
    most_inputs_ = driver_.needs_power_of_two ? std::bit_floor(most_inputs_) : most_inputs_;
    // Without RSS a second queue would stay empty, repeat the first, or take over a session in its
    // middle. RSS cannot see into a tag.
    spread_ =
        settings_.first_mac == 0 && most_inputs_ > 1 ? info.flow_type_rss_offloads & HASHED : 0;
    most_inputs_ = spread_ != 0 || settings_.first_mac != 0 ? most_inputs_ : uint16_t{1};
    check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &ring_size_, &send_ring_size_),
          "cannot size the queues of");
    const uint32_t frame = settings_.mtu + LINK_OVERHEAD;
    // A virtual device names the node of the thread that opened it.
    const bool has_node = std::string_view(rte_bus_name(rte_dev_bus(info.device))) != "vdev";
    rings_ = {.node = has_node ? rte_eth_dev_socket_id(id_) : Rings::ANY_NODE,
              .largest_received = frame,
              .largest_sent = std::max(frame, offloads().largest),
              .receiving = driver_.receiving * most_inputs_ * (ring_size_ + STAGED),
              .sending = driver_.sending * most_outputs_ * send_ring_size_};
  }

  [[nodiscard]] bool steer(uint64_t first_mac) const {
    rte_flow_attr attributes{};
    attributes.ingress = 1;
    rte_flow_item_eth wanted{};
    rte_flow_item_eth mask{};
    store<6>(mask.hdr.dst_addr.addr_bytes, ~0ULL);
    // The i40e driver takes no rule without it.
    wanted.hdr.ether_type = rte_cpu_to_be_16(TAG_ETHER_TYPE);
    mask.hdr.ether_type = UINT16_MAX;
    rte_flow_action_queue queue{};
    const std::array pattern{
        rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_ETH, .spec = &wanted, .last = {}, .mask = &mask},
        rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_END, .spec = {}, .last = {}, .mask = {}}};
    const std::array actions{rte_flow_action{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue},
                             rte_flow_action{.type = RTE_FLOW_ACTION_TYPE_END, .conf = {}}};
    for (rte_flow_error error{}; queue.index < queues_; ++queue.index) {
      store<6>(wanted.hdr.dst_addr.addr_bytes, first_mac + queue.index);
      if (rte_flow_create(id_, &attributes, pattern.data(), actions.data(), &error) == nullptr) {
        return false;
      }
    }
    return true;
  }

  // So that the device can be opened again.
  void remove() const {
    rte_eth_dev_info info{};
    const bool is_known = rte_eth_dev_info_get(id_, &info) == 0;
    rte_eth_dev_stop(id_);
    rte_eth_dev_close(id_);
    if (is_known) {
      rte_dev_remove(info.device);
    }
  }

  void start(uint16_t inputs, uint64_t spread) {
    const uint32_t mtu = settings_.mtu;
    queues_ = inputs;
    taken_.resize(inputs);
    const uint16_t outputs = driver_.pairs_queues ? inputs : most_outputs_;
    output_locks_ = std::vector<OutputLock>(settings_.cores > 1 ? outputs : 0);
    rte_eth_conf settings{};  // NOLINT(bugprone-invalid-enum-default-initialization)
    settings.rxmode.mq_mode = spread != 0 ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE;
    settings.rx_adv_conf.rss_conf.rss_hf = spread;
    settings.rxmode.mtu = mtu;
    settings.txmode.offloads = offloads_;
    check(rte_eth_dev_configure(id_, inputs, outputs, &settings),
          ("cannot set the queues or an MTU of " + std::to_string(mtu) + " on").c_str());
    if (driver_.needs_mtu_call) {
      check(rte_eth_dev_set_mtu(id_, static_cast<uint16_t>(mtu)),
            ("cannot set an MTU of " + std::to_string(mtu) + " on").c_str());
    }
    rte_mempool* pool = buffers_.pool_to_receive(rings_);
    const auto socket = static_cast<unsigned>(pool->socket_id);
    for (uint16_t queue = 0; queue < queues_; ++queue) {
      check(rte_eth_rx_queue_setup(id_, queue, ring_size_, socket, nullptr, pool),
            "cannot receive from");
    }
    for (uint16_t queue = 0; queue < outputs; ++queue) {
      check(rte_eth_tx_queue_setup(id_, queue, send_ring_size_, socket, nullptr), "cannot send to");
    }
    check(rte_eth_dev_start(id_), "cannot start");
    // A virtual function may refuse, and IPv6 finds its neighbours by multicast.
    if (rte_eth_promiscuous_enable(id_) != 0) {
      rte_eth_allmulticast_enable(id_);
    }
  }

  rte_mbuf* in_one_piece(rte_mbuf* chain) {
    rte_mempool* pool = buffers_.pool_for(chain->pkt_len);
    rte_mbuf* whole = pool == nullptr ? nullptr : rte_pktmbuf_copy(chain, pool, 0, chain->pkt_len);
    missed_ += whole == nullptr ? 1 : 0;
    rte_pktmbuf_free(chain);
    return whole;
  }

  DpdkSettings settings_;
  const Buffers& buffers_;
  uint16_t id_ = 0;
  uint16_t queues_ = 1;
  DpdkDriver driver_;
  uint16_t most_inputs_ = 1, most_outputs_ = 1;
  uint16_t ring_size_ = DESCRIPTORS, send_ring_size_ = DESCRIPTORS;
  uint64_t spread_ = 0;  // what RSS hashes
  Rings rings_;
  bool steers_by_mac_ = false;
  std::unique_ptr<const RssKey> rss_key_;
  std::vector<uint16_t> rss_table_;
  std::vector<std::deque<Packet>> taken_;  // by queue: what was there when the table changed
  uint64_t offloads_ = 0;
  std::vector<OutputLock> output_locks_;  // none with one core
  std::atomic<uint64_t> missed_ = 0;
};

}  // namespace

std::vector<std::unique_ptr<Device>> open_dpdk_devices(std::span<const DpdkSettings> devices,
                                                       Buffers& buffers) {
  std::vector<std::unique_ptr<DpdkDevice>> probed;
  std::vector<Rings> rings;
  for (const DpdkSettings& settings : devices) {
    probed.push_back(std::make_unique<DpdkDevice>(settings, buffers));
    rings.push_back(probed.back()->rings());
  }
  buffers.make_room(rings);
  // When a closed device is probed again, DPDK 22.11 maps all memory for VFIO in one piece, so
  // freeing an outgrown pool unmaps the others too. Probing once more maps what there is now.
  static bool has_opened = false;
  if (std::exchange(has_opened, true) && rte_eal_has_hugepages() != 0) {
    probed.clear();
    for (const DpdkSettings& settings : devices) {
      probed.push_back(std::make_unique<DpdkDevice>(settings, buffers));
    }
  }
  std::vector<std::unique_ptr<Device>> started;
  for (std::unique_ptr<DpdkDevice>& device : probed) {
    device->set_up();
    started.push_back(std::move(device));
  }
  return started;
}

}  // namespace p4chain
