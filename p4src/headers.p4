// Every field is whole bytes and at most 64 bits: p4c-dpdk spends metadata on narrower ones
// and miscompiles wider ones.

header ethernet_h {
    bit<48> dst;
    bit<48> src;
    bit<16> ether_type;
}

header vlan_h {
    bit<16> control_info;
    bit<16> ether_type;
}

header arp_h {
    bit<48> formats;
    bit<16> operation;
    bit<48> sender_mac;
    bit<32> sender;
    bit<48> target_mac;
    bit<32> target;
}

header ipv4_h {
    bit<8> version_ihl;
    bit<8> tos;
    bit<16> total_length;
    bit<16> id;
    bit<16> flags_offset;
    bit<8> ttl;
    bit<8> protocol;
    bit<16> checksum;
    bit<32> src;
    bit<32> dst;
}

header ipv4_options_h {
    varbit<320> options;
}

header ipv6_h {
    bit<16> version_class;
    bit<16> flow_label;
    bit<16> payload_length;
    bit<8> next_header;
    bit<8> hop_limit;
    bit<64> src_high;
    bit<64> src_low;
    bit<64> dst_high;
    bit<64> dst_low;
}

header extension_h {
    bit<8> next_header;
    bit<8> extra_words;
    bit<48> first_bytes;
}

header extension_body_h {
    varbit<1984> body;
}

header fragment_h {
    bit<8> next_header;
    bit<8> reserved;
    bit<16> offset_flags;
    bit<32> id;
}

header tcp_h {
    bit<16> src_port;
    bit<16> dst_port;
    bit<32> sequence;
    bit<32> ack;
    bit<8> data_offset;
    bit<8> flags;
    bit<16> window;
    bit<16> checksum;
    bit<16> urgent;
}

// SCTP starts with the same two ports.
header udp_h {
    bit<16> src_port;
    bit<16> dst_port;
    bit<16> length;
    bit<16> checksum;
}

header icmp_h {
    bit<8> type;
    bit<8> code;
    bit<16> checksum;
    bit<16> id;
    bit<16> sequence;
}

// An outer Ethernet header and NSH with its fixed context, whose last word is fields_h.
// The workers' offsets derive from it.
header tag_h {
    bit<48> core_mac;
    bit<48> switch_mac;
    bit<16> ether_type;
    bit<32> nsh_base;
    bit<32> service_path;
    bit<8> generation;
    bit<24> class_id;
    bit<32> session_hash;
    bit<16> bucket;
    bit<8> ingress_port;
    bit<8> egress_port;
}

// Your own classifier keys; see fields.p4. They travel in the tag, so keep the total at 32 bits.
header fields_h {
    bit<32> spare;
}

// The same NSH header on a frame that a worker sends back.
header returned_h {
    bit<64> base_and_path;
    bit<8> generation;
    bit<24> class_id;
    bit<32> session_hash;
    bit<16> bucket;
    bit<8> ingress_port;
    bit<8> egress_port;
    bit<32> fields;
}

// A gate, and its session's TCP numbers, on their way between the switch and a worker.
// The workers' offsets derive from it. See gate.p4.
header flow_h {
    bit<8> order;
    bit<24> class_id;
    bit<16> cell;
    bit<8> is_loaded;
    bit<8> unused;
    bit<32> cookie;
    bit<32> ticket;
    bit<32> opened;
    bit<32> forward_end;
    bit<32> forward_ack;
    bit<32> forward_edge;
    bit<32> forward_window;
    bit<32> reply_end;
    bit<32> reply_ack;
    bit<32> reply_edge;
    bit<32> reply_window;
}

// What the DPDK switch puts before each frame, because PNA does not tell a packet's length.
header frame_h {
    bit<16> length;
}

struct headers_t {
#ifdef REWRITES
    flow_h flow;
    flow_h order;
    vlan_h exit_vlan;
    arrival_h arrival;
    exact_key_h exact;
    hop_h hop;
    translation_h translation;
    gate_h gate;
    routing_h routing;
    peek_h peek;
    segment_h segment;
#endif
    frame_h frame;
    tag_h tag;
    fields_h fields;
    ethernet_h ethernet;
    returned_h returned;
    vlan_h vlan;
    vlan_h inner_vlan;
    arp_h arp;
    ipv4_h ipv4;
    ipv4_options_h ipv4_options;
    ipv6_h ipv6;
    extension_h extension1;
    extension_body_h body1;
    extension_h extension2;
    extension_body_h body2;
    extension_h extension3;
    extension_body_h body3;
    fragment_h fragment;
    extension_h extension4;
    extension_body_h body4;
    tcp_h tcp;
    udp_h udp;
    icmp_h icmp;
}
