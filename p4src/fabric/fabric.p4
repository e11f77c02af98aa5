// The fabric profile: a TRILL switch (RFC 6325). An entry file supplies the macros SWITCH_PORT,
// SEND_TO, CPU_PORT, COUNTER and COUNT, the ingress port and the frame's length. Afterwards it drops
// the frame if meta.fault says so.

#include "../constants.p4"
#include "../workarounds.p4"
#include "../headers.p4"
#include "constants.p4"
#include "types.p4"
#include "parser.p4"
#include "admit.p4"
#include "receive.p4"
#include "hosts.p4"
#include "paths.p4"
#include "leave.p4"

control Forward(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    apply {
        if (meta.side == SIDE_LINK) {
            Receive.apply(hdr, meta);
        } else {
            FindVlan.apply(hdr, meta);
            if (meta.fault == DROP_NONE) {
                Encapsulate.apply(hdr, meta);
                CheckSource.apply(hdr, meta);
            }
        }
        if (meta.fault == DROP_NONE && meta.is_routed == 0 && meta.is_flooded == 0) {
            FindStation.apply(hdr, meta);
        }
        if (meta.fault == DROP_NONE) {
            if (meta.is_routed == 1) {
                Route.apply(hdr, meta);
            } else if (meta.is_flooded == 1) {
                Flood.apply(meta);
            }
        }
    }
}

control Fabric(inout fabric_headers_t hdr, inout fabric_metadata_t meta) {
    @id(3) @name(".drop_counter") COUNTER(DROP_CELLS) drop_counter;

    apply {
        if (hdr.vlan.isValid()) {
            meta.vlan = meta.vlan | hdr.vlan.control_info;
            meta.vlan = meta.vlan & 0x0FFF;
        }
        if (meta.length < meta.parsed) {
            meta.fault = DROP_TRUNCATED;
        } else if (hdr.copy.isValid()) {
            meta.to = hdr.copy.port;
            meta.port = hdr.copy.came_by;
            meta.reason = REASON_NEW_SOURCE;
            hdr.copy.setInvalid();
        } else {
            if (!hdr.from_cpu.isValid()) {
                Admit.apply(hdr, meta);
                if (meta.fault == DROP_NONE && meta.to == PORT_NONE) {
                    Forward.apply(hdr, meta);
                }
            } else if (hdr.from_cpu.mark == PACKET_OUT_MARK) {
                meta.port = PORT_CPU;
                meta.ports = hdr.from_cpu.ports;
            }
            if (meta.fault == DROP_NONE) {
                AskForCopies.apply(hdr, meta);
            }
        }
        if (meta.fault == DROP_NONE) {
            Leave.apply(hdr, meta);
        }
        if (meta.fault != DROP_NONE) {
            COUNT(drop_counter, meta.fault);
        }
    }
}
