// LPM, a hashed exact table, checksums, counters in egress, and a rewrite behind a varbit.

#include "common.p4"

header options_h {
    varbit<320> options;
}

struct headers_t {
    ethernet_h ethernet;
    ipv4_h ipv4;
    options_h options;
    udp_h udp;
}

struct metadata_t {
    bit<32> next_hop;
}

PARSER {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            0x0800: ipv4;
            default: accept;
        }
    }

    state ipv4 {
        packet.extract(hdr.ipv4);
        packet.extract(hdr.options, (bit<32>)((bit<16>)(hdr.ipv4.ihl - 5) * 32));
        transition select(hdr.ipv4.offset, hdr.ipv4.protocol) {
            (0, 17): udp;
            default: accept;
        }
    }

    state udp {
        packet.extract(hdr.udp);
        transition accept;
    }
}

CHECKSUM(Verify) {
    apply {
        verify_checksum(hdr.ipv4.isValid() && hdr.ipv4.ihl == 5, IPV4_FIELDS(hdr.ipv4),
                        hdr.ipv4.checksum, HashAlgorithm.csum16);
    }
}

CONTROL(Inward) {
    action drop() { mark_to_drop(standard); }
    action punt() { standard.egress_spec = CPU_PORT; }
    action via(bit<32> gateway) { meta.next_hop = gateway; }
    action on_link() { meta.next_hop = hdr.ipv4.dst; }
    action send(bit<48> mac, bit<9> port) {
        hdr.ethernet.dst = mac;
        hdr.ipv4.ttl = hdr.ipv4.ttl - 1;
        standard.egress_spec = port;
    }
    action redirect(bit<16> port) { hdr.udp.dst_port = port; }

    table routes {
        key = { hdr.ipv4.dst : lpm @name("dst"); }
        actions = { via; on_link; drop; }
        default_action = drop;
        size = 40;
    }

    table neighbours {
        key = { meta.next_hop : exact @name("address"); }
        actions = { send; punt; }
        default_action = punt;
        size = 128;
    }

    table services {
        key = { hdr.udp.dst_port[7:0] : exact @name("low_byte"); }
        actions = { redirect; NoAction; }
        size = 16;
    }

    apply {
        if (!hdr.ipv4.isValid() || standard.parser_error != error.NoError || hdr.ipv4.ttl <= 1) {
            punt();
        } else if (standard.checksum_error == 1) {
            drop();
        } else {
            switch (routes.apply().action_run) {
                via:
                on_link: { neighbours.apply(); }
            }
            if (hdr.udp.isValid()) {
                services.apply();
            }
        }
    }
}

CONTROL(Outward) {
    counter(8, CounterType.packets_and_bytes) sent;

    apply {
        if (standard.egress_port != CPU_PORT) {
            hdr.ethernet.src = 39w0x0100000000 ++ standard.egress_port;
            sent.count((bit<32>)standard.egress_port);
        }
    }
}

CHECKSUM(Update) {
    apply {
        update_checksum(hdr.ipv4.isValid() && hdr.ipv4.ihl == 5, IPV4_FIELDS(hdr.ipv4),
                        hdr.ipv4.checksum, HashAlgorithm.csum16);
    }
}

SWITCH
