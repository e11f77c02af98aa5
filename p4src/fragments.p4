// A fragment always goes to a core, and the packets after it must not overtake it. Only the first
// has ports, so it is noted under its addresses, by a clock that counts fragments. A gate keeps the
// time at which it was last held, and holds the next packet if there has been a fragment since.

#define ADDRESS_PAIRS 4096

#define FOLD_ADDRESSES(bits)                        \
    COPY(hdr.arrival.part, 64, hdr.arrival.sum)     \
    hdr.arrival.part = hdr.arrival.part >> bits;    \
    hdr.arrival.sum = hdr.arrival.sum ^ hdr.arrival.part;

// Ages stay right when the clock wraps.
#define AGE(age, time)                              \
    COPY(age, 32, hdr.peek.clock)                   \
    age = age - time;

control NoteFragments(inout headers_t hdr, inout metadata_t meta) {
    REGISTER(2, 16) clock;
    REGISTER(ADDRESS_PAIRS, 64) last_fragment;

    apply {
        if (hdr.arrival.isValid()) {
            hdr.peek.setValid();
            COPY(hdr.arrival.sum, 64, meta.key.src_high)
            hdr.arrival.sum = hdr.arrival.sum ^ meta.key.src_low;
            hdr.arrival.sum = hdr.arrival.sum ^ meta.key.dst_high;
            hdr.arrival.sum = hdr.arrival.sum ^ meta.key.dst_low;
            FOLD_ADDRESSES(32)
            FOLD_ADDRESSES(12)
            FOLD_ADDRESSES(24)
            hdr.arrival.sum = hdr.arrival.sum & (ADDRESS_PAIRS - 1);
            if (meta.is_fragment == 1) {
                READ(hdr.arrival.time, clock, 16w0);
                hdr.arrival.time = hdr.arrival.time + 1;
                WRITE(clock, 16w0, hdr.arrival.time);
                WRITE(last_fragment, hdr.arrival.sum, hdr.arrival.time);
            } else {
                READ(hdr.peek.last_fragment, last_fragment, hdr.arrival.sum);
                READ(hdr.peek.clock, clock, 16w0);
                AGE(hdr.arrival.fragment_age, hdr.peek.last_fragment)
            }
        } else if (hdr.order.isValid()) {
            hdr.peek.setValid();
            READ(hdr.peek.clock, clock, 16w0);
        }
    }
}
