








struct frame_h {
	bit<16> length
}

struct tag_h {
	bit<48> core_mac
	bit<48> switch_mac
	bit<16> ether_type
	bit<32> nsh_base
	bit<32> service_path
	bit<8> generation
	bit<24> class_id
	bit<32> session_hash
	bit<16> bucket
	bit<8> ingress_port
	bit<8> egress_port
}

struct fields_h {
	bit<32> spare
}

struct ethernet_h {
	bit<48> dst
	bit<48> src
	bit<16> ether_type
}

struct returned_h {
	bit<64> base_and_path
	bit<8> generation
	bit<24> class_id
	bit<32> session_hash
	bit<16> bucket
	bit<8> ingress_port
	bit<8> egress_port
	bit<32> fields
}

struct vlan_h {
	bit<16> control_info
	bit<16> ether_type
}

struct arp_h {
	bit<48> formats
	bit<16> operation
	bit<48> sender_mac
	bit<32> sender
	bit<48> target_mac
	bit<32> target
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

struct ipv4_options_h {
	varbit<320> options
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

struct extension_h {
	bit<8> next_header
	bit<8> extra_words
	bit<48> first_bytes
}

struct extension_body_h {
	varbit<1984> body
}

struct fragment_h {
	bit<8> next_header
	bit<8> reserved
	bit<16> offset_flags
	bit<32> id
}

struct tcp_h {
	bit<16> src_port
	bit<16> dst_port
	bit<32> sequence
	bit<32> ack
	bit<8> data_offset
	bit<8> flags
	bit<16> window
	bit<16> checksum
	bit<16> urgent
}

struct udp_h {
	bit<16> src_port
	bit<16> dst_port
	bit<16> length
	bit<16> checksum
}

struct icmp_h {
	bit<8> type
	bit<8> code
	bit<16> checksum
	bit<16> id
	bit<16> sequence
}

struct _admit_arg_t {
	bit<8> port
	bit<8> routed
	bit<8> sessions
	bit<16> bucket_mask
	bit<64> hash_seed
}

struct _deny_arg_t {
	bit<24> class_id
	bit<32> service_path
}

struct _forward_arg_t {
	bit<24> class_id
	bit<32> service_path
	bit<8> port
}

struct _forward_by_route_arg_t {
	bit<24> class_id
	bit<32> service_path
}

struct _route_to_arg_t {
	bit<8> port
}

struct _send_arg_t {
	bit<32> egress_port
}

struct _set_core_arg_t {
	bit<32> egress_port
	bit<48> core_mac
}

struct _set_dst_block_arg_t {
	bit<8> role
	bit<16> first
	bit<16> mask
}

struct _set_dst_role_arg_t {
	bit<8> role
}

struct _set_generation_arg_t {
	bit<8> generation
}

struct _set_src_block_arg_t {
	bit<8> role
	bit<16> first
	bit<16> mask
}

struct _set_src_role_arg_t {
	bit<8> role
}

struct _to_core_arg_t {
	bit<24> class_id
	bit<32> service_path
}

header frame instanceof frame_h
header tag instanceof tag_h
header fields instanceof fields_h
header ethernet instanceof ethernet_h
header returned instanceof returned_h
header vlan instanceof vlan_h
header inner_vlan instanceof vlan_h
header arp instanceof arp_h
header ipv4 instanceof ipv4_h
header ipv4_options instanceof ipv4_options_h
header ipv6 instanceof ipv6_h
header extension1 instanceof extension_h
header body1 instanceof extension_body_h
header extension2 instanceof extension_h
header body2 instanceof extension_body_h
header extension3 instanceof extension_h
header body3 instanceof extension_body_h
header fragment instanceof fragment_h
header extension4 instanceof extension_h
header body4 instanceof extension_body_h
header tcp instanceof tcp_h
header udp instanceof udp_h
header icmp instanceof icmp_h

struct metadata_t {
	bit<32> pna_main_input_metadata_input_port
	bit<8> local_metadata__key_port0
	bit<8> local_metadata__key_to1
	bit<8> local_metadata__key_family2
	bit<8> local_metadata__key_protocol3
	bit<16> local_metadata__key_src_port4
	bit<16> local_metadata__key_dst_port5
	bit<64> local_metadata__key_src_high6
	bit<64> local_metadata__key_src_low7
	bit<64> local_metadata__key_dst_high8
	bit<64> local_metadata__key_dst_low9
	bit<8> local_metadata__key_tcp_flags10
	bit<8> local_metadata__key_icmp_type11
	bit<8> local_metadata__key_icmp_code12
	bit<8> local_metadata__key_tos13
	bit<8> local_metadata__key_ttl14
	bit<8> local_metadata__key_ip_flags15
	bit<16> local_metadata__key_ether_type16
	bit<16> local_metadata__key_vlan17
	bit<16> local_metadata__key_inner_vlan18
	bit<16> local_metadata__key_length19
	bit<48> local_metadata__key_ether_src20
	bit<48> local_metadata__key_ether_dst21
	bit<24> local_metadata__class_id22
	bit<32> local_metadata__service_path23
	bit<32> local_metadata__session_hash24
	bit<32> local_metadata__ingress_port25
	bit<16> local_metadata__bucket27
	bit<16> local_metadata__bucket_mask28
	bit<16> local_metadata__src_first29
	bit<16> local_metadata__src_mask30
	bit<16> local_metadata__dst_first31
	bit<16> local_metadata__dst_mask32
	bit<16> local_metadata__network_offset33
	bit<16> local_metadata__parsed34
	bit<16> local_metadata__remaining35
	bit<16> local_metadata__word36
	bit<8> local_metadata__generation37
	bit<8> local_metadata__verdict38
	bit<8> local_metadata__routed39
	bit<8> local_metadata__sessions40
	bit<8> local_metadata__is_fragment41
	bit<8> local_metadata__is_icmp_error42
	bit<8> local_metadata__unparsed_extension43
	bit<8> local_metadata__src_role44
	bit<8> local_metadata__dst_role45
	bit<64> local_metadata__src_hash47
	bit<64> local_metadata__dst_hash48
	bit<64> local_metadata__shifted49
	bit<32> pna_main_output_metadata_output_port
	bit<16> MainControlT_tmp
	bit<16> MainControlT_tmp_0
	bit<16> MainControlT_tmp_2
	bit<16> MainControlT_tmp_3
	bit<16> MainControlT_tmp_4
	bit<16> MainControlT_tmp_5
	bit<16> MainControlT_tmp_6
	bit<16> MainControlT_tmp_7
	bit<16> MainControlT_tmp_8
	bit<16> MainControlT_tmp_9
	bit<64> MainControlT_tmp_12
	bit<64> MainControlT_tmp_13
	bit<64> MainControlT_tmp_14
	bit<64> MainControlT_tmp_15
	bit<64> MainControlT_tmp_16
	bit<64> MainControlT_tmp_17
	bit<8> tmpMask
	bit<32> MainParserT_parser_tmp_4_extract_tmp
	bit<8> tmpMask_0
	bit<32> MainParserT_parser_tmp_5_extract_tmp
	bit<8> tmpMask_1
	bit<32> MainParserT_parser_tmp_6_extract_tmp
	bit<16> tmpMask_2
	bit<8> tmpMask_3
	bit<32> MainParserT_parser_tmp_7_extract_tmp
	bit<8> tmpMask_4
	bit<32> MainParserT_parser_tmp_8_extract_tmp
	bit<16> tmpMask_5
}
metadata instanceof metadata_t

regarray _class_counter_packets size 0x40000 initval 0x0

regarray _class_counter_bytes size 0x40000 initval 0x0
regarray direction size 0x100 initval 0
action NoAction args none {
	return
}

action _set_generation args instanceof _set_generation_arg_t {
	mov m.local_metadata__generation37 t.generation
	return
}

action _admit args instanceof _admit_arg_t {
	mov m.local_metadata__key_port0 t.port
	mov m.local_metadata__routed39 t.routed
	mov m.local_metadata__sessions40 t.sessions
	mov m.local_metadata__bucket_mask28 t.bucket_mask
	mov m.local_metadata__src_mask30 t.bucket_mask
	mov m.local_metadata__src_hash47 t.hash_seed
	mov m.local_metadata__dst_hash48 t.hash_seed
	return
}

action _admit_worker args none {
	mov m.local_metadata__key_port0 0xFE
	return
}

action _refuse_port args none {
	mov m.local_metadata__class_id22 0x7
	mov m.local_metadata__key_port0 0xFF
	return
}

action _route_to args instanceof _route_to_arg_t {
	mov m.local_metadata__key_to1 t.port
	return
}

action _deny args instanceof _deny_arg_t {
	mov m.local_metadata__class_id22 t.class_id
	mov m.local_metadata__service_path23 t.service_path
	return
}

action _forward args instanceof _forward_arg_t {
	mov m.local_metadata__class_id22 t.class_id
	mov m.local_metadata__service_path23 t.service_path
	mov m.local_metadata__verdict38 0x1
	mov m.local_metadata__key_to1 t.port
	return
}

action _forward_by_route args instanceof _forward_by_route_arg_t {
	mov m.local_metadata__class_id22 t.class_id
	mov m.local_metadata__service_path23 t.service_path
	mov m.local_metadata__verdict38 0x1
	return
}

action _to_core args instanceof _to_core_arg_t {
	mov m.local_metadata__class_id22 t.class_id
	mov m.local_metadata__service_path23 t.service_path
	mov m.local_metadata__verdict38 0x2
	return
}

action _set_src_role args instanceof _set_src_role_arg_t {
	mov m.local_metadata__src_role44 t.role
	return
}

action _set_dst_role args instanceof _set_dst_role_arg_t {
	mov m.local_metadata__dst_role45 t.role
	return
}

action _set_src_block args instanceof _set_src_block_arg_t {
	mov m.local_metadata__src_role44 t.role
	mov m.local_metadata__src_first29 t.first
	mov m.local_metadata__src_mask30 t.mask
	return
}

action _set_dst_block args instanceof _set_dst_block_arg_t {
	mov m.local_metadata__dst_role45 t.role
	mov m.local_metadata__dst_first31 t.first
	mov m.local_metadata__dst_mask32 t.mask
	return
}

action _set_core args instanceof _set_core_arg_t {
	mov m.pna_main_output_metadata_output_port t.egress_port
	mov h.tag.core_mac t.core_mac
	return
}

action _no_core args none {
	mov m.local_metadata__verdict38 0x0
	return
}

action _send args instanceof _send_arg_t {
	mov m.pna_main_output_metadata_output_port t.egress_port
	return
}

table _generations_0 {
	actions {
		_set_generation
	}
	default_action _set_generation args generation 0x0 
	size 0x10000
}


table _ports_0 {
	key {
		m.pna_main_input_metadata_input_port exact
		m.local_metadata__key_family2 wildcard
		m.local_metadata__key_vlan17 wildcard
		m.local_metadata__generation37 wildcard
	}
	actions {
		_admit
		_admit_worker
		_refuse_port @defaultonly
	}
	default_action _refuse_port args none const
	size 0x200
}


table _routes_0 {
	key {
		m.local_metadata__key_family2 wildcard
		m.local_metadata__generation37 wildcard
		m.local_metadata__key_dst_high8 wildcard
		m.local_metadata__key_dst_low9 wildcard
	}
	actions {
		_route_to
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x1000
}


table _classes_0 {
	key {
		m.local_metadata__key_port0 wildcard
		m.local_metadata__key_to1 wildcard
		m.local_metadata__key_family2 wildcard
		m.local_metadata__key_protocol3 wildcard
		m.local_metadata__key_src_port4 wildcard
		m.local_metadata__key_dst_port5 wildcard
		m.local_metadata__key_src_high6 wildcard
		m.local_metadata__key_src_low7 wildcard
		m.local_metadata__key_dst_high8 wildcard
		m.local_metadata__key_dst_low9 wildcard
		m.local_metadata__key_tcp_flags10 wildcard
		m.local_metadata__key_icmp_type11 wildcard
		m.local_metadata__key_icmp_code12 wildcard
		m.local_metadata__key_tos13 wildcard
		m.local_metadata__key_ttl14 wildcard
		m.local_metadata__key_ip_flags15 wildcard
		m.local_metadata__key_ether_type16 wildcard
		m.local_metadata__key_vlan17 wildcard
		m.local_metadata__key_inner_vlan18 wildcard
		m.local_metadata__key_length19 wildcard
		m.local_metadata__key_ether_src20 wildcard
		m.local_metadata__key_ether_dst21 wildcard
		m.local_metadata__generation37 wildcard
	}
	actions {
		_deny
		_forward
		_forward_by_route
		_to_core
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x80000
}


table _src_roles_0 {
	key {
		m.local_metadata__key_port0 wildcard
		m.local_metadata__generation37 wildcard
		m.local_metadata__key_family2 wildcard
		m.local_metadata__key_protocol3 wildcard
		m.local_metadata__key_src_port4 wildcard
		m.local_metadata__key_src_high6 wildcard
		m.local_metadata__key_src_low7 wildcard
	}
	actions {
		_set_src_role
		_set_src_block
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x1000
}


table _dst_roles_0 {
	key {
		m.local_metadata__key_port0 wildcard
		m.local_metadata__generation37 wildcard
		m.local_metadata__key_family2 wildcard
		m.local_metadata__key_protocol3 wildcard
		m.local_metadata__key_dst_port5 wildcard
		m.local_metadata__key_dst_high8 wildcard
		m.local_metadata__key_dst_low9 wildcard
	}
	actions {
		_set_dst_role
		_set_dst_block
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x1000
}


table _buckets_0 {
	key {
		m.local_metadata__bucket27 exact
	}
	actions {
		_set_core
		_no_core @defaultonly
	}
	default_action _no_core args none const
	size 0x100
}


table _exits_0 {
	key {
		m.local_metadata__key_to1 exact
	}
	actions {
		_send
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x200
}


apply {
	rx m.pna_main_input_metadata_input_port
	extract h.frame
	mov m.local_metadata__key_length19 h.frame.length
	mov m.local_metadata__network_offset33 0xE
	mov m.local_metadata__parsed34 0x0
	mov m.local_metadata__unparsed_extension43 0x0
	mov m.local_metadata__key_protocol3 0x0
	mov m.local_metadata__key_vlan17 0x0
	mov m.local_metadata__key_inner_vlan18 0x0
	mov m.local_metadata__src_hash47 0x0
	mov m.local_metadata__dst_hash48 0x0
	mov m.local_metadata__shifted49 0x0
	mov m.local_metadata__remaining35 0x0
	mov m.local_metadata__word36 0x0
	extract h.ethernet
	mov m.local_metadata__key_ether_src20 h.ethernet.src
	mov m.local_metadata__key_ether_dst21 h.ethernet.dst
	mov m.local_metadata__key_ether_type16 h.ethernet.ether_type
	jmpeq MAINPARSER_FRAMEPARSER_IPV4 h.ethernet.ether_type 0x800
	jmpeq MAINPARSER_FRAMEPARSER_VLAN h.ethernet.ether_type 0x8100
	jmpeq MAINPARSER_FRAMEPARSER_VLAN h.ethernet.ether_type 0x88A8
	jmpeq MAINPARSER_FRAMEPARSER_VLAN h.ethernet.ether_type 0x9100
	jmpeq MAINPARSER_FRAMEPARSER_RETURNED h.ethernet.ether_type 0x894F
	jmp MAINPARSER_FRAMEPARSER_NETWORK
	MAINPARSER_FRAMEPARSER_VLAN :	mov m.local_metadata__network_offset33 0x12
	extract h.vlan
	mov m.local_metadata__key_ether_type16 h.vlan.ether_type
	jmpeq MAINPARSER_FRAMEPARSER_INNER_VLAN h.vlan.ether_type 0x8100
	jmpeq MAINPARSER_FRAMEPARSER_INNER_VLAN h.vlan.ether_type 0x88A8
	jmpeq MAINPARSER_FRAMEPARSER_INNER_VLAN h.vlan.ether_type 0x9100
	jmp MAINPARSER_FRAMEPARSER_NETWORK
	MAINPARSER_FRAMEPARSER_INNER_VLAN :	mov m.local_metadata__network_offset33 0x16
	extract h.inner_vlan
	mov m.local_metadata__key_ether_type16 h.inner_vlan.ether_type
	MAINPARSER_FRAMEPARSER_NETWORK :	jmpeq MAINPARSER_FRAMEPARSER_IPV4 m.local_metadata__key_ether_type16 0x800
	jmpeq MAINPARSER_FRAMEPARSER_IPV6 m.local_metadata__key_ether_type16 0x86DD
	jmpeq MAINPARSER_FRAMEPARSER_ARP m.local_metadata__key_ether_type16 0x806
	jmpeq MAINPARSER_FRAMEPARSER_ARP m.local_metadata__key_ether_type16 0x8035
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_IPV6 :	extract h.ipv6
	mov m.local_metadata__key_protocol3 h.ipv6.next_header
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION1 h.ipv6.next_header 0x0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION1 h.ipv6.next_header 0x2B
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION1 h.ipv6.next_header 0x3C
	jmp MAINPARSER_FRAMEPARSER_FRAGMENT_OR_TRANSPORT
	MAINPARSER_FRAMEPARSER_EXTENSION1 :	extract h.extension1
	mov m.local_metadata__key_protocol3 h.extension1.next_header
	add m.local_metadata__parsed34 0x8
	jmpeq MAINPARSER_FRAMEPARSER_AFTER_EXTENSION1 h.extension1.extra_words 0x0
	mov m.tmpMask h.extension1.extra_words
	and m.tmpMask 0xE0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION1_BODY m.tmpMask 0x0
	jmp MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION
	MAINPARSER_FRAMEPARSER_EXTENSION1_BODY :	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.extension1.extra_words
	shl m.local_metadata__word36 0x3
	add m.local_metadata__parsed34 m.local_metadata__word36
	shl m.local_metadata__word36 0x3
	mov m.MainParserT_parser_tmp_4_extract_tmp m.local_metadata__word36
	shr m.MainParserT_parser_tmp_4_extract_tmp 0x3
	extract h.body1 m.MainParserT_parser_tmp_4_extract_tmp
	MAINPARSER_FRAMEPARSER_AFTER_EXTENSION1 :	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION2 m.local_metadata__key_protocol3 0x0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION2 m.local_metadata__key_protocol3 0x2B
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION2 m.local_metadata__key_protocol3 0x3C
	jmp MAINPARSER_FRAMEPARSER_FRAGMENT_OR_TRANSPORT
	MAINPARSER_FRAMEPARSER_EXTENSION2 :	extract h.extension2
	mov m.local_metadata__key_protocol3 h.extension2.next_header
	add m.local_metadata__parsed34 0x8
	jmpeq MAINPARSER_FRAMEPARSER_AFTER_EXTENSION2 h.extension2.extra_words 0x0
	mov m.tmpMask_0 h.extension2.extra_words
	and m.tmpMask_0 0xE0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION2_BODY m.tmpMask_0 0x0
	jmp MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION
	MAINPARSER_FRAMEPARSER_EXTENSION2_BODY :	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.extension2.extra_words
	shl m.local_metadata__word36 0x3
	add m.local_metadata__parsed34 m.local_metadata__word36
	shl m.local_metadata__word36 0x3
	mov m.MainParserT_parser_tmp_5_extract_tmp m.local_metadata__word36
	shr m.MainParserT_parser_tmp_5_extract_tmp 0x3
	extract h.body2 m.MainParserT_parser_tmp_5_extract_tmp
	MAINPARSER_FRAMEPARSER_AFTER_EXTENSION2 :	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION3 m.local_metadata__key_protocol3 0x0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION3 m.local_metadata__key_protocol3 0x2B
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION3 m.local_metadata__key_protocol3 0x3C
	jmp MAINPARSER_FRAMEPARSER_FRAGMENT_OR_TRANSPORT
	MAINPARSER_FRAMEPARSER_EXTENSION3 :	extract h.extension3
	mov m.local_metadata__key_protocol3 h.extension3.next_header
	add m.local_metadata__parsed34 0x8
	jmpeq MAINPARSER_FRAMEPARSER_FRAGMENT_OR_TRANSPORT h.extension3.extra_words 0x0
	mov m.tmpMask_1 h.extension3.extra_words
	and m.tmpMask_1 0xE0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION3_BODY m.tmpMask_1 0x0
	jmp MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION
	MAINPARSER_FRAMEPARSER_EXTENSION3_BODY :	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.extension3.extra_words
	shl m.local_metadata__word36 0x3
	add m.local_metadata__parsed34 m.local_metadata__word36
	shl m.local_metadata__word36 0x3
	mov m.MainParserT_parser_tmp_6_extract_tmp m.local_metadata__word36
	shr m.MainParserT_parser_tmp_6_extract_tmp 0x3
	extract h.body3 m.MainParserT_parser_tmp_6_extract_tmp
	MAINPARSER_FRAMEPARSER_FRAGMENT_OR_TRANSPORT :	jmpeq MAINPARSER_FRAMEPARSER_FRAGMENT m.local_metadata__key_protocol3 0x2C
	jmp MAINPARSER_FRAMEPARSER_LAST_EXTENSION
	MAINPARSER_FRAMEPARSER_FRAGMENT :	extract h.fragment
	mov m.local_metadata__key_protocol3 h.fragment.next_header
	add m.local_metadata__parsed34 0x8
	mov m.tmpMask_2 h.fragment.offset_flags
	and m.tmpMask_2 0xFFF8
	jmpeq MAINPARSER_FRAMEPARSER_LAST_EXTENSION m.tmpMask_2 0x0
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_LAST_EXTENSION :	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION4 m.local_metadata__key_protocol3 0x0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION4 m.local_metadata__key_protocol3 0x2B
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION4 m.local_metadata__key_protocol3 0x3C
	jmp MAINPARSER_FRAMEPARSER_NO_MORE_EXTENSIONS
	MAINPARSER_FRAMEPARSER_EXTENSION4 :	extract h.extension4
	mov m.local_metadata__key_protocol3 h.extension4.next_header
	add m.local_metadata__parsed34 0x8
	jmpeq MAINPARSER_FRAMEPARSER_NO_MORE_EXTENSIONS h.extension4.extra_words 0x0
	mov m.tmpMask_3 h.extension4.extra_words
	and m.tmpMask_3 0xE0
	jmpeq MAINPARSER_FRAMEPARSER_EXTENSION4_BODY m.tmpMask_3 0x0
	jmp MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION
	MAINPARSER_FRAMEPARSER_EXTENSION4_BODY :	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.extension4.extra_words
	shl m.local_metadata__word36 0x3
	add m.local_metadata__parsed34 m.local_metadata__word36
	shl m.local_metadata__word36 0x3
	mov m.MainParserT_parser_tmp_7_extract_tmp m.local_metadata__word36
	shr m.MainParserT_parser_tmp_7_extract_tmp 0x3
	extract h.body4 m.MainParserT_parser_tmp_7_extract_tmp
	MAINPARSER_FRAMEPARSER_NO_MORE_EXTENSIONS :	jmpeq MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION m.local_metadata__key_protocol3 0x0
	jmpeq MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION m.local_metadata__key_protocol3 0x2B
	jmpeq MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION m.local_metadata__key_protocol3 0x3C
	jmpeq MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION m.local_metadata__key_protocol3 0x2C
	jmp MAINPARSER_FRAMEPARSER_TRANSPORT
	MAINPARSER_FRAMEPARSER_UNPARSED_EXTENSION :	mov m.local_metadata__unparsed_extension43 0x1
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_IPV4 :	extract h.ipv4
	mov m.local_metadata__key_protocol3 h.ipv4.protocol
	mov m.local_metadata__parsed34 0x14
	jmpeq MAINPARSER_FRAMEPARSER_IPV4_PAYLOAD h.ipv4.version_ihl 0x45
	jmpeq MAINPARSER_FRAMEPARSER_IPV4_OPTIONS h.ipv4.version_ihl 0x46
	jmpeq MAINPARSER_FRAMEPARSER_IPV4_OPTIONS h.ipv4.version_ihl 0x47
	mov m.tmpMask_4 h.ipv4.version_ihl
	and m.tmpMask_4 0xF8
	jmpeq MAINPARSER_FRAMEPARSER_IPV4_OPTIONS m.tmpMask_4 0x48
	jmp MAINPARSER_FRAMEPARSER_BAD_IPV4
	MAINPARSER_FRAMEPARSER_IPV4_OPTIONS :	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.ipv4.version_ihl
	add m.local_metadata__word36 0xFFBB
	shl m.local_metadata__word36 0x2
	add m.local_metadata__parsed34 m.local_metadata__word36
	shl m.local_metadata__word36 0x3
	mov m.MainParserT_parser_tmp_8_extract_tmp m.local_metadata__word36
	shr m.MainParserT_parser_tmp_8_extract_tmp 0x3
	extract h.ipv4_options m.MainParserT_parser_tmp_8_extract_tmp
	MAINPARSER_FRAMEPARSER_IPV4_PAYLOAD :	mov m.tmpMask_5 h.ipv4.flags_offset
	and m.tmpMask_5 0x1FFF
	jmpeq MAINPARSER_FRAMEPARSER_TRANSPORT m.tmpMask_5 0x0
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_TRANSPORT :	jmpeq MAINPARSER_FRAMEPARSER_TCP m.local_metadata__key_protocol3 0x6
	jmpeq MAINPARSER_FRAMEPARSER_UDP m.local_metadata__key_protocol3 0x11
	jmpeq MAINPARSER_FRAMEPARSER_UDP m.local_metadata__key_protocol3 0x84
	jmpeq MAINPARSER_FRAMEPARSER_ICMP4 m.local_metadata__key_protocol3 0x1
	jmpeq MAINPARSER_FRAMEPARSER_ICMP6 m.local_metadata__key_protocol3 0x3A
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_UDP :	extract h.udp
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_TCP :	extract h.tcp
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_ICMP6 :	jmpeq MAINPARSER_FRAMEPARSER_ICMP m.local_metadata__key_ether_type16 0x86DD
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_ICMP4 :	jmpeq MAINPARSER_FRAMEPARSER_ICMP m.local_metadata__key_ether_type16 0x800
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_ICMP :	extract h.icmp
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_BAD_IPV4 :	mov m.local_metadata__parsed34 0x0
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_ARP :	extract h.arp
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_RETURNED :	extract h.returned
	MAINPARSER_START_0 :	mov m.local_metadata__ingress_port25 m.pna_main_input_metadata_input_port
	mov m.local_metadata__class_id22 0x0
	mov m.local_metadata__verdict38 0x0
	mov m.local_metadata__service_path23 0x0
	mov m.local_metadata__session_hash24 0x0
	mov m.local_metadata__bucket27 0x0
	mov m.local_metadata__is_fragment41 0x0
	jmplt LABEL_TRUE m.local_metadata__key_length19 m.local_metadata__network_offset33
	shr m.local_metadata__remaining35 0x8
	shr m.local_metadata__remaining35 0x8
	or m.local_metadata__remaining35 m.local_metadata__key_length19
	sub m.local_metadata__remaining35 m.local_metadata__network_offset33
	jmpnv LABEL_FALSE_0 h.ipv4
	jmplt LABEL_TRUE_1 m.local_metadata__remaining35 0x14
	jmpeq LABEL_TRUE_2 m.local_metadata__parsed34 0x0
	jmplt LABEL_TRUE_2 h.ipv4.total_length m.local_metadata__parsed34
	jmplt LABEL_TRUE_3 m.local_metadata__remaining35 h.ipv4.total_length
	shr m.local_metadata__remaining35 0x8
	shr m.local_metadata__remaining35 0x8
	or m.local_metadata__remaining35 h.ipv4.total_length
	sub m.local_metadata__remaining35 m.local_metadata__parsed34
	mov m.MainControlT_tmp h.ipv4.flags_offset
	and m.MainControlT_tmp 0x3FFF
	jmpeq LABEL_END_0 m.MainControlT_tmp 0x0
	mov m.local_metadata__is_fragment41 0x1
	jmp LABEL_END_0
	jmp LABEL_END_0
	LABEL_TRUE_3 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END_0
	LABEL_TRUE_2 :	mov m.local_metadata__class_id22 0x3
	jmp LABEL_END_0
	LABEL_TRUE_1 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END_0
	LABEL_FALSE_0 :	jmpnv LABEL_FALSE_5 h.ipv6
	jmplt LABEL_TRUE_6 m.local_metadata__remaining35 0x28
	jmplt LABEL_TRUE_7 h.ipv6.version_class 0x6000
	jmpgt LABEL_TRUE_7 h.ipv6.version_class 0x6FFF
	add m.local_metadata__remaining35 0xFFD8
	jmplt LABEL_TRUE_8 m.local_metadata__remaining35 h.ipv6.payload_length
	jmplt LABEL_TRUE_8 h.ipv6.payload_length m.local_metadata__parsed34
	jmpneq LABEL_FALSE_9 m.local_metadata__unparsed_extension43 0x1
	mov m.local_metadata__class_id22 0x4
	jmp LABEL_END_0
	LABEL_FALSE_9 :	shr m.local_metadata__remaining35 0x8
	shr m.local_metadata__remaining35 0x8
	or m.local_metadata__remaining35 h.ipv6.payload_length
	sub m.local_metadata__remaining35 m.local_metadata__parsed34
	mov m.MainControlT_tmp_0 h.fragment.offset_flags
	and m.MainControlT_tmp_0 0xFFF9
	jmpnv LABEL_END_0 h.fragment
	jmpeq LABEL_END_0 m.MainControlT_tmp_0 0x0
	mov m.local_metadata__is_fragment41 0x1
	jmp LABEL_END_0
	LABEL_TRUE_8 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END_0
	LABEL_TRUE_7 :	mov m.local_metadata__class_id22 0x3
	jmp LABEL_END_0
	LABEL_TRUE_6 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END_0
	LABEL_FALSE_5 :	jmpnv LABEL_FALSE_11 h.arp
	jmplt LABEL_TRUE_12 m.local_metadata__remaining35 0x1C
	jmp LABEL_END_0
	LABEL_TRUE_12 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END_0
	LABEL_FALSE_11 :	jmpeq LABEL_TRUE_13 m.local_metadata__key_ether_type16 0x8100
	jmpeq LABEL_TRUE_13 m.local_metadata__key_ether_type16 0x88A8
	jmpeq LABEL_TRUE_13 m.local_metadata__key_ether_type16 0x9100
	jmp LABEL_END_0
	LABEL_TRUE_13 :	mov m.local_metadata__class_id22 0x2
	LABEL_END_0 :	jmpneq LABEL_END m.local_metadata__class_id22 0x0
	jmpnv LABEL_FALSE_15 h.tcp
	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.tcp.data_offset
	shr m.local_metadata__word36 0x4
	shl m.local_metadata__word36 0x2
	jmplt LABEL_TRUE_16 m.local_metadata__remaining35 0x14
	jmplt LABEL_TRUE_16 m.local_metadata__remaining35 m.local_metadata__word36
	jmplt LABEL_TRUE_17 h.tcp.data_offset 0x50
	jmp LABEL_END
	LABEL_TRUE_17 :	mov m.local_metadata__class_id22 0x5
	jmp LABEL_END
	LABEL_TRUE_16 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END
	LABEL_FALSE_15 :	jmpnv LABEL_FALSE_18 h.udp
	jmplt LABEL_TRUE_19 m.local_metadata__remaining35 0x8
	jmpneq LABEL_END m.local_metadata__key_protocol3 0x11
	jmplt LABEL_TRUE_21 h.udp.length 0x8
	jmplt LABEL_TRUE_22 m.local_metadata__remaining35 h.udp.length
	jmp LABEL_END
	LABEL_TRUE_22 :	jmpneq LABEL_END m.local_metadata__is_fragment41 0x0
	mov m.local_metadata__class_id22 0x5
	jmp LABEL_END
	LABEL_TRUE_21 :	mov m.local_metadata__class_id22 0x5
	jmp LABEL_END
	LABEL_TRUE_19 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END
	LABEL_FALSE_18 :	jmpnv LABEL_END h.icmp
	jmplt LABEL_TRUE_25 m.local_metadata__remaining35 0x8
	jmp LABEL_END
	LABEL_TRUE_25 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END
	jmp LABEL_END
	jmp LABEL_END
	LABEL_TRUE :	mov m.local_metadata__class_id22 0x1
	LABEL_END :	jmpnv LABEL_END_26 h.vlan
	or m.local_metadata__key_vlan17 h.vlan.control_info
	and m.local_metadata__key_vlan17 0xFFF
	or m.local_metadata__key_vlan17 0x1000
	LABEL_END_26 :	jmpnv LABEL_END_27 h.inner_vlan
	or m.local_metadata__key_inner_vlan18 h.inner_vlan.control_info
	and m.local_metadata__key_inner_vlan18 0xFFF
	or m.local_metadata__key_inner_vlan18 0x1000
	LABEL_END_27 :	mov m.local_metadata__key_family2 0x0
	mov m.local_metadata__key_src_high6 0x0
	mov m.local_metadata__key_src_low7 0x0
	mov m.local_metadata__key_dst_high8 0x0
	mov m.local_metadata__key_dst_low9 0x0
	mov m.local_metadata__key_tos13 0x0
	mov m.local_metadata__key_ttl14 0x0
	mov m.local_metadata__key_ip_flags15 0x0
	jmpnv LABEL_FALSE_28 h.ipv6
	mov m.local_metadata__key_family2 0x2
	mov m.local_metadata__key_src_high6 h.ipv6.src_high
	mov m.local_metadata__key_src_low7 h.ipv6.src_low
	mov m.local_metadata__key_dst_high8 h.ipv6.dst_high
	mov m.local_metadata__key_dst_low9 h.ipv6.dst_low
	mov m.MainControlT_tmp_2 h.ipv6.version_class
	shr m.MainControlT_tmp_2 0x4
	mov m.MainControlT_tmp_3 m.MainControlT_tmp_2
	and m.MainControlT_tmp_3 0xFF
	mov m.MainControlT_tmp_4 m.MainControlT_tmp_3
	and m.MainControlT_tmp_4 0xFF
	mov m.MainControlT_tmp_5 m.MainControlT_tmp_4
	and m.MainControlT_tmp_5 0xFF
	mov m.local_metadata__key_tos13 m.MainControlT_tmp_5
	mov m.local_metadata__key_ttl14 h.ipv6.hop_limit
	jmp LABEL_END_28
	LABEL_FALSE_28 :	jmpnv LABEL_FALSE_29 h.ipv4
	mov m.local_metadata__key_family2 0x1
	mov m.local_metadata__key_src_high6 h.ipv4.src
	mov m.local_metadata__key_dst_high8 h.ipv4.dst
	mov m.local_metadata__key_tos13 h.ipv4.tos
	mov m.local_metadata__key_ttl14 h.ipv4.ttl
	mov m.MainControlT_tmp_6 h.ipv4.flags_offset
	shr m.MainControlT_tmp_6 0x8
	mov m.MainControlT_tmp_7 m.MainControlT_tmp_6
	and m.MainControlT_tmp_7 0xFF
	mov m.MainControlT_tmp_8 m.MainControlT_tmp_7
	and m.MainControlT_tmp_8 0xFF
	mov m.MainControlT_tmp_9 m.MainControlT_tmp_8
	and m.MainControlT_tmp_9 0xFF
	mov m.local_metadata__key_ip_flags15 m.MainControlT_tmp_9
	jmp LABEL_END_29
	LABEL_FALSE_29 :	jmpnv LABEL_END_29 h.arp
	mov m.local_metadata__key_family2 0x3
	jmpneq LABEL_END_31 m.local_metadata__key_ether_type16 0x8035
	mov m.local_metadata__key_family2 0x4
	LABEL_END_31 :	mov m.local_metadata__key_src_high6 h.arp.sender
	mov m.local_metadata__key_dst_high8 h.arp.target
	LABEL_END_29 :	shl m.local_metadata__key_src_high6 0x20
	shl m.local_metadata__key_dst_high8 0x20
	LABEL_END_28 :	mov m.local_metadata__key_src_port4 0x0
	mov m.local_metadata__key_dst_port5 0x0
	mov m.local_metadata__key_tcp_flags10 0x0
	mov m.local_metadata__key_icmp_type11 0x0
	mov m.local_metadata__key_icmp_code12 0x0
	mov m.local_metadata__is_icmp_error42 0x0
	jmpneq LABEL_FALSE_32 m.local_metadata__is_fragment41 0x1
	mov m.local_metadata__key_protocol3 0x0
	jmp LABEL_END_32
	LABEL_FALSE_32 :	jmpnv LABEL_FALSE_33 h.tcp
	mov m.local_metadata__key_src_port4 h.tcp.src_port
	mov m.local_metadata__key_dst_port5 h.tcp.dst_port
	mov m.local_metadata__key_tcp_flags10 h.tcp.flags
	jmp LABEL_END_32
	LABEL_FALSE_33 :	jmpnv LABEL_FALSE_34 h.udp
	mov m.local_metadata__key_src_port4 h.udp.src_port
	mov m.local_metadata__key_dst_port5 h.udp.dst_port
	jmp LABEL_END_32
	LABEL_FALSE_34 :	jmpnv LABEL_END_32 h.icmp
	mov m.local_metadata__key_icmp_type11 h.icmp.type
	mov m.local_metadata__key_icmp_code12 h.icmp.code
	jmpnv LABEL_FALSE_36 h.ipv4
	jmpeq LABEL_TRUE_37 h.icmp.type 0x8
	jmpeq LABEL_TRUE_37 h.icmp.type 0xD
	jmpeq LABEL_TRUE_38 h.icmp.type 0x0
	jmpeq LABEL_TRUE_38 h.icmp.type 0xE
	jmpeq LABEL_TRUE_39 h.icmp.type 0x3
	jmpeq LABEL_TRUE_39 h.icmp.type 0xB
	jmpeq LABEL_TRUE_39 h.icmp.type 0xC
	jmp LABEL_END_32
	LABEL_TRUE_39 :	mov m.local_metadata__is_icmp_error42 0x1
	jmp LABEL_END_32
	LABEL_TRUE_38 :	mov m.local_metadata__key_dst_port5 h.icmp.id
	jmp LABEL_END_32
	LABEL_TRUE_37 :	mov m.local_metadata__key_src_port4 h.icmp.id
	jmp LABEL_END_32
	LABEL_FALSE_36 :	jmpneq LABEL_FALSE_40 h.icmp.type 0x80
	mov m.local_metadata__key_src_port4 h.icmp.id
	jmp LABEL_END_32
	LABEL_FALSE_40 :	jmpneq LABEL_FALSE_41 h.icmp.type 0x81
	mov m.local_metadata__key_dst_port5 h.icmp.id
	jmp LABEL_END_32
	LABEL_FALSE_41 :	jmplt LABEL_TRUE_42 h.icmp.type 0x80
	jmp LABEL_END_32
	LABEL_TRUE_42 :	mov m.local_metadata__is_icmp_error42 0x1
	LABEL_END_32 :	validate h.fields
	mov h.fields.spare 0x0
	table _generations_0
	table _ports_0
	jmpneq LABEL_FALSE_43 m.local_metadata__key_port0 0xFE
	mov m.local_metadata__class_id22 0x7
	jmpnv LABEL_END_43 h.returned
	jmplt LABEL_TRUE_45 m.local_metadata__key_length19 0x34
	mov m.local_metadata__class_id22 h.returned.class_id
	mov m.local_metadata__bucket27 h.returned.bucket
	mov m.local_metadata__key_to1 h.returned.egress_port
	mov m.local_metadata__verdict38 0x1
	jmpneq LABEL_END_46 h.returned.egress_port 0xFF
	mov m.local_metadata__verdict38 0x2
	LABEL_END_46 :	invalidate h.ethernet
	invalidate h.returned
	jmp LABEL_END_43
	LABEL_TRUE_45 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END_43
	LABEL_FALSE_43 :	jmpneq LABEL_END_43 m.local_metadata__class_id22 0x0
	mov m.local_metadata__key_to1 0xFF
	jmpneq LABEL_END_48 m.local_metadata__routed39 0x1
	table _routes_0
	LABEL_END_48 :	jmpneq LABEL_FALSE_49 m.local_metadata__is_fragment41 0x1
	mov m.local_metadata__verdict38 0x2
	jmp LABEL_END_49
	LABEL_FALSE_49 :	table _classes_0
	LABEL_END_49 :	jmpeq LABEL_TRUE_50 m.local_metadata__verdict38 0x2
	jmpneq LABEL_TRUE_50 m.local_metadata__sessions40 0x0
	jmp LABEL_END_50
	LABEL_TRUE_50 :	mov m.local_metadata__src_role44 0x1
	mov m.local_metadata__dst_role45 0x1
	mov m.local_metadata__src_first29 0x0
	mov m.local_metadata__dst_first31 0x0
	table _src_roles_0
	table _dst_roles_0
	jmpeq LABEL_TRUE_51 m.local_metadata__sessions40 0x3
	jmpneq LABEL_FALSE_51HALF m.local_metadata__is_icmp_error42 0x1
	jmpeq LABEL_FALSE_51HALF m.local_metadata__sessions40 0x0
	jmp LABEL_TRUE_51
	LABEL_FALSE_51HALF :	jmpneq LABEL_END_50 m.local_metadata__sessions40 0x2
	jmpneq LABEL_END_50 m.local_metadata__dst_role45 0x3
	LABEL_TRUE_51 :	mov m.local_metadata__verdict38 0x2
	LABEL_END_50 :	jmpneq LABEL_END_43 m.local_metadata__verdict38 0x2
	add m.local_metadata__src_hash47 m.local_metadata__key_src_high6
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shr m.local_metadata__shifted49 0x21
	xor m.local_metadata__src_hash47 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shl m.local_metadata__shifted49 0x15
	add m.local_metadata__src_hash47 m.local_metadata__shifted49
	xor m.local_metadata__src_hash47 m.local_metadata__key_src_low7
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shr m.local_metadata__shifted49 0x1D
	xor m.local_metadata__src_hash47 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shl m.local_metadata__shifted49 0xB
	add m.local_metadata__src_hash47 m.local_metadata__shifted49
	xor m.local_metadata__src_hash47 m.local_metadata__key_src_port4
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shl m.local_metadata__shifted49 0x25
	add m.local_metadata__src_hash47 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shr m.local_metadata__shifted49 0x7
	xor m.local_metadata__src_hash47 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shl m.local_metadata__shifted49 0x11
	add m.local_metadata__src_hash47 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shr m.local_metadata__shifted49 0x17
	xor m.local_metadata__src_hash47 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shl m.local_metadata__shifted49 0x5
	add m.local_metadata__src_hash47 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	shr m.local_metadata__shifted49 0x20
	xor m.local_metadata__src_hash47 m.local_metadata__shifted49
	add m.local_metadata__dst_hash48 m.local_metadata__key_dst_high8
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shr m.local_metadata__shifted49 0x21
	xor m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shl m.local_metadata__shifted49 0x15
	add m.local_metadata__dst_hash48 m.local_metadata__shifted49
	xor m.local_metadata__dst_hash48 m.local_metadata__key_dst_low9
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shr m.local_metadata__shifted49 0x1D
	xor m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shl m.local_metadata__shifted49 0xB
	add m.local_metadata__dst_hash48 m.local_metadata__shifted49
	xor m.local_metadata__dst_hash48 m.local_metadata__key_dst_port5
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shl m.local_metadata__shifted49 0x25
	add m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shr m.local_metadata__shifted49 0x7
	xor m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shl m.local_metadata__shifted49 0x11
	add m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shr m.local_metadata__shifted49 0x17
	xor m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shl m.local_metadata__shifted49 0x5
	add m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__dst_hash48
	shr m.local_metadata__shifted49 0x20
	xor m.local_metadata__dst_hash48 m.local_metadata__shifted49
	shr m.local_metadata__shifted49 0x20
	shr m.local_metadata__shifted49 0x20
	or m.local_metadata__shifted49 m.local_metadata__src_hash47
	add m.local_metadata__shifted49 m.local_metadata__dst_hash48
	mov m.MainControlT_tmp_12 m.local_metadata__shifted49
	and m.MainControlT_tmp_12 0xFFFFFFFF
	mov m.MainControlT_tmp_13 m.MainControlT_tmp_12
	and m.MainControlT_tmp_13 0xFFFFFFFF
	mov m.MainControlT_tmp_14 m.MainControlT_tmp_13
	and m.MainControlT_tmp_14 0xFFFFFFFF
	mov m.local_metadata__session_hash24 m.MainControlT_tmp_14
	jmpneq LABEL_FALSE_53 m.local_metadata__dst_role45 0x3
	mov m.local_metadata__bucket27 m.local_metadata__key_dst_port5
	shr m.local_metadata__bucket27 0x1
	jmp LABEL_END_53
	LABEL_FALSE_53 :	jmpneq LABEL_FALSE_54 m.local_metadata__src_role44 0x3
	mov m.local_metadata__bucket27 m.local_metadata__key_src_port4
	shr m.local_metadata__bucket27 0x1
	jmp LABEL_END_53
	LABEL_FALSE_54 :	jmpgt LABEL_TRUE_55 m.local_metadata__src_role44 m.local_metadata__dst_role45
	jmplt LABEL_TRUE_56 m.local_metadata__src_role44 m.local_metadata__dst_role45
	jmpneq LABEL_FALSE_57 m.local_metadata__src_role44 0x0
	mov m.local_metadata__shifted49 0x0
	jmp LABEL_END_55
	LABEL_FALSE_57 :	mov m.local_metadata__shifted49 m.local_metadata__src_hash47
	add m.local_metadata__shifted49 m.local_metadata__dst_hash48
	jmp LABEL_END_55
	LABEL_TRUE_56 :	mov m.local_metadata__shifted49 m.local_metadata__dst_hash48
	jmp LABEL_END_55
	LABEL_TRUE_55 :	mov m.local_metadata__shifted49 m.local_metadata__src_hash47
	LABEL_END_55 :	shr m.local_metadata__shifted49 0x28
	mov m.MainControlT_tmp_15 m.local_metadata__shifted49
	and m.MainControlT_tmp_15 0xFFFF
	mov m.MainControlT_tmp_16 m.MainControlT_tmp_15
	and m.MainControlT_tmp_16 0xFFFF
	mov m.MainControlT_tmp_17 m.MainControlT_tmp_16
	and m.MainControlT_tmp_17 0xFFFF
	mov m.local_metadata__bucket27 m.MainControlT_tmp_17
	LABEL_END_53 :	jmpeq LABEL_END_58 m.local_metadata__dst_role45 0x3
	jmpeq LABEL_END_58 m.local_metadata__src_role44 0x3
	jmpgt LABEL_TRUE_59 m.local_metadata__dst_first31 m.local_metadata__src_first29
	and m.local_metadata__bucket27 m.local_metadata__src_mask30
	or m.local_metadata__bucket27 m.local_metadata__src_first29
	jmp LABEL_END_58
	LABEL_TRUE_59 :	and m.local_metadata__bucket27 m.local_metadata__dst_mask32
	or m.local_metadata__bucket27 m.local_metadata__dst_first31
	LABEL_END_58 :	and m.local_metadata__bucket27 m.local_metadata__bucket_mask28
	LABEL_END_43 :	jmpneq LABEL_FALSE_60 m.local_metadata__verdict38 0x2
	validate h.tag
	mov h.tag.core_mac 0x0
	mov h.tag.switch_mac 0x27034FF0000
	mov h.tag.ether_type 0x894F
	mov h.tag.nsh_base 0xFC60103
	mov h.tag.service_path m.local_metadata__service_path23
	mov h.tag.class_id m.local_metadata__class_id22
	mov h.tag.session_hash m.local_metadata__session_hash24
	mov h.tag.bucket m.local_metadata__bucket27
	mov h.tag.generation m.local_metadata__generation37
	mov h.tag.ingress_port m.local_metadata__key_port0
	mov h.tag.egress_port 0x0
	table _buckets_0
	jmp LABEL_END_60
	LABEL_FALSE_60 :	jmpneq LABEL_TRUE_61 m.local_metadata__key_port0 0xFE
	jmpeq LABEL_TRUE_61 m.local_metadata__verdict38 0x0
	jmp LABEL_END_61
	LABEL_TRUE_61 :	regadd _class_counter_packets m.local_metadata__class_id22 1
	regadd _class_counter_bytes m.local_metadata__class_id22 m.local_metadata__key_length19
	LABEL_END_61 :	jmpneq LABEL_END_62 m.local_metadata__verdict38 0x1
	jmpneq LABEL_END_62 m.local_metadata__key_to1 0xFF
	mov m.local_metadata__verdict38 0x0
	mov m.local_metadata__class_id22 0x6
	regadd _class_counter_packets m.local_metadata__class_id22 1
	regadd _class_counter_bytes m.local_metadata__class_id22 m.local_metadata__key_length19
	LABEL_END_62 :	jmpneq LABEL_END_63 m.local_metadata__verdict38 0x0
	mov m.local_metadata__key_to1 0xFF
	LABEL_END_63 :	table _exits_0
	jmpnh LABEL_FALSE_64
	jmpneq LABEL_FALSE_65 m.local_metadata__verdict38 0x0
	validate h.tag
	mov h.tag.core_mac 0x0
	mov h.tag.switch_mac 0x27034FF0000
	mov h.tag.ether_type 0x894F
	mov h.tag.nsh_base 0xFC60103
	mov h.tag.service_path m.local_metadata__service_path23
	mov h.tag.class_id m.local_metadata__class_id22
	mov h.tag.session_hash m.local_metadata__session_hash24
	mov h.tag.bucket m.local_metadata__bucket27
	mov h.tag.generation m.local_metadata__generation37
	mov h.tag.ingress_port m.local_metadata__key_port0
	mov h.tag.egress_port 0x0
	jmp LABEL_END_65
	LABEL_FALSE_65 :	invalidate h.fields
	LABEL_END_65 :	mov m.local_metadata__verdict38 0x1
	jmp LABEL_END_60
	LABEL_FALSE_64 :	mov m.local_metadata__verdict38 0x0
	LABEL_END_60 :	jmpneq LABEL_END_66 m.local_metadata__verdict38 0x0
	drop
	LABEL_END_66 :	emit h.tag
	emit h.fields
	emit h.ethernet
	emit h.returned
	emit h.vlan
	emit h.inner_vlan
	emit h.arp
	emit h.ipv4
	emit h.ipv4_options
	emit h.ipv6
	emit h.extension1
	emit h.body1
	emit h.extension2
	emit h.body2
	emit h.extension3
	emit h.body3
	emit h.fragment
	emit h.extension4
	emit h.body4
	emit h.tcp
	emit h.udp
	emit h.icmp
	tx m.pna_main_output_metadata_output_port
}


