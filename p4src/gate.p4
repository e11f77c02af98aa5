// A session's gate keeps its packets in order, and its TCP numbers in one place at a time.
//
// While the gate is open, the switch has the numbers and finishes the packets. A packet that needs
// the owner draws a ticket, which holds the gate, and takes the numbers along in flow_h. So do all
// after it. The owner opens the gate with the ticket of the last packet that it has sent on, which
// works only if no later one is on its way. It all travels in band, since BMv2 has no access to
// registers over P4Runtime, and a controller's would not be in order with the packets.

#define EACH_NUMBER(step)                                                        \
    step(forward_end) step(forward_ack) step(forward_edge) step(forward_window)  \
    step(reply_end) step(reply_ack) step(reply_edge) step(reply_window)

#define DECLARE_CELL(field) REGISTER(FLOW_TABLE_SESSIONS, 16) field;
#define READ_CELL(field) READ(hdr.flow.field, field, hdr.gate.slot);
#define WRITE_CELL(field) WRITE(field, hdr.gate.slot, hdr.flow.field);
#define TAKE_FROM_ORDER(field) hdr.flow.field = hdr.order.field;

// Leaves hdr.gate.passes set only if the packet has passed.
control Gate(inout headers_t hdr) {
    DECLARE_CELL(cookie)
    DECLARE_CELL(ticket)
    DECLARE_CELL(opened)
    DECLARE_CELL(held_at)
    EACH_NUMBER(DECLARE_CELL)

    apply {
        hdr.flow.unused = 0;
        COPY(hdr.gate.slot, 16, hdr.flow.cell)
        hdr.gate.slot = hdr.gate.slot >> 1;
        COPY(hdr.gate.direction, 16, hdr.flow.cell)
        hdr.gate.direction = hdr.gate.direction & 1;
        READ(hdr.gate.cookie, cookie, hdr.gate.slot);
        READ_CELL(ticket)
        READ_CELL(opened)
        EACH_NUMBER(READ_CELL)

        hdr.flow.is_loaded = 0;
        hdr.gate.is_open = 0;
        if (hdr.gate.cookie == hdr.flow.cookie) {
            hdr.flow.is_loaded = 1;
            if (hdr.flow.opened == hdr.flow.ticket) {
                hdr.gate.is_open = 1;
            }
        }
        if (hdr.flow.order == FLOW_ORDER_NONE) {
            hdr.gate.passes = hdr.gate.passes & hdr.gate.is_open;
            READ(hdr.gate.held_at, held_at, hdr.gate.slot);
            AGE(hdr.gate.age, hdr.gate.held_at)
            if (hdr.arrival.fragment_age < hdr.gate.age) {
                hdr.gate.passes = 0;
            }
            if (hdr.gate.passes == 1 && hdr.segment.isValid()) {
                TrackWindows.apply(hdr);
            }
            if (hdr.gate.passes == 0) {
                hdr.flow.ticket = hdr.flow.ticket + 1;
                WRITE(held_at, hdr.gate.slot, hdr.peek.clock);
            }
        } else if (hdr.flow.order == FLOW_ORDER_HOLD) {
            hdr.flow.ticket = hdr.flow.ticket + 1;
            WRITE(held_at, hdr.gate.slot, hdr.peek.clock);
        } else if (hdr.flow.order == FLOW_ORDER_OPEN && hdr.order.ticket == hdr.flow.ticket &&
                   hdr.gate.is_open == 0) {
            hdr.gate.cookie = hdr.order.cookie;
            hdr.flow.opened = hdr.order.ticket;
            hdr.flow.is_loaded = 1;
            EACH_NUMBER(TAKE_FROM_ORDER)
        }

        WRITE(cookie, hdr.gate.slot, hdr.gate.cookie);
        WRITE_CELL(ticket)
        WRITE_CELL(opened)
        EACH_NUMBER(WRITE_CELL)
    }
}

// A worker's order. It goes on as a hand-off does, and so takes the answer to its bucket's owner.
control TakeOrder(inout headers_t hdr, inout metadata_t meta) {
    apply {
        if (hdr.order.isValid() && hdr.returned.egress_port == NO_PORT &&
            hdr.order.order != FLOW_ORDER_NONE) {
            if (meta.key.length > SHORTEST_FLOW_ORDER - 1) {
                if (hdr.order.cookie == 0) {
                    hdr.routing.setValid();
                    COPY(meta.gate, 16, hdr.order.cell)
                } else {
                    hdr.flow.setValid();
                    TAKE_FROM_ORDER(order)
                    TAKE_FROM_ORDER(cell)
                    TAKE_FROM_ORDER(cookie)
                    hdr.gate.setValid();
                    hdr.gate.passes = 0;
                }
            }
        }
    }
}

// The tag's class tells the core that flow_h follows.
control AnnounceGate(inout headers_t hdr, inout metadata_t meta) {
    apply {
        if (hdr.flow.isValid()) {
            hdr.flow.class_id = meta.class_id;
            hdr.tag.class_id = TAG_CLASS_FLOW;
        }
    }
}
