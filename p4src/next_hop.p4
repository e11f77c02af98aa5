// Finds how a packet that its class forwards must leave, or else sends it to a core.

// The MTU of a plain wire, which depends on nothing that the workers know.
#define ANY_SIZE 0xFFFF

#define SET_HOP(is_routed)          \
    hdr.hop.setValid();             \
    hdr.hop.routed = is_routed;     \
    hdr.hop.vlan = vlan;            \
    hdr.hop.mtu = mtu;

// Drops the hop if the packet needs more than the pipeline does.
control CheckHop(inout headers_t hdr) {
    apply {
        if (hdr.arrival.is_addressed == 0 ||
            (hdr.hop.routed != 0 && hdr.arrival.is_routable == 0)) {
            hdr.hop.setInvalid();
        } else if (hdr.hop.mtu < hdr.arrival.size) {
            hdr.hop.setInvalid();
        }
    }
}

control FindNeighbour(inout headers_t hdr, inout metadata_t meta) {
    @id(22) @name(".set_neighbour")
    action set_neighbour(bit<48> mac) {
        hdr.hop.dst_mac = mac;
    }

    @id(11) @name(".neighbours")
    table neighbours {
        key = {
            hdr.exact.dst_high : exact @name("dst_high");
            hdr.exact.dst_low : exact @name("dst_low");
            hdr.exact.family : exact @name("family");
            hdr.exact.to : exact @name("to");
        }
        actions = { set_neighbour; @defaultonly NoAction; }
        const default_action = NoAction;
        size = NEIGHBOUR_ENTRIES;
    }

    apply {
        COPY(hdr.exact.to, 8, meta.key.to)
        if (neighbours.apply().miss) {
            hdr.hop.setInvalid();
        }
    }
}

control FindNextHop(inout headers_t hdr, inout metadata_t meta) {
    @id(18) @name(".bridge")
    action bridge(bit<16> vlan, bit<16> mtu) {
        SET_HOP(0)
        hdr.hop.is_on_link = 0;
    }

    @id(19) @name(".route_via")
    action route_via(bit<16> vlan, bit<16> mtu, bit<48> src_mac, bit<48> dst_mac) {
        SET_HOP(1)
        hdr.hop.is_on_link = 0;
        hdr.hop.src_mac = src_mac;
        hdr.hop.dst_mac = dst_mac;
    }

    @id(20) @name(".route_on_link")
    action route_on_link(bit<16> vlan, bit<16> mtu, bit<48> src_mac) {
        SET_HOP(1)
        hdr.hop.is_on_link = 1;
        hdr.hop.src_mac = src_mac;
    }

    @id(21) @name(".punt")
    action punt() {
        hdr.hop.setInvalid();
    }

    @id(10) @name(".next_hops")
    table next_hops {
        key = {
            meta.key.to : exact @name("to");
            meta.generation : ternary @name("generation");
            meta.key.family : ternary @name("family");
            meta.key.dst_high : ternary @name("dst_high");
            meta.key.dst_low : ternary @name("dst_low");
        }
        actions = { bridge; route_via; route_on_link; punt; }
        const default_action = punt;
        size = MAX_ROUTES;
    }

    apply {
        if (hdr.arrival.isValid()) {
            meta.key.length = meta.key.length + hdr.arrival.tag_size;
            if (hdr.arrival.epoch != 0 && meta.verdict != VERDICT_DROP && meta.is_fragment == 0) {
                meta.is_gated = 1;
            }
            if (hdr.arrival.is_admitted == 0) {
                meta.class_id = CLASS_UNCLASSIFIED;
                meta.service_path = 0;
                meta.verdict = VERDICT_CORE;
            } else if (meta.verdict == VERDICT_FORWARD) {
                next_hops.apply();
                if (hdr.hop.isValid() && hdr.hop.mtu == ANY_SIZE && hdr.arrival.tag_size == 0) {
                    meta.is_gated = 0;
                }
                if (hdr.hop.isValid() && hdr.hop.is_on_link == 1) {
                    FindNeighbour.apply(hdr, meta);
                }
                if (hdr.hop.isValid()) {
                    CheckHop.apply(hdr);
                }
                if (!hdr.hop.isValid()) {
                    meta.is_punted = 1;
                }
            }
        }
    }
}

// What the class's counter cannot tell of the packets that end in the pipeline.
control CountTagAndExit(inout headers_t hdr, inout metadata_t meta) {
    // Those whose bytes include their port's own tag, which BMv2 cannot leave out.
    @id(2) @name(".vlan_counter") COUNTER(MAX_CLASSES, 24) vlan_counter;
    @id(3) @name(".exit_counter") COUNTER(MAX_PORTS, 8) exit_counter;

    apply {
        if (hdr.arrival.isValid() && hdr.arrival.tag_size != 0) {
            COUNT(vlan_counter, meta.class_id);
        }
        if (hdr.hop.isValid()) {
            COUNT(exit_counter, meta.key.to);
        }
    }
}
