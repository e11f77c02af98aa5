// Wraps the frame in the tag that tells a core what the pipeline found out.

control Tag(inout headers_t hdr, inout metadata_t meta) {
    apply {
        hdr.tag.setValid();
        hdr.tag.core_mac = 0;
        hdr.tag.switch_mac = TAG_SOURCE_MAC;
        hdr.tag.ether_type = TAG_ETHER_TYPE;
        hdr.tag.nsh_base = TAG_NSH_BASE;
        hdr.tag.service_path = meta.service_path;
        hdr.tag.class_id = meta.class_id;
        meta.src_hash = meta.src_hash + meta.dst_hash;
        hdr.tag.session_hash = (bit<32>)meta.src_hash;
        hdr.tag.bucket = meta.bucket;
        hdr.tag.generation = 0;
        hdr.tag.ingress_port = meta.ingress_port;
        hdr.tag.egress_port = 0;
    }
}

control PickCore(inout headers_t hdr, inout metadata_t meta) {
    @id(10) @name(".set_core")
    action set_core(bit<16> egress_port, bit<48> core_mac) {
        meta.egress_port = egress_port;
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
