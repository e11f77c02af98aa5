#include "worker/fast_path.hpp"

namespace p4chain {

// With a tag like the pipeline's, but with no class. Its owner may be changing the entry, so that
// counts only if the key is still there afterwards.
bool FastPath::pass_to_owner(Packet packet, const Sought& sought) const {
  const uint8_t bucket = table_.entry(sought.number).bucket;
  std::atomic_thread_fence(std::memory_order_acquire);
  const unsigned owner = state_.bucket_map.keepers[bucket];
  if (!table_.is_for(sought.number, sought.flow, packet.data + IPV6_ADDRESSES) ||
      owner == ELSEWHERE) {
    return false;
  }
  push_tag(packet, 0, 0, bucket);
  store<3>(packet.data + TAG_CLASS_ID_OFFSET, CLASS_UNCLASSIFIED);
  packet.data[TAG_GENERATION_OFFSET] = state_.plan->generation;
  packet.data[TAG_INGRESS_PORT_OFFSET] = sought.flow.port();
  hand_over_(owner, packet);
  return true;
}

// The packet goes to its owner, and the next ones of its flow must not overtake it.
void FastPath::hold(const Packet& packet, Sought& sought) {
  const uint8_t* ip = packet.data + ETHERNET_SIZE;
  uint32_t digest = GATE_HELD;
  if (Headers headers; !sought.is_ordinary) {
    if (parse_any_frame(packet.data, packet.size, headers) != Drop::none || !headers.flow.is_ip()) {
      return;
    }
    headers.flow.port = static_cast<uint8_t>(packet.port);
    headers.flow.vlans = 0;
    const PackedFlow flow = PackedFlow::of(headers.flow);
    const uint8_t* addresses = packet.data + headers.network + (IPV6_ADDRESSES - ETHERNET_SIZE);
    sought.number = table_.find(table_.hash_of(flow, addresses), [&](uint32_t number) {
      return table_.is_for(number, flow, addresses);
    });
  } else if (confirm<false>(packet, sought)) {
    const bool is_ipv6 = sought.flow.is_wide();
    digest = digest_of(ip, packet.data + (is_ipv6 ? AFTER_IPV6 : AFTER_IPV4),
                       transport_size(packet.data, is_ipv6), sought.flow.protocol());
  }
  if (sought.number != NONE && table_.entry(sought.number).kind == FLOW_ON_CORES) {
    Gate(table_.entry(sought.number)).hold_until(digest);
    ++held_;
  }
}

Transit& FastPath::parse_known(const Packet& packet, bool is_tagged, Sessions::Ref ref) {
  const SessionRecord& record = state_.record(ref);
  Transit& transit = transit_;
  copy_packet(transit.packet, packet, is_tagged ? TAG_SIZE : 0);
  transit.cutting.most = 0;
  parse_frame(transit.packet.data, transit.packet.size, transit.headers);
  transit.headers.own_fields =
      is_tagged ? static_cast<uint32_t>(load<4>(packet.data + TAG_OWN_FIELDS_OFFSET)) : 0;
  transit.headers.flow.port = record.flows[ref % 2].port();
  transit.headers.flow.bucket = record.bucket;
  return transit;
}

}  // namespace p4chain
