// When a packet without a session may leave by its next hop.
//
// The workers know first when the next hops are out of date, and need no controller to say so: they
// stop the epoch that `interfaces` has. The controller gives the next one once it has caught up.
//
// A flow that returns from the workers must not overtake its own packets there. So flows share
// gates, which work like a session's (gate.p4) but start open, and have the cookie 0. All flows of
// one gate have one bucket.

// A packet that had to go to a core anyway takes no flow_h along, since the worker would open the
// gate in vain. The tickets' lower half counts only the others, so it can tell when it loses those.
#define UNANNOUNCED 0x10000

#define CLOSE(step)                                         \
    READ(hdr.routing.opened, ticket, meta.gate);            \
    COPY(hdr.routing.ticket, 32, hdr.routing.opened)        \
    hdr.routing.ticket = hdr.routing.ticket + step;         \
    WRITE(ticket, meta.gate, hdr.routing.ticket);           \
    WRITE(opened, meta.gate, hdr.routing.opened);           \
    WRITE(held_at, meta.gate, hdr.peek.clock);

#define CLEAR_NUMBER(field) hdr.flow.field = 0;

#define TELL(given)                         \
    hdr.flow.setValid();                    \
    hdr.flow.order = given;                 \
    hdr.flow.cell = meta.gate;              \
    hdr.flow.is_loaded = 1;                 \
    hdr.flow.unused = 0;                    \
    hdr.flow.cookie = 0;                    \
    hdr.flow.ticket = hdr.routing.ticket;   \
    hdr.flow.opened = hdr.routing.opened;   \
    EACH_NUMBER(CLEAR_NUMBER)

control RoutingGate(inout headers_t hdr, inout metadata_t meta) {
    REGISTER(2, 16) stopped;
    REGISTER(ROUTING_GATES, 16) ticket;
    REGISTER(ROUTING_GATES, 16) opened;
    REGISTER(ROUTING_GATES, 16) held_at;

    apply {
        if (hdr.routing.isValid()) {
            READ(hdr.routing.ticket, ticket, meta.gate);
            if (hdr.order.order == FLOW_ORDER_FORCE ||
                (hdr.order.order == FLOW_ORDER_OPEN && hdr.order.ticket == hdr.routing.ticket)) {
                WRITE(opened, meta.gate, hdr.routing.ticket);
            } else if (hdr.order.order == FLOW_ORDER_STOP) {
                READ(hdr.routing.stopped, stopped, 16w0);
                if (hdr.routing.stopped < hdr.order.ticket) {
                    WRITE(stopped, 16w0, hdr.order.ticket);
                }
            }
            READ(hdr.routing.opened, opened, meta.gate);
            TELL(hdr.order.order)
        } else if (meta.is_gated == 1) {
            hdr.routing.setValid();
            READ(hdr.peek.stopped, stopped, 16w0);
            if (hdr.arrival.epoch <= hdr.peek.stopped) {
                meta.is_punted = 1;
            }
            if (meta.verdict == VERDICT_CORE || meta.is_punted == 1) {
                CLOSE(UNANNOUNCED)
            } else {
                READ(hdr.peek.ticket, ticket, meta.gate);
                READ(hdr.peek.opened, opened, meta.gate);
                READ(hdr.peek.held_at, held_at, meta.gate);
                AGE(hdr.routing.age, hdr.peek.held_at)
                hdr.routing.is_held = 0;
                if (hdr.peek.ticket != hdr.peek.opened) {
                    hdr.routing.is_held = 1;
                }
                if (hdr.arrival.fragment_age < hdr.routing.age) {
                    hdr.routing.is_held = 1;
                }
                if (hdr.routing.is_held == 1) {
                    CLOSE(1)
                    TELL(FLOW_ORDER_NONE)
                }
            }
        }
    }
}
