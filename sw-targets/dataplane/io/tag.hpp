// The tag on the frames that a worker sends to a switch (p4src/headers.p4).
#pragma once

#include "packet/flow.hpp"

namespace p4chain {

// Why one server sends to another, or to itself, whatever the buckets say.
enum class Purpose : uint8_t { neighbour, kernel, marker, pinned, replicas, usage };

// Follows the tag of such a frame.
struct PeerHead {
  Purpose purpose;
  uint8_t port = 0;  // that the frame came in by; for a marker, the core that sent it
  uint16_t bucket = 0;
  uint16_t sender = 0;
  uint16_t size = 0;  // of what follows
  uint32_t own_fields = 0;
  uint32_t number = 0;  // of a marker or a usage report
};
static_assert(TAG_SIZE + sizeof(PeerHead) <= HANDOFF_NOTE_SIZE, "the link's MTU allows for a note");

// The switch sends the frame out by `egress`, or if that is NO_PORT, to the owner of `bucket`.
inline void push_tag(Packet& packet, uint64_t sender_mac, uint8_t egress, uint32_t bucket = 0) {
  constexpr uint32_t FIRST_SERVICE_INDEX = 255;
  packet.data -= TAG_SIZE;
  packet.size += TAG_SIZE;
  uint8_t* tag = packet.data;
  // In five words, since every packet to a switch gets one.
  static_assert(TAG_CORE_MAC_OFFSET == 0 && TAG_SWITCH_MAC_OFFSET == 6 &&
                TAG_ETHER_TYPE_OFFSET == 12 && TAG_NSH_BASE_OFFSET == 14 &&
                TAG_SERVICE_PATH_OFFSET == 18 && TAG_CLASS_ID_OFFSET == 23 &&
                TAG_BUCKET_OFFSET == 30 && TAG_INGRESS_PORT_OFFSET == 32 &&
                TAG_EGRESS_PORT_OFFSET == 33 && TAG_SIZE == 38);
  store<8>(tag, uint64_t{TAG_SOURCE_MAC} << 16U);
  store<8>(tag + 6, sender_mac << 16U | TAG_ETHER_TYPE);
  store<8>(tag + 14, uint64_t{TAG_NSH_BASE} << 32U | FIRST_SERVICE_INDEX);
  store<8>(tag + 22, uint64_t{egress == NO_PORT ? TAG_CLASS_DETOUR : 0} << 32U);
  store<8>(tag + 30, uint64_t{bucket} << 48U | uint64_t{NO_PORT} << 40U | uint64_t{egress} << 32U);
}

// For a frame that has a tag. That one stays for the elements, and a second takes it to them.
inline void address_to_elements(Packet& packet, uint64_t sender_mac, uint32_t message_class) {
  store<3>(packet.data + TAG_CLASS_ID_OFFSET, message_class);
  push_tag(packet, sender_mac, ELEMENT_EXIT);
}

inline uint32_t tagged_class(const uint8_t* tag) {
  return static_cast<uint32_t>(load<4>(tag + TAG_CLASS_ID_OFFSET - 1) & 0xFF'FFFFU);
}

inline uint32_t tagged_bucket(const uint8_t* tag) {
  return static_cast<uint32_t>(load<2>(tag + TAG_BUCKET_OFFSET));
}

}  // namespace p4chain
