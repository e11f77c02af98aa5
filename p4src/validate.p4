// Gives a truncated or malformed packet the class that names its fault. The checks go from the
// outside in, so none reads a field that lies beyond the end of the frame.

control ValidateIpv4(in headers_t hdr, inout metadata_t meta) {
    apply {
        if (meta.remaining < 20) {
            meta.class_id = CLASS_TRUNCATED;
        } else if (meta.parsed == 0 || hdr.ipv4.total_length < meta.parsed) {
            meta.class_id = CLASS_BAD_IP_HEADER;
        } else if (meta.remaining < hdr.ipv4.total_length) {
            meta.class_id = CLASS_TRUNCATED;
        } else {
            COPY(meta.remaining, 16, hdr.ipv4.total_length)
            meta.remaining = meta.remaining - meta.parsed;
            if (hdr.ipv4.flags_offset & 0x3FFF != 0) {
                meta.is_fragment = 1;
            }
        }
    }
}

control ValidateIpv6(in headers_t hdr, inout metadata_t meta) {
    apply {
        if (meta.remaining < 40) {
            meta.class_id = CLASS_TRUNCATED;
        } else if (hdr.ipv6.version_class < 0x6000 || hdr.ipv6.version_class > 0x6FFF) {
            meta.class_id = CLASS_BAD_IP_HEADER;
        } else {
            meta.remaining = meta.remaining - 40;
            if (meta.remaining < hdr.ipv6.payload_length || hdr.ipv6.payload_length < meta.parsed) {
                meta.class_id = CLASS_TRUNCATED;
            } else if (meta.unparsed_extension == 1) {
                meta.class_id = CLASS_EXTENSION_HEADERS;
            } else {
                COPY(meta.remaining, 16, hdr.ipv6.payload_length)
                meta.remaining = meta.remaining - meta.parsed;
                // An atomic fragment (RFC 6946) is a whole datagram.
                if (hdr.fragment.isValid() && hdr.fragment.offset_flags & 0xFFF9 != 0) {
                    meta.is_fragment = 1;
                }
            }
        }
    }
}

control ValidateTransport(in headers_t hdr, inout metadata_t meta) {
    apply {
        if (hdr.tcp.isValid()) {
            COPY(meta.word, 16, hdr.tcp.data_offset)
            meta.word = meta.word >> 4;
            meta.word = meta.word << 2;
            if (meta.remaining < 20 || meta.remaining < meta.word) {
                meta.class_id = CLASS_TRUNCATED;
            } else if (hdr.tcp.data_offset < 0x50) {
                meta.class_id = CLASS_BAD_TRANSPORT_HEADER;
            }
        } else if (hdr.udp.isValid()) {
            if (meta.remaining < 8) {
                meta.class_id = CLASS_TRUNCATED;
            } else if (meta.key.protocol == 17) {
                if (hdr.udp.length < 8) {
                    meta.class_id = CLASS_BAD_TRANSPORT_HEADER;
                } else if (meta.remaining < hdr.udp.length) {
                    if (meta.is_fragment == 0) {
                        meta.class_id = CLASS_BAD_TRANSPORT_HEADER;
                    }
                }
            }
        } else if (hdr.icmp.isValid()) {
            if (meta.remaining < 8) {
                meta.class_id = CLASS_TRUNCATED;
            }
        }
    }
}

control Validate(in headers_t hdr, inout metadata_t meta) {
    apply {
        meta.is_fragment = 0;
        if (meta.key.length < meta.network_offset) {
            meta.class_id = CLASS_TRUNCATED;
        } else {
            COPY(meta.remaining, 16, meta.key.length)
            meta.remaining = meta.remaining - meta.network_offset;
            if (hdr.ipv4.isValid()) {
                ValidateIpv4.apply(hdr, meta);
            } else if (hdr.ipv6.isValid()) {
                ValidateIpv6.apply(hdr, meta);
            } else if (hdr.arp.isValid()) {
                if (meta.remaining < 28) {
                    meta.class_id = CLASS_TRUNCATED;
                }
            } else if (meta.key.ether_type == 0x8100 || meta.key.ether_type == 0x88A8 ||
                       meta.key.ether_type == 0x9100) {
                meta.class_id = CLASS_VLAN_DEPTH;
            }
            if (meta.class_id == CLASS_UNCLASSIFIED) {
                ValidateTransport.apply(hdr, meta);
            }
        }
    }
}
