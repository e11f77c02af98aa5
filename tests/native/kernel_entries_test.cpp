// The owner's side of the kernel's entries. The test plays the kernel.
#include <sys/mman.h>

#include "io/descriptor.hpp"
#include "rig.hpp"

namespace p4chain::rig {
namespace {

constexpr Flow FLOW = flow_from(UDP);

class WithKernel : public Ports {
 public:
  explicit WithKernel(const proto::Plan& first) : Ports(plan_from(first)) {
    flows.skips_pipeline = true;
    flows.kernel_exits.fill(~0ULL);
    for (int turn = 0; turn < 5; ++turn) {
      pass_on("x");
      handle("x");
    }
    EXPECT_TRUE(forwards());
  }

  // The kernel's and the owner's parts for a packet that needs the owner.
  void pass_on(std::string_view payload) {
    const Frame frame = frame_for(FLOW, payload);
    Gate(flows.view().entry(FORWARD))
        .hold_until(
            digest_of(&frame[ETHERNET_SIZE], &frame[AFTER_IPV4], frame.size() - AFTER_IPV4, UDP));
  }
  void handle(std::string_view payload) {
    Packet packet = tagged(frame_for(FLOW, payload), LAN);
    worker.process({&packet, 1});
    output.flush();
    worker.cache().has_sent();
  }

  // Gives whether the kernel would forward the flow's next packet, and counts that.
  bool forwards() {
    flow_entry& entry = flows.view().entry(FORWARD);
    const bool runs = Gate(entry).is_open() && entry.kind == FLOW_IN_KERNEL &&
                      flows.view().hop(entry.hop).valid_until != 0;
    entry.packets += runs ? 1 : 0;
    return runs;
  }

  void adopt(const proto::Plan& next) { worker.adopt(plan = plan_from(next, plan.get())); }
  void review() {
    worker.flow_table().visit_some(SIZE_MAX, SIZE_MAX, std::bind_front(&Worker::review, &worker));
  }
  WorkerReport report() {
    worker.flow_table().visit_some(SIZE_MAX, SIZE_MAX, &Sessions::collect);
    return worker.report(true);
  }

  static int empty_map() {
    const int made = memfd_create("flows", MFD_CLOEXEC);
    EXPECT_EQ(ftruncate(made, static_cast<off_t>(flow_table_bytes(KERNEL_FLOW_SESSIONS))), 0);
    return made;
  }

  Descriptor map{empty_map()};
  FlowTable flows{0, 1, map.get()};
  Worker worker{0, plan, bucket_map, buffers, link, output, flows, {}};
};

TEST(KernelEntries, RunThroughChangesThatLeaveThemAloneAndLoseNoCount) {
  WithKernel box(chain({"counter"}));
  for (int change = 0; change < 3; ++change) {
    EXPECT_TRUE(box.forwards());
    box.adopt(chain({"counter"}));
    EXPECT_TRUE(box.forwards());
    box.review();
  }
  EXPECT_TRUE(box.forwards());
  const WorkerReport report = box.report();
  EXPECT_EQ(report.groups.front().front().tally.packets, 6U + 7U);
  EXPECT_EQ(report.cases.front().packets, 6U + 7U);
}

TEST(KernelEntries, ShedOnlyAfterAnOverflowAndUntilTheirQueueHasDrained) {
  WithKernel box(chain({"counter"}));
  const auto sheds = [&] {
    return reinterpret_cast<flow_sender&>(box.flows.view().sender(FORWARD)).sheds != 0;
  };
  box.pass_on("later");
  box.handle("earlier");
  EXPECT_FALSE(sheds());
  box.flows.overflows_until = 1;
  box.handle("earlier");
  EXPECT_TRUE(sheds());
  // The later one is lost.
  box.worker.tick(2 * HeldEntries::LONGEST_SILENCE, 0);
  box.worker.cache().has_sent();
  EXPECT_FALSE(sheds() || box.forwards());
  box.pass_on("last");
  box.handle("earlier");
  EXPECT_TRUE(sheds());
  box.handle("last");
  EXPECT_TRUE(!sheds() && box.forwards());
}

TEST(KernelEntries, EndWithTheReviewOfAChangeThatAffectsThem) {
  proto::Plan uncached = chain({"counter"});
  uncached.set_cached_sessions(0);
  for (const proto::Plan& next :
       {chain({"counter", "denier"}), chain({"counter", "nat"}), chain({"replace"}), uncached}) {
    WithKernel box(chain({"counter"}));
    box.adopt(next);
    box.review();
    EXPECT_FALSE(box.forwards());
    EXPECT_EQ(box.flows.places.in_use(), 0U);
  }
}

TEST(KernelEntries, FollowTheirOwnPortAndNoOther) {
  const auto forwards_after = [](const std::function<void(WithKernel&)>& change) {
    WithKernel box(chain({"counter"}));
    change(box);
    box.worker.cache().invalidate();
    box.review();
    return box.forwards();
  };
  EXPECT_TRUE(forwards_after([](WithKernel& box) { box.topology.ports[LAN].mtu += 1; }));
  EXPECT_FALSE(forwards_after([](WithKernel& box) { box.topology.ports[WAN].mtu += 1; }));
  EXPECT_FALSE(forwards_after([](WithKernel& box) { box.topology.ports[WAN].is_up = false; }));
  EXPECT_FALSE(forwards_after([](WithKernel& box) { box.flows.kernel_exits[LAN] = 0; }));
}

}  // namespace
}  // namespace p4chain::rig
