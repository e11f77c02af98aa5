// Sends on a packet that needs no core.

control Leave(inout headers_t hdr, inout metadata_t meta) {
    @id(12) @name(".send")
    action send(SWITCH_PORT egress_port) {
        SEND_TO(egress_port);
    }

    // An entry for NO_PORT gets what the pipeline drops, tagged with the class that says why.
    @id(7) @name(".exits")
    table exits {
        key = { meta.key.to : exact @name("to"); }
        actions = { send; @defaultonly NoAction; }
        const default_action = NoAction;
        size = PORT_ENTRIES;
    }

    apply {
        if (meta.verdict == VERDICT_DROP) {
            meta.key.to = NO_PORT;
        }
        if (exits.apply().hit) {
            if (meta.verdict == VERDICT_DROP) {
                Tag.apply(hdr, meta);
            } else {
                hdr.fields.setInvalid();
            }
            meta.verdict = VERDICT_FORWARD;
        } else {
            meta.verdict = VERDICT_DROP;
        }
    }
}
