// Flow entries: each repeats what a session's owner has decided for one direction.

// `cell` is twice the session's slot, plus 1 for replies, and `cookie` is never 0. A gain is what
// the translation adds to a ones' complement sum, or 0 to leave the checksum alone.
#define FLOW_PARAMETERS                                                                     \
    bit<16> cell, bit<32> cookie, bit<8> generation, bit<8> tracking, bit<8> scale,         \
    bit<8> to, bit<16> vlan, bit<16> mtu, bit<8> routed, bit<48> src_mac, bit<48> dst_mac,  \
    bit<16> address_gain, bit<16> transport_gain, bit<16> src_port, bit<16> dst_port

#define SET_FLOW                                        \
    hdr.flow.setValid();                                \
    hdr.flow.order = FLOW_ORDER_NONE;                   \
    hdr.flow.cell = cell;                               \
    hdr.flow.cookie = cookie;                           \
    hdr.gate.setValid();                                \
    hdr.gate.passes = 1;                                \
    SET_HOP(routed)                                     \
    hdr.hop.to = to;                                    \
    hdr.hop.src_mac = src_mac;                          \
    hdr.hop.dst_mac = dst_mac;                          \
    hdr.translation.setValid();                         \
    hdr.translation.generation = generation;            \
    hdr.translation.tracking = tracking;                \
    hdr.translation.scale = scale;                      \
    hdr.translation.address_gain = address_gain;        \
    hdr.translation.transport_gain = transport_gain;    \
    hdr.translation.src_port = src_port;                \
    hdr.translation.dst_port = dst_port;

// All that can be told without the session's registers.
control CheckFlow(inout headers_t hdr, inout metadata_t meta) {
    apply {
        CheckHop.apply(hdr);
        if (!hdr.hop.isValid()) {
            hdr.gate.passes = 0;
        }
        if (hdr.translation.generation != meta.generation || hdr.arrival.is_plain == 0) {
            hdr.gate.passes = 0;
        }
        if (hdr.tcp.isValid()) {
            CheckFlags.apply(hdr, meta);
            if (hdr.translation.tracking != TRACKING_NONE) {
                hdr.segment.setValid();
                hdr.segment.is_outside = 0;
                ReadSegment.apply(hdr, meta);
            }
        }
    }
}

control RunFlow(inout headers_t hdr, inout metadata_t meta) {
    @id(4) @name(".flow_counter") COUNTER(FLOW_TABLE_ENTRIES, 16) flow_counter;

    @id(23) @name(".run_ipv4_flow")
    action run_ipv4_flow(FLOW_PARAMETERS, bit<32> src, bit<32> dst) {
        SET_FLOW
        hdr.translation.src = src;
        hdr.translation.dst = dst;
    }

    @id(24) @name(".run_ipv6_flow")
    action run_ipv6_flow(FLOW_PARAMETERS, bit<64> src_high, bit<64> src_low, bit<64> dst_high,
                         bit<64> dst_low) {
        SET_FLOW
        hdr.translation.src_high = src_high;
        hdr.translation.src_low = src_low;
        hdr.translation.dst_high = dst_high;
        hdr.translation.dst_low = dst_low;
    }

    // For TCP and UDP, with the action of the key's family. A fragment has the protocol 0 here.
    @id(12) @name(".flows")
    table flows {
        key = {
            hdr.exact.port : exact @name("port");
            hdr.exact.protocol : exact @name("protocol");
            hdr.exact.src_port : exact @name("src_port");
            hdr.exact.dst_port : exact @name("dst_port");
            hdr.exact.src_high : exact @name("src_high");
            hdr.exact.src_low : exact @name("src_low");
            hdr.exact.dst_high : exact @name("dst_high");
            hdr.exact.dst_low : exact @name("dst_low");
            hdr.exact.family : exact @name("family");
        }
        actions = { run_ipv4_flow; run_ipv6_flow; @defaultonly NoAction; }
        const default_action = NoAction;
        size = FLOW_TABLE_ENTRIES;
    }

    apply {
        if (meta.key.port == WORKER_PORT) {
            TakeOrder.apply(hdr, meta);
        } else if (hdr.arrival.isValid()) {
            hdr.exact.setValid();
            COPY(hdr.exact.port, 8, meta.key.port)
            COPY(hdr.exact.protocol, 8, meta.key.protocol)
            COPY(hdr.exact.src_port, 16, meta.key.src_port)
            COPY(hdr.exact.dst_port, 16, meta.key.dst_port)
            COPY(hdr.exact.src_high, 64, meta.key.src_high)
            COPY(hdr.exact.src_low, 64, meta.key.src_low)
            COPY(hdr.exact.dst_high, 64, meta.key.dst_high)
            COPY(hdr.exact.dst_low, 64, meta.key.dst_low)
            COPY(hdr.exact.family, 8, meta.key.family)
            if (flows.apply().hit) {
                COPY(meta.key.to, 8, hdr.hop.to)
                meta.verdict = VERDICT_FORWARD;
                meta.sessions = SESSIONS_NONE;
                CheckFlow.apply(hdr, meta);
            }
        }
        if (hdr.flow.isValid()) {
            Gate.apply(hdr);
            if (hdr.gate.passes == 1) {
                COUNT(flow_counter, hdr.flow.cell);
                hdr.flow.setInvalid();
            }
        }
    }
}
