// One lookup for all functions of all chains. A class names the rule that the packet meets in
// each function, as far as that can be known here.

control Classify(in headers_t hdr, inout metadata_t meta) {
    @id(4) @name(".deny")
    action deny(bit<24> class_id, bit<32> service_path) {
        meta.class_id = class_id;
        meta.service_path = service_path;
    }

    @id(5) @name(".forward")
    action forward(bit<24> class_id, bit<32> service_path, bit<8> port) {
        meta.class_id = class_id;
        meta.service_path = service_path;
        meta.verdict = VERDICT_FORWARD;
        meta.key.to = port;
    }

    @id(6) @name(".forward_by_route")
    action forward_by_route(bit<24> class_id, bit<32> service_path) {
        meta.class_id = class_id;
        meta.service_path = service_path;
        meta.verdict = VERDICT_FORWARD;
    }

    @id(7) @name(".to_core")
    action to_core(bit<24> class_id, bit<32> service_path) {
        meta.class_id = class_id;
        meta.service_path = service_path;
        meta.verdict = VERDICT_CORE;
    }

    // class_id must be at least CLASS_FIRST_PLANNED and below MAX_CLASSES. to_core also takes
    // CLASS_UNCLASSIFIED, which leaves everything to the core.
    @id(3) @name(".classes")
    table classes {
        key = {
            meta.key.port : ternary @name("port");
            meta.key.to : ternary @name("to");
            meta.key.family : ternary @name("family");
            meta.key.protocol : ternary @name("protocol");
            meta.key.src_port : ternary @name("src_port");
            meta.key.dst_port : ternary @name("dst_port");
            meta.key.src_high : ternary @name("src_high");
            meta.key.src_low : ternary @name("src_low");
            meta.key.dst_high : ternary @name("dst_high");
            meta.key.dst_low : ternary @name("dst_low");
            meta.key.tcp_flags : ternary @name("tcp_flags");
            meta.key.icmp_type : ternary @name("icmp_type");
            meta.key.icmp_code : ternary @name("icmp_code");
            meta.key.tos : ternary @name("tos");
            meta.key.ttl : ternary @name("ttl");
            meta.key.ip_flags : ternary @name("ip_flags");
            meta.key.ether_type : ternary @name("ether_type");
            meta.key.vlan : ternary @name("vlan");
            meta.key.inner_vlan : ternary @name("inner_vlan");
            meta.key.length : ternary @name("length");
            meta.key.ether_src : ternary @name("ether_src");
            meta.key.ether_dst : ternary @name("ether_dst");
            meta.generation : ternary @name("generation");
        }
        actions = { deny; forward; forward_by_route; to_core; @defaultonly NoAction; }
        const default_action = NoAction;
        size = MAX_ENTRIES;
    }

    apply {
        if (meta.is_fragment == 1) {
            meta.verdict = VERDICT_CORE;
        } else {
            classes.apply();
        }
    }
}
