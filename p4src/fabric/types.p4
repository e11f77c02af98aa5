// The flags are V, R, M, Op-Length and Hop Count (RFC 6325, 3.1).
header trill_h {
    bit<16> flags;
    bit<16> egress;
    bit<16> ingress;
}

header ports_h {
    bit<16> src_port;
    bit<16> dst_port;
}

// The copier sends a frame back once for each bit of `ports`, with the bit's number as `port`.
header copy_h {
    bit<64> ports;
    bit<8> port;
    bit<8> came_by;
}

@controller_header("packet_in")
header packet_in_h {
    bit<8> port;
    bit<8> reason;
}

@controller_header("packet_out")
header packet_out_h {
    bit<64> ports;
    bit<16> mark;
}

// A host's frame is parsed into `outer` and `vlan`.
struct fabric_headers_t {
    frame_h frame;
    packet_in_h to_cpu;
    packet_out_h from_cpu;
    copy_h copy;
    ethernet_h outer;
    trill_h trill;
    ethernet_h inner;
    vlan_h vlan;
    ipv4_h ipv4;
    ipv6_h ipv6;
    ports_h ports;
}

const bit<8> SIDE_NONE = 0;
const bit<8> SIDE_LINK = 1;
const bit<8> SIDE_HOST = 2;

struct fabric_metadata_t {
    bit<16> ingress_port;
    bit<16> egress_port;
    bit<16> length;
    bit<16> parsed;
    bit<16> nickname;       // this node's
    bit<16> tree;
    bit<16> hops;
    bit<16> vlan;
    bit<16> word;           // scratch
    bit<16> slot;
    bit<8> side;
    bit<8> exit_side;
    bit<8> port;
    bit<8> known_port;
    bit<8> to;
    bit<8> fault;
    bit<8> reason;
    bit<8> tells;           // whether the CPU hears of what the host sends
    bit<8> is_routed;
    bit<8> is_flooded;
    bit<8> count;           // scratch
    bit<48> own_mac;
    bit<48> peer_mac;
    bit<48> mac;            // a key
    bit<64> ports;
    bit<64> more_paths;
    bit<64> state;
    bit<64> high;
    bit<64> low;
    bit<64> shifted;        // scratch
}
