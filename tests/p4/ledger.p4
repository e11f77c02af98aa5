// Accounts in registers. A transfer between an account's two purses needs the funds, and each
// frame leaves with the balances. Frames are short, so that one can follow another in every cycle.

#include "common.p4"

header request_h {
    bit<2> account;
    bit<1> backwards;
    bit<2> clerk;
    bit<3> note_bytes;
    bit<8> amount;
}

// It is too long for the deparser to move, so only a frame without one gets its receipt filled in.
header note_h {
    varbit<2400> text;
}

header receipt_h {
    bit<12> savings;
    bit<12> cash;
    bit<8> served;
}

struct headers_t {
    request_h request;
    note_h note;
    receipt_h receipt;
}

struct metadata_t {
    bit<12> savings;
    bit<12> cash;
    bit<8> served;
}

PARSER {
    state start {
        packet.extract(hdr.request);
        transition select(hdr.request.note_bytes) { 6: note; 7: note; default: receipt; }
    }
    state note {
        packet.extract(hdr.note, (bit<32>)hdr.request.note_bytes * 8);
        transition receipt;
    }
    state receipt {
        packet.extract(hdr.receipt);
        transition accept;
    }
}

CHECKSUM(Verify) { apply {} }

register<bit<12>>(4) savings;
register<bit<12>>(4) cash;
register<bit<8>>(4) served;

CONTROL(Inward) {
    apply {
        standard.egress_spec = 1;
        if (!hdr.receipt.isValid() || standard.ingress_port > 3) {
            return;
        }
        bit<32> account = (bit<32>)hdr.request.account;
        bit<12> amount = (bit<12>)hdr.request.amount;
        savings.read(meta.savings, account);
        cash.read(meta.cash, account);
        if (standard.ingress_port == 0) {
            cash.write(account, meta.cash + amount);
        } else if (hdr.request.backwards == 0 && meta.cash >= amount) {
            cash.write(account, meta.cash - amount);
            savings.write(account, meta.savings + amount);
        } else if (hdr.request.backwards == 1 && meta.savings >= amount) {
            savings.write(account, meta.savings - amount);
        } else {
            cash.write(account, meta.cash ^ 1);
            mark_to_drop(standard);
        }
        cash.read(meta.cash, account);
        meta.served = 1;
    }
}

CONTROL(Outward) {
    apply {
        if (meta.served == 1) {
            served.read(meta.served, (bit<32>)hdr.request.clerk);
            served.write((bit<32>)hdr.request.clerk, meta.served + 1);
            if (!hdr.note.isValid()) {
                hdr.receipt = {meta.savings, meta.cash, meta.served};
            }
        }
    }
}

CHECKSUM(Update) { apply {} }
SWITCH
