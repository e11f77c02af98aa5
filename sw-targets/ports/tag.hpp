// The tag on the frames that a worker sends to a switch (p4src/headers.p4).
#pragma once

#include "packet/flow.hpp"

namespace p4chain {

// Why one server hands a frame to another.
enum class Errand : uint8_t { session, neighbour, kernel, probe };

// The start of the DETOUR_NOTE_SIZE bytes that follow such a frame.
struct NoteHead {
  Errand errand;
  uint8_t port;  // that the frame came in by
};

// The switch sends the frame out by `egress`, or if that is NO_PORT, to the owner of `bucket`.
inline void push_tag(Packet& packet, uint64_t sender_mac, uint8_t egress, uint32_t bucket = 0) {
  constexpr uint32_t FIRST_SERVICE_INDEX = 255;
  packet.data -= TAG_SIZE;
  packet.size += TAG_SIZE;
  uint8_t* tag = packet.data;
  memset(tag, 0, TAG_SIZE);
  store<6>(tag + TAG_CORE_MAC_OFFSET, TAG_SOURCE_MAC);
  store<6>(tag + TAG_SWITCH_MAC_OFFSET, sender_mac);
  store<2>(tag + TAG_ETHER_TYPE_OFFSET, TAG_ETHER_TYPE);
  store<4>(tag + TAG_NSH_BASE_OFFSET, TAG_NSH_BASE);
  store<4>(tag + TAG_SERVICE_PATH_OFFSET, FIRST_SERVICE_INDEX);
  store<3>(tag + TAG_CLASS_ID_OFFSET, egress == NO_PORT ? TAG_CLASS_DETOUR : 0);
  store<2>(tag + TAG_BUCKET_OFFSET, bucket);
  tag[TAG_INGRESS_PORT_OFFSET] = NO_PORT;
  tag[TAG_EGRESS_PORT_OFFSET] = egress;
}

// For a frame that has a tag. That one stays for the elements, and a second takes it to them.
inline void address_to_elements(Packet& packet, uint64_t sender_mac, uint32_t errand_class) {
  store<3>(packet.data + TAG_CLASS_ID_OFFSET, errand_class);
  push_tag(packet, sender_mac, ELEMENT_EXIT);
}

inline uint32_t tagged_class(const uint8_t* tag) {
  return static_cast<uint32_t>(load<4>(tag + TAG_CLASS_ID_OFFSET - 1) & 0xFF'FFFFU);
}

inline uint32_t tagged_bucket(const uint8_t* tag) {
  return static_cast<uint32_t>(load<2>(tag + TAG_BUCKET_OFFSET));
}

}  // namespace p4chain
