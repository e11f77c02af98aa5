// The router profile for DPDK.

#include <core.p4>
#include <dpdk/pna.p4>

#define SEND_TO(port) send_to_port(port)
#define SWITCH_PORT PortId_t

#include "router.p4"

@noWarn("uninitialized-use")
parser MainParser(packet_in packet, out router_headers_t hdr, inout router_metadata_t meta,
                  in pna_main_parser_input_metadata_t input) {
    state start {
        packet.extract(hdr.frame);
        RouterParser.apply(packet, hdr, meta);
        transition accept;
    }
}

control PreControl(in router_headers_t hdr, inout router_metadata_t meta,
                   in pna_pre_input_metadata_t input, inout pna_pre_output_metadata_t output) {
    apply {}
}

control MainControl(inout router_headers_t hdr, inout router_metadata_t meta,
                    in pna_main_input_metadata_t input, inout pna_main_output_metadata_t output) {
    apply {
        meta.ingress_port = input.input_port;
        Router.apply(hdr, meta);
        if (meta.is_sent == 0) {
            drop_packet();
        }
    }
}

control MainDeparser(packet_out packet, in router_headers_t hdr, in router_metadata_t meta,
                     in pna_main_output_metadata_t output) {
    apply {
        packet.emit(hdr.ethernet);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv6);
    }
}

PNA_NIC(MainParser(), PreControl(), MainControl(), MainDeparser()) main;
