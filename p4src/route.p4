// Finds the port that the destination lies behind. It comes before the classifier so that rules
// can match on it, and so that routes and rules do not multiply.

control Route(inout metadata_t meta) {
    @id(3) @name(".route_to")
    action route_to(bit<8> port) {
        meta.key.to = port;
    }

    // Ternary, since an address is two fields: a longer prefix takes a higher priority.
    @id(2) @name(".routes")
    table routes {
        key = {
            meta.key.family : ternary @name("family");
            meta.generation : ternary @name("generation");
            meta.key.dst_high : ternary @name("dst_high");
            meta.key.dst_low : ternary @name("dst_low");
        }
        actions = { route_to; @defaultonly NoAction; }
        const default_action = NoAction;
        size = MAX_ROUTES;
    }

    apply {
        meta.key.to = NO_PORT;
        if (meta.routed == 1) {
            routes.apply();
        }
    }
}
