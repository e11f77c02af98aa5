



struct frame_h {
	bit<16> length
}

struct packet_in_h {
	bit<8> port
	bit<8> reason
}

struct packet_out_h {
	bit<64> ports
	bit<16> mark
}

struct copy_h {
	bit<64> ports
	bit<8> port
	bit<8> came_by
}

struct ethernet_h {
	bit<48> dst
	bit<48> src
	bit<16> ether_type
}

struct trill_h {
	bit<16> flags
	bit<16> egress
	bit<16> ingress
}

struct vlan_h {
	bit<16> control_info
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

struct ports_h {
	bit<16> src_port
	bit<16> dst_port
}

struct _admit_host_arg_t {
	bit<8> port
	bit<16> nickname
	bit<16> tree
	bit<16> hops
	bit<8> tells
}

struct _admit_link_arg_t {
	bit<8> port
	bit<16> nickname
	bit<48> own_mac
	bit<48> peer_mac
}

struct _at_node_arg_t {
	bit<16> nickname
}

struct _at_port_arg_t {
	bit<8> port
}

struct _by_paths_arg_t {
	bit<64> first
	bit<64> second
}

struct _by_port_arg_t {
	bit<8> port
}

struct _expect_by_arg_t {
	bit<8> port
}

struct _flood_arg_t {
	bit<64> ports
}

struct _seen_at_arg_t {
	bit<8> port
	bit<16> slot
}

struct _send_arg_t {
	bit<32> egress_port
}

struct _set_vlan_arg_t {
	bit<16> vlan
}

struct _to_host_arg_t {
	bit<32> egress_port
	bit<16> untagged
}

struct _to_link_arg_t {
	bit<32> egress_port
	bit<48> own_mac
	bit<48> peer_mac
}

header frame instanceof frame_h
header to_cpu instanceof packet_in_h
header from_cpu instanceof packet_out_h
header copy instanceof copy_h
header outer instanceof ethernet_h
header trill instanceof trill_h
header inner instanceof ethernet_h
header vlan instanceof vlan_h
header ipv4 instanceof ipv4_h
header ipv6 instanceof ipv6_h
header ports instanceof ports_h

struct fabric_metadata_t {
	bit<32> pna_main_parser_input_metadata_input_port
	bit<32> pna_main_input_metadata_input_port
	bit<16> local_metadata_ingress_port
	bit<16> local_metadata_parsed
	bit<16> local_metadata_nickname
	bit<16> local_metadata_tree
	bit<16> local_metadata_hops
	bit<16> local_metadata_vlan
	bit<16> local_metadata_word
	bit<16> local_metadata_slot
	bit<8> local_metadata_side
	bit<8> local_metadata_exit_side
	bit<8> local_metadata_port
	bit<8> local_metadata_known_port
	bit<8> local_metadata_to
	bit<8> local_metadata_fault
	bit<8> local_metadata_reason
	bit<8> local_metadata_tells
	bit<8> local_metadata_is_routed
	bit<8> local_metadata_is_flooded
	bit<8> local_metadata_count
	bit<48> local_metadata_own_mac
	bit<48> local_metadata_peer_mac
	bit<48> local_metadata_mac
	bit<64> local_metadata_ports
	bit<64> local_metadata_more_paths
	bit<64> local_metadata_state
	bit<64> local_metadata_high
	bit<64> local_metadata_low
	bit<64> local_metadata_shifted
	bit<32> pna_main_output_metadata_output_port
	bit<8> MainControl__vlans_1_local_metadata_port
	bit<16> MainControl__vlans_1_local_metadata_vlan
	bit<16> MainControl__sources_1_local_metadata_vlan
	bit<48> MainControl__sources_1_local_metadata_mac
	bit<16> MainControl__stations_1_local_metadata_vlan
	bit<48> MainControl__stations_1_local_metadata_mac
	bit<16> MainControl__floods_1_local_metadata_tree
	bit<16> MainControl__floods_1_local_metadata_vlan
	bit<32> MainParserT_parser_tmp_0
	bit<32> MainParserT_parser_tmp_1
	bit<32> MainParserT_parser_tmp_2
	bit<32> MainParserT_parser_tmp_4
	bit<32> MainParserT_parser_tmp_5
	bit<32> MainParserT_parser_tmp_6
	bit<16> MainParserT_parser_tmp_7
	bit<16> MainControlT_tmp
	bit<16> MainControlT_tmp_0
	bit<16> MainControlT_tmp_1
	bit<48> MainControlT_tmp_2
	bit<48> MainControlT_tmp_3
	bit<48> MainControlT_tmp_4
	bit<16> MainControlT_tmp_5
	bit<64> MainControlT_tmp_12
	bit<64> MainControlT_tmp_13
	bit<64> MainControlT_tmp_14
	bit<64> MainControlT_tmp_16
	bit<64> MainControlT_tmp_17
	bit<64> MainControlT_tmp_18
	bit<16> tmpMask
}
metadata instanceof fabric_metadata_t

regarray _drop_counter size 0x10 initval 0x0
regarray _source_counter_0 size 0x1000 initval 0x0
regarray direction size 0x100 initval 0
action NoAction args none {
	return
}

action _admit_link args instanceof _admit_link_arg_t {
	mov m.local_metadata_side 0x1
	mov m.local_metadata_tells 0x1
	mov m.local_metadata_port t.port
	mov m.local_metadata_nickname t.nickname
	mov m.local_metadata_own_mac t.own_mac
	mov m.local_metadata_peer_mac t.peer_mac
	return
}

action _admit_host args instanceof _admit_host_arg_t {
	mov m.local_metadata_side 0x2
	mov m.local_metadata_tells t.tells
	mov m.local_metadata_port t.port
	mov m.local_metadata_nickname t.nickname
	mov m.local_metadata_tree t.tree
	mov m.local_metadata_hops t.hops
	return
}

action _refuse_port args none {
	mov m.local_metadata_side 0x0
	return
}

action _expect_by args instanceof _expect_by_arg_t {
	mov m.local_metadata_known_port t.port
	return
}

action _expect_nowhere args none {
	mov m.local_metadata_known_port 0x41
	return
}

action _set_vlan args instanceof _set_vlan_arg_t {
	mov m.local_metadata_vlan t.vlan
	return
}

action _refuse_vlan args none {
	mov m.local_metadata_fault 0x8
	return
}

action _seen_at args instanceof _seen_at_arg_t {
	mov m.local_metadata_known_port t.port
	mov m.local_metadata_slot t.slot
	return
}

action _never_seen args none {
	mov m.local_metadata_known_port 0x41
	return
}

action _at_port args instanceof _at_port_arg_t {
	mov m.local_metadata_to t.port
	return
}

action _at_node args instanceof _at_node_arg_t {
	mov h.trill.egress t.nickname
	mov m.local_metadata_is_routed 0x1
	return
}

action _unknown args none {
	mov m.local_metadata_is_flooded 0x1
	return
}

action _by_port args instanceof _by_port_arg_t {
	mov m.local_metadata_to t.port
	return
}

action _by_paths args instanceof _by_paths_arg_t {
	mov m.local_metadata_ports t.first
	mov m.local_metadata_more_paths t.second
	return
}

action _no_route args none {
	mov m.local_metadata_fault 0x6
	return
}

action _flood args instanceof _flood_arg_t {
	mov m.local_metadata_ports t.ports
	return
}

action _to_link args instanceof _to_link_arg_t {
	mov m.pna_main_output_metadata_output_port t.egress_port
	mov m.local_metadata_exit_side 0x1
	mov h.outer.src t.own_mac
	mov m.local_metadata_peer_mac t.peer_mac
	return
}

action _to_host args instanceof _to_host_arg_t {
	mov m.pna_main_output_metadata_output_port t.egress_port
	mov m.local_metadata_exit_side 0x2
	mov m.local_metadata_word t.untagged
	return
}

action _send args instanceof _send_arg_t {
	mov m.pna_main_output_metadata_output_port t.egress_port
	mov m.local_metadata_exit_side 0x0
	return
}

action _no_exit args none {
	mov m.local_metadata_exit_side 0x0
	mov m.local_metadata_fault 0x1
	return
}

table _ports_0 {
	key {
		m.local_metadata_ingress_port exact
	}
	actions {
		_admit_link
		_admit_host
		_refuse_port @defaultonly
	}
	default_action _refuse_port args none const
	size 0x80
}


table _upstreams_1 {
	key {
		h.trill.egress exact
		h.trill.ingress exact
	}
	actions {
		_expect_by
		_expect_nowhere @defaultonly
	}
	default_action _expect_nowhere args none const
	size 0x400
}


table _vlans_1 {
	key {
		m.MainControl__vlans_1_local_metadata_port exact
		m.MainControl__vlans_1_local_metadata_vlan exact
	}
	actions {
		_set_vlan
		_refuse_vlan @defaultonly
	}
	default_action _refuse_vlan args none const
	size 0x1000
}


table _sources_1 {
	key {
		m.MainControl__sources_1_local_metadata_vlan exact
		m.MainControl__sources_1_local_metadata_mac exact
	}
	actions {
		_seen_at
		_never_seen @defaultonly
	}
	default_action _never_seen args none const
	size 0x1000
}


table _stations_1 {
	key {
		m.MainControl__stations_1_local_metadata_vlan exact
		m.MainControl__stations_1_local_metadata_mac exact
	}
	actions {
		_at_port
		_at_node
		_unknown @defaultonly
	}
	default_action _unknown args none const
	size 0x4000
}


table _routes_1 {
	key {
		h.trill.egress exact
	}
	actions {
		_by_port
		_by_paths
		_no_route @defaultonly
	}
	default_action _no_route args none const
	size 0x400
}


table _floods_1 {
	key {
		m.MainControl__floods_1_local_metadata_tree exact
		m.MainControl__floods_1_local_metadata_vlan exact
	}
	actions {
		_flood
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x1000
}


table _exits_0 {
	key {
		m.local_metadata_to exact
	}
	actions {
		_to_link
		_to_host
		_send
		_no_exit @defaultonly
	}
	default_action _no_exit args none const
	size 0x80
}


apply {
	rx m.pna_main_input_metadata_input_port
	extract h.frame
	mov m.MainParserT_parser_tmp_0 m.pna_main_parser_input_metadata_input_port
	and m.MainParserT_parser_tmp_0 0xFFFF
	mov m.MainParserT_parser_tmp_1 m.MainParserT_parser_tmp_0
	and m.MainParserT_parser_tmp_1 0xFFFF
	mov m.MainParserT_parser_tmp_2 m.MainParserT_parser_tmp_1
	and m.MainParserT_parser_tmp_2 0xFFFF
	mov m.local_metadata_ingress_port m.MainParserT_parser_tmp_2
	mov m.local_metadata_parsed 0xE
	mov m.local_metadata_word 0x0
	mov m.local_metadata_count 0x0
	mov m.local_metadata_vlan 0x0
	mov m.local_metadata_mac 0x0
	mov m.local_metadata_state 0x0
	mov m.local_metadata_high 0x0
	mov m.local_metadata_low 0x0
	mov m.local_metadata_shifted 0x0
	mov m.local_metadata_ports 0x0
	mov m.local_metadata_fault 0x0
	mov m.local_metadata_reason 0x0
	mov m.local_metadata_to 0x41
	mov m.local_metadata_is_routed 0x0
	mov m.local_metadata_is_flooded 0x0
	mov m.MainParserT_parser_tmp_4 m.pna_main_parser_input_metadata_input_port
	and m.MainParserT_parser_tmp_4 0xFFFF
	mov m.MainParserT_parser_tmp_5 m.MainParserT_parser_tmp_4
	and m.MainParserT_parser_tmp_5 0xFFFF
	mov m.MainParserT_parser_tmp_6 m.MainParserT_parser_tmp_5
	and m.MainParserT_parser_tmp_6 0xFFFF
	mov m.MainParserT_parser_tmp_7 m.MainParserT_parser_tmp_6
	jmpeq MAINPARSER_FABRICPARSER_COPY m.MainParserT_parser_tmp_7 0xFE
	jmpeq MAINPARSER_FABRICPARSER_FROM_CPU m.MainParserT_parser_tmp_7 0xFF
	jmp MAINPARSER_FABRICPARSER_OUTER
	MAINPARSER_FABRICPARSER_FROM_CPU :	extract h.from_cpu
	mov m.local_metadata_parsed 0x18
	jmp MAINPARSER_FABRICPARSER_OUTER
	MAINPARSER_FABRICPARSER_COPY :	extract h.copy
	mov m.local_metadata_parsed 0x18
	MAINPARSER_FABRICPARSER_OUTER :	extract h.outer
	jmpeq MAINPARSER_FABRICPARSER_TRILL h.outer.ether_type 0x22F3
	jmpeq MAINPARSER_FABRICPARSER_VLAN h.outer.ether_type 0x8100
	jmpeq MAINPARSER_FABRICPARSER_IPV4 h.outer.ether_type 0x800
	jmpeq MAINPARSER_FABRICPARSER_IPV6 h.outer.ether_type 0x86DD
	jmp MAINPARSER_START_0
	MAINPARSER_FABRICPARSER_TRILL :	add m.local_metadata_parsed 0x14
	extract h.trill
	extract h.inner
	jmpeq MAINPARSER_FABRICPARSER_VLAN h.inner.ether_type 0x8100
	jmp MAINPARSER_START_0
	MAINPARSER_FABRICPARSER_VLAN :	add m.local_metadata_parsed 0x4
	extract h.vlan
	jmpeq MAINPARSER_FABRICPARSER_IPV4 h.vlan.ether_type 0x800
	jmpeq MAINPARSER_FABRICPARSER_IPV6 h.vlan.ether_type 0x86DD
	jmp MAINPARSER_START_0
	MAINPARSER_FABRICPARSER_IPV6 :	add m.local_metadata_parsed 0x28
	extract h.ipv6
	jmpeq MAINPARSER_FABRICPARSER_PORTS h.ipv6.next_header 0x6
	jmpeq MAINPARSER_FABRICPARSER_PORTS h.ipv6.next_header 0x11
	jmpeq MAINPARSER_FABRICPARSER_PORTS h.ipv6.next_header 0x84
	jmp MAINPARSER_START_0
	MAINPARSER_FABRICPARSER_IPV4 :	add m.local_metadata_parsed 0x14
	extract h.ipv4
	jmpeq MAINPARSER_FABRICPARSER_WHOLE_IPV4 h.ipv4.version_ihl 0x45
	jmp MAINPARSER_START_0
	MAINPARSER_FABRICPARSER_WHOLE_IPV4 :	mov m.tmpMask h.ipv4.flags_offset
	and m.tmpMask 0x3FFF
	jmpeq MAINPARSER_FABRICPARSER_IPV4_PROTOCOL m.tmpMask 0x0
	jmp MAINPARSER_START_0
	MAINPARSER_FABRICPARSER_IPV4_PROTOCOL :	jmpeq MAINPARSER_FABRICPARSER_PORTS h.ipv4.protocol 0x6
	jmpeq MAINPARSER_FABRICPARSER_PORTS h.ipv4.protocol 0x11
	jmpeq MAINPARSER_FABRICPARSER_PORTS h.ipv4.protocol 0x84
	jmp MAINPARSER_START_0
	MAINPARSER_FABRICPARSER_PORTS :	add m.local_metadata_parsed 0x4
	extract h.ports
	MAINPARSER_START_0 :	jmpnv LABEL_END h.vlan
	or m.local_metadata_vlan h.vlan.control_info
	and m.local_metadata_vlan 0xFFF
	LABEL_END :	jmplt LABEL_TRUE_0 h.frame.length m.local_metadata_parsed
	jmpnv LABEL_FALSE_1 h.copy
	mov m.local_metadata_to h.copy.port
	mov m.local_metadata_port h.copy.came_by
	mov m.local_metadata_reason 0x2
	invalidate h.copy
	jmp LABEL_END_0
	LABEL_FALSE_1 :	jmpnv LABEL_FALSE_2 h.from_cpu
	jmpneq LABEL_END_2 h.from_cpu.mark 0x7034
	mov m.local_metadata_port 0x0
	mov m.local_metadata_ports h.from_cpu.ports
	jmp LABEL_END_2
	jmp LABEL_END_2
	LABEL_FALSE_2 :	table _ports_0
	jmpneq LABEL_FALSE_4 m.local_metadata_side 0x0
	mov m.local_metadata_fault 0x1
	jmp LABEL_END_4
	LABEL_FALSE_4 :	jmpeq LABEL_END_4 h.outer.ether_type 0x22F3
	shr m.local_metadata_mac 0x18
	shr m.local_metadata_mac 0x18
	or m.local_metadata_mac h.outer.dst
	or m.local_metadata_mac 0x4F
	jmpeq LABEL_TRUE_6 m.local_metadata_mac 0x180C200004F
	jmpeq LABEL_TRUE_6 h.outer.dst 0x180C2000021
	jmp LABEL_END_4
	LABEL_TRUE_6 :	jmpneq LABEL_FALSE_7 m.local_metadata_tells 0x1
	mov m.local_metadata_reason 0x1
	mov m.local_metadata_to 0x0
	jmp LABEL_END_4
	LABEL_FALSE_7 :	mov m.local_metadata_fault 0xA
	LABEL_END_4 :	jmpneq LABEL_END_2 m.local_metadata_fault 0x0
	jmpneq LABEL_END_2 m.local_metadata_to 0x41
	jmpneq LABEL_FALSE_9 m.local_metadata_side 0x1
	jmpneq LABEL_TRUE_10 h.outer.ether_type 0x22F3
	jmpneq LABEL_TRUE_10 h.outer.src m.local_metadata_peer_mac
	jmpeq LABEL_FALSE_11 h.inner.ether_type 0x8100
	mov m.local_metadata_fault 0x4
	jmp LABEL_END_9
	LABEL_FALSE_11 :	mov m.MainControlT_tmp_1 h.trill.flags
	and m.MainControlT_tmp_1 0xC7C0
	jmpeq LABEL_FALSE_12 m.MainControlT_tmp_1 0x0
	mov m.local_metadata_fault 0x4
	jmp LABEL_END_9
	LABEL_FALSE_12 :	mov m.MainControlT_tmp_0 h.trill.flags
	and m.MainControlT_tmp_0 0x3F
	jmpneq LABEL_FALSE_13 m.MainControlT_tmp_0 0x0
	mov m.local_metadata_fault 0x5
	jmp LABEL_END_9
	LABEL_FALSE_13 :	mov m.MainControlT_tmp h.trill.flags
	and m.MainControlT_tmp 0x800
	jmpneq LABEL_FALSE_14 m.MainControlT_tmp 0x0
	jmpeq LABEL_FALSE_15 h.outer.dst m.local_metadata_own_mac
	mov m.local_metadata_fault 0x4
	jmp LABEL_END_9
	LABEL_FALSE_15 :	jmpeq LABEL_END_9 h.trill.egress m.local_metadata_nickname
	add h.trill.flags 0xFFFF
	mov m.local_metadata_is_routed 0x1
	jmp LABEL_END_9
	LABEL_FALSE_14 :	jmpeq LABEL_FALSE_17 h.outer.dst 0x180C2000040
	mov m.local_metadata_fault 0x4
	jmp LABEL_END_9
	LABEL_FALSE_17 :	table _upstreams_1
	jmpeq LABEL_FALSE_18 m.local_metadata_known_port m.local_metadata_port
	mov m.local_metadata_fault 0x7
	jmp LABEL_END_9
	LABEL_FALSE_18 :	add h.trill.flags 0xFFFF
	mov m.local_metadata_tree h.trill.egress
	mov m.local_metadata_is_flooded 0x1
	jmp LABEL_END_9
	LABEL_TRUE_10 :	mov m.local_metadata_fault 0x3
	jmp LABEL_END_9
	LABEL_FALSE_9 :	jmpnv LABEL_FALSE_19 h.trill
	mov m.local_metadata_fault 0x3
	jmp LABEL_END_19
	LABEL_FALSE_19 :	mov m.MainControlT_tmp_2 h.outer.src
	and m.MainControlT_tmp_2 0x10000000000
	jmpeq LABEL_FALSE_20 m.MainControlT_tmp_2 0x0
	mov m.local_metadata_fault 0x4
	jmp LABEL_END_19
	LABEL_FALSE_20 :	mov m.MainControl__vlans_1_local_metadata_port m.local_metadata_port
	mov m.MainControl__vlans_1_local_metadata_vlan m.local_metadata_vlan
	table _vlans_1
	LABEL_END_19 :	jmpneq LABEL_END_9 m.local_metadata_fault 0x0
	jmpnv LABEL_FALSE_22 h.vlan
	jmp LABEL_END_22
	LABEL_FALSE_22 :	validate h.vlan
	mov h.vlan.control_info 0x0
	mov h.vlan.ether_type h.outer.ether_type
	LABEL_END_22 :	or h.vlan.control_info m.local_metadata_vlan
	validate h.inner
	mov h.inner.dst h.outer.dst
	mov h.inner.src h.outer.src
	mov h.inner.ether_type 0x8100
	validate h.trill
	mov h.trill.flags m.local_metadata_hops
	mov h.trill.egress m.local_metadata_nickname
	mov h.trill.ingress m.local_metadata_nickname
	mov h.outer.ether_type 0x22F3
	shr m.local_metadata_mac 0x18
	shr m.local_metadata_mac 0x18
	or m.local_metadata_mac h.outer.src
	or m.local_metadata_mac 0xFFFFFF
	jmpneq LABEL_END_23 m.local_metadata_mac 0x27035FFFFFF
	and m.local_metadata_mac 0xFFFFFFFFFF00
	LABEL_END_23 :	or m.local_metadata_mac 0xFFFFFF000000
	and m.local_metadata_mac h.outer.src
	mov m.MainControl__sources_1_local_metadata_vlan m.local_metadata_vlan
	mov m.MainControl__sources_1_local_metadata_mac m.local_metadata_mac
	table _sources_1
	jmpneq LABEL_FALSE_24 m.local_metadata_known_port m.local_metadata_port
	regadd _source_counter_0 m.local_metadata_slot 1
	jmp LABEL_END_9
	LABEL_FALSE_24 :	jmpneq LABEL_END_9 m.local_metadata_tells 0x1
	mov m.local_metadata_reason 0x2
	LABEL_END_9 :	jmpneq LABEL_END_26 m.local_metadata_fault 0x0
	jmpneq LABEL_END_26 m.local_metadata_is_routed 0x0
	jmpneq LABEL_END_26 m.local_metadata_is_flooded 0x0
	shr m.local_metadata_mac 0x18
	shr m.local_metadata_mac 0x18
	or m.local_metadata_mac h.inner.dst
	or m.local_metadata_mac 0xFFFFFF
	jmpneq LABEL_END_27 m.local_metadata_mac 0x27035FFFFFF
	and m.local_metadata_mac 0xFFFFFFFFFF00
	LABEL_END_27 :	or m.local_metadata_mac 0xFFFFFF000000
	and m.local_metadata_mac h.inner.dst
	mov m.MainControl__stations_1_local_metadata_vlan m.local_metadata_vlan
	mov m.MainControl__stations_1_local_metadata_mac m.local_metadata_mac
	table _stations_1
	jmpneq LABEL_FALSE_28 m.local_metadata_side 0x1
	mov m.MainControlT_tmp_3 h.inner.dst
	and m.MainControlT_tmp_3 0x10000000000
	jmpeq LABEL_FALSE_29 m.MainControlT_tmp_3 0x0
	mov m.local_metadata_fault 0x4
	jmp LABEL_END_26
	LABEL_FALSE_29 :	jmpneq LABEL_END_26 m.local_metadata_to 0x41
	mov m.local_metadata_is_routed 0x0
	mov m.local_metadata_is_flooded 0x1
	mov m.local_metadata_tree 0x0
	jmp LABEL_END_26
	LABEL_FALSE_28 :	jmpneq LABEL_FALSE_31 m.local_metadata_is_flooded 0x1
	mov h.outer.dst 0x180C2000040
	or h.trill.flags 0x800
	mov h.trill.egress m.local_metadata_tree
	jmp LABEL_END_26
	LABEL_FALSE_31 :	jmpneq LABEL_END_26 m.local_metadata_to m.local_metadata_port
	mov m.local_metadata_to 0x41
	LABEL_END_26 :	jmpneq LABEL_END_2 m.local_metadata_fault 0x0
	jmpneq LABEL_FALSE_34 m.local_metadata_is_routed 0x1
	table _routes_1
	jmpeq LABEL_END_2 m.local_metadata_ports 0x0
	jmpnv LABEL_FALSE_36 h.ipv4
	add m.local_metadata_high h.ipv4.src
	add m.local_metadata_high h.ipv4.dst
	jmp LABEL_END_36
	LABEL_FALSE_36 :	jmpnv LABEL_FALSE_37 h.ipv6
	add m.local_metadata_high h.ipv6.src_high
	add m.local_metadata_high h.ipv6.dst_high
	add m.local_metadata_low h.ipv6.src_low
	add m.local_metadata_low h.ipv6.dst_low
	jmp LABEL_END_36
	LABEL_FALSE_37 :	add m.local_metadata_high h.inner.dst
	mov m.MainControlT_tmp_4 h.inner.dst
	and m.MainControlT_tmp_4 0xFFFFFF000000
	jmpeq LABEL_END_36 m.MainControlT_tmp_4 0x27035000000
	add m.local_metadata_high h.inner.src
	LABEL_END_36 :	jmpnv LABEL_END_39 h.ports
	add m.local_metadata_word h.ports.src_port
	add m.local_metadata_word h.ports.dst_port
	LABEL_END_39 :	add m.local_metadata_state m.local_metadata_word
	shl m.local_metadata_state 0xB
	add m.local_metadata_state m.local_metadata_nickname
	shl m.local_metadata_state 0x25
	add m.local_metadata_state m.local_metadata_high
	xor m.local_metadata_state m.local_metadata_low
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shr m.local_metadata_shifted 0x20
	xor m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shl m.local_metadata_shifted 0x5
	add m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shl m.local_metadata_shifted 0xE
	add m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shl m.local_metadata_shifted 0x1A
	add m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shr m.local_metadata_shifted 0x7
	xor m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shl m.local_metadata_shifted 0xD
	add m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shl m.local_metadata_shifted 0x12
	add m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shl m.local_metadata_shifted 0x17
	add m.local_metadata_state m.local_metadata_shifted
	shr m.local_metadata_state 0x3C
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted m.local_metadata_state
	shr m.local_metadata_shifted 0x3
	add m.local_metadata_shifted 0xFFFFFFFFFFFFFFFF
	xor m.local_metadata_more_paths m.local_metadata_ports
	and m.local_metadata_more_paths m.local_metadata_shifted
	xor m.local_metadata_ports m.local_metadata_more_paths
	mov m.MainControlT_tmp_12 m.local_metadata_state
	and m.MainControlT_tmp_12 0xFF
	mov m.MainControlT_tmp_13 m.MainControlT_tmp_12
	and m.MainControlT_tmp_13 0xFF
	mov m.MainControlT_tmp_14 m.MainControlT_tmp_13
	and m.MainControlT_tmp_14 0xFF
	or m.local_metadata_count m.MainControlT_tmp_14
	and m.local_metadata_count 0x7
	shl m.local_metadata_count 0x3
	shr m.local_metadata_ports m.local_metadata_count
	mov m.MainControlT_tmp_16 m.local_metadata_ports
	and m.MainControlT_tmp_16 0xFF
	mov m.MainControlT_tmp_17 m.MainControlT_tmp_16
	and m.MainControlT_tmp_17 0xFF
	mov m.MainControlT_tmp_18 m.MainControlT_tmp_17
	and m.MainControlT_tmp_18 0xFF
	mov m.local_metadata_to m.MainControlT_tmp_18
	mov m.local_metadata_ports 0x0
	jmp LABEL_END_2
	jmp LABEL_END_2
	LABEL_FALSE_34 :	jmpneq LABEL_END_2 m.local_metadata_is_flooded 0x1
	mov m.MainControl__floods_1_local_metadata_tree m.local_metadata_tree
	mov m.MainControl__floods_1_local_metadata_vlan m.local_metadata_vlan
	table _floods_1
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted 0x1
	shl m.local_metadata_shifted m.local_metadata_port
	or m.local_metadata_ports m.local_metadata_shifted
	xor m.local_metadata_ports m.local_metadata_shifted
	LABEL_END_2 :	jmpneq LABEL_END_0 m.local_metadata_fault 0x0
	jmpneq LABEL_END_42 m.local_metadata_reason 0x2
	jmpeq LABEL_END_43 m.local_metadata_to 0x41
	shr m.local_metadata_shifted 0x20
	shr m.local_metadata_shifted 0x20
	or m.local_metadata_shifted 0x1
	shl m.local_metadata_shifted m.local_metadata_to
	or m.local_metadata_ports m.local_metadata_shifted
	LABEL_END_43 :	or m.local_metadata_ports 0x1
	LABEL_END_42 :	jmpeq LABEL_FALSE_44 m.local_metadata_ports 0x0
	validate h.copy
	mov h.copy.ports m.local_metadata_ports
	mov h.copy.port 0x0
	mov h.copy.came_by m.local_metadata_port
	mov m.local_metadata_to 0x40
	jmp LABEL_END_0
	LABEL_FALSE_44 :	jmpneq LABEL_END_0 m.local_metadata_to 0x41
	mov m.local_metadata_fault 0x9
	jmp LABEL_END_0
	LABEL_TRUE_0 :	mov m.local_metadata_fault 0x2
	LABEL_END_0 :	jmpneq LABEL_END_46 m.local_metadata_fault 0x0
	table _exits_0
	jmpneq LABEL_FALSE_47 m.local_metadata_to 0x0
	validate h.to_cpu
	mov h.to_cpu.port m.local_metadata_port
	mov h.to_cpu.reason m.local_metadata_reason
	jmp LABEL_END_46
	LABEL_FALSE_47 :	jmpnv LABEL_END_46 h.trill
	jmpneq LABEL_FALSE_49 m.local_metadata_exit_side 0x1
	mov m.MainControlT_tmp_5 h.trill.flags
	and m.MainControlT_tmp_5 0x800
	jmpneq LABEL_END_46 m.MainControlT_tmp_5 0x0
	mov h.outer.dst m.local_metadata_peer_mac
	jmp LABEL_END_46
	jmp LABEL_END_46
	LABEL_FALSE_49 :	jmpneq LABEL_END_46 m.local_metadata_exit_side 0x2
	invalidate h.outer
	invalidate h.trill
	jmpneq LABEL_END_46 m.local_metadata_vlan m.local_metadata_word
	mov h.inner.ether_type h.vlan.ether_type
	invalidate h.vlan
	LABEL_END_46 :	jmpeq LABEL_END_53 m.local_metadata_fault 0x0
	regadd _drop_counter m.local_metadata_fault 1
	LABEL_END_53 :	jmpeq LABEL_END_54 m.local_metadata_fault 0x0
	drop
	LABEL_END_54 :	emit h.to_cpu
	emit h.copy
	emit h.outer
	emit h.trill
	emit h.inner
	emit h.vlan
	emit h.ipv4
	emit h.ipv6
	emit h.ports
	tx m.pna_main_output_metadata_output_port
}


