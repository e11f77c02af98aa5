// Fills the key from the headers, so that no table matches on an invalid header.

control FillVlans(in headers_t hdr, inout metadata_t meta) {
    apply {
        if (hdr.vlan.isValid()) {
            meta.key.vlan = meta.key.vlan | hdr.vlan.control_info;
            meta.key.vlan = meta.key.vlan & 0x0FFF;
            meta.key.vlan = meta.key.vlan | VLAN_PRESENT;
        }
        if (hdr.inner_vlan.isValid()) {
            meta.key.inner_vlan = meta.key.inner_vlan | hdr.inner_vlan.control_info;
            meta.key.inner_vlan = meta.key.inner_vlan & 0x0FFF;
            meta.key.inner_vlan = meta.key.inner_vlan | VLAN_PRESENT;
        }
    }
}

control FillNetwork(in headers_t hdr, inout metadata_t meta) {
    apply {
        meta.key.family = FAMILY_OTHER;
        meta.key.src_high = 0;
        meta.key.src_low = 0;
        meta.key.dst_high = 0;
        meta.key.dst_low = 0;
        meta.key.tos = 0;
        meta.key.ttl = 0;
        meta.key.ip_flags = 0;
        if (hdr.ipv6.isValid()) {
            meta.key.family = FAMILY_IPV6;
            meta.key.src_high = hdr.ipv6.src_high;
            meta.key.src_low = hdr.ipv6.src_low;
            meta.key.dst_high = hdr.ipv6.dst_high;
            meta.key.dst_low = hdr.ipv6.dst_low;
            meta.key.tos = (bit<8>)(hdr.ipv6.version_class >> 4);
            meta.key.ttl = hdr.ipv6.hop_limit;
        } else {
            if (hdr.ipv4.isValid()) {
                meta.key.family = FAMILY_IPV4;
                meta.key.src_high = (bit<64>)hdr.ipv4.src;
                meta.key.dst_high = (bit<64>)hdr.ipv4.dst;
                meta.key.tos = hdr.ipv4.tos;
                meta.key.ttl = hdr.ipv4.ttl;
                meta.key.ip_flags = (bit<8>)(hdr.ipv4.flags_offset >> 8);
            } else if (hdr.arp.isValid()) {
                meta.key.family = FAMILY_ARP;
                if (meta.key.ether_type == 0x8035) {
                    meta.key.family = FAMILY_RARP;
                }
                meta.key.src_high = (bit<64>)hdr.arp.sender;
                meta.key.dst_high = (bit<64>)hdr.arp.target;
            }
            meta.key.src_high = meta.key.src_high << 32;
            meta.key.dst_high = meta.key.dst_high << 32;
        }
    }
}

control FillIcmp(in headers_t hdr, inout metadata_t meta) {
    apply {
        meta.key.icmp_type = hdr.icmp.type;
        meta.key.icmp_code = hdr.icmp.code;
        if (hdr.ipv4.isValid()) {
            if (hdr.icmp.type == 8 || hdr.icmp.type == 13) {
                meta.key.src_port = hdr.icmp.id;
            } else if (hdr.icmp.type == 0 || hdr.icmp.type == 14) {
                meta.key.dst_port = hdr.icmp.id;
            } else if (hdr.icmp.type == 3 || hdr.icmp.type == 11 || hdr.icmp.type == 12) {
                meta.is_icmp_error = 1;
            }
        } else if (hdr.icmp.type == 128) {
            meta.key.src_port = hdr.icmp.id;
        } else if (hdr.icmp.type == 129) {
            meta.key.dst_port = hdr.icmp.id;
        } else if (hdr.icmp.type < 128) {
            meta.is_icmp_error = 1;
        }
    }
}

control FillTransport(in headers_t hdr, inout metadata_t meta) {
    apply {
        meta.key.src_port = 0;
        meta.key.dst_port = 0;
        meta.key.tcp_flags = 0;
        meta.key.icmp_type = 0;
        meta.key.icmp_code = 0;
        meta.is_icmp_error = 0;
        if (meta.is_fragment == 1) {
            // Only what all fragments of a datagram share, so that they meet on one core.
            meta.key.protocol = 0;
        } else if (hdr.tcp.isValid()) {
            meta.key.src_port = hdr.tcp.src_port;
            meta.key.dst_port = hdr.tcp.dst_port;
            meta.key.tcp_flags = hdr.tcp.flags;
        } else if (hdr.udp.isValid()) {
            meta.key.src_port = hdr.udp.src_port;
            meta.key.dst_port = hdr.udp.dst_port;
        } else if (hdr.icmp.isValid()) {
            FillIcmp.apply(hdr, meta);
        }
    }
}

control FillKey(in headers_t hdr, inout metadata_t meta) {
    apply {
        FillVlans.apply(hdr, meta);
        FillNetwork.apply(hdr, meta);
        FillTransport.apply(hdr, meta);
    }
}
