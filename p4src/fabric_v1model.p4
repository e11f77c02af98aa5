// The fabric profile for BMv2, and with -DFPGA for the FPGA, which has a copier of its own.

#include <core.p4>
#include <v1model.p4>

#define COUNTER(size) counter(size, CounterType.packets)
#define COUNT(counter, index) counter.count((bit<32>)index)
#define SEND_TO(port) meta.egress_port = port
#define SWITCH_PORT bit<16>
#ifdef FPGA
#define CPU_PORT SWITCH_PORT_FPGA_CPU
#else
#define CPU_PORT SWITCH_PORT_CPU
#endif

#include "fabric/fabric.p4"

// BMv2's copier is this multicast group. It has a replica for each port, whose instance is the
// port's bit plus 1.
const bit<16> COPIER_GROUP = 1;
const bit<32> RECIRCULATED = 4;

@noWarn("uninitialized-use")
parser MainParser(packet_in packet, out fabric_headers_t hdr, inout fabric_metadata_t meta,
                  inout standard_metadata_t standard) {
    state start {
        meta.ingress_port = (bit<16>)standard.ingress_port;
#ifndef FPGA
        transition select(standard.instance_type) {
            RECIRCULATED: copied;
            default: frame;
        }
    }

    state copied {
        meta.ingress_port = SWITCH_PORT_COPIER;
#endif
        transition frame;
    }

    state frame {
        FabricParser.apply(packet, hdr, meta);
        transition accept;
    }
}

control MainIngress(inout fabric_headers_t hdr, inout fabric_metadata_t meta,
                    inout standard_metadata_t standard) {
    apply {
        meta.length = (bit<16>)standard.packet_length;
        if (standard.parser_error != error.NoError) {
            meta.length = 0;
        }
        Fabric.apply(hdr, meta);
        if (meta.fault != DROP_NONE) {
            mark_to_drop(standard);
#ifndef FPGA
        } else if (hdr.copy.isValid()) {
            standard.mcast_grp = COPIER_GROUP;
#endif
        } else {
            standard.egress_spec = (bit<9>)meta.egress_port;
        }
    }
}

control MainEgress(inout fabric_headers_t hdr, inout fabric_metadata_t meta,
                   inout standard_metadata_t standard) {
    apply {
#ifndef FPGA
        if (hdr.copy.isValid()) {
            hdr.copy.port = (bit<8>)standard.egress_rid - 1;
            if ((hdr.copy.ports >> hdr.copy.port) & 1 == 1) {
                recirculate_preserving_field_list(0);
            } else {
                mark_to_drop(standard);
            }
        }
#endif
    }
}

control NoChecksum(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    apply {}
}

control MainDeparser(packet_out packet, in fabric_headers_t hdr) {
    apply {
        FabricDeparser.apply(packet, hdr);
    }
}

V1Switch(MainParser(), NoChecksum(), MainIngress(), MainEgress(), NoChecksum(), MainDeparser()) main;
