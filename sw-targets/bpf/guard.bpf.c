// The guard in an interface's driver, in front of its AF_XDP sockets.
#include "xdp.h"

typedef struct xdp_md context_t;
enum { CAN_SHARE = false };

#include "guard.h"

enum { CHUNK_BYTES = 512, MOST_CHUNKS = 8 };  // a frame fits a page
enum { MOST_TUNNEL_BYTES = 290 };             // as in io/offloads.cpp

MAP(chunk);  // for each CPU, with 8 bytes to spare

static __always_inline bool load_bytes(context_t* context, __u32 offset, void* to, __u32 size) {
  return bpf_xdp_load_bytes(context, offset, to, size) == 0;
}

// Copies as much as fits, with zeros behind it.
static __always_inline __u8* load_chunk(context_t* context, __u32 offset, __u32 size) {
  const __u32 first = 0;
  __u8* bytes = bpf_map_lookup_elem(&chunk, &first);
  const __u64 taken = bounded_size(size, CHUNK_BYTES);
  if (!bytes || size == 0 || !load_bytes(context, offset, bytes, taken)) {
    return 0;
  }
  *(__u32*)(bytes + taken) = 0;
  return bytes;
}

// Whether an IP header in these bytes states just the length that is left.
__noinline int ends_with_packet(context_t* context, __u32 offset, __u32 size) {
  const __u8* bytes = load_chunk(context, offset, size);
  if (!bytes) {
    return true;
  }
  for (__u32 at = 0; at <= MOST_TUNNEL_BYTES && at + 28 <= size; at += 2) {
    const __u8* ip = bytes + at;
    if ((ip[0] >> 4 == 4 && word_at(ip + 2) == size - at) ||
        (ip[0] >> 4 == 6 && word_at(ip + 4) + IPV6_SIZE == size - at)) {
      return true;
    }
  }
  return false;
}

// XDP cannot see which of a veth's checksums are unfinished.
static __always_inline bool may_be_tunnel(context_t* context, const struct key* key,
                                          const struct packet* packet) {
  const __u32 size = transport_size(packet);
  return packet->is_from_veth && size >= 28 && !looks_unfinished(key, packet) &&
         ends_with_packet(context, packet->transport, size);
}

__noinline __u32 sum_of(context_t* context, __u32 offset, __u32 size) {
  __u64 sum = 0;
  for (__u32 done = 0; done < MOST_CHUNKS * CHUNK_BYTES && done < size; done += CHUNK_BYTES) {
    __u8* bytes = load_chunk(context, offset + done, size - done);
    __u64 padded = (size - done + 3) & ~3U;
    barrier_var(padded);
    if (bytes) {
      sum +=
          (__u32)bpf_csum_diff(0, 0, (__u32*)bytes, padded < CHUNK_BYTES ? padded : CHUNK_BYTES, 0);
    }
  }
  return fold(sum);
}

// Puts a tag, or none, in the place of the `present` bytes of one.
static __always_inline bool retag(context_t* context, int present, struct tag tag) {
  const int wanted = tag.type != 0 ? VLAN_SIZE : 0;
  if (present + wanted == 0) {
    return true;
  }
  __u32* words = (__u32*)START_OF(context);
  if ((__u8*)(words + 4) > END_OF(context)) {
    return false;
  }
  const __u32 macs[3] = {words[0], words[1], words[2]};
  if (bpf_xdp_adjust_head(context, present - wanted) != 0) {
    return false;
  }
  words = (__u32*)START_OF(context);
  if ((__u8*)(words + 4) > END_OF(context)) {
    return false;
  }
  __builtin_memcpy(words, macs, sizeof macs);
  if (wanted != 0) {
    words[3] = tag.type | (__u32)bpf_htons(tag.control) << 16;
  }
  return true;
}

// A frame that XDP sends has lost what lay beside it: a tag, and that its checksum is unfinished.
static __always_inline enum verdict forward(context_t* context, const struct key* key,
                                            struct packet* packet, const struct action* action) {
  if (packet->is_from_veth && looks_unfinished(key, packet)) {
    const __u16 checksum = ~sum_of(context, packet->transport, transport_size(packet));
    packet->checksum = checksum == 0 && key->protocol == UDP ? 0xFFFF : checksum;
  }
  rewrite(START_OF(context), END_OF(context), key, packet, action);
  store_checksum(START_OF(context), END_OF(context), key, packet, action);
  const struct tag tag = {.type = action->vlan != 0 ? bpf_htons(TYPE_VLAN) : 0,
                          .control = action->vlan};
  return retag(context, (int)packet->network - ETHERNET_SIZE, tag) &&
                 bpf_redirect(action->interface, 0) == XDP_REDIRECT
             ? FORWARD
             : DISCARD;
}

SEC("xdp")
int guard(context_t* context) {
  const struct tag tag = hidden_tag(context);
  const enum verdict verdict = choose(context, tag, END_OF(context) - START_OF(context), 0);
  if (verdict == TO_CORES && retag(context, 0, tag)) {
    return (int)bpf_redirect_map(&sockets, context->rx_queue_index, XDP_DROP);
  }
  if (verdict == FORWARD) {
    return XDP_REDIRECT;
  }
  return verdict == TO_HOST ? XDP_PASS : XDP_DROP;
}
