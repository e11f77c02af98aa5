// Finds what is behind the port, and takes out the control frames.

control Admit(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    // With no neighbour, peer_mac is the broadcast address, which sends nothing.
    @id(1) @name(".admit_link")
    action admit_link(bit<8> port, bit<16> nickname, bit<48> own_mac, bit<48> peer_mac) {
        meta.side = SIDE_LINK;
        meta.tells = 1;
        meta.port = port;
        meta.nickname = nickname;
        meta.own_mac = own_mac;
        meta.peer_mac = peer_mac;
    }

    @id(2) @name(".admit_host")
    action admit_host(bit<8> port, bit<16> nickname, bit<16> tree, bit<16> hops, bit<8> tells) {
        meta.side = SIDE_HOST;
        meta.tells = tells;
        meta.port = port;
        meta.nickname = nickname;
        meta.tree = tree;
        meta.hops = hops;
    }

    @id(3) @name(".refuse_port")
    action refuse_port() {
        meta.side = SIDE_NONE;
    }

    @id(1) @name(".ports")
    table ports {
        key = { meta.ingress_port : exact @name("ingress_port"); }
        actions = { admit_link; admit_host; @defaultonly refuse_port; }
        const default_action = refuse_port;
        size = FABRIC_PORTS;
    }

    apply {
        ports.apply();
        if (meta.side == SIDE_NONE) {
            meta.fault = DROP_UNKNOWN_PORT;
        } else if (hdr.outer.ether_type != TRILL_ETHER_TYPE) {
            // IEEE's block for bridges, MVRP's address, and TRILL's block.
            COPY(meta.mac, 48, hdr.outer.dst)
            meta.mac = meta.mac | 0x4F;
            if (meta.mac == 0x0180C200004F || hdr.outer.dst == 0x0180C2000021) {
                if (meta.tells == 1) {
                    meta.reason = REASON_CONTROL;
                    meta.to = PORT_CPU;
                } else {
                    meta.fault = DROP_CONTROL;
                }
            }
        }
    }
}
