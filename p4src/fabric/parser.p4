// It checks no lengths, since DPDK's cannot, and adds up what it took.

parser FabricParser(packet_in packet, inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    state start {
        meta.parsed = 14;
        meta.word = 0;
        meta.count = 0;
        meta.vlan = 0;
        meta.mac = 0;
        meta.state = 0;
        meta.high = 0;
        meta.low = 0;
        meta.shifted = 0;
        meta.ports = 0;
        meta.fault = DROP_NONE;
        meta.reason = 0;
        meta.to = PORT_NONE;
        meta.is_routed = 0;
        meta.is_flooded = 0;
        transition select(meta.ingress_port) {
            SWITCH_PORT_COPIER: copy;
            CPU_PORT: from_cpu;
            default: outer;
        }
    }

    state copy {
        packet.extract(hdr.copy);
        meta.parsed = 24;
        transition outer;
    }

    state from_cpu {
        packet.extract(hdr.from_cpu);
        meta.parsed = 24;
        transition outer;
    }

    state outer {
        packet.extract(hdr.outer);
        transition select(hdr.outer.ether_type) {
            TRILL_ETHER_TYPE: trill;
            0x8100: vlan;
            0x0800: ipv4;
            0x86DD: ipv6;
            default: accept;
        }
    }

    state trill {
        meta.parsed = meta.parsed + 20;
        packet.extract(hdr.trill);
        packet.extract(hdr.inner);
        transition select(hdr.inner.ether_type) {
            0x8100: vlan;
            default: accept;
        }
    }

    state vlan {
        meta.parsed = meta.parsed + 4;
        packet.extract(hdr.vlan);
        transition select(hdr.vlan.ether_type) {
            0x0800: ipv4;
            0x86DD: ipv6;
            default: accept;
        }
    }

    state ipv4 {
        meta.parsed = meta.parsed + 20;
        packet.extract(hdr.ipv4);
        transition select(hdr.ipv4.version_ihl) {
            0x45: whole_ipv4;
            default: accept;
        }
    }

    // All fragments of a datagram take one path.
    state whole_ipv4 {
        transition select(hdr.ipv4.flags_offset) {
            0 &&& 0x3FFF: ipv4_protocol;
            default: accept;
        }
    }

    state ipv4_protocol {
        transition select(hdr.ipv4.protocol) {
            6: ports;
            17: ports;
            132: ports;
            default: accept;
        }
    }

    state ipv6 {
        meta.parsed = meta.parsed + 40;
        packet.extract(hdr.ipv6);
        transition select(hdr.ipv6.next_header) {
            6: ports;
            17: ports;
            132: ports;
            default: accept;
        }
    }

    state ports {
        meta.parsed = meta.parsed + 4;
        packet.extract(hdr.ports);
        transition accept;
    }
}

control FabricDeparser(packet_out packet, in fabric_headers_t hdr) {
    apply {
        packet.emit(hdr.to_cpu);
        packet.emit(hdr.copy);
        packet.emit(hdr.outer);
        packet.emit(hdr.trill);
        packet.emit(hdr.inner);
        packet.emit(hdr.vlan);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv6);
        packet.emit(hdr.ports);
    }
}
