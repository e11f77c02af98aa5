// A host's frame gets its VLAN and its TRILL header, and the CPU learns where the host is.

#define STATION_KEY(address)                            \
    COPY(meta.mac, 48, address)                         \
    meta.mac = meta.mac | 0xFFFFFF;                     \
    if (meta.mac == (CORE_MACS | 0xFFFFFF)) {           \
        meta.mac = meta.mac & 0xFFFFFFFFFF00;           \
    }                                                   \
    meta.mac = meta.mac | 0xFFFFFF000000;               \
    meta.mac = meta.mac & address;

#define IS_GROUP(address) (address & 0x010000000000 != 0)

control FindVlan(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    @id(6) @name(".set_vlan")
    action set_vlan(bit<16> vlan) {
        meta.vlan = vlan;
    }

    @id(7) @name(".refuse_vlan")
    action refuse_vlan() {
        meta.fault = DROP_WRONG_VLAN;
    }

    // VLAN 0 stands for frames without a tag, or with only a priority.
    @id(3) @name(".vlans")
    table vlans {
        key = {
            meta.port : exact @name("port");
            meta.vlan : exact @name("vlan");
        }
        actions = { set_vlan; @defaultonly refuse_vlan; }
        const default_action = refuse_vlan;
        size = FABRIC_MEMBERSHIPS;
    }

    apply {
        if (hdr.trill.isValid()) {
            meta.fault = DROP_NOT_FROM_A_NEIGHBOUR;
        } else if (IS_GROUP(hdr.outer.src)) {
            meta.fault = DROP_BAD_HEADER;
        } else {
            vlans.apply();
        }
    }
}

// The egress nickname and the outer addresses come once the way is known.
control Encapsulate(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    apply {
        if (!hdr.vlan.isValid()) {
            hdr.vlan.setValid();
            hdr.vlan.control_info = 0;
            hdr.vlan.ether_type = hdr.outer.ether_type;
        }
        hdr.vlan.control_info = hdr.vlan.control_info | meta.vlan;
        hdr.inner.setValid();
        hdr.inner.dst = hdr.outer.dst;
        hdr.inner.src = hdr.outer.src;
        hdr.inner.ether_type = 0x8100;
        hdr.trill.setValid();
        hdr.trill.flags = meta.hops;
        hdr.trill.egress = meta.nickname;
        hdr.trill.ingress = meta.nickname;
        hdr.outer.ether_type = TRILL_ETHER_TYPE;
    }
}

control CheckSource(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    @id(8) @name(".seen_at")
    action seen_at(bit<8> port, bit<16> slot) {
        meta.known_port = port;
        meta.slot = slot;
    }

    @id(9) @name(".never_seen")
    action never_seen() {
        meta.known_port = PORT_NONE;
    }

    @id(4) @name(".sources")
    table sources {
        key = {
            meta.vlan : exact @name("vlan");
            meta.mac : exact @name("mac");
        }
        actions = { seen_at; @defaultonly never_seen; }
        const default_action = never_seen;
        size = FABRIC_SOURCES;
    }

    // The controller forgets a station whose cell stands still.
    @id(2) @name(".source_counter") COUNTER(FABRIC_SOURCES) source_counter;

    apply {
        STATION_KEY(hdr.inner.src)
        sources.apply();
        if (meta.known_port == meta.port) {
            COUNT(source_counter, meta.slot);
        } else if (meta.tells == 1) {
            meta.reason = REASON_NEW_SOURCE;
        }
    }
}

// For a frame from a host, or at its last node.
control FindStation(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    @id(10) @name(".at_port")
    action at_port(bit<8> port) {
        meta.to = port;
    }

    @id(11) @name(".at_node")
    action at_node(bit<16> nickname) {
        hdr.trill.egress = nickname;
        meta.is_routed = 1;
    }

    @id(12) @name(".unknown")
    action unknown() {
        meta.is_flooded = 1;
    }

    @id(5) @name(".stations")
    table stations {
        key = {
            meta.vlan : exact @name("vlan");
            meta.mac : exact @name("mac");
        }
        actions = { at_port; at_node; @defaultonly unknown; }
        const default_action = unknown;
        size = FABRIC_STATIONS;
    }

    apply {
        STATION_KEY(hdr.inner.dst)
        stations.apply();
        if (meta.side == SIDE_LINK) {
            // It has come as far as it may: tree 0 has only this node's hosts.
            if (IS_GROUP(hdr.inner.dst)) {
                meta.fault = DROP_BAD_HEADER;
            } else if (meta.to == PORT_NONE) {
                meta.is_routed = 0;
                meta.is_flooded = 1;
                meta.tree = 0;
            }
        } else if (meta.is_flooded == 1) {
            hdr.outer.dst = ALL_RBRIDGES;
            hdr.trill.flags = hdr.trill.flags | TRILL_MULTI;
            hdr.trill.egress = meta.tree;
        } else if (meta.to == meta.port) {
            meta.to = PORT_NONE;
        }
    }
}
