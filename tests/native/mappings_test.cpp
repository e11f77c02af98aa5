// NAT mappings by themselves, in a pool of 1,000 ports.
#include <map>
#include <random>

#include "rig.hpp"

namespace p4chain::rig {
namespace {

class NatMappings : public testing::Test {
 protected:
  static Pool pool_of(const Address& address) {
    proto::Pool pool;
    pool.add_addresses()->set_high(address.high);
    pool.set_first_port(2000);
    pool.set_last_port(2999);
    pool.mutable_alerts()->set_tokens(1);
    pool.mutable_alerts()->set_period(SECOND);
    return Pool(pool);
  }

  [[nodiscard]] Mappings make() const {
    Mappings mappings;
    mappings.follow(plan->steering, reserved, policy);
    return mappings;
  }

  Flow any_flow() {
    return flow_from(chance() % 2 == 0 ? TCP : UDP, static_cast<uint16_t>(chance() % 4000));
  }

  std::shared_ptr<Plan> plan = plan_from(chain({}));
  std::set<Service> reserved{{.protocol = TCP, .endpoint = {.address = POOL, .port = 2500}}};
  HostPolicy policy;
  Pool pool = pool_of(POOL);
  std::mt19937 chance{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(NatMappings, WorkDoneAheadChangesNoPortEvenIfItIsForAnotherFlowOrPool) {
  const Pool other_pool = pool_of(host(201));
  Mappings plain = make();
  Mappings ahead = make();
  for (int round = 0; round < 100; ++round) {
    std::array<Flow, 32> burst;
    std::ranges::generate(burst, [this] { return any_flow(); });
    std::vector<Mappings::Start> starts;
    starts.reserve(burst.size());
    for (const Flow& flow : burst) {
      starts.push_back(ahead.expect_acquire(flow, chance() % 8 == 0 ? other_pool : pool));
    }
    for (size_t next = 0; next < burst.size(); ++next) {
      Flow expected = burst[next];
      Flow flow = burst[next];
      plain.acquire(expected, pool);
      ahead.acquire(flow, pool, &starts[chance() % 8 == 0 ? 0 : next]);
      ASSERT_EQ(flow, expected);
      ASSERT_FALSE(flow.protocol == TCP && flow.src_port == 2500);
    }
  }
}

TEST_F(NatMappings, AnOutsidePortLeadsToItsHolderWheneverItIsFirstAskedFor) {
  for (const uint16_t first_asked : {0, 700}) {
    Mappings mappings = make();
    std::map<uint16_t, std::pair<uint16_t, Mappings::Handle>> holders;  // by outside port
    for (uint16_t inside = 0; inside < 3000; ++inside) {
      Flow flow = flow_from(UDP, inside);
      const Mappings::Handle handle = mappings.acquire(flow, pool);
      ASSERT_TRUE(holders.try_emplace(flow.src_port, inside, handle).second);
      if (holders.size() > 900) {
        const auto gone = std::next(holders.begin(), static_cast<ptrdiff_t>(chance() % 900));
        mappings.release(gone->second.second);
        holders.erase(gone);
      }
      if (inside >= first_asked) {
        flow.dst = POOL;
        flow.dst_port = static_cast<uint16_t>(2000 + (chance() % 1000));
        const std::optional<Translation> found = mappings.addressed_by(flow);
        const auto holder = holders.find(flow.dst_port);
        ASSERT_EQ(found ? found->inside.port : -1,
                  holder != holders.end() ? holder->second.first : -1);
      }
    }
  }
}

}  // namespace
}  // namespace p4chain::rig
