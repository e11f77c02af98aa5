// A patch panel that can put a label on a frame or take it off. It is quick to build for a board.

#include "common.p4"

header label_h {
    bit<304> bytes;
}

struct headers_t {
    label_h added;
    label_h found;
}

struct metadata_t {}

PARSER {
    state start {
        packet.extract(hdr.found);
        transition accept;
    }
}

CHECKSUM(Verify) { apply {} }

CONTROL(Inward) {
    action plain(bit<9> port) { standard.egress_spec = port; }
    action labelled(bit<9> port) {
        plain(port);
        hdr.added = { 0 };
    }
    action unlabelled(bit<9> port) {
        plain(port);
        hdr.found.setInvalid();
    }

    table cables {
        key = { standard.ingress_port : exact @name("port"); }
        actions = { plain; labelled; unlabelled; }
        default_action = plain(511);
    }

    apply { cables.apply(); }
}

CONTROL(Outward) { apply {} }
CHECKSUM(Update) { apply {} }
SWITCH
