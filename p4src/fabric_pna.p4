// The fabric profile for DPDK.

#include <core.p4>
#include <dpdk/pna.p4>

#define COUNTER(size) Counter<bit<64>, bit<16>>(size, PNA_CounterType_t.PACKETS)
#define COUNT(counter, index) counter.count((bit<16>)index)
#define CPU_PORT SWITCH_PORT_CPU
#define SEND_TO(port) send_to_port(port)
#define SWITCH_PORT PortId_t

#include "fabric/fabric.p4"

@noWarn("uninitialized-use")
parser MainParser(packet_in packet, out fabric_headers_t hdr, inout fabric_metadata_t meta,
                  in pna_main_parser_input_metadata_t input) {
    state start {
        packet.extract(hdr.frame);
        meta.length = hdr.frame.length;
        meta.ingress_port = (bit<16>)(PortIdUint_t)input.input_port;
        FabricParser.apply(packet, hdr, meta);
        transition accept;
    }
}

control PreControl(in fabric_headers_t hdr, inout fabric_metadata_t meta,
                   in pna_pre_input_metadata_t input, inout pna_pre_output_metadata_t output) {
    apply {}
}

control MainControl(inout fabric_headers_t hdr, inout fabric_metadata_t meta,
                    in pna_main_input_metadata_t input, inout pna_main_output_metadata_t output) {
    apply {
        Fabric.apply(hdr, meta);
        if (meta.fault != DROP_NONE) {
            drop_packet();
        }
    }
}

control MainDeparser(packet_out packet, in fabric_headers_t hdr, in fabric_metadata_t meta,
                     in pna_main_output_metadata_t output) {
    apply {
        FabricDeparser.apply(packet, hdr);
    }
}

PNA_NIC(MainParser(), PreControl(), MainControl(), MainDeparser()) main;
