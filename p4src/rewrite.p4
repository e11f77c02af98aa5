// Changes a packet as a core would. Checksums are adjusted (RFC 1624), so a wrong one stays wrong.

// For a gain from 1 to 0xFFFF. It never gives 0xFFFF.
#define ADJUST(checksum, gain)          \
    checksum = checksum ^ 0xFFFF;       \
    checksum = checksum + gain;         \
    if (checksum < gain) {              \
        checksum = checksum + 1;        \
    }                                   \
    checksum = checksum ^ 0xFFFF;

control Translate(inout headers_t hdr) {
    apply {
        if (hdr.ipv4.isValid()) {
            hdr.ipv4.src = hdr.translation.src;
            hdr.ipv4.dst = hdr.translation.dst;
            ADJUST(hdr.ipv4.checksum, hdr.translation.address_gain)
        } else {
            hdr.ipv6.src_high = hdr.translation.src_high;
            hdr.ipv6.src_low = hdr.translation.src_low;
            hdr.ipv6.dst_high = hdr.translation.dst_high;
            hdr.ipv6.dst_low = hdr.translation.dst_low;
        }
        if (hdr.tcp.isValid()) {
            hdr.tcp.src_port = hdr.translation.src_port;
            hdr.tcp.dst_port = hdr.translation.dst_port;
            ADJUST(hdr.tcp.checksum, hdr.translation.transport_gain)
        } else if (hdr.udp.isValid()) {
            hdr.udp.src_port = hdr.translation.src_port;
            hdr.udp.dst_port = hdr.translation.dst_port;
            // In UDP, 0 means that there is no checksum.
            if (hdr.udp.checksum != 0) {
                ADJUST(hdr.udp.checksum, hdr.translation.transport_gain)
                if (hdr.udp.checksum == 0) {
                    hdr.udp.checksum = 0xFFFF;
                }
            }
        }
    }
}

control CountHop(inout headers_t hdr) {
    apply {
        hdr.ethernet.src = hdr.hop.src_mac;
        hdr.ethernet.dst = hdr.hop.dst_mac;
        if (hdr.ipv4.isValid()) {
            hdr.ipv4.ttl = hdr.ipv4.ttl - 1;
            ADJUST(hdr.ipv4.checksum, 0xFEFF)
        } else {
            hdr.ipv6.hop_limit = hdr.ipv6.hop_limit - 1;
        }
    }
}

// Takes off the tag of the port that the frame came by, and puts on that of its exit.
control Retag(inout headers_t hdr) {
    apply {
        if (hdr.arrival.tag_size != 0) {
            hdr.ethernet.ether_type = hdr.vlan.ether_type;
            hdr.vlan.setInvalid();
        }
        if (hdr.hop.vlan != 0) {
            hdr.exit_vlan.setValid();
            hdr.exit_vlan.control_info = hdr.hop.vlan;
            hdr.exit_vlan.ether_type = hdr.ethernet.ether_type;
            hdr.ethernet.ether_type = 0x8100;
        }
    }
}

control Rewrite(inout headers_t hdr) {
    apply {
        if (hdr.hop.isValid()) {
            if (hdr.arrival.is_plain == 1) {
                if (hdr.translation.isValid() && hdr.translation.transport_gain != 0) {
                    Translate.apply(hdr);
                }
                if (hdr.hop.routed != 0) {
                    CountHop.apply(hdr);
                }
            }
            Retag.apply(hdr);
        }
    }
}
