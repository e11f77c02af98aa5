// What routing and flow entries work on. These are headers that are never emitted, because DPDK's
// pipeline has no metadata left for them. Whether one is valid tells whether its table has hit.

#define ROUTING_GATES 4096

header arrival_h {
    bit<48> mac;            // the port's own
    bit<32> epoch;
    bit<16> vlan;
    bit<16> size;           // of what follows the VLAN tags
    bit<16> tag_size;       // of the port's own tag, if the frame has it
    bit<8> is_admitted;     // it has that tag, or needs none
    bit<8> is_addressed;    // it is for the port's VLAN and address
    bit<8> is_plain;        // also a whole IP packet, with no option, extension or other tag
    bit<8> is_routable;     // and a router has nothing to say about it
    bit<32> time;           // if it is a fragment
    bit<32> fragment_age;   // or else of the last between its addresses
    bit<64> sum;
    bit<64> part;
}

// p4c-dpdk spends metadata on a copy of any exact key whose fields do not lie side by side.
header exact_key_h {
    bit<8> port;
    bit<8> protocol;
    bit<16> src_port;
    bit<16> dst_port;
    bit<64> src_high;
    bit<64> src_low;
    bit<64> dst_high;
    bit<64> dst_low;
    bit<8> family;
    bit<8> to;
}

header hop_h {
    bit<8> to;
    bit<8> routed;
    bit<8> is_on_link;
    bit<16> vlan;
    bit<16> mtu;
    bit<48> src_mac;
    bit<48> dst_mac;
}

header translation_h {
    bit<8> generation;
    bit<8> tracking;
    bit<8> scale;
    bit<16> address_gain;
    bit<16> transport_gain;
    bit<16> src_port;
    bit<16> dst_port;
    bit<32> src;
    bit<32> dst;
    bit<64> src_high;
    bit<64> src_low;
    bit<64> dst_high;
    bit<64> dst_low;
}

header gate_h {
    bit<16> slot;
    bit<16> direction;
    bit<32> cookie;         // that the slot was last opened for
    bit<8> is_open;
    bit<8> passes;
    bit<32> held_at;
    bit<32> age;
}

header routing_h {
    bit<8> is_held;
    bit<32> age;
    bit<32> ticket;
    bit<32> opened;
    bit<32> stopped;
}

// The cores of the DPDK switch take turns at the registers, but not to read into this header.
header peek_h {
    bit<32> clock;
    bit<32> last_fragment;
    bit<32> stopped;
    bit<32> ticket;
    bit<32> opened;
    bit<32> held_at;
}

header segment_h {
    bit<32> end;
    bit<32> window;         // scaled
    bit<32> edge;
    bit<32> is_before;
    bit<32> is_outside;
}
