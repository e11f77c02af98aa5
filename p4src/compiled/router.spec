
struct frame_h {
	bit<16> length
}

struct ethernet_h {
	bit<48> dst
	bit<48> src
	bit<16> ether_type
}

struct ipv4_h {
	bit<8> version_ihl
	bit<8> tos
	bit<16> total_length
	bit<16> id
	bit<16> flags_offset
	bit<8> ttl
	bit<8> protocol
	bit<16> checksum
	bit<32> src
	bit<32> dst
}

struct ipv6_h {
	bit<16> version_class
	bit<16> flow_label
	bit<16> payload_length
	bit<8> next_header
	bit<8> hop_limit
	bit<64> src_high
	bit<64> src_low
	bit<64> dst_high
	bit<64> dst_low
}

struct _admit_0_arg_t {
	bit<8> bridge
	bit<48> mac
}

struct _bridge_to_0_arg_t {
	bit<32> egress_port
}

struct _route_to_0_arg_t {
	bit<32> egress_port
	bit<48> src_mac
	bit<48> dst_mac
}

header frame instanceof frame_h
header ethernet instanceof ethernet_h
header ipv4 instanceof ipv4_h
header ipv6 instanceof ipv6_h

struct router_metadata_t {
	bit<32> pna_main_input_metadata_input_port
	bit<32> local_metadata_ingress_port
	bit<8> local_metadata_bridge
	bit<8> local_metadata_family
	bit<8> local_metadata_is_sent
	bit<32> local_metadata_sum
	bit<48> local_metadata_own_mac
	bit<48> local_metadata_ether_dst
	bit<64> local_metadata_dst_high
	bit<64> local_metadata_dst_low
	bit<32> pna_main_output_metadata_output_port
	bit<8> MainControl__macs_local_metadata_bridge
	bit<48> MainControl__macs_local_metadata_ether_dst
	bit<32> MainControlT_tmp_0
	bit<32> MainControlT_tmp_1
	bit<32> MainControlT_tmp_2
}
metadata instanceof router_metadata_t

regarray direction size 0x100 initval 0
action NoAction args none {
	return
}

action _admit_0 args instanceof _admit_0_arg_t {
	mov m.local_metadata_bridge t.bridge
	mov m.local_metadata_own_mac t.mac
	return
}

action _route_to_0 args instanceof _route_to_0_arg_t {
	mov h.ethernet.src t.src_mac
	mov h.ethernet.dst t.dst_mac
	mov m.local_metadata_is_sent 0x1
	mov m.pna_main_output_metadata_output_port t.egress_port
	return
}

action _bridge_to_0 args instanceof _bridge_to_0_arg_t {
	mov m.local_metadata_is_sent 0x1
	mov m.pna_main_output_metadata_output_port t.egress_port
	return
}

table _ports {
	key {
		m.pna_main_input_metadata_input_port exact
	}
	actions {
		_admit_0
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x200
}


table _routes {
	key {
		m.local_metadata_family wildcard
		m.local_metadata_dst_high wildcard
		m.local_metadata_dst_low wildcard
	}
	actions {
		_route_to_0
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x10000
}


table _macs {
	key {
		m.MainControl__macs_local_metadata_bridge exact
		m.MainControl__macs_local_metadata_ether_dst exact
	}
	actions {
		_bridge_to_0
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x10000
}


apply {
	rx m.pna_main_input_metadata_input_port
	extract h.frame
	mov m.local_metadata_family 0x0
	mov m.local_metadata_is_sent 0x0
	mov m.local_metadata_sum 0x0
	mov m.local_metadata_dst_high 0x0
	mov m.local_metadata_dst_low 0x0
	extract h.ethernet
	mov m.local_metadata_ether_dst h.ethernet.dst
	jmpeq MAINPARSER_ROUTERPARSER_IPV4 h.ethernet.ether_type 0x800
	jmpeq MAINPARSER_ROUTERPARSER_IPV6 h.ethernet.ether_type 0x86DD
	jmp MAINPARSER_START_0
	MAINPARSER_ROUTERPARSER_IPV6 :	extract h.ipv6
	mov m.local_metadata_family 0x2
	mov m.local_metadata_dst_high h.ipv6.dst_high
	mov m.local_metadata_dst_low h.ipv6.dst_low
	jmp MAINPARSER_START_0
	MAINPARSER_ROUTERPARSER_IPV4 :	extract h.ipv4
	mov m.local_metadata_family 0x1
	shr m.local_metadata_dst_high 0x20
	shr m.local_metadata_dst_high 0x20
	or m.local_metadata_dst_high h.ipv4.dst
	shl m.local_metadata_dst_high 0x20
	MAINPARSER_START_0 :	mov m.local_metadata_ingress_port m.pna_main_input_metadata_input_port
	table _ports
	jmpnh LABEL_END
	jmpneq LABEL_FALSE_0 m.local_metadata_ether_dst m.local_metadata_own_mac
	table _routes
	jmpnh LABEL_END
	jmpnv LABEL_FALSE_2 h.ipv4
	add h.ipv4.ttl 0xFF
	shr m.local_metadata_sum 0x10
	shr m.local_metadata_sum 0x10
	or m.local_metadata_sum h.ipv4.checksum
	add m.local_metadata_sum 0x100
	jmpgt LABEL_TRUE_3 m.local_metadata_sum 0xFFFE
	jmp LABEL_END_3
	LABEL_TRUE_3 :	add m.local_metadata_sum 0x1
	LABEL_END_3 :	mov m.MainControlT_tmp_0 m.local_metadata_sum
	and m.MainControlT_tmp_0 0xFFFF
	mov m.MainControlT_tmp_1 m.MainControlT_tmp_0
	and m.MainControlT_tmp_1 0xFFFF
	mov m.MainControlT_tmp_2 m.MainControlT_tmp_1
	and m.MainControlT_tmp_2 0xFFFF
	mov h.ipv4.checksum m.MainControlT_tmp_2
	jmp LABEL_END
	LABEL_FALSE_2 :	add h.ipv6.hop_limit 0xFF
	jmp LABEL_END
	LABEL_FALSE_0 :	mov m.MainControl__macs_local_metadata_bridge m.local_metadata_bridge
	mov m.MainControl__macs_local_metadata_ether_dst m.local_metadata_ether_dst
	table _macs
	LABEL_END :	jmpneq LABEL_END_4 m.local_metadata_is_sent 0x0
	drop
	LABEL_END_4 :	emit h.ethernet
	emit h.ipv4
	emit h.ipv6
	tx m.pna_main_output_metadata_output_port
}


