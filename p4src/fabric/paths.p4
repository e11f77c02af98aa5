// Picks one of the shortest paths to a node by the session, or all the ports of a tree.

#include "../mix.p4"

// The same in both directions. Each node has its own seed, or the next would repeat its choice.
// A CPU does three additions in a row as one multiplication. With these shifts, any bit of the input
// flips each of the result's four for 47% to 53% of the sessions.
control HashSession(in fabric_headers_t hdr, inout fabric_metadata_t meta) {
    apply {
        if (hdr.ipv4.isValid()) {
            meta.high = meta.high + (bit<64>)hdr.ipv4.src;
            meta.high = meta.high + (bit<64>)hdr.ipv4.dst;
        } else if (hdr.ipv6.isValid()) {
            meta.high = meta.high + hdr.ipv6.src_high;
            meta.high = meta.high + hdr.ipv6.dst_high;
            meta.low = meta.low + hdr.ipv6.src_low;
            meta.low = meta.low + hdr.ipv6.dst_low;
        } else {
            meta.high = meta.high + (bit<64>)hdr.inner.dst;
            // All that goes to one core takes one path, since a bucket's move relies on the order.
            if (hdr.inner.dst & 0xFFFFFF000000 != CORE_MACS) {
                meta.high = meta.high + (bit<64>)hdr.inner.src;
            }
        }
        if (hdr.ports.isValid()) {
            meta.word = meta.word + hdr.ports.src_port;
            meta.word = meta.word + hdr.ports.dst_port;
        }
        meta.state = meta.state + (bit<64>)meta.word;
        meta.state = meta.state << 11;
        meta.state = meta.state + (bit<64>)meta.nickname;
        meta.state = meta.state << 37;
        meta.state = meta.state + meta.high;
        meta.state = meta.state ^ meta.low;
        MIX(meta.state, ^, >>, 32)
        MIX(meta.state, +, <<, 5)
        MIX(meta.state, +, <<, 14)
        MIX(meta.state, +, <<, 26)
        MIX(meta.state, ^, >>, 7)
        MIX(meta.state, +, <<, 13)
        MIX(meta.state, +, <<, 18)
        MIX(meta.state, +, <<, 23)
        meta.state = meta.state >> 60;
    }
}

control Route(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    @id(13) @name(".by_port")
    action by_port(bit<8> port) {
        meta.to = port;
    }

    // FABRIC_PATHS ports of a byte each.
    @id(14) @name(".by_paths")
    action by_paths(bit<64> first, bit<64> second) {
        meta.ports = first;
        meta.more_paths = second;
    }

    @id(15) @name(".no_route")
    action no_route() {
        meta.fault = DROP_NO_ROUTE;
    }

    @id(6) @name(".routes")
    table routes {
        key = { hdr.trill.egress : exact @name("nickname"); }
        actions = { by_port; by_paths; @defaultonly no_route; }
        const default_action = no_route;
        size = FABRIC_NODES;
    }

    apply {
        routes.apply();
        if (meta.ports != 0) {
            HashSession.apply(hdr, meta);
            // The top bit picks a word by a mask, since a CPU would mispredict a branch.
            COPY(meta.shifted, 64, meta.state)
            meta.shifted = meta.shifted >> 3;
            meta.shifted = meta.shifted - 1;
            meta.more_paths = meta.more_paths ^ meta.ports;
            meta.more_paths = meta.more_paths & meta.shifted;
            meta.ports = meta.ports ^ meta.more_paths;
            meta.count = meta.count | (bit<8>)meta.state;
            meta.count = meta.count & 7;
            meta.count = meta.count << 3;
            meta.ports = meta.ports >> meta.count;
            meta.to = (bit<8>)meta.ports;
            meta.ports = 0;
        }
    }
}

#define PORT_BIT(port)                         \
    COPY(meta.shifted, 64, 1)                  \
    meta.shifted = meta.shifted << port;

control Flood(inout fabric_metadata_t meta) {
    @id(16) @name(".flood")
    action flood(bit<64> ports) {
        meta.ports = ports;
    }

    // The VLAN's hosts, and the tree's links that lead to more of them.
    @id(7) @name(".floods")
    table floods {
        key = {
            meta.tree : exact @name("tree");
            meta.vlan : exact @name("vlan");
        }
        actions = { flood; @defaultonly NoAction; }
        const default_action = NoAction;
        size = FABRIC_FLOODS;
    }

    apply {
        floods.apply();
        PORT_BIT(meta.port)
        meta.ports = meta.ports | meta.shifted;
        meta.ports = meta.ports ^ meta.shifted;
    }
}
