// DPDK's null device keeps a key and a table, but receives nothing by them. `Card` does that in its
// place, with DPDK's software Toeplitz hash.
#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_thash.h>

#include <deque>
#include <random>

#include "p4chain/proto/workers.pb.h"
#include "rig.hpp"
#include "switch/data_plane.hpp"

namespace p4chain::rig {
namespace {

constexpr const char* NULL_DEVICE = "net_null_rss,no-rx=1";
constexpr unsigned QUEUES = 4;
constexpr unsigned NULL_ENTRIES = 128;
constexpr unsigned NULL_GROUPS = 16;

// An IPv4 flow's, with its ports unless it has none.
uint32_t toeplitz(const uint8_t* key, const Flow& flow) {
  std::array words{static_cast<uint32_t>(flow.src.high >> 32U),
                   static_cast<uint32_t>(flow.dst.high >> 32U),
                   uint32_t{flow.src_port} << 16U | flow.dst_port};
  return rte_softrss(words.data(), flow.protocol == TCP || flow.protocol == UDP ? 3 : 2, key);
}

Flow from_anywhere(const Address& to, unsigned port, uint8_t protocol = TCP) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed)
  static std::mt19937_64 chance(1);
  Flow flow = flow_from(protocol, static_cast<uint16_t>(chance()));
  flow.src.high = chance() << 32U;
  flow.dst = to;
  flow.dst_port = static_cast<uint16_t>(port);
  return flow;
}

class Card {
 public:
  Card() {
    EXPECT_EQ(rte_eth_dev_get_port_by_name("net_null_rss", &id_), 0);
    for (uint16_t queue = 0; queue < QUEUES; ++queue) {
      callbacks_[queue] = rte_eth_add_rx_callback(id_, queue, deliver, this);
    }
  }
  // After the last poll.
  ~Card() {
    for (const rte_eth_rxtx_callback* callback : callbacks_) {
      rte_free(const_cast<rte_eth_rxtx_callback*>(callback));
    }
  }
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;

  // Before the device is closed, since the next one would inherit the callbacks.
  void unplug() {
    for (uint16_t queue = 0; queue < QUEUES; ++queue) {
      rte_eth_remove_rx_callback(id_, queue, callbacks_[queue]);
    }
  }

  [[nodiscard]] unsigned queue_of(const Flow& flow) const {
    std::array<uint32_t, 10> key{};
    rte_eth_rss_conf settings{};  // NOLINT(bugprone-invalid-enum-default-initialization)
    settings.rss_key = reinterpret_cast<uint8_t*>(key.data());
    settings.rss_key_len = sizeof key;
    std::array<rte_eth_rss_reta_entry64, NULL_ENTRIES / 64> table{};
    table[0].mask = table[1].mask = ~0ULL;
    EXPECT_EQ(rte_eth_dev_rss_hash_conf_get(id_, &settings), 0);
    EXPECT_EQ(rte_eth_dev_rss_reta_query(id_, table.data(), NULL_ENTRIES), 0);
    const uint32_t entry = toeplitz(settings.rss_key, flow) % NULL_ENTRIES;
    return table[entry / 64].reta[entry % 64];
  }

  [[nodiscard]] size_t queues_reached(const Address& to, unsigned port,
                                      uint8_t protocol = TCP) const {
    std::set<unsigned> queues;
    for (int count = 0; count < 100; ++count) {
      queues.insert(queue_of(from_anywhere(to, port, protocol)));
    }
    return queues.size();
  }

  void arrive(const Flow& flow, size_t copies, std::string_view payload = "") {
    const std::scoped_lock lock(mutex_);
    std::deque<Frame>& queue = waiting_[queue_of(flow)];
    queue.insert(queue.end(), copies, frame_for(flow, payload));
  }

 private:
  static uint16_t deliver(uint16_t /*port*/, uint16_t queue, rte_mbuf** buffers, uint16_t count,
                          uint16_t most, void* card) {
    Card& self = *static_cast<Card*>(card);
    const std::scoped_lock lock(self.mutex_);
    for (std::deque<Frame>& own = self.waiting_[queue]; count < most && !own.empty();) {
      const std::optional<Packet> copy = test_buffers().copy_of(own.front(), {});
      const Packet packet = copy ? *copy : throw std::bad_alloc();
      packet.buffer->data_len = static_cast<uint16_t>(packet.size);
      buffers[count++] = packet.buffer;
      own.pop_front();
    }
    return count;
  }

