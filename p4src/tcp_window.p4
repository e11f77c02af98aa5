// TCP's window check, as sdk/elements/p4chain/tcp_sender.hpp has it. Only a segment that is within
// the windows passes, and moves them on.

#define BEFORE(one, other)                                                  \
    COPY(hdr.segment.is_before, 32, one)                                    \
    hdr.segment.is_before = hdr.segment.is_before - other;

#define SIGN hdr.segment.is_before = hdr.segment.is_before >> 31;

#define OUTSIDE_IF_SO                                                       \
    SIGN                                                                    \
    hdr.segment.is_outside = hdr.segment.is_outside | hdr.segment.is_before;

#define FIT(own, peer)                                                      \
    BEFORE(hdr.flow.peer##_end, hdr.tcp.ack)                                \
    OUTSIDE_IF_SO                                                           \
    BEFORE(hdr.flow.peer##_edge, hdr.tcp.sequence)                          \
    OUTSIDE_IF_SO                                                           \
    BEFORE(hdr.segment.end, hdr.flow.own##_end)                             \
    hdr.segment.is_before = hdr.segment.is_before + hdr.flow.peer##_window; \
    OUTSIDE_IF_SO                                                           \
    BEFORE(hdr.tcp.ack, hdr.flow.peer##_end)                                \
    if (hdr.flow.own##_window > TRACKING_LEAST_ACK_LAG) {                   \
        hdr.segment.is_before = hdr.segment.is_before + hdr.flow.own##_window; \
    } else {                                                                \
        hdr.segment.is_before = hdr.segment.is_before + TRACKING_LEAST_ACK_LAG; \
    }                                                                       \
    OUTSIDE_IF_SO

#define RAISE(number, value)                                                \
    BEFORE(number, value)                                                   \
    SIGN                                                                    \
    if (hdr.segment.is_before != 0) {                                       \
        number = value;                                                     \
    }

#define TRACK(own, peer)                                                    \
    if (hdr.translation.tracking == TRACKING_LOOSE) {                       \
        hdr.flow.own##_end = hdr.segment.end;                               \
        hdr.flow.own##_ack = hdr.tcp.ack;                                   \
    } else {                                                                \
        FIT(own, peer)                                                      \
        if (hdr.segment.is_outside == 0) {                                  \
            RAISE(hdr.flow.own##_end, hdr.segment.end)                      \
            RAISE(hdr.flow.own##_ack, hdr.tcp.ack)                          \
        }                                                                   \
    }                                                                       \
    if (hdr.segment.is_outside == 0) {                                      \
        RAISE(hdr.flow.own##_edge, hdr.segment.edge)                        \
        if (hdr.flow.own##_window < hdr.segment.window) {                   \
            hdr.flow.own##_window = hdr.segment.window;                     \
        }                                                                   \
    } else {                                                                \
        hdr.gate.passes = 0;                                                \
    }

control ReadSegment(inout headers_t hdr, inout metadata_t meta) {
    apply {
        COPY(meta.word, 16, hdr.tcp.data_offset)
        meta.word = meta.word >> 4;
        meta.word = meta.word << 2;
        COPY(hdr.segment.end, 32, meta.remaining)
        hdr.segment.end = hdr.segment.end - (bit<32>)meta.word;
        hdr.segment.end = hdr.segment.end + hdr.tcp.sequence;
        COPY(hdr.segment.window, 32, hdr.tcp.window)
        hdr.translation.scale = hdr.translation.scale & 15;
        hdr.segment.window = hdr.segment.window << hdr.translation.scale;
        // A closed window lets a probe of one byte through.
        if (hdr.tcp.window == 0) {
            hdr.segment.window = 1;
        }
        COPY(hdr.segment.edge, 32, hdr.tcp.ack)
        hdr.segment.edge = hdr.segment.edge + hdr.segment.window;
    }
}

// A segment must have ACK, and none of FIN, SYN and RST.
control CheckFlags(inout headers_t hdr, inout metadata_t meta) {
    apply {
        COPY(meta.word, 16, hdr.tcp.flags)
        meta.word = meta.word & 0x17;
        if (meta.word != 0x10) {
            hdr.gate.passes = 0;
        }
    }
}

// On the numbers in hdr.flow.
control TrackWindows(inout headers_t hdr) {
    apply {
        if (hdr.gate.direction == 0) {
            TRACK(forward, reply)
        } else {
            TRACK(reply, forward)
        }
    }
}
