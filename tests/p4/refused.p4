// Outside the FPGA's subset. With -DKIND=N, in one of several ways.

#include "common.p4"

struct headers_t {
    ethernet_h ethernet;
#if KIND == 1
    udp_h[2] stack;  // header stack stack
#endif
}

struct metadata_t {}

PARSER {
    state start {
        packet.extract(hdr.ethernet);
#if KIND == 2
        transition again;
    }
    state again {  // loop through the parser state again
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) { 1: again; default: accept; }
#else
        transition accept;
#endif
    }
}

CHECKSUM(Verify) { apply {} }

CONTROL(Inward) {
#if KIND == 0
    register<bit<16>>(4) seen;
    apply {
        seen.write(0, hdr.ethernet.ether_type);
        seen.write(1, hdr.ethernet.ether_type);  // second index into the register Inward.seen
    }
#elif KIND == 3
    apply {
        hash(hdr.ethernet.ether_type, HashAlgorithm.crc16, 16w0, { hdr.ethernet.src }, 32w99);  // hash
    }
#elif KIND == 4
    apply {
        standard.mcast_grp = 1;  // standard_metadata.mcast_grp
    }
#elif KIND == 5
    table kinds {  // range match on hdr.ethernet.ether_type
        key = { hdr.ethernet.ether_type : range; }
        actions = { NoAction; }
    }
    apply { kinds.apply(); }
#elif KIND == 6
    meter(4, MeterType.bytes) rate;  // meter Inward.rate
    apply { rate.execute_meter(0, hdr.ethernet.ether_type); }
#elif KIND == 7
    apply {
        clone(CloneType.I2E, 5);  // clone
    }
#elif KIND == 8
    apply {
        hdr.ethernet.src = standard.ingress_global_timestamp;  // standard_metadata.ingress_global_timestamp
    }
#elif KIND == 9
    register<bit<16>>(4) first;
    register<bit<16>>(4) second;  // index of the register Inward.second, which depends on another
    apply {
        first.read(hdr.ethernet.ether_type, 0);
        second.write((bit<32>)hdr.ethernet.ether_type, 1);
    }
#elif KIND == 10
    register<bit<16>>(4) seen;  // table between a read of the register Inward.seen and a write
    action rename(bit<16> kind) { hdr.ethernet.ether_type = kind; }
    table kinds {
        key = { hdr.ethernet.ether_type : exact; }
        actions = { rename; }
    }
    apply {
        seen.read(hdr.ethernet.ether_type, 0);
        kinds.apply();
        seen.write(0, hdr.ethernet.ether_type);
    }
#else
    apply {}
#endif
}

CONTROL(Outward) { apply {} }
CHECKSUM(Update) { apply {} }
SWITCH
