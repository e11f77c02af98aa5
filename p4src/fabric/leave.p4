// A frame for several ports goes to the copier, and each copy comes back to leave as any other.

control AskForCopies(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    apply {
        if (meta.reason == REASON_NEW_SOURCE) {
            if (meta.to != PORT_NONE) {
                PORT_BIT(meta.to)
                meta.ports = meta.ports | meta.shifted;
            }
            meta.ports = meta.ports | (64w1 << PORT_CPU);
        }
        if (meta.ports != 0) {
            hdr.copy.setValid();
            hdr.copy.ports = meta.ports;
            hdr.copy.port = 0;
            hdr.copy.came_by = meta.port;
            meta.to = PORT_COPIER;
        } else if (meta.to == PORT_NONE) {
            meta.fault = DROP_NO_RECEIVER;
        }
    }
}

control Leave(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    @id(17) @name(".to_link")
    action to_link(SWITCH_PORT egress_port, bit<48> own_mac, bit<48> peer_mac) {
        SEND_TO(egress_port);
        meta.exit_side = SIDE_LINK;
        hdr.outer.src = own_mac;
        meta.peer_mac = peer_mac;
    }

    @id(18) @name(".to_host")
    action to_host(SWITCH_PORT egress_port, bit<16> untagged) {
        SEND_TO(egress_port);
        meta.exit_side = SIDE_HOST;
        meta.word = untagged;
    }

    // For the CPU and the copier.
    @id(19) @name(".send")
    action send(SWITCH_PORT egress_port) {
        SEND_TO(egress_port);
        meta.exit_side = SIDE_NONE;
    }

    @id(20) @name(".no_exit")
    action no_exit() {
        meta.exit_side = SIDE_NONE;
        meta.fault = DROP_UNKNOWN_PORT;
    }

    @id(8) @name(".exits")
    table exits {
        key = { meta.to : exact @name("port"); }
        actions = { to_link; to_host; send; @defaultonly no_exit; }
        const default_action = no_exit;
        size = FABRIC_PORTS;
    }

    apply {
        exits.apply();
        if (meta.to == PORT_CPU) {
            hdr.to_cpu.setValid();
            hdr.to_cpu.port = meta.port;
            hdr.to_cpu.reason = meta.reason;
        } else if (hdr.trill.isValid()) {
            if (meta.exit_side == SIDE_LINK) {
                if (hdr.trill.flags & TRILL_MULTI == 0) {
                    hdr.outer.dst = meta.peer_mac;
                }
            } else if (meta.exit_side == SIDE_HOST) {
                hdr.outer.setInvalid();
                hdr.trill.setInvalid();
                if (meta.vlan == meta.word) {
                    hdr.inner.ether_type = hdr.vlan.ether_type;
                    hdr.vlan.setInvalid();
                }
            }
        }
    }
}
