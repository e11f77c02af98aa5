// Picks the bucket so that both directions of a session meet, even when a function rewrites one
// end: the end with the higher role decides, and equal ends decide together.

control FindRoles(inout metadata_t meta) {
    @id(8) @name(".set_src_role")
    action set_src_role(bit<8> role) {
        meta.src_role = role;
    }

    @id(9) @name(".set_dst_role")
    action set_dst_role(bit<8> role) {
        meta.dst_role = role;
    }

    // In place of those two where chains have cores of their own.
    @id(15) @name(".set_src_block")
    action set_src_block(bit<8> role, bit<16> first, bit<16> mask) {
        meta.src_role = role;
        meta.src_first = first;
        meta.src_mask = mask;
    }

    @id(16) @name(".set_dst_block")
    action set_dst_block(bit<8> role, bit<16> first, bit<16> mask) {
        meta.dst_role = role;
        meta.dst_first = first;
        meta.dst_mask = mask;
    }

    @id(4) @name(".src_roles")
    table src_roles {
        key = {
            meta.key.port : ternary @name("port");
            meta.generation : ternary @name("generation");
            meta.key.family : ternary @name("family");
            meta.key.protocol : ternary @name("protocol");
            meta.key.src_port : ternary @name("src_port");
            meta.key.src_high : ternary @name("src_high");
            meta.key.src_low : ternary @name("src_low");
        }
        actions = { set_src_role; set_src_block; @defaultonly NoAction; }
        const default_action = NoAction;
        size = MAX_ROLES;
    }

    @id(5) @name(".dst_roles")
    table dst_roles {
        key = {
            meta.key.port : ternary @name("port");
            meta.generation : ternary @name("generation");
            meta.key.family : ternary @name("family");
            meta.key.protocol : ternary @name("protocol");
            meta.key.dst_port : ternary @name("dst_port");
            meta.key.dst_high : ternary @name("dst_high");
            meta.key.dst_low : ternary @name("dst_low");
        }
        actions = { set_dst_role; set_dst_block; @defaultonly NoAction; }
        const default_action = NoAction;
        size = MAX_ROLES;
    }

    apply {
        meta.src_role = ROLE_PLAIN;
        meta.dst_role = ROLE_PLAIN;
        meta.src_first = 0;
        meta.dst_first = 0;
        src_roles.apply();
        dst_roles.apply();
    }
}

// Sessions come first, so the class's verdict stands only for a packet that can belong to none.
control SpareSessions(inout metadata_t meta) {
    apply {
        if (meta.sessions == SESSIONS_ANY ||
            (meta.is_icmp_error == 1 && meta.sessions != SESSIONS_NONE) ||
            (meta.sessions == SESSIONS_TO_POOL && meta.dst_role == ROLE_POOL)) {
            meta.verdict = VERDICT_CORE;
#ifdef REWRITES
            meta.is_gated = 0;
#endif
        }
    }
}

control PickBucket(inout metadata_t meta) {
    apply {
        // A NAT port names its bucket. The lowest bit is left to keep the inside port's parity.
        if (meta.dst_role == ROLE_POOL) {
            meta.bucket = meta.key.dst_port >> 1;
        } else if (meta.src_role == ROLE_POOL) {
            meta.bucket = meta.key.src_port >> 1;
        } else {
            if (meta.src_role > meta.dst_role) {
                meta.shifted = meta.src_hash;
            } else if (meta.src_role < meta.dst_role) {
                meta.shifted = meta.dst_hash;
            } else if (meta.src_role == ROLE_SERVICE) {
                meta.shifted = 0;
            } else {
                meta.shifted = meta.src_hash + meta.dst_hash;
            }
            meta.shifted = meta.shifted >> HASH_BUCKET_RIGHT;
            meta.bucket = (bit<16>)meta.shifted;
        }
#ifdef REWRITES
        COPY(meta.gate, 16, meta.bucket)
        meta.gate = meta.gate & (bit<16>)(ROUTING_GATES - MAX_BUCKETS);
#endif
        // The later block wins, whichever way the packet goes. Inside the branch above, p4c-dpdk
        // would repeat the cast for each use.
        if (meta.dst_role != ROLE_POOL && meta.src_role != ROLE_POOL) {
            if (meta.dst_first > meta.src_first) {
                meta.bucket = meta.bucket & meta.dst_mask;
                meta.bucket = meta.bucket | meta.dst_first;
            } else {
                meta.bucket = meta.bucket & meta.src_mask;
                meta.bucket = meta.bucket | meta.src_first;
            }
        }
        meta.bucket = meta.bucket & meta.bucket_mask;
#ifdef REWRITES
        meta.gate = meta.gate | meta.bucket;
#endif
    }
}
