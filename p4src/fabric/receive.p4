// Checks a frame from another node (RFC 6325, 4.6.2), and counts the hop.

control Receive(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    @id(4) @name(".expect_by")
    action expect_by(bit<8> port) {
        meta.known_port = port;
    }

    @id(5) @name(".expect_nowhere")
    action expect_nowhere() {
        meta.known_port = PORT_NONE;
    }

    // The reverse-path check: the one port by which a tree brings a node's frames.
    @id(2) @name(".upstreams")
    table upstreams {
        key = {
            hdr.trill.egress : exact @name("tree");
            hdr.trill.ingress : exact @name("ingress");
        }
        actions = { expect_by; @defaultonly expect_nowhere; }
        const default_action = expect_nowhere;
        size = FABRIC_NODES;
    }

    apply {
        if (hdr.outer.ether_type != TRILL_ETHER_TYPE || hdr.outer.src != meta.peer_mac) {
            meta.fault = DROP_NOT_FROM_A_NEIGHBOUR;
        } else if (hdr.inner.ether_type != 0x8100) {
            meta.fault = DROP_BAD_HEADER;
        } else if (hdr.trill.flags & TRILL_VERSION_AND_OPTIONS != 0) {
            meta.fault = DROP_BAD_HEADER;
        } else if (hdr.trill.flags & TRILL_HOPS == 0) {
            meta.fault = DROP_HOP_COUNT;
        } else if (hdr.trill.flags & TRILL_MULTI == 0) {
            if (hdr.outer.dst != meta.own_mac) {
                meta.fault = DROP_BAD_HEADER;
            } else if (hdr.trill.egress != meta.nickname) {
                hdr.trill.flags = hdr.trill.flags - 1;
                meta.is_routed = 1;
            }
        } else if (hdr.outer.dst != ALL_RBRIDGES) {
            meta.fault = DROP_BAD_HEADER;
        } else {
            upstreams.apply();
            if (meta.known_port != meta.port) {
                meta.fault = DROP_REVERSE_PATH;
            } else {
                hdr.trill.flags = hdr.trill.flags - 1;
                meta.tree = hdr.trill.egress;
                meta.is_flooded = 1;
            }
        }
    }
}
