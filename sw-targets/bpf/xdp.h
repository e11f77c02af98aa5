// What the programs in a driver share.
#pragma once

#include "frame.h"

MAP(sockets);  // by queue

#ifdef SEES_HIDDEN_TAGS
// The kernel shows it only to programs that may be used under the GPL, as those in this folder may.
char LICENSE[] SEC("license") = "GPL";
extern int bpf_xdp_metadata_rx_vlan_tag(const struct xdp_md* context, __u16* type,
                                        __u16* control) __ksym;
#endif

// A veth hands over a VLAN tag beside the frame if its peer did. Only newer kernels can show it.
static __always_inline struct tag hidden_tag(const struct xdp_md* context) {
  struct tag tag = {};
#ifdef SEES_HIDDEN_TAGS
  bpf_xdp_metadata_rx_vlan_tag(context, &tag.type, &tag.control);
#endif
  return tag;
}
