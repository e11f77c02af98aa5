// Every operator and every parser error. Each frame comes back with the answers in front.

#include "common.p4"

error { Forbidden }

header label_h {
    bit<3> kind;
    bit<5> size;
}

header note_h {
    bit<8> author;
    varbit<96> text;
}

header question_h {
    bit<32> a;
    bit<32> b;
    int<16> c;
    int<16> d;
    bit<5> shift;
    bit<11> odd;
}

header answer_h {
    bit<8> fault;
    bit<8> peeked;
    bit<32> sum;
    bit<32> difference;
    bit<32> product;
    bit<32> mixed;
    bit<32> shifted;
    bit<32> capped;
    bit<32> floored;
    int<16> signed_sum;
    int<16> signed_shifted;
    int<32> widened;
    int<16> signed_product;
    bit<8> comparisons;
    bit<16> joined;
}

struct headers_t {
    answer_h answer;
    label_h label;
    note_h note;
    question_h question;
}

struct metadata_t {
    bit<8> peeked;
}

PARSER {
    state start {
        meta.peeked = packet.lookahead<bit<320>>()[7:0];
        packet.extract(hdr.label);
        verify(hdr.label.kind != 7, error.Forbidden);
        transition select(hdr.label.kind, hdr.label.size) {
            (0, _): question;
            (1, 31): question;
            (1 &&& 5, _): note;
            (2, _): skip;
            (4, 0 .. 20): question;
            (5, _): odd_bits;
        }
    }

    state note {
        packet.extract(hdr.note, (bit<32>)hdr.label.size[3:0] << 3);
        transition question;
    }

    state skip {
        packet.advance((bit<32>)hdr.label.size << 4);
        transition question;
    }

    state odd_bits {
        packet.advance((bit<32>)hdr.label.size);
        transition question;
    }

    state question {
        packet.extract(hdr.question);
        transition accept;
    }
}

CHECKSUM(Verify) { apply {} }

#define FAULT(name, code) if (standard.parser_error == error.name) { hdr.answer.fault = code; }

CONTROL(Inward) {
    action answer(in question_h q) {
        hdr.answer.sum = q.a + q.b + 0xFFFFFF03;
        hdr.answer.difference = q.a - q.b - -(bit<32>)q.odd;
        hdr.answer.product = q.a * (bit<32>)q.odd + q.b * 10;
        hdr.answer.mixed = (q.a & ~q.b) | (q.a ^ 0x0F0F0F0F) >> 3;
        hdr.answer.shifted = (q.a << q.shift) ^ (q.b >> q.odd[5:0]);
        hdr.answer.capped = q.a |+| q.b;
        hdr.answer.floored = q.a |-| q.b;
        hdr.answer.signed_sum = q.c > q.d ? q.c |+| q.d : q.c |-| q.d;
        hdr.answer.signed_shifted = (q.c >> q.shift) - (q.d >> 2);
        hdr.answer.widened = (int<32>)q.c + -5;
        hdr.answer.signed_product = q.c * q.d;
        hdr.answer.comparisons = (bit<1>)(q.a < q.b) ++ (bit<1>)(q.a >= q.b) ++
            (bit<1>)(q.c <= q.d) ++ (bit<1>)(q.c < -3) ++ (bit<1>)(q.a != q.b) ++
            (bit<1>)(q.odd > 1000 || q.shift == 3) ++ (bit<1>)!(q.d > 0 && q.a[0:0] == 1) ++
            (bit<1>)((bit<16>)q.c == q.a[31:16]);
        hdr.answer.joined = q.odd ++ q.shift;
        hdr.answer.joined[6:3] = q.b[20:17];
    }

    apply {
        standard.egress_spec = standard.ingress_port;
        hdr.answer.setValid();
        hdr.answer.peeked = meta.peeked;
        hdr.answer.fault = 5;
        FAULT(NoError, 0)
        FAULT(PacketTooShort, 1)
        FAULT(HeaderTooShort, 2)
        FAULT(NoMatch, 3)
        FAULT(Forbidden, 4)
        if (hdr.question.isValid()) {
            answer(hdr.question);
        }
    }
}

CONTROL(Outward) { apply {} }
CHECKSUM(Update) { apply {} }
SWITCH
