// VXLAN and VLAN headers put on and taken off, a ternary list, constant entries, and exit.

#include "common.p4"

header vlan_h {
    bit<4> priority;
    bit<12> id;
    bit<16> ether_type;
}

header vxlan_h {
    bit<32> flags;
    bit<24> vni;
    bit<8> reserved;
}

struct headers_t {
    ethernet_h ethernet;
    vlan_h vlan;
    ipv4_h ipv4;
    udp_h udp;
    vxlan_h vxlan;
    ethernet_h inner_ethernet;
}

struct metadata_t {
    bit<24> segment;
}

PARSER {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            0x8100: vlan;
            0x0800: maybe_vxlan;
            default: accept;
        }
    }

    state vlan {
        packet.extract(hdr.vlan);
        meta.segment = (bit<24>)hdr.vlan.id;
        transition accept;
    }

    state maybe_vxlan {
        transition select(packet.lookahead<bit<80>>()[7:0], packet.lookahead<bit<192>>()[15:0]) {
            (17, 4789): vxlan;
            default: accept;
        }
    }

    state vxlan {
        packet.extract(hdr.ipv4);
        packet.extract(hdr.udp);
        packet.extract(hdr.vxlan);
        packet.extract(hdr.inner_ethernet);
        meta.segment = hdr.vxlan.vni;
        transition accept;
    }
}

CHECKSUM(Verify) { apply {} }

CONTROL(Inward) {
    counter(4, CounterType.packets) denied;

    action punt() {
        standard.egress_spec = CPU_PORT;
        exit;
    }
    action deny(bit<2> reason) {
        denied.count((bit<32>)reason);
        mark_to_drop(standard);
        exit;
    }
    action local(bit<9> port, bit<12> vlan) {
        standard.egress_spec = port;
        if (vlan != 0) {
            hdr.vlan.setValid();
            hdr.vlan = { 0, vlan, hdr.ethernet.ether_type };
            hdr.ethernet.ether_type = 0x8100;
        }
    }
    action remote(bit<9> port, bit<48> next_hop, bit<32> peer) {
        bit<16> length = (bit<16>)standard.packet_length;
        standard.egress_spec = port;
        hdr.inner_ethernet = hdr.ethernet;
        hdr.ethernet = { next_hop, 0x020000000001, 0x0800 };
        hdr.ipv4 = { 4, 5, 0, length + 36, 0, 2, 0, 64, 17, 0, 0xC0000201, peer };
        hdr.udp = { (bit<16>)hdr.inner_ethernet.src | 0xC000, 4789, length + 16, 0 };
        hdr.vxlan = { 0x08000000, meta.segment, 0 };
    }

    table control_frames {
        key = {
            hdr.ethernet.dst : ternary;
            hdr.ethernet.ether_type : ternary;
        }
        actions = { punt; NoAction; }
        const entries = {
            (0x0180C2000002, _) : NoAction();
            (0x0180C2000000 &&& 0xFFFFFFFFFFF0, _) : punt();
            (_, 0x88CC) : punt();
        }
        const default_action = NoAction;
    }

    table filter {
        key = {
            standard.ingress_port : optional @name("port");
            meta.segment : ternary @name("segment");
            hdr.ethernet.src : ternary @name("src");
            hdr.vxlan.isValid() : exact @name("is_tunnelled");
        }
        actions = { deny; NoAction; }
        size = 24;
    }

    table stations {
        key = {
            meta.segment : exact @name("segment");
            hdr.ethernet.dst : exact @name("dst");
        }
        actions = { local; remote; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 64;
    }

    apply {
        if (standard.parser_error != error.NoError) {
            punt();
        }
        control_frames.apply();
        filter.apply();
        if (hdr.vxlan.isValid()) {
            hdr.ethernet = hdr.inner_ethernet;
            hdr.ipv4.setInvalid();
            hdr.udp.setInvalid();
            hdr.vxlan.setInvalid();
            hdr.inner_ethernet.setInvalid();
        } else if (hdr.vlan.isValid()) {
            hdr.ethernet.ether_type = hdr.vlan.ether_type;
            hdr.vlan.setInvalid();
        }
        if (stations.apply().miss) {
            standard.egress_spec = CPU_PORT;
        }
    }
}

CONTROL(Outward) {
    apply {
        if (standard.egress_port == standard.ingress_port) {
            mark_to_drop(standard);
        }
    }
}

CHECKSUM(Update) {
    apply {
        update_checksum(hdr.vxlan.isValid(), IPV4_FIELDS(hdr.ipv4),
                        hdr.ipv4.checksum, HashAlgorithm.csum16);
    }
}

SWITCH
