// Wraps the frame in the tag that tells a core what the pipeline found out, and unwraps it again.

control Tag(inout headers_t hdr, inout metadata_t meta) {
    apply {
        hdr.tag.setValid();
        hdr.tag.core_mac = 0;
        hdr.tag.switch_mac = TAG_SOURCE_MAC;
        hdr.tag.ether_type = TAG_ETHER_TYPE;
        hdr.tag.nsh_base = TAG_NSH_BASE;
        hdr.tag.service_path = meta.service_path;
        hdr.tag.class_id = meta.class_id;
        hdr.tag.session_hash = meta.session_hash;
        hdr.tag.bucket = meta.bucket;
        hdr.tag.generation = meta.generation;
        hdr.tag.ingress_port = meta.key.port;
        hdr.tag.egress_port = 0;
    }
}

// A worker's frame names the port that it leaves by, or else the bucket that must see it next.
control Untag(inout headers_t hdr, inout metadata_t meta) {
    apply {
        meta.class_id = CLASS_UNKNOWN_PORT;
        if (hdr.returned.isValid()) {
            if (meta.key.length < SHORTEST_TAGGED_FRAME) {
                meta.class_id = CLASS_TRUNCATED;
            } else {
                meta.class_id = hdr.returned.class_id;
                meta.bucket = hdr.returned.bucket;
                meta.key.to = hdr.returned.egress_port;
                meta.verdict = VERDICT_FORWARD;
                if (meta.key.to == NO_PORT) {
                    meta.verdict = VERDICT_CORE;
                }
                hdr.ethernet.setInvalid();
                hdr.returned.setInvalid();
            }
        }
    }
}

control PickCore(inout headers_t hdr, inout metadata_t meta) {
    @id(10) @name(".set_core")
    action set_core(SWITCH_PORT egress_port, bit<48> core_mac) {
        SEND_TO(egress_port);
        hdr.tag.core_mac = core_mac;
    }

    @id(11) @name(".no_core")
    action no_core() {
        meta.verdict = VERDICT_DROP;
    }

    @id(6) @name(".buckets")
    table buckets {
        key = { meta.bucket : exact @name("bucket"); }
        actions = { set_core; @defaultonly no_core; }
        const default_action = no_core;
        size = MAX_BUCKETS;
    }

    apply {
        buckets.apply();
    }
}
