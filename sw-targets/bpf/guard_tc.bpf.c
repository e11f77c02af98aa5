// The guard at tc, beside a packet socket. What it passes, nftables gives to the host or the cores.
#include <asm-generic/errno-base.h>
#include <linux/pkt_cls.h>

#include "frame.h"

typedef struct __sk_buff context_t;
enum { CAN_SHARE = true };

#include "guard.h"

enum { RETURNED = 0x70340001 };  // the mark of what the cores hand back; see host/veth.py

static __always_inline bool load_bytes(context_t* context, __u32 offset, void* to, __u32 size) {
  return bpf_skb_load_bytes(context, offset, to, size) == 0;
}

static __always_inline bool may_be_unfinished(const struct key* key, const struct packet* packet) {
  return packet->segment_size != 0 || looks_unfinished(key, packet);
}

// No field tells. But asked for a header that cannot fit, the kernel first objects to a packet that
// is encapsulated already, or is to be cut into anything but TCP segments or UDP datagrams.
static __always_inline bool may_be_tunnel(context_t* context, const struct key* key,
                                          const struct packet* packet) {
  const __u64 header =
      BPF_F_ADJ_ROOM_FIXED_GSO | BPF_F_ADJ_ROOM_ENCAP_L3_IPV4 | BPF_F_ADJ_ROOM_ENCAP_L2(1);
  return may_be_unfinished(key, packet) &&
         bpf_skb_adjust_room(context, 0, BPF_ADJ_ROOM_MAC, header) != -EINVAL;
}

// Some cards hand over the sum of the whole frame, which the rewrite would make wrong. The kernel
// forgets it when the length changes.
static __always_inline bool forget_sum(context_t* context) {
  const __u32 size = context->len;
  return context->gso_size != 0 || bpf_csum_update(context, 0) < 0 ||
         (bpf_skb_change_tail(context, size + 1, 0) == 0 &&
          bpf_skb_change_tail(context, size, 0) == 0);
}

// Only the kernel knows whether the checksum is unfinished. If so, it covers just the addresses.
static __always_inline bool adjust_either_checksum(context_t* context, const struct key* key,
                                                   const struct packet* packet,
                                                   const struct action* action) {
  const __u32 place = checksum_place(key, packet);
  const __u64 flags = key->protocol == UDP ? BPF_F_MARK_MANGLED_0 : 0;
  const __u16 port_gain = fold(action->transport_gain + (__u16)~action->address_gain);
  return bpf_l4_csum_replace(context, place, 0, action->address_gain, flags | BPF_F_PSEUDO_HDR) ==
             0 &&
         bpf_l4_csum_replace(context, place, 0, port_gain, flags) == 0;
}

// Linux picks the transmit queue, and the flow in a qdisc, by what the frame carries with it: its
// receive queue, its hash and its socket. A core's frames have none of them, and so go by a hash of
// their headers as they leave. These must too, or they could overtake each other.
static __always_inline enum verdict send_like_core(context_t* context,
                                                   const struct action* action) {
  context->mark = context->priority = 0;
  barrier();  // the verifier refuses one store to two fields
  context->queue_mapping = 0;
  bpf_set_hash_invalid(context);
  // What comes by a veth still belongs to its sender's socket. Only a clone loses that.
  const struct bpf_sock* socket = context->sk;
  if (action->has_queues && socket && socket->state != BPF_TCP_CLOSE) {
    bpf_clone_redirect(context, action->interface, 0);
    return DISCARD;
  }
  return bpf_redirect(action->interface, 0) == TC_ACT_REDIRECT ? FORWARD : DISCARD;
}

static __always_inline enum verdict forward(context_t* context, const struct key* key,
                                            struct packet* packet, const struct action* action) {
  if (!forget_sum(context)) {
    return DISCARD;
  }
  rewrite(START_OF(context), END_OF(context), key, packet, action);
  if (!may_be_unfinished(key, packet)) {
    store_checksum(START_OF(context), END_OF(context), key, packet, action);
  } else if (action->rewrites && !adjust_either_checksum(context, key, packet, action)) {
    return DISCARD;
  }
  if ((context->vlan_present && bpf_skb_vlan_pop(context) != 0) ||
      (action->vlan != 0 && bpf_skb_vlan_push(context, bpf_htons(TYPE_VLAN), action->vlan) != 0)) {
    return DISCARD;
  }
  return send_like_core(context, action);
}

SEC("tc")
int guard(context_t* context) {
  if (context->mark == RETURNED) {
    return TC_ACT_UNSPEC;
  }
  // Enough for TCP's header, and for the target of ARP and neighbour discovery.
  const bool is_ipv6 = context->protocol == bpf_htons(TYPE_IPV6);
  const __u32 headers =
      at_most(context->len, ETHERNET_SIZE + (is_ipv6 ? IPV6_SIZE + 24 : IPV4_SIZE + 20));
  if (END_OF(context) - START_OF(context) < headers && bpf_skb_pull_data(context, headers) != 0) {
    return TC_ACT_UNSPEC;
  }
  const struct tag tag = {.type = context->vlan_present ? context->vlan_proto : 0,
                          .control = context->vlan_tci};
  const enum verdict verdict = choose(context, tag, context->len, context->gso_size);
  if (verdict == FORWARD) {
    return TC_ACT_REDIRECT;
  }
  return verdict == DISCARD ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}
