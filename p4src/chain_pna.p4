// The pipeline for DPDK, beside its own cores.

#include <core.p4>
#include <dpdk/pna.p4>

#define COUNTER(cells, bits) Counter<bit<64>, bit<bits>>(cells, PNA_CounterType_t.PACKETS_AND_BYTES)
#define COUNT(cells, index) cells.count(index, (bit<32>)meta.key.length)
#define REGISTER(cells, bits) Register<bit<32>, bit<bits>>(cells)
#define READ(target, cells, index) target = cells.read(index)
#define WRITE(cells, index, value) cells.write(index, value)
// Takes only an action's parameter, which is why a table picks every way out.
#define SEND_TO(port) send_to_port(port)
#define SWITCH_PORT PortId_t

#include "chain.p4"

@noWarn("uninitialized-use")
parser MainParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                  in pna_main_parser_input_metadata_t input) {
    state start {
        packet.extract(hdr.frame);
        meta.key.length = hdr.frame.length;
        FrameParser.apply(packet, hdr, meta);
        transition accept;
    }
}

control PreControl(in headers_t hdr, inout metadata_t meta, in pna_pre_input_metadata_t input,
                   inout pna_pre_output_metadata_t output) {
    apply {}
}

control MainControl(inout headers_t hdr, inout metadata_t meta, in pna_main_input_metadata_t input,
                    inout pna_main_output_metadata_t output) {
    apply {
        meta.ingress_port = input.input_port;
        meta.class_id = CLASS_UNCLASSIFIED;
        Chain.apply(hdr, meta);
        if (meta.verdict == VERDICT_DROP) {
            drop_packet();
        }
    }
}

control MainDeparser(packet_out packet, in headers_t hdr, in metadata_t meta,
                     in pna_main_output_metadata_t output) {
    apply {
        FrameDeparser.apply(packet, hdr);
    }
}

PNA_NIC(MainParser(), PreControl(), MainControl(), MainDeparser()) main;
