// Everything that a rule can match, copied once from the headers and zero where a packet has no
// such field. The controller's fields and the workers' struct derive from it.
// An IPv4 address fills the top of the _high half, so that prefixes work alike in both families.
// An ICMP query's id stands as the asker's port.
struct key_t {
    bit<8> port;
    bit<8> to;
    bit<8> family;
    bit<8> protocol;
    bit<16> src_port;
    bit<16> dst_port;
    bit<64> src_high;
    bit<64> src_low;
    bit<64> dst_high;
    bit<64> dst_low;
    bit<8> tcp_flags;
    bit<8> icmp_type;
    bit<8> icmp_code;
    bit<8> tos;
    bit<8> ttl;
    bit<8> ip_flags;
    bit<16> ether_type;
    bit<16> vlan;
    bit<16> inner_vlan;
    bit<16> length;
    bit<48> ether_src;
    bit<48> ether_dst;
}

// DPDK's pipeline breaks beyond 256 bytes of metadata, the compiler's temporaries included.
struct metadata_t {
    key_t key;
    bit<24> class_id;
    bit<32> service_path;
    bit<32> session_hash;
    SWITCH_PORT ingress_port;
    bit<16> egress_port;
    bit<16> bucket;
    bit<16> bucket_mask;
    bit<16> src_first;      // the block of buckets that each end belongs to
    bit<16> src_mask;
    bit<16> dst_first;
    bit<16> dst_mask;
    bit<16> network_offset;
    bit<16> parsed;         // bytes of IP headers, options and extensions included
    bit<16> remaining;      // bytes that the length checks have not yet accounted for
    bit<16> word;           // scratch
    bit<8> generation;
    bit<8> verdict;
    bit<8> routed;
    bit<8> sessions;
    bit<8> is_fragment;
    bit<8> is_icmp_error;
    bit<8> unparsed_extension;
    bit<8> src_role;
    bit<8> dst_role;
    bit<8> is_punted;       // its class forwards it, but it needs a core
#ifdef REWRITES
    bit<8> is_gated;        // it meets routing_gate.p4
    bit<16> gate;           // which there
#endif
    bit<64> src_hash;
    bit<64> dst_hash;
    bit<64> shifted;        // scratch
}
