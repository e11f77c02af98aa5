// What the small programs share. They show that the FPGA back end is not tied to p4src.

#include <core.p4>
#include <v1model.p4>

#define CPU_PORT 255

header ethernet_h {
    bit<48> dst;
    bit<48> src;
    bit<16> ether_type;
}

header ipv4_h {
    bit<4> version;
    bit<4> ihl;
    bit<8> tos;
    bit<16> total_length;
    bit<16> id;
    bit<3> flags;
    bit<13> offset;
    bit<8> ttl;
    bit<8> protocol;
    bit<16> checksum;
    bit<32> src;
    bit<32> dst;
}

header udp_h {
    bit<16> src_port;
    bit<16> dst_port;
    bit<16> length;
    bit<16> checksum;
}

#define IPV4_FIELDS(ip) { ip.version, ip.ihl, ip.tos, ip.total_length, ip.id, ip.flags, ip.offset, \
                          ip.ttl, ip.protocol, ip.src, ip.dst }
#define PARSER parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, \
                            inout standard_metadata_t standard)
#define CONTROL(name) control name(inout headers_t hdr, inout metadata_t meta, \
                                   inout standard_metadata_t standard)
#define CHECKSUM(name) control name(inout headers_t hdr, inout metadata_t meta)
#define SWITCH                                                                         \
    control Emit(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } } \
    V1Switch(Parse(), Verify(), Inward(), Outward(), Update(), Emit()) main;