  uint16_t id_ = 0;
  std::array<const rte_eth_rxtx_callback*, QUEUES> callbacks_{};
  std::mutex mutex_;
  std::array<std::deque<Frame>, QUEUES> waiting_;
};

TEST(RssKey, ShowsTheDestinationPortsGroupAndSpreadsAllElse) {
  for (const unsigned entries : {128, 256, 512, 2048}) {
    for (const unsigned queues : {2, 3, 4, 8, 12, 16, 24}) {
      const std::optional<RssKey> key = RssKey::make(52, entries, queues);
      ASSERT_TRUE(key || (queues > 8 && entries < 2048) || queues == 24);
      if (!key) {
        continue;
      }
      for (unsigned port = 0; port < 65536; port += 37) {
        const uint32_t hash = toeplitz(key->bytes().data(), from_anywhere(host(port), port));
        ASSERT_EQ(key->group_of_entry(hash % entries), port / 2 % key->groups());
      }
      // One client's ports in turn, and clients in turn with no ports.
      std::vector<int> with_ports(queues);
      std::vector<int> without(queues);
      for (uint16_t number = 0; number < 4096; ++number) {
        Flow flow = flow_from(TCP, number);
        ++with_ports[key->rank_of(toeplitz(key->bytes().data(), flow) % entries) % queues];
        flow = flow_from(ICMP);
        flow.src = host(number);
        ++without[key->rank_of(toeplitz(key->bytes().data(), flow) % entries) % queues];
      }
      EXPECT_LE(std::ranges::max(with_ports), 1.15 * 4096 / queues) << entries << " " << queues;
      EXPECT_LE(std::ranges::max(without), 1.15 * 4096 / queues) << entries << " " << queues;
    }
  }
}

TEST(RssKey, SpreadsIpv6OverAllEntries) {
  const std::optional<RssKey> made = RssKey::make(40, NULL_ENTRIES, QUEUES);
  const RssKey key = made ? *made : throw std::logic_error("no key");
  std::set<unsigned> entries;
  for (int count = 0; count < 10'000; ++count) {
    Headers headers{.flow = from_anywhere(POOL, 443)};
    headers.flow.family = FAMILY_IPV6;
    headers.flow.src.low = headers.flow.src.high >> 32U;
    entries.insert(key.entry_of(headers));
  }
  EXPECT_EQ(entries.size(), NULL_ENTRIES);
}

TEST(RssKey, NeedsAWholeKeyAndRoomInTheTable) {
  EXPECT_FALSE(RssKey::make(0, 128, 2) || RssKey::make(40, 0, 2) || RssKey::make(40, 96, 2) ||
               RssKey::make(40, 128, 16));
}

TEST(RssTable, WaitingPacketsFollowTheirEntriesInOrder) {
  const auto device = open_test_device({.arguments = NULL_DEVICE, .cores = QUEUES});
  ASSERT_EQ(device->rss_table().size(), NULL_ENTRIES);
  Card card;
  std::vector<Flow> flows(100);
  std::ranges::generate(flows, [] { return from_anywhere(POOL, 5000, UDP); });
  for (const std::string payload : {"a", "b", "c"}) {
    std::vector<uint16_t> table(device->rss_table().begin(), device->rss_table().end());
    std::ranges::rotate(table, table.begin() + 1);
    device->set_rss_table(table);
    std::ranges::for_each(flows, [&](const Flow& flow) { card.arrive(flow, 1, payload); });
  }
  std::map<Address, std::string> payloads;
  for (unsigned queue = 0; queue < QUEUES; ++queue) {
    for (Packet packet{}; device->receive(queue, {&packet, 1}) != 0; Buffers::release(packet)) {
      const Flow flow = headers_of({packet.data, packet.data + packet.size}).flow;
      EXPECT_EQ(card.queue_of(flow), queue);
      payloads[flow.src] += static_cast<char>(packet.data[packet.size - 1]);
    }
  }
  card.unplug();
  for (const Flow& flow : flows) {
    EXPECT_EQ(payloads[flow.src], "abc");
  }
}

// A whole data plane with no pipeline, to which POOL is a NAT's address.
class RssPlane : public testing::Test {
 protected:
  static constexpr unsigned SERVICE_PORT = 8080;

