// Hashes each end of the packet. The state starts as the port's seed.

#include "mix.p4"

control HashEnds(inout metadata_t meta) {
    apply {
        HASH_END(meta.src_hash, meta.key.src_high, meta.key.src_low, meta.key.src_port)
        HASH_END(meta.dst_hash, meta.key.dst_high, meta.key.dst_low, meta.key.dst_port)
        COPY(meta.shifted, 64, meta.src_hash)
        meta.shifted = meta.shifted + meta.dst_hash;
        meta.session_hash = (bit<32>)meta.shifted;
    }
}
