// Turns the switch's port into the chain file's port and its settings.

control Admit(inout metadata_t meta) {
    @id(1) @name(".admit")
    action admit(bit<8> port, bit<8> routed, bit<8> sessions, bit<16> bucket_mask,
                 bit<64> hash_seed) {
        meta.key.port = port;
        meta.routed = routed;
        meta.sessions = sessions;
        meta.bucket_mask = bucket_mask;
        meta.src_mask = bucket_mask;
        meta.src_hash = hash_seed;
        meta.dst_hash = hash_seed;
    }

    @id(13) @name(".admit_worker")
    action admit_worker() {
        meta.key.port = WORKER_PORT;
    }

    @id(2) @name(".refuse_port")
    action refuse_port() {
        meta.class_id = CLASS_UNKNOWN_PORT;
        meta.key.port = NO_PORT;
    }

    @id(1) @name(".ports")
    table ports {
        key = {
            meta.ingress_port : exact @name("ingress_port");
            meta.key.family : ternary @name("family");
            meta.key.vlan : ternary @name("vlan");
            meta.generation : ternary @name("generation");
        }
        actions = { admit; admit_worker; @defaultonly refuse_port; }
        const default_action = refuse_port;
        size = PORT_ENTRIES;
    }

    apply {
        ports.apply();
    }
}
