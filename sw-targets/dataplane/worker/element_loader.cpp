#include "worker/element_loader.hpp"

namespace p4chain {
namespace {

struct AutomatonRow {
  uint8_t bytes[64];  // NOLINT(modernize-avoid-c-arrays): as the elements' records are

  template <typename Io>
  void fields(Io& io) {
    io(bytes);
  }
};

}  // namespace

// Elements that were reset or missed the order get their keys the next time. The automaton is long,
// so it goes again only if packets show that they lack it.
void ElementLoader::refresh() {
  const Topology& topology = state_.link.topology();
  if (state_.core != 0 || !topology.uplink ||
      state_.bucket_map.kernel_server != topology.own_server()) {
    return;
  }
  for (const auto& tunnel : topology.tunnels) {
    if (tunnel->path.on_fpga) {
      tunnel->program(orders_, topology.ports[tunnel->path.port].vlan, topology.is_live);
      orders_.send();
    }
  }
  if (state_.plan->prefilter_name != 0 && (seen_automaton_ != state_.plan->prefilter_name)) {
    load_automaton(seen_automaton_ = state_.plan->prefilter_name, state_.plan->prefilter_rows);
  }
}

void ElementLoader::load_automaton(uint16_t name, std::string_view rows) {
  const auto count = static_cast<uint32_t>(rows.size() / sizeof(AutomatonRow));
  orders_.add(elements::MATCHER, elements::MATCHER_BEGIN, 0);
  for (uint32_t index = 0; index < count; ++index) {
    orders_.add(elements::MATCHER, elements::MATCHER_ROW, index,
                load_state<AutomatonRow>(reinterpret_cast<const uint8_t*>(rows.data()) +
                                         (index * sizeof(AutomatonRow))));
    orders_.send_if_full();
  }
  orders_.add(elements::MATCHER, elements::MATCHER_COMMIT, count, name);
  orders_.send();
}

}  // namespace p4chain
