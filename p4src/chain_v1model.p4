// The pipeline for BMv2 and the FPGA.

#include <core.p4>
#include <v1model.p4>

#define REWRITES
// So that on an FPGA the table of buckets need not wait for that of next hops, or for a gate.
#define NEEDS_BUCKET (meta.verdict != VERDICT_DROP)
#define COUNTER(cells, bits) counter(cells, CounterType.packets_and_bytes)
#define COUNT(cells, index) cells.count((bit<32>)index)
#define REGISTER(cells, bits) register<bit<32>>(cells)
#define READ(target, cells, index) cells.read(target, (bit<32>)index)
#define WRITE(cells, index, value) cells.write((bit<32>)index, value)
#define SEND_TO(port) meta.egress_port = port
#define SWITCH_PORT bit<16>

#include "chain.p4"

@noWarn("uninitialized-use")
parser MainParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                  inout standard_metadata_t standard) {
    state start {
        FrameParser.apply(packet, hdr, meta);
        transition accept;
    }
}

control MainIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        meta.ingress_port = (bit<16>)standard.ingress_port;
        meta.key.length = (bit<16>)standard.packet_length;
        meta.class_id = CLASS_UNCLASSIFIED;
        // A frame too short for the tag is whole all the same.
        if (standard.parser_error != error.NoError && meta.key.ether_type != TAG_ETHER_TYPE) {
            meta.class_id = CLASS_TRUNCATED;
        }
        Chain.apply(hdr, meta);
        if (meta.verdict == VERDICT_DROP) {
            mark_to_drop(standard);
        } else {
            standard.egress_spec = (bit<9>)meta.egress_port;
        }
    }
}

control MainEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {}
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

control MainDeparser(packet_out packet, in headers_t hdr) {
    apply {
        FrameDeparser.apply(packet, hdr);
    }
}

V1Switch(MainParser(), NoChecksum(), MainIngress(), MainEgress(), NoChecksum(), MainDeparser()) main;
