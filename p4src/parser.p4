// The parser checks no lengths, since DPDK's cannot. It adds up what it took, and validate.p4
// compares that with the frame before any field is trusted.

#define EXTENSION_TYPES(state) 0: state; 43: state; 60: state;
#define TRANSPORT_TYPES 6: tcp; 17: udp; 132: udp; 1: icmp4; 58: icmp6;

#define PARSE_EXTENSION(name, head, rest, then)                              \
    state name {                                                             \
        packet.extract(hdr.head);                                            \
        meta.key.protocol = hdr.head.next_header;                            \
        meta.parsed = meta.parsed + 8;                                       \
        transition select(hdr.head.extra_words) {                            \
            0: then;                                                         \
            0 &&& 0xE0: name##_body;                                         \
            default: unparsed_extension;                                     \
        }                                                                    \
    }                                                                        \
    state name##_body {                                                      \
        COPY(meta.word, 16, hdr.head.extra_words)                            \
        meta.word = meta.word << 3;                                          \
        meta.parsed = meta.parsed + meta.word;                               \
        meta.word = meta.word << 3;                                          \
        packet.extract(hdr.rest, (bit<32>)meta.word);                        \
        transition then;                                                     \
    }

parser FrameParser(packet_in packet, inout headers_t hdr, inout metadata_t meta) {
    state start {
        meta.network_offset = 14;
        meta.parsed = 0;
        meta.unparsed_extension = 0;
        meta.key.protocol = 0;
        meta.key.vlan = 0;
        meta.key.inner_vlan = 0;
        meta.src_hash = 0;
        meta.dst_hash = 0;
        meta.shifted = 0;
        meta.remaining = 0;
        meta.word = 0;
        packet.extract(hdr.ethernet);
        meta.key.ether_src = hdr.ethernet.src;
        meta.key.ether_dst = hdr.ethernet.dst;
        meta.key.ether_type = hdr.ethernet.ether_type;
        transition select(hdr.ethernet.ether_type) {
            0x0800: ipv4;
            0x8100: vlan;
            0x88A8: vlan;
            0x9100: vlan;
            TAG_ETHER_TYPE: returned;
            default: network;
        }
    }

    // Only a worker's port gives this a meaning. Elsewhere it leaves as it came.
    state returned {
        packet.extract(hdr.returned);
#ifdef REWRITES
        transition select(hdr.returned.class_id) {
            TAG_CLASS_FLOW: order;
            default: accept;
        }
    }

    state order {
        packet.extract(hdr.order);
#endif
        transition accept;
    }

    state vlan {
        // Before the extract, at which BMv2 stops if the frame is too short.
        meta.network_offset = 18;
        packet.extract(hdr.vlan);
        meta.key.ether_type = hdr.vlan.ether_type;
        transition select(hdr.vlan.ether_type) {
            0x8100: inner_vlan;
            0x88A8: inner_vlan;
            0x9100: inner_vlan;
            default: network;
        }
    }

    state inner_vlan {
        meta.network_offset = 22;
        packet.extract(hdr.inner_vlan);
        meta.key.ether_type = hdr.inner_vlan.ether_type;
        transition network;
    }

    state network {
        transition select(meta.key.ether_type) {
            0x0800: ipv4;
            0x86DD: ipv6;
            0x0806: arp;
            0x8035: arp;
            default: accept;
        }
    }

    state arp {
        packet.extract(hdr.arp);
        transition accept;
    }

    state ipv4 {
        packet.extract(hdr.ipv4);
        meta.key.protocol = hdr.ipv4.protocol;
        meta.parsed = 20;
        transition select(hdr.ipv4.version_ihl) {
            0x45: ipv4_payload;
            0x46: ipv4_options;
            0x47: ipv4_options;
            0x48 &&& 0xF8: ipv4_options;
            default: bad_ipv4;
        }
    }

    state bad_ipv4 {
        meta.parsed = 0;
        transition accept;
    }

    state ipv4_options {
        COPY(meta.word, 16, hdr.ipv4.version_ihl)
        meta.word = meta.word - 0x45;
        meta.word = meta.word << 2;
        meta.parsed = meta.parsed + meta.word;
        meta.word = meta.word << 3;
        packet.extract(hdr.ipv4_options, (bit<32>)meta.word);
        transition ipv4_payload;
    }

    state ipv4_payload {
        transition select(hdr.ipv4.flags_offset) {
            0 &&& 0x1FFF: transport;
            default: accept;
        }
    }

    state ipv6 {
        packet.extract(hdr.ipv6);
        meta.key.protocol = hdr.ipv6.next_header;
        transition select(meta.key.protocol) {
            EXTENSION_TYPES(extension1)
            default: fragment_or_transport;
        }
    }

    PARSE_EXTENSION(extension1, extension1, body1, after_extension1)
    state after_extension1 {
        transition select(meta.key.protocol) {
            EXTENSION_TYPES(extension2)
            default: fragment_or_transport;
        }
    }

    PARSE_EXTENSION(extension2, extension2, body2, after_extension2)
    state after_extension2 {
        transition select(meta.key.protocol) {
            EXTENSION_TYPES(extension3)
            default: fragment_or_transport;
        }
    }

    PARSE_EXTENSION(extension3, extension3, body3, fragment_or_transport)

    state fragment_or_transport {
        transition select(meta.key.protocol) {
            44: fragment;
            default: last_extension;
        }
    }

    state fragment {
        packet.extract(hdr.fragment);
        meta.key.protocol = hdr.fragment.next_header;
        meta.parsed = meta.parsed + 8;
        transition select(hdr.fragment.offset_flags) {
            0 &&& 0xFFF8: last_extension;
            default: accept;
        }
    }

    state last_extension {
        transition select(meta.key.protocol) {
            EXTENSION_TYPES(extension4)
            default: no_more_extensions;
        }
    }

    PARSE_EXTENSION(extension4, extension4, body4, no_more_extensions)

    // A packet whose ports lie beyond the parser's reach must not pass as one without ports.
    state no_more_extensions {
        transition select(meta.key.protocol) {
            EXTENSION_TYPES(unparsed_extension)
            44: unparsed_extension;
            default: transport;
        }
    }

    state unparsed_extension {
        meta.unparsed_extension = 1;
        transition accept;
    }

    state transport {
        transition select(meta.key.protocol) {
            TRANSPORT_TYPES
            default: accept;
        }
    }

    state tcp {
        packet.extract(hdr.tcp);
        transition accept;
    }

    state udp {
        packet.extract(hdr.udp);
        transition accept;
    }

    state icmp4 {
        transition select(meta.key.ether_type) {
            0x0800: icmp;
            default: accept;
        }
    }

    state icmp6 {
        transition select(meta.key.ether_type) {
            0x86DD: icmp;
            default: accept;
        }
    }

    state icmp {
        packet.extract(hdr.icmp);
        transition accept;
    }
}

control FrameDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr.tag);
        packet.emit(hdr.fields);
#ifdef REWRITES
        packet.emit(hdr.flow);
        packet.emit(hdr.ethernet);
        packet.emit(hdr.exit_vlan);
        packet.emit(hdr.returned);
        packet.emit(hdr.order);
#else
        packet.emit(hdr.ethernet);
        packet.emit(hdr.returned);
#endif
        packet.emit(hdr.vlan);
        packet.emit(hdr.inner_vlan);
        packet.emit(hdr.arp);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv4_options);
        packet.emit(hdr.ipv6);
        packet.emit(hdr.extension1);
        packet.emit(hdr.body1);
        packet.emit(hdr.extension2);
        packet.emit(hdr.body2);
        packet.emit(hdr.extension3);
        packet.emit(hdr.body3);
        packet.emit(hdr.fragment);
        packet.emit(hdr.extension4);
        packet.emit(hdr.body4);
        packet.emit(hdr.tcp);
        packet.emit(hdr.udp);
        packet.emit(hdr.icmp);
    }
}