  void SetUp() override {
    proto::Setup setup;
    proto::Plan& plan = *setup.mutable_plan() = chain({});
    proto::Steering& steering = *plan.mutable_steering();
    steering.set_buckets(MAX_BUCKETS);
    steering.mutable_pollers(0)->set_mask(MAX_BUCKETS - 1);
    *steering.add_pollers() = proto::Block(steering.pollers(0));
    proto::Steering::Side& side = *steering.mutable_destination();
    side.add_roles()->set_rank(ROLE_POOL);
    proto::Box::Test& test = *side.mutable_classifier()->add_items()->add_boxes()->add_tests();
    test.set_field("dst");
    for (const uint64_t half : {POOL.high, POOL.low, POOL.high, POOL.low}) {
      test.mutable_values()->add_halves(half);
    }
    plan.add_fixed_endpoints()->mutable_endpoint()->set_port(SERVICE_PORT);
    *setup.mutable_bucket_map() = bucket_map(0);
    proto::Device& device = *setup.add_devices();
    device.set_name(NULL_DEVICE);
    device.set_kind(proto::Device::DPDK);
    device.set_mtu(1500);
    device.add_ports()->set_index(LAN);
    test_buffers();
    plane = std::make_unique<DataPlane>(QUEUES, 1024);
    plane->configure(setup);
    card = std::make_unique<Card>();
    plane->live().start();
  }

  void TearDown() override {
    if (card) {
      card->unplug();
    }
  }

  static proto::BucketMap bucket_map(unsigned turn) {
    proto::BucketMap map;
    for (unsigned bucket = 0; bucket < MAX_BUCKETS; ++bucket) {
      map.add_servers(Topology{}.own_server());
      map.add_cores((bucket + turn) % QUEUES);
      map.add_standbys(NO_SERVER);
    }
    return map;
  }

  // Enough for so many samples, and then a heartbeat.
  void receive(const Address& to, unsigned port, size_t samples) {
    for (size_t left = samples; left != 0; --left) {
      card->arrive(from_anywhere(to, port), RssSteering::PACKETS_PER_SAMPLE);
    }
    for (size_t left = samples * RssSteering::PACKETS_PER_SAMPLE; left != 0;) {
      for (const QueueReport& queue : plane->live().report_queues()) {
        left -= queue.packets;
      }
      std::this_thread::yield();
    }
    EXPECT_EQ(plane->heartbeat().rss_groups, NULL_GROUPS);
  }

  std::unique_ptr<Card> card;
  std::unique_ptr<DataPlane> plane;
};

TEST_F(RssPlane, RepliesArriveOnTheirOwnerWhereverItsBucketGoes) {
  constexpr unsigned BUCKET = 157;
  constexpr unsigned PORT = 56634;
  EXPECT_EQ(card->queues_reached(POOL, PORT), QUEUES);
  receive(POOL, PORT, 20);
  for (const unsigned turn : {0, 1, 2}) {
    plane->set_bucket_map(bucket_map(turn), {});
    for (unsigned port = PORT % (2 * MAX_BUCKETS); port < 65536; port += 2 * MAX_BUCKETS) {
      ASSERT_EQ(card->queue_of(from_anywhere(POOL, port)), (BUCKET + turn) % QUEUES);
    }
    EXPECT_EQ(card->queues_reached(POOL, PORT + 2), QUEUES);
  }
  for (int idle = 0; idle < 4; ++idle) {
    plane->heartbeat();
  }
  EXPECT_EQ(card->queues_reached(POOL, PORT), QUEUES);
}

TEST_F(RssPlane, OtherTrafficToAGroupSpreadsItAgain) {
  constexpr unsigned PORT = 443 + (64 * MAX_BUCKETS);
  receive(POOL, PORT, 20);
  EXPECT_EQ(card->queues_reached(host(9), 443), 1U);
  receive(host(9), 443, 10);
  EXPECT_EQ(card->queues_reached(host(9), 443), QUEUES);
}

TEST_F(RssPlane, ServicesAndPacketsWithoutPortsAreAlwaysSpread) {
  receive(POOL, SERVICE_PORT + (2 * NULL_GROUPS), 20);
  EXPECT_EQ(card->queues_reached(POOL, SERVICE_PORT), QUEUES);
  receive(POOL, 64 * MAX_BUCKETS, 20);
  EXPECT_EQ(card->queues_reached(POOL, 0, ICMP), QUEUES);
}

}  // namespace
}  // namespace p4chain::rig
