// The checks that a port makes on a frame, and a router on a packet. The pipeline sends on only
// what passes them. A core says what is wrong with the rest.

control CheckIpv4Checksum(inout headers_t hdr) {
    apply {
        COPY(hdr.arrival.sum, 64, hdr.ipv4.version_ihl)
        hdr.arrival.sum = hdr.arrival.sum + (bit<64>)hdr.ipv4.ttl;
        hdr.arrival.sum = hdr.arrival.sum << 8;
        hdr.arrival.sum = hdr.arrival.sum + (bit<64>)hdr.ipv4.tos;
        hdr.arrival.sum = hdr.arrival.sum + (bit<64>)hdr.ipv4.protocol;
        hdr.arrival.sum = hdr.arrival.sum + (bit<64>)hdr.ipv4.total_length;
        hdr.arrival.sum = hdr.arrival.sum + (bit<64>)hdr.ipv4.id;
        COPY(hdr.arrival.part, 64, hdr.ipv4.flags_offset)
        hdr.arrival.part = hdr.arrival.part + (bit<64>)hdr.ipv4.checksum;
        hdr.arrival.part = hdr.arrival.part + (bit<64>)hdr.ipv4.src;
        hdr.arrival.part = hdr.arrival.part + (bit<64>)hdr.ipv4.dst;
        hdr.arrival.sum = hdr.arrival.sum + hdr.arrival.part;
#define FOLD                                                      \
        COPY(hdr.arrival.part, 64, hdr.arrival.sum)               \
        hdr.arrival.part = hdr.arrival.part >> 16;                \
        hdr.arrival.sum = hdr.arrival.sum & 0xFFFF;               \
        hdr.arrival.sum = hdr.arrival.sum + hdr.arrival.part;
        FOLD
        FOLD
        if (hdr.arrival.sum != 0xFFFF) {
            hdr.arrival.is_routable = 0;
        }
    }
}

control CheckRoutable(inout headers_t hdr, inout metadata_t meta) {
    apply {
        hdr.arrival.is_routable = 1;
        if (meta.key.ttl < 2) {
            hdr.arrival.is_routable = 0;
        }
        // RFC 1812 5.3.4: what came as a link-layer multicast goes no further.
        COPY(hdr.arrival.part, 64, meta.key.ether_dst)
        hdr.arrival.part = hdr.arrival.part & 0x010000000000;
        if (hdr.arrival.part != 0) {
            hdr.arrival.is_routable = 0;
        }
        if (hdr.ipv4.isValid()) {
            CheckIpv4Checksum.apply(hdr);
        } else {
            // A link-local source, in fe80::/10.
            COPY(hdr.arrival.part, 64, meta.key.src_high)
            hdr.arrival.part = hdr.arrival.part >> 54;
            if (hdr.arrival.part == 0x3FA) {
                hdr.arrival.is_routable = 0;
            }
        }
    }
}

control CheckPlain(inout headers_t hdr, inout metadata_t meta) {
    apply {
        if (meta.key.family == FAMILY_IPV4 || meta.key.family == FAMILY_IPV6) {
            hdr.arrival.is_plain = 1;
        }
        if (meta.is_fragment == 1 || (hdr.vlan.isValid() && hdr.arrival.tag_size == 0)) {
            hdr.arrival.is_plain = 0;
        }
        // Each by name, so that the FPGA's compiler sees that nothing behind them is rewritten.
        if (hdr.inner_vlan.isValid() || hdr.ipv4_options.isValid() || hdr.fragment.isValid() ||
            hdr.extension1.isValid() || hdr.body1.isValid() ||
            hdr.extension2.isValid() || hdr.body2.isValid() ||
            hdr.extension3.isValid() || hdr.body3.isValid() ||
            hdr.extension4.isValid() || hdr.body4.isValid()) {
            hdr.arrival.is_plain = 0;
        }
    }
}

control CheckArrival(inout headers_t hdr, inout metadata_t meta) {
    // A port without a VLAN has the id 0, and one that takes frames for any address has the mac 0.
    // Under the epoch 0, its packets meet no routing gate.
    @id(17) @name(".set_interface")
    action set_interface(bit<16> vlan, bit<48> mac, bit<32> epoch) {
        hdr.arrival.setValid();
        hdr.arrival.vlan = vlan;
        hdr.arrival.mac = mac;
        hdr.arrival.epoch = epoch;
        hdr.arrival.tag_size = 0;
        hdr.arrival.is_admitted = 1;
        hdr.arrival.is_addressed = 0;
        hdr.arrival.is_plain = 0;
        hdr.arrival.is_routable = 0;
    }

    // The packets of a port that has no entry meet no flow entry and no next hop.
    @id(9) @name(".interfaces")
    table interfaces {
        key = { meta.key.port : exact @name("port"); }
        actions = { set_interface; @defaultonly NoAction; }
        const default_action = NoAction;
        size = MAX_PORTS;
    }

    apply {
        if (meta.key.port != WORKER_PORT && meta.class_id == CLASS_UNCLASSIFIED) {
            interfaces.apply();
        }
        if (hdr.arrival.isValid()) {
            COPY(hdr.arrival.size, 16, meta.key.length)
            hdr.arrival.size = hdr.arrival.size - meta.network_offset;
            if (hdr.arrival.vlan != 0) {
                hdr.arrival.vlan = hdr.arrival.vlan | VLAN_PRESENT;
                if (meta.key.vlan == hdr.arrival.vlan) {
                    hdr.arrival.tag_size = 4;
                } else {
                    hdr.arrival.is_admitted = 0;
                }
            }
            if (hdr.arrival.is_admitted == 1 &&
                (hdr.arrival.mac == 0 || hdr.arrival.mac == meta.key.ether_dst)) {
                hdr.arrival.is_addressed = 1;
                CheckPlain.apply(hdr, meta);
            }
            if (hdr.arrival.is_plain == 1) {
                CheckRoutable.apply(hdr, meta);
            }
        }
    }
}

// Rules see a frame without its port's own tag. FindNextHop restores the length, for the counters.
control HidePortTag(inout headers_t hdr, inout metadata_t meta) {
    apply {
        if (hdr.arrival.isValid() && hdr.arrival.tag_size != 0) {
            COPY(meta.key.vlan, 16, meta.key.inner_vlan)
            meta.key.inner_vlan = 0;
            meta.key.length = meta.key.length - hdr.arrival.tag_size;
        }
    }
}
