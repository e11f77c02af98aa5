// The router profile: route and MAC lookup, and nothing else. It is for frames that something in
// front of it has found to be whole, untagged and meant for it, as `p4chain follow` has XDP do.
// An entry file supplies the macros SWITCH_PORT and SEND_TO and the ingress port, and drops the
// packet unless meta.is_sent.

#include "constants.p4"
#include "workarounds.p4"
#include "headers.p4"

const bit<32> ROUTER_ROUTES = 65536;
const bit<32> ROUTER_MACS = 65536;

struct router_headers_t {
    frame_h frame;
    ethernet_h ethernet;
    ipv4_h ipv4;
    ipv6_h ipv6;
}

struct router_metadata_t {
    SWITCH_PORT ingress_port;
    bit<8> bridge;
    bit<8> family;
    bit<8> is_sent;
    bit<32> sum;
    bit<48> own_mac;
    bit<48> ether_dst;
    bit<64> dst_high;
    bit<64> dst_low;
}

parser RouterParser(packet_in packet, inout router_headers_t hdr, inout router_metadata_t meta) {
    state start {
        meta.family = FAMILY_OTHER;
        meta.is_sent = 0;
        meta.sum = 0;
        meta.dst_high = 0;
        meta.dst_low = 0;
        packet.extract(hdr.ethernet);
        meta.ether_dst = hdr.ethernet.dst;
        transition select(hdr.ethernet.ether_type) {
            0x0800: ipv4;
            0x86DD: ipv6;
            default: accept;
        }
    }

    state ipv4 {
        packet.extract(hdr.ipv4);
        meta.family = FAMILY_IPV4;
        COPY(meta.dst_high, 64, hdr.ipv4.dst)
        meta.dst_high = meta.dst_high << 32;
        transition accept;
    }

    state ipv6 {
        packet.extract(hdr.ipv6);
        meta.family = FAMILY_IPV6;
        meta.dst_high = hdr.ipv6.dst_high;
        meta.dst_low = hdr.ipv6.dst_low;
        transition accept;
    }
}

control CountHop(inout router_headers_t hdr, inout router_metadata_t meta) {
    apply {
        if (hdr.ipv4.isValid()) {
            hdr.ipv4.ttl = hdr.ipv4.ttl - 1;
            // RFC 1624, which never gives 0xFFFF.
            COPY(meta.sum, 32, hdr.ipv4.checksum)
            meta.sum = meta.sum + 0x100;
            if (meta.sum > 0xFFFE) {
                meta.sum = meta.sum + 1;
            }
            hdr.ipv4.checksum = (bit<16>)meta.sum;
        } else {
            hdr.ipv6.hop_limit = hdr.ipv6.hop_limit - 1;
        }
    }
}

control Router(inout router_headers_t hdr, inout router_metadata_t meta) {
    @id(1) @name(".admit")
    action admit(bit<8> bridge, bit<48> mac) {
        meta.bridge = bridge;
        meta.own_mac = mac;
    }

    @id(2) @name(".route_to")
    action route_to(SWITCH_PORT egress_port, bit<48> src_mac, bit<48> dst_mac) {
        hdr.ethernet.src = src_mac;
        hdr.ethernet.dst = dst_mac;
        meta.is_sent = 1;
        SEND_TO(egress_port);
    }

    @id(3) @name(".bridge_to")
    action bridge_to(SWITCH_PORT egress_port) {
        meta.is_sent = 1;
        SEND_TO(egress_port);
    }

    // Frames for `mac` are routed, and the others bridged.
    @id(1) @name(".ports")
    table ports {
        key = { meta.ingress_port : exact @name("ingress_port"); }
        actions = { admit; @defaultonly NoAction; }
        const default_action = NoAction;
        size = PORT_ENTRIES;
    }

    // A prefix's priority is its length plus 1. A neighbour is a route to one address.
    @id(2) @name(".routes")
    table routes {
        key = {
            meta.family : ternary @name("family");
            meta.dst_high : ternary @name("dst_high");
            meta.dst_low : ternary @name("dst_low");
        }
        actions = { route_to; @defaultonly NoAction; }
        const default_action = NoAction;
        size = ROUTER_ROUTES;
    }

    @id(3) @name(".macs")
    table macs {
        key = {
            meta.bridge : exact @name("bridge");
            meta.ether_dst : exact @name("ether_dst");
        }
        actions = { bridge_to; @defaultonly NoAction; }
        const default_action = NoAction;
        size = ROUTER_MACS;
    }

    apply {
        if (ports.apply().hit) {
            if (meta.ether_dst == meta.own_mac) {
                if (routes.apply().hit) {
                    CountHop.apply(hdr, meta);
                }
            } else {
                macs.apply();
            }
        }
    }
}
