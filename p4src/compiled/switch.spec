





























struct flow_h {
	bit<8> order
	bit<24> class_id
	bit<16> cell
	bit<8> is_loaded
	bit<8> unused
	bit<32> cookie
	bit<32> ticket
	bit<32> opened
	bit<32> forward_end
	bit<32> forward_ack
	bit<32> forward_edge
	bit<32> forward_window
	bit<32> reply_end
	bit<32> reply_ack
	bit<32> reply_edge
	bit<32> reply_window
}

struct vlan_h {
	bit<16> control_info
	bit<16> ether_type
}

struct arrival_h {
	bit<48> mac
	bit<32> epoch
	bit<16> vlan
	bit<16> size
	bit<16> tag_size
	bit<8> is_admitted
	bit<8> is_addressed
	bit<8> is_plain
	bit<8> is_routable
	bit<32> time
	bit<32> fragment_age
	bit<64> sum
	bit<64> part
}

struct exact_key_h {
	bit<8> port
	bit<8> protocol
	bit<16> src_port
	bit<16> dst_port
	bit<64> src_high
	bit<64> src_low
	bit<64> dst_high
	bit<64> dst_low
	bit<8> family
	bit<8> to
}

struct hop_h {
	bit<8> to
	bit<8> routed
	bit<8> is_on_link
	bit<16> vlan
	bit<16> mtu
	bit<48> src_mac
	bit<48> dst_mac
}

struct translation_h {
	bit<8> generation
	bit<8> tracking
	bit<8> scale
	bit<16> address_gain
	bit<16> transport_gain
	bit<16> src_port
	bit<16> dst_port
	bit<32> src
	bit<32> dst
	bit<64> src_high
	bit<64> src_low
	bit<64> dst_high
	bit<64> dst_low
}

struct gate_h {
	bit<16> slot
	bit<16> direction
	bit<32> cookie
	bit<8> is_open
	bit<8> passes
	bit<32> held_at
	bit<32> age
}

struct routing_h {
	bit<8> is_held
	bit<32> age
	bit<32> ticket
	bit<32> opened
	bit<32> stopped
}

struct peek_h {
	bit<32> clock
	bit<32> last_fragment
	bit<32> stopped
	bit<32> ticket
	bit<32> opened
	bit<32> held_at
}

struct segment_h {
	bit<32> end
	bit<32> window
	bit<32> edge
	bit<32> is_before
	bit<32> is_outside
}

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

struct _bridge_arg_t {
	bit<16> vlan
	bit<16> mtu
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

struct _route_on_link_arg_t {
	bit<16> vlan
	bit<16> mtu
	bit<48> src_mac
}

struct _route_to_arg_t {
	bit<8> port
}

struct _route_via_arg_t {
	bit<16> vlan
	bit<16> mtu
	bit<48> src_mac
	bit<48> dst_mac
}

struct _run_ipv4_flow_arg_t {
	bit<16> cell
	bit<32> cookie
	bit<8> generation
	bit<8> tracking
	bit<8> scale
	bit<8> to
	bit<16> vlan
	bit<16> mtu
	bit<8> routed
	bit<48> src_mac
	bit<48> dst_mac
	bit<16> address_gain
	bit<16> transport_gain
	bit<16> src_port
	bit<16> dst_port
	bit<32> src
	bit<32> dst
}

struct _run_ipv6_flow_arg_t {
	bit<16> cell
	bit<32> cookie
	bit<8> generation
	bit<8> tracking
	bit<8> scale
	bit<8> to
	bit<16> vlan
	bit<16> mtu
	bit<8> routed
	bit<48> src_mac
	bit<48> dst_mac
	bit<16> address_gain
	bit<16> transport_gain
	bit<16> src_port
	bit<16> dst_port
	bit<64> src_high
	bit<64> src_low
	bit<64> dst_high
	bit<64> dst_low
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

struct _set_interface_arg_t {
	bit<16> vlan
	bit<48> mac
	bit<32> epoch
}

struct _set_neighbour_arg_t {
	bit<48> mac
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

header flow instanceof flow_h
header order instanceof flow_h
header exit_vlan instanceof vlan_h
header arrival instanceof arrival_h
header exact instanceof exact_key_h
header hop instanceof hop_h
header translation instanceof translation_h
header gate instanceof gate_h
header routing instanceof routing_h
header peek instanceof peek_h
header segment instanceof segment_h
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
	bit<8> local_metadata__is_punted46
	bit<8> local_metadata__is_gated47
	bit<16> local_metadata__gate48
	bit<64> local_metadata__src_hash49
	bit<64> local_metadata__dst_hash50
	bit<64> local_metadata__shifted51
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
	bit<64> MainControlT_tmp_28
	bit<64> MainControlT_tmp_29
	bit<64> MainControlT_tmp_30
	bit<64> MainControlT_tmp_31
	bit<64> MainControlT_tmp_32
	bit<64> MainControlT_tmp_33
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
regarray Chain_NoteFragments_clock size 0x2 initval 0
regarray Chain_NoteFragments_last_fragment size 0x1000 initval 0
regarray _flow_counter_0_packets size 0x1000 initval 0x0

regarray _flow_counter_0_bytes size 0x1000 initval 0x0
regarray Chain_RunFlow_Gate_cookie size 0x800 initval 0
regarray Chain_RunFlow_Gate_ticket size 0x800 initval 0
regarray Chain_RunFlow_Gate_opened size 0x800 initval 0
regarray Chain_RunFlow_Gate_held_at size 0x800 initval 0
regarray Chain_RunFlow_Gate_forward_end size 0x800 initval 0
regarray Chain_RunFlow_Gate_forward_ack size 0x800 initval 0
regarray Chain_RunFlow_Gate_forward_edge size 0x800 initval 0
regarray Chain_RunFlow_Gate_forward_window size 0x800 initval 0
regarray Chain_RunFlow_Gate_reply_end size 0x800 initval 0
regarray Chain_RunFlow_Gate_reply_ack size 0x800 initval 0
regarray Chain_RunFlow_Gate_reply_edge size 0x800 initval 0
regarray Chain_RunFlow_Gate_reply_window size 0x800 initval 0
regarray Chain_RoutingGate_stopped size 0x2 initval 0
regarray Chain_RoutingGate_ticket size 0x1000 initval 0
regarray Chain_RoutingGate_opened size 0x1000 initval 0
regarray Chain_RoutingGate_held_at size 0x1000 initval 0
regarray _vlan_counter_0_packets size 0x40000 initval 0x0

regarray _vlan_counter_0_bytes size 0x40000 initval 0x0
regarray _exit_counter_0_packets size 0x40 initval 0x0

regarray _exit_counter_0_bytes size 0x40 initval 0x0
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
	mov m.local_metadata__src_hash49 t.hash_seed
	mov m.local_metadata__dst_hash50 t.hash_seed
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

action _set_interface args instanceof _set_interface_arg_t {
	validate h.arrival
	mov h.arrival.vlan t.vlan
	mov h.arrival.mac t.mac
	mov h.arrival.epoch t.epoch
	mov h.arrival.tag_size 0x0
	mov h.arrival.is_admitted 0x1
	mov h.arrival.is_addressed 0x0
	mov h.arrival.is_plain 0x0
	mov h.arrival.is_routable 0x0
	return
}

action _run_ipv4_flow args instanceof _run_ipv4_flow_arg_t {
	validate h.flow
	mov h.flow.order 0x0
	mov h.flow.cell t.cell
	mov h.flow.cookie t.cookie
	validate h.gate
	mov h.gate.passes 0x1
	validate h.hop
	mov h.hop.routed t.routed
	mov h.hop.vlan t.vlan
	mov h.hop.mtu t.mtu
	mov h.hop.to t.to
	mov h.hop.src_mac t.src_mac
	mov h.hop.dst_mac t.dst_mac
	validate h.translation
	mov h.translation.generation t.generation
	mov h.translation.tracking t.tracking
	mov h.translation.scale t.scale
	mov h.translation.address_gain t.address_gain
	mov h.translation.transport_gain t.transport_gain
	mov h.translation.src_port t.src_port
	mov h.translation.dst_port t.dst_port
	mov h.translation.src t.src
	mov h.translation.dst t.dst
	return
}

action _run_ipv6_flow args instanceof _run_ipv6_flow_arg_t {
	validate h.flow
	mov h.flow.order 0x0
	mov h.flow.cell t.cell
	mov h.flow.cookie t.cookie
	validate h.gate
	mov h.gate.passes 0x1
	validate h.hop
	mov h.hop.routed t.routed
	mov h.hop.vlan t.vlan
	mov h.hop.mtu t.mtu
	mov h.hop.to t.to
	mov h.hop.src_mac t.src_mac
	mov h.hop.dst_mac t.dst_mac
	validate h.translation
	mov h.translation.generation t.generation
	mov h.translation.tracking t.tracking
	mov h.translation.scale t.scale
	mov h.translation.address_gain t.address_gain
	mov h.translation.transport_gain t.transport_gain
	mov h.translation.src_port t.src_port
	mov h.translation.dst_port t.dst_port
	mov h.translation.src_high t.src_high
	mov h.translation.src_low t.src_low
	mov h.translation.dst_high t.dst_high
	mov h.translation.dst_low t.dst_low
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

action _bridge args instanceof _bridge_arg_t {
	validate h.hop
	mov h.hop.routed 0x0
	mov h.hop.vlan t.vlan
	mov h.hop.mtu t.mtu
	mov h.hop.is_on_link 0x0
	return
}

action _route_via args instanceof _route_via_arg_t {
	validate h.hop
	mov h.hop.routed 0x1
	mov h.hop.vlan t.vlan
	mov h.hop.mtu t.mtu
	mov h.hop.is_on_link 0x0
	mov h.hop.src_mac t.src_mac
	mov h.hop.dst_mac t.dst_mac
	return
}

action _route_on_link args instanceof _route_on_link_arg_t {
	validate h.hop
	mov h.hop.routed 0x1
	mov h.hop.vlan t.vlan
	mov h.hop.mtu t.mtu
	mov h.hop.is_on_link 0x1
	mov h.hop.src_mac t.src_mac
	return
}

action _punt args none {
	invalidate h.hop
	return
}

action _set_neighbour args instanceof _set_neighbour_arg_t {
	mov h.hop.dst_mac t.mac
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


table _interfaces_0 {
	key {
		m.local_metadata__key_port0 exact
	}
	actions {
		_set_interface
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x40
}


table _flows_0 {
	key {
		h.exact.port exact
		h.exact.protocol exact
		h.exact.src_port exact
		h.exact.dst_port exact
		h.exact.src_high exact
		h.exact.src_low exact
		h.exact.dst_high exact
		h.exact.dst_low exact
		h.exact.family exact
	}
	actions {
		_run_ipv4_flow
		_run_ipv6_flow
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x1000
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


table _next_hops_0 {
	key {
		m.local_metadata__key_to1 exact
		m.local_metadata__generation37 wildcard
		m.local_metadata__key_family2 wildcard
		m.local_metadata__key_dst_high8 wildcard
		m.local_metadata__key_dst_low9 wildcard
	}
	actions {
		_bridge
		_route_via
		_route_on_link
		_punt
	}
	default_action _punt args none const
	size 0x1000
}


table _neighbours_1 {
	key {
		h.exact.dst_high exact
		h.exact.dst_low exact
		h.exact.family exact
		h.exact.to exact
	}
	actions {
		_set_neighbour
		NoAction @defaultonly
	}
	default_action NoAction args none const
	size 0x1000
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
	mov m.local_metadata__src_hash49 0x0
	mov m.local_metadata__dst_hash50 0x0
	mov m.local_metadata__shifted51 0x0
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
	jmpeq MAINPARSER_FRAMEPARSER_ORDER h.returned.class_id 0xFFFFF9
	jmp MAINPARSER_START_0
	MAINPARSER_FRAMEPARSER_ORDER :	extract h.order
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
	mov m.local_metadata__is_punted46 0x0
	mov m.local_metadata__is_gated47 0x0
	mov m.local_metadata__gate48 0x0
	jmpeq LABEL_END_43 m.local_metadata__key_port0 0xFE
	jmpneq LABEL_END_43 m.local_metadata__class_id22 0x0
	table _interfaces_0
	LABEL_END_43 :	jmpnv LABEL_END_44 h.arrival
	shr h.arrival.size 0x8
	shr h.arrival.size 0x8
	or h.arrival.size m.local_metadata__key_length19
	sub h.arrival.size m.local_metadata__network_offset33
	jmpeq LABEL_END_45 h.arrival.vlan 0x0
	or h.arrival.vlan 0x1000
	jmpneq LABEL_FALSE_46 m.local_metadata__key_vlan17 h.arrival.vlan
	mov h.arrival.tag_size 0x4
	jmp LABEL_END_45
	LABEL_FALSE_46 :	mov h.arrival.is_admitted 0x0
	LABEL_END_45 :	jmpneq LABEL_END_47 h.arrival.is_admitted 0x1
	jmpeq LABEL_TRUE_47 h.arrival.mac 0x0
	jmpeq LABEL_TRUE_47 h.arrival.mac m.local_metadata__key_ether_dst21
	jmp LABEL_END_47
	LABEL_TRUE_47 :	mov h.arrival.is_addressed 0x1
	jmpeq LABEL_TRUE_48 m.local_metadata__key_family2 0x1
	jmpeq LABEL_TRUE_48 m.local_metadata__key_family2 0x2
	jmp LABEL_END_48
	LABEL_TRUE_48 :	mov h.arrival.is_plain 0x1
	LABEL_END_48 :	jmpeq LABEL_TRUE_49 m.local_metadata__is_fragment41 0x1
	jmpnv LABEL_END_49 h.vlan
	jmpneq LABEL_END_49 h.arrival.tag_size 0x0
	LABEL_TRUE_49 :	mov h.arrival.is_plain 0x0
	LABEL_END_49 :	jmpv LABEL_TRUE_50 h.inner_vlan
	jmpv LABEL_TRUE_50 h.ipv4_options
	jmpv LABEL_TRUE_50 h.fragment
	jmpv LABEL_TRUE_50 h.extension1
	jmpv LABEL_TRUE_50 h.body1
	jmpv LABEL_TRUE_50 h.extension2
	jmpv LABEL_TRUE_50 h.body2
	jmpv LABEL_TRUE_50 h.extension3
	jmpv LABEL_TRUE_50 h.body3
	jmpv LABEL_TRUE_50 h.extension4
	jmpv LABEL_TRUE_50 h.body4
	jmp LABEL_END_47
	LABEL_TRUE_50 :	mov h.arrival.is_plain 0x0
	LABEL_END_47 :	jmpneq LABEL_END_44 h.arrival.is_plain 0x1
	mov h.arrival.is_routable 0x1
	jmplt LABEL_TRUE_52 m.local_metadata__key_ttl14 0x2
	jmp LABEL_END_52
	LABEL_TRUE_52 :	mov h.arrival.is_routable 0x0
	LABEL_END_52 :	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part m.local_metadata__key_ether_dst21
	and h.arrival.part 0x10000000000
	jmpeq LABEL_END_53 h.arrival.part 0x0
	mov h.arrival.is_routable 0x0
	LABEL_END_53 :	jmpnv LABEL_FALSE_54 h.ipv4
	shr h.arrival.sum 0x20
	shr h.arrival.sum 0x20
	or h.arrival.sum h.ipv4.version_ihl
	add h.arrival.sum h.ipv4.ttl
	shl h.arrival.sum 0x8
	add h.arrival.sum h.ipv4.tos
	add h.arrival.sum h.ipv4.protocol
	add h.arrival.sum h.ipv4.total_length
	add h.arrival.sum h.ipv4.id
	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part h.ipv4.flags_offset
	add h.arrival.part h.ipv4.checksum
	add h.arrival.part h.ipv4.src
	add h.arrival.part h.ipv4.dst
	add h.arrival.sum h.arrival.part
	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part h.arrival.sum
	shr h.arrival.part 0x10
	and h.arrival.sum 0xFFFF
	add h.arrival.sum h.arrival.part
	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part h.arrival.sum
	shr h.arrival.part 0x10
	and h.arrival.sum 0xFFFF
	add h.arrival.sum h.arrival.part
	jmpeq LABEL_END_44 h.arrival.sum 0xFFFF
	mov h.arrival.is_routable 0x0
	jmp LABEL_END_44
	jmp LABEL_END_44
	LABEL_FALSE_54 :	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part m.local_metadata__key_src_high6
	shr h.arrival.part 0x36
	jmpneq LABEL_END_44 h.arrival.part 0x3FA
	mov h.arrival.is_routable 0x0
	LABEL_END_44 :	jmpnv LABEL_FALSE_57 h.arrival
	validate h.peek
	shr h.arrival.sum 0x20
	shr h.arrival.sum 0x20
	or h.arrival.sum m.local_metadata__key_src_high6
	xor h.arrival.sum m.local_metadata__key_src_low7
	xor h.arrival.sum m.local_metadata__key_dst_high8
	xor h.arrival.sum m.local_metadata__key_dst_low9
	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part h.arrival.sum
	shr h.arrival.part 0x20
	xor h.arrival.sum h.arrival.part
	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part h.arrival.sum
	shr h.arrival.part 0xC
	xor h.arrival.sum h.arrival.part
	shr h.arrival.part 0x20
	shr h.arrival.part 0x20
	or h.arrival.part h.arrival.sum
	shr h.arrival.part 0x18
	xor h.arrival.sum h.arrival.part
	and h.arrival.sum 0xFFF
	jmpneq LABEL_FALSE_58 m.local_metadata__is_fragment41 0x1
	regrd h.arrival.time Chain_NoteFragments_clock 0x0
	add h.arrival.time 0x1
	regwr Chain_NoteFragments_clock 0x0 h.arrival.time
	regwr Chain_NoteFragments_last_fragment h.arrival.sum h.arrival.time
	jmp LABEL_END_57
	LABEL_FALSE_58 :	regrd h.peek.last_fragment Chain_NoteFragments_last_fragment h.arrival.sum
	regrd h.peek.clock Chain_NoteFragments_clock 0x0
	shr h.arrival.fragment_age 0x10
	shr h.arrival.fragment_age 0x10
	or h.arrival.fragment_age h.peek.clock
	sub h.arrival.fragment_age h.peek.last_fragment
	jmp LABEL_END_57
	LABEL_FALSE_57 :	jmpnv LABEL_END_57 h.order
	validate h.peek
	regrd h.peek.clock Chain_NoteFragments_clock 0x0
	LABEL_END_57 :	jmpneq LABEL_FALSE_60 m.local_metadata__key_port0 0xFE
	jmpnv LABEL_END_60 h.order
	jmpneq LABEL_END_60 h.returned.egress_port 0xFF
	jmpeq LABEL_END_60 h.order.order 0x0
	jmpgt LABEL_TRUE_62 m.local_metadata__key_length19 0x59
	jmp LABEL_END_60
	LABEL_TRUE_62 :	jmpneq LABEL_FALSE_63 h.order.cookie 0x0
	validate h.routing
	mov m.local_metadata__gate48 0x0
	mov m.local_metadata__gate48 0x0
	mov m.local_metadata__gate48 h.order.cell
	jmp LABEL_END_60
	LABEL_FALSE_63 :	validate h.flow
	mov h.flow.order h.order.order
	mov h.flow.cell h.order.cell
	mov h.flow.cookie h.order.cookie
	validate h.gate
	mov h.gate.passes 0x0
	jmp LABEL_END_60
	LABEL_FALSE_60 :	jmpnv LABEL_END_60 h.arrival
	validate h.exact
	shr h.exact.port 0x4
	shr h.exact.port 0x4
	or h.exact.port m.local_metadata__key_port0
	shr h.exact.protocol 0x4
	shr h.exact.protocol 0x4
	or h.exact.protocol m.local_metadata__key_protocol3
	shr h.exact.src_port 0x8
	shr h.exact.src_port 0x8
	or h.exact.src_port m.local_metadata__key_src_port4
	shr h.exact.dst_port 0x8
	shr h.exact.dst_port 0x8
	or h.exact.dst_port m.local_metadata__key_dst_port5
	shr h.exact.src_high 0x20
	shr h.exact.src_high 0x20
	or h.exact.src_high m.local_metadata__key_src_high6
	shr h.exact.src_low 0x20
	shr h.exact.src_low 0x20
	or h.exact.src_low m.local_metadata__key_src_low7
	shr h.exact.dst_high 0x20
	shr h.exact.dst_high 0x20
	or h.exact.dst_high m.local_metadata__key_dst_high8
	shr h.exact.dst_low 0x20
	shr h.exact.dst_low 0x20
	or h.exact.dst_low m.local_metadata__key_dst_low9
	shr h.exact.family 0x4
	shr h.exact.family 0x4
	or h.exact.family m.local_metadata__key_family2
	table _flows_0
	jmpnh LABEL_END_60
	shr m.local_metadata__key_to1 0x4
	shr m.local_metadata__key_to1 0x4
	or m.local_metadata__key_to1 h.hop.to
	mov m.local_metadata__verdict38 0x1
	mov m.local_metadata__sessions40 0x0
	jmpeq LABEL_TRUE_66 h.arrival.is_addressed 0x0
	jmpeq LABEL_FALSE_66 h.hop.routed 0x0
	jmpneq LABEL_FALSE_66 h.arrival.is_routable 0x0
	LABEL_TRUE_66 :	invalidate h.hop
	jmp LABEL_END_66
	LABEL_FALSE_66 :	jmplt LABEL_TRUE_67 h.hop.mtu h.arrival.size
	jmp LABEL_END_66
	LABEL_TRUE_67 :	invalidate h.hop
	LABEL_END_66 :	jmpnv LABEL_FALSE_68 h.hop
	jmp LABEL_END_68
	LABEL_FALSE_68 :	mov h.gate.passes 0x0
	LABEL_END_68 :	jmpneq LABEL_TRUE_69 h.translation.generation m.local_metadata__generation37
	jmpeq LABEL_TRUE_69 h.arrival.is_plain 0x0
	jmp LABEL_END_69
	LABEL_TRUE_69 :	mov h.gate.passes 0x0
	LABEL_END_69 :	jmpnv LABEL_END_60 h.tcp
	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.tcp.flags
	and m.local_metadata__word36 0x17
	jmpeq LABEL_END_71 m.local_metadata__word36 0x10
	mov h.gate.passes 0x0
	LABEL_END_71 :	jmpeq LABEL_END_60 h.translation.tracking 0x0
	validate h.segment
	mov h.segment.is_outside 0x0
	shr m.local_metadata__word36 0x8
	shr m.local_metadata__word36 0x8
	or m.local_metadata__word36 h.tcp.data_offset
	shr m.local_metadata__word36 0x4
	shl m.local_metadata__word36 0x2
	shr h.segment.end 0x10
	shr h.segment.end 0x10
	or h.segment.end m.local_metadata__remaining35
	sub h.segment.end m.local_metadata__word36
	add h.segment.end h.tcp.sequence
	shr h.segment.window 0x10
	shr h.segment.window 0x10
	or h.segment.window h.tcp.window
	and h.translation.scale 0xF
	shl h.segment.window h.translation.scale
	jmpneq LABEL_END_73 h.tcp.window 0x0
	mov h.segment.window 0x1
	LABEL_END_73 :	shr h.segment.edge 0x10
	shr h.segment.edge 0x10
	or h.segment.edge h.tcp.ack
	add h.segment.edge h.segment.window
	LABEL_END_60 :	jmpnv LABEL_END_74 h.flow
	mov h.flow.unused 0x0
	shr h.gate.slot 0x8
	shr h.gate.slot 0x8
	or h.gate.slot h.flow.cell
	shr h.gate.slot 0x1
	shr h.gate.direction 0x8
	shr h.gate.direction 0x8
	or h.gate.direction h.flow.cell
	and h.gate.direction 0x1
	regrd h.gate.cookie Chain_RunFlow_Gate_cookie h.gate.slot
	regrd h.flow.ticket Chain_RunFlow_Gate_ticket h.gate.slot
	regrd h.flow.opened Chain_RunFlow_Gate_opened h.gate.slot
	regrd h.flow.forward_end Chain_RunFlow_Gate_forward_end h.gate.slot
	regrd h.flow.forward_ack Chain_RunFlow_Gate_forward_ack h.gate.slot
	regrd h.flow.forward_edge Chain_RunFlow_Gate_forward_edge h.gate.slot
	regrd h.flow.forward_window Chain_RunFlow_Gate_forward_window h.gate.slot
	regrd h.flow.reply_end Chain_RunFlow_Gate_reply_end h.gate.slot
	regrd h.flow.reply_ack Chain_RunFlow_Gate_reply_ack h.gate.slot
	regrd h.flow.reply_edge Chain_RunFlow_Gate_reply_edge h.gate.slot
	regrd h.flow.reply_window Chain_RunFlow_Gate_reply_window h.gate.slot
	mov h.flow.is_loaded 0x0
	mov h.gate.is_open 0x0
	jmpneq LABEL_END_75 h.gate.cookie h.flow.cookie
	mov h.flow.is_loaded 0x1
	jmpneq LABEL_END_75 h.flow.opened h.flow.ticket
	mov h.gate.is_open 0x1
	LABEL_END_75 :	jmpneq LABEL_FALSE_77 h.flow.order 0x0
	and h.gate.passes h.gate.is_open
	regrd h.gate.held_at Chain_RunFlow_Gate_held_at h.gate.slot
	shr h.gate.age 0x10
	shr h.gate.age 0x10
	or h.gate.age h.peek.clock
	sub h.gate.age h.gate.held_at
	jmplt LABEL_TRUE_78 h.arrival.fragment_age h.gate.age
	jmp LABEL_END_78
	LABEL_TRUE_78 :	mov h.gate.passes 0x0
	LABEL_END_78 :	jmpneq LABEL_END_79 h.gate.passes 0x1
	jmpnv LABEL_END_79 h.segment
	jmpneq LABEL_FALSE_80 h.gate.direction 0x0
	jmpneq LABEL_FALSE_81 h.translation.tracking 0x2
	mov h.flow.forward_end h.segment.end
	mov h.flow.forward_ack h.tcp.ack
	jmp LABEL_END_81
	LABEL_FALSE_81 :	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.reply_end
	sub h.segment.is_before h.tcp.ack
	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.reply_edge
	sub h.segment.is_before h.tcp.sequence
	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.segment.end
	sub h.segment.is_before h.flow.forward_end
	add h.segment.is_before h.flow.reply_window
	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.tcp.ack
	sub h.segment.is_before h.flow.reply_end
	jmpgt LABEL_TRUE_82 h.flow.forward_window 0x101D0
	add h.segment.is_before 0x101D0
	jmp LABEL_END_82
	LABEL_TRUE_82 :	add h.segment.is_before h.flow.forward_window
	LABEL_END_82 :	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	jmpneq LABEL_END_81 h.segment.is_outside 0x0
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.forward_end
	sub h.segment.is_before h.segment.end
	shr h.segment.is_before 0x1F
	jmpeq LABEL_END_84 h.segment.is_before 0x0
	mov h.flow.forward_end h.segment.end
	LABEL_END_84 :	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.forward_ack
	sub h.segment.is_before h.tcp.ack
	shr h.segment.is_before 0x1F
	jmpeq LABEL_END_81 h.segment.is_before 0x0
	mov h.flow.forward_ack h.tcp.ack
	LABEL_END_81 :	jmpneq LABEL_FALSE_86 h.segment.is_outside 0x0
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.forward_edge
	sub h.segment.is_before h.segment.edge
	shr h.segment.is_before 0x1F
	jmpeq LABEL_END_87 h.segment.is_before 0x0
	mov h.flow.forward_edge h.segment.edge
	LABEL_END_87 :	jmplt LABEL_TRUE_88 h.flow.forward_window h.segment.window
	jmp LABEL_END_79
	LABEL_TRUE_88 :	mov h.flow.forward_window h.segment.window
	jmp LABEL_END_79
	LABEL_FALSE_86 :	mov h.gate.passes 0x0
	jmp LABEL_END_79
	LABEL_FALSE_80 :	jmpneq LABEL_FALSE_89 h.translation.tracking 0x2
	mov h.flow.reply_end h.segment.end
	mov h.flow.reply_ack h.tcp.ack
	jmp LABEL_END_89
	LABEL_FALSE_89 :	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.forward_end
	sub h.segment.is_before h.tcp.ack
	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.forward_edge
	sub h.segment.is_before h.tcp.sequence
	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.segment.end
	sub h.segment.is_before h.flow.reply_end
	add h.segment.is_before h.flow.forward_window
	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.tcp.ack
	sub h.segment.is_before h.flow.forward_end
	jmpgt LABEL_TRUE_90 h.flow.reply_window 0x101D0
	add h.segment.is_before 0x101D0
	jmp LABEL_END_90
	LABEL_TRUE_90 :	add h.segment.is_before h.flow.reply_window
	LABEL_END_90 :	shr h.segment.is_before 0x1F
	or h.segment.is_outside h.segment.is_before
	jmpneq LABEL_END_89 h.segment.is_outside 0x0
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.reply_end
	sub h.segment.is_before h.segment.end
	shr h.segment.is_before 0x1F
	jmpeq LABEL_END_92 h.segment.is_before 0x0
	mov h.flow.reply_end h.segment.end
	LABEL_END_92 :	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.reply_ack
	sub h.segment.is_before h.tcp.ack
	shr h.segment.is_before 0x1F
	jmpeq LABEL_END_89 h.segment.is_before 0x0
	mov h.flow.reply_ack h.tcp.ack
	LABEL_END_89 :	jmpneq LABEL_FALSE_94 h.segment.is_outside 0x0
	shr h.segment.is_before 0x10
	shr h.segment.is_before 0x10
	or h.segment.is_before h.flow.reply_edge
	sub h.segment.is_before h.segment.edge
	shr h.segment.is_before 0x1F
	jmpeq LABEL_END_95 h.segment.is_before 0x0
	mov h.flow.reply_edge h.segment.edge
	LABEL_END_95 :	jmplt LABEL_TRUE_96 h.flow.reply_window h.segment.window
	jmp LABEL_END_79
	LABEL_TRUE_96 :	mov h.flow.reply_window h.segment.window
	jmp LABEL_END_79
	LABEL_FALSE_94 :	mov h.gate.passes 0x0
	LABEL_END_79 :	jmpneq LABEL_END_77 h.gate.passes 0x0
	add h.flow.ticket 0x1
	regwr Chain_RunFlow_Gate_held_at h.gate.slot h.peek.clock
	jmp LABEL_END_77
	jmp LABEL_END_77
	LABEL_FALSE_77 :	jmpneq LABEL_FALSE_98 h.flow.order 0x2
	add h.flow.ticket 0x1
	regwr Chain_RunFlow_Gate_held_at h.gate.slot h.peek.clock
	jmp LABEL_END_77
	LABEL_FALSE_98 :	jmpneq LABEL_END_77 h.flow.order 0x1
	jmpneq LABEL_END_77 h.order.ticket h.flow.ticket
	jmpneq LABEL_END_77 h.gate.is_open 0x0
	mov h.gate.cookie h.order.cookie
	mov h.flow.opened h.order.ticket
	mov h.flow.is_loaded 0x1
	mov h.flow.forward_end h.order.forward_end
	mov h.flow.forward_ack h.order.forward_ack
	mov h.flow.forward_edge h.order.forward_edge
	mov h.flow.forward_window h.order.forward_window
	mov h.flow.reply_end h.order.reply_end
	mov h.flow.reply_ack h.order.reply_ack
	mov h.flow.reply_edge h.order.reply_edge
	mov h.flow.reply_window h.order.reply_window
	LABEL_END_77 :	regwr Chain_RunFlow_Gate_cookie h.gate.slot h.gate.cookie
	regwr Chain_RunFlow_Gate_ticket h.gate.slot h.flow.ticket
	regwr Chain_RunFlow_Gate_opened h.gate.slot h.flow.opened
	regwr Chain_RunFlow_Gate_forward_end h.gate.slot h.flow.forward_end
	regwr Chain_RunFlow_Gate_forward_ack h.gate.slot h.flow.forward_ack
	regwr Chain_RunFlow_Gate_forward_edge h.gate.slot h.flow.forward_edge
	regwr Chain_RunFlow_Gate_forward_window h.gate.slot h.flow.forward_window
	regwr Chain_RunFlow_Gate_reply_end h.gate.slot h.flow.reply_end
	regwr Chain_RunFlow_Gate_reply_ack h.gate.slot h.flow.reply_ack
	regwr Chain_RunFlow_Gate_reply_edge h.gate.slot h.flow.reply_edge
	regwr Chain_RunFlow_Gate_reply_window h.gate.slot h.flow.reply_window
	jmpneq LABEL_END_74 h.gate.passes 0x1
	regadd _flow_counter_0_packets h.flow.cell 1
	regadd _flow_counter_0_bytes h.flow.cell m.local_metadata__key_length19
	invalidate h.flow
	LABEL_END_74 :	jmpneq LABEL_FALSE_101 m.local_metadata__key_port0 0xFE
	mov m.local_metadata__class_id22 0x7
	jmpnv LABEL_END_101 h.returned
	jmplt LABEL_TRUE_103 m.local_metadata__key_length19 0x34
	mov m.local_metadata__class_id22 h.returned.class_id
	mov m.local_metadata__bucket27 h.returned.bucket
	mov m.local_metadata__key_to1 h.returned.egress_port
	mov m.local_metadata__verdict38 0x1
	jmpneq LABEL_END_104 h.returned.egress_port 0xFF
	mov m.local_metadata__verdict38 0x2
	LABEL_END_104 :	invalidate h.ethernet
	invalidate h.returned
	jmp LABEL_END_101
	LABEL_TRUE_103 :	mov m.local_metadata__class_id22 0x1
	jmp LABEL_END_101
	LABEL_FALSE_101 :	jmpneq LABEL_END_101 m.local_metadata__class_id22 0x0
	jmpnv LABEL_FALSE_106 h.translation
	jmp LABEL_END_106
	LABEL_FALSE_106 :	mov m.local_metadata__key_to1 0xFF
	jmpneq LABEL_END_107 m.local_metadata__routed39 0x1
	table _routes_0
	LABEL_END_107 :	jmpnv LABEL_END_108 h.arrival
	jmpeq LABEL_END_108 h.arrival.tag_size 0x0
	shr m.local_metadata__key_vlan17 0x8
	shr m.local_metadata__key_vlan17 0x8
	or m.local_metadata__key_vlan17 m.local_metadata__key_inner_vlan18
	mov m.local_metadata__key_inner_vlan18 0x0
	sub m.local_metadata__key_length19 h.arrival.tag_size
	LABEL_END_108 :	jmpneq LABEL_FALSE_109 m.local_metadata__is_fragment41 0x1
	mov m.local_metadata__verdict38 0x2
	jmp LABEL_END_109
	LABEL_FALSE_109 :	table _classes_0
	LABEL_END_109 :	jmpnv LABEL_END_106 h.arrival
	add m.local_metadata__key_length19 h.arrival.tag_size
	jmpeq LABEL_END_111 h.arrival.epoch 0x0
	jmpeq LABEL_END_111 m.local_metadata__verdict38 0x0
	jmpneq LABEL_END_111 m.local_metadata__is_fragment41 0x0
	mov m.local_metadata__is_gated47 0x1
	LABEL_END_111 :	jmpneq LABEL_FALSE_112 h.arrival.is_admitted 0x0
	mov m.local_metadata__class_id22 0x0
	mov m.local_metadata__service_path23 0x0
	mov m.local_metadata__verdict38 0x2
	jmp LABEL_END_106
	LABEL_FALSE_112 :	jmpneq LABEL_END_106 m.local_metadata__verdict38 0x1
	table _next_hops_0
	jmpnv LABEL_END_114 h.hop
	jmpneq LABEL_END_114 h.hop.mtu 0xFFFF
	jmpneq LABEL_END_114 h.arrival.tag_size 0x0
	mov m.local_metadata__is_gated47 0x0
	LABEL_END_114 :	jmpnv LABEL_END_115 h.hop
	jmpneq LABEL_END_115 h.hop.is_on_link 0x1
	shr h.exact.to 0x4
	shr h.exact.to 0x4
	or h.exact.to m.local_metadata__key_to1
	table _neighbours_1
	jmpnh LABEL_FALSE_116
	jmp LABEL_END_115
	LABEL_FALSE_116 :	invalidate h.hop
	LABEL_END_115 :	jmpnv LABEL_END_117 h.hop
	jmpeq LABEL_TRUE_118 h.arrival.is_addressed 0x0
	jmpeq LABEL_FALSE_118 h.hop.routed 0x0
	jmpneq LABEL_FALSE_118 h.arrival.is_routable 0x0
	LABEL_TRUE_118 :	invalidate h.hop
	jmp LABEL_END_117
	LABEL_FALSE_118 :	jmplt LABEL_TRUE_119 h.hop.mtu h.arrival.size
	jmp LABEL_END_117
	LABEL_TRUE_119 :	invalidate h.hop
	LABEL_END_117 :	jmpnv LABEL_FALSE_120 h.hop
	jmp LABEL_END_106
	LABEL_FALSE_120 :	mov m.local_metadata__is_punted46 0x1
	LABEL_END_106 :	jmpeq LABEL_TRUE_121 m.local_metadata__verdict38 0x2
	jmpeq LABEL_TRUE_121 m.local_metadata__is_punted46 0x1
	jmpv LABEL_TRUE_121 h.flow
	jmpeq LABEL_TRUE_121 m.local_metadata__is_gated47 0x1
	jmpneq LABEL_TRUE_121 m.local_metadata__sessions40 0x0
	jmp LABEL_END_121
	LABEL_TRUE_121 :	mov m.local_metadata__src_role44 0x1
	mov m.local_metadata__dst_role45 0x1
	mov m.local_metadata__src_first29 0x0
	mov m.local_metadata__dst_first31 0x0
	table _src_roles_0
	table _dst_roles_0
	jmpeq LABEL_TRUE_122 m.local_metadata__sessions40 0x3
	jmpneq LABEL_FALSE_122HALF m.local_metadata__is_icmp_error42 0x1
	jmpeq LABEL_FALSE_122HALF m.local_metadata__sessions40 0x0
	jmp LABEL_TRUE_122
	LABEL_FALSE_122HALF :	jmpneq LABEL_END_121 m.local_metadata__sessions40 0x2
	jmpneq LABEL_END_121 m.local_metadata__dst_role45 0x3
	LABEL_TRUE_122 :	mov m.local_metadata__verdict38 0x2
	mov m.local_metadata__is_gated47 0x0
	LABEL_END_121 :	jmpeq LABEL_TRUE_123 m.local_metadata__verdict38 0x2
	jmpeq LABEL_TRUE_123 m.local_metadata__is_punted46 0x1
	jmpv LABEL_TRUE_123 h.flow
	jmpeq LABEL_TRUE_123 m.local_metadata__is_gated47 0x1
	jmp LABEL_END_101
	LABEL_TRUE_123 :	add m.local_metadata__src_hash49 m.local_metadata__key_src_high6
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shr m.local_metadata__shifted51 0x21
	xor m.local_metadata__src_hash49 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shl m.local_metadata__shifted51 0x15
	add m.local_metadata__src_hash49 m.local_metadata__shifted51
	xor m.local_metadata__src_hash49 m.local_metadata__key_src_low7
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shr m.local_metadata__shifted51 0x1D
	xor m.local_metadata__src_hash49 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shl m.local_metadata__shifted51 0xB
	add m.local_metadata__src_hash49 m.local_metadata__shifted51
	xor m.local_metadata__src_hash49 m.local_metadata__key_src_port4
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shl m.local_metadata__shifted51 0x25
	add m.local_metadata__src_hash49 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shr m.local_metadata__shifted51 0x7
	xor m.local_metadata__src_hash49 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shl m.local_metadata__shifted51 0x11
	add m.local_metadata__src_hash49 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shr m.local_metadata__shifted51 0x17
	xor m.local_metadata__src_hash49 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shl m.local_metadata__shifted51 0x5
	add m.local_metadata__src_hash49 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	shr m.local_metadata__shifted51 0x20
	xor m.local_metadata__src_hash49 m.local_metadata__shifted51
	add m.local_metadata__dst_hash50 m.local_metadata__key_dst_high8
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shr m.local_metadata__shifted51 0x21
	xor m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shl m.local_metadata__shifted51 0x15
	add m.local_metadata__dst_hash50 m.local_metadata__shifted51
	xor m.local_metadata__dst_hash50 m.local_metadata__key_dst_low9
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shr m.local_metadata__shifted51 0x1D
	xor m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shl m.local_metadata__shifted51 0xB
	add m.local_metadata__dst_hash50 m.local_metadata__shifted51
	xor m.local_metadata__dst_hash50 m.local_metadata__key_dst_port5
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shl m.local_metadata__shifted51 0x25
	add m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shr m.local_metadata__shifted51 0x7
	xor m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shl m.local_metadata__shifted51 0x11
	add m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shr m.local_metadata__shifted51 0x17
	xor m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shl m.local_metadata__shifted51 0x5
	add m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__dst_hash50
	shr m.local_metadata__shifted51 0x20
	xor m.local_metadata__dst_hash50 m.local_metadata__shifted51
	shr m.local_metadata__shifted51 0x20
	shr m.local_metadata__shifted51 0x20
	or m.local_metadata__shifted51 m.local_metadata__src_hash49
	add m.local_metadata__shifted51 m.local_metadata__dst_hash50
	mov m.MainControlT_tmp_28 m.local_metadata__shifted51
	and m.MainControlT_tmp_28 0xFFFFFFFF
	mov m.MainControlT_tmp_29 m.MainControlT_tmp_28
	and m.MainControlT_tmp_29 0xFFFFFFFF
	mov m.MainControlT_tmp_30 m.MainControlT_tmp_29
	and m.MainControlT_tmp_30 0xFFFFFFFF
	mov m.local_metadata__session_hash24 m.MainControlT_tmp_30
	jmpneq LABEL_FALSE_124 m.local_metadata__dst_role45 0x3
	mov m.local_metadata__bucket27 m.local_metadata__key_dst_port5
	shr m.local_metadata__bucket27 0x1
	jmp LABEL_END_124
	LABEL_FALSE_124 :	jmpneq LABEL_FALSE_125 m.local_metadata__src_role44 0x3
	mov m.local_metadata__bucket27 m.local_metadata__key_src_port4
	shr m.local_metadata__bucket27 0x1
	jmp LABEL_END_124
	LABEL_FALSE_125 :	jmpgt LABEL_TRUE_126 m.local_metadata__src_role44 m.local_metadata__dst_role45
	jmplt LABEL_TRUE_127 m.local_metadata__src_role44 m.local_metadata__dst_role45
	jmpneq LABEL_FALSE_128 m.local_metadata__src_role44 0x0
	mov m.local_metadata__shifted51 0x0
	jmp LABEL_END_126
	LABEL_FALSE_128 :	mov m.local_metadata__shifted51 m.local_metadata__src_hash49
	add m.local_metadata__shifted51 m.local_metadata__dst_hash50
	jmp LABEL_END_126
	LABEL_TRUE_127 :	mov m.local_metadata__shifted51 m.local_metadata__dst_hash50
	jmp LABEL_END_126
	LABEL_TRUE_126 :	mov m.local_metadata__shifted51 m.local_metadata__src_hash49
	LABEL_END_126 :	shr m.local_metadata__shifted51 0x28
	mov m.MainControlT_tmp_31 m.local_metadata__shifted51
	and m.MainControlT_tmp_31 0xFFFF
	mov m.MainControlT_tmp_32 m.MainControlT_tmp_31
	and m.MainControlT_tmp_32 0xFFFF
	mov m.MainControlT_tmp_33 m.MainControlT_tmp_32
	and m.MainControlT_tmp_33 0xFFFF
	mov m.local_metadata__bucket27 m.MainControlT_tmp_33
	LABEL_END_124 :	shr m.local_metadata__gate48 0x8
	shr m.local_metadata__gate48 0x8
	or m.local_metadata__gate48 m.local_metadata__bucket27
	and m.local_metadata__gate48 0xF00
	jmpeq LABEL_END_129 m.local_metadata__dst_role45 0x3
	jmpeq LABEL_END_129 m.local_metadata__src_role44 0x3
	jmpgt LABEL_TRUE_130 m.local_metadata__dst_first31 m.local_metadata__src_first29
	and m.local_metadata__bucket27 m.local_metadata__src_mask30
	or m.local_metadata__bucket27 m.local_metadata__src_first29
	jmp LABEL_END_129
	LABEL_TRUE_130 :	and m.local_metadata__bucket27 m.local_metadata__dst_mask32
	or m.local_metadata__bucket27 m.local_metadata__dst_first31
	LABEL_END_129 :	and m.local_metadata__bucket27 m.local_metadata__bucket_mask28
	or m.local_metadata__gate48 m.local_metadata__bucket27
	LABEL_END_101 :	jmpnv LABEL_FALSE_131 h.routing
	regrd h.routing.ticket Chain_RoutingGate_ticket m.local_metadata__gate48
	jmpeq LABEL_TRUE_132 h.order.order 0x4
	jmpneq LABEL_FALSE_132 h.order.order 0x1
	jmpneq LABEL_FALSE_132 h.order.ticket h.routing.ticket
	LABEL_TRUE_132 :	regwr Chain_RoutingGate_opened m.local_metadata__gate48 h.routing.ticket
	jmp LABEL_END_132
	LABEL_FALSE_132 :	jmpneq LABEL_END_132 h.order.order 0x5
	regrd h.routing.stopped Chain_RoutingGate_stopped 0x0
	jmplt LABEL_TRUE_134 h.routing.stopped h.order.ticket
	jmp LABEL_END_132
	LABEL_TRUE_134 :	regwr Chain_RoutingGate_stopped 0x0 h.order.ticket
	LABEL_END_132 :	regrd h.routing.opened Chain_RoutingGate_opened m.local_metadata__gate48
	validate h.flow
	mov h.flow.order h.order.order
	mov h.flow.cell m.local_metadata__gate48
	mov h.flow.is_loaded 0x1
	mov h.flow.unused 0x0
	mov h.flow.cookie 0x0
	mov h.flow.ticket h.routing.ticket
	mov h.flow.opened h.routing.opened
	mov h.flow.forward_end 0x0
	mov h.flow.forward_ack 0x0
	mov h.flow.forward_edge 0x0
	mov h.flow.forward_window 0x0
	mov h.flow.reply_end 0x0
	mov h.flow.reply_ack 0x0
	mov h.flow.reply_edge 0x0
	mov h.flow.reply_window 0x0
	jmp LABEL_END_131
	LABEL_FALSE_131 :	jmpneq LABEL_END_131 m.local_metadata__is_gated47 0x1
	validate h.routing
	regrd h.peek.stopped Chain_RoutingGate_stopped 0x0
	jmpgt LABEL_END_136 h.arrival.epoch h.peek.stopped
	mov m.local_metadata__is_punted46 0x1
	LABEL_END_136 :	jmpeq LABEL_TRUE_137 m.local_metadata__verdict38 0x2
	jmpeq LABEL_TRUE_137 m.local_metadata__is_punted46 0x1
	regrd h.peek.ticket Chain_RoutingGate_ticket m.local_metadata__gate48
	regrd h.peek.opened Chain_RoutingGate_opened m.local_metadata__gate48
	regrd h.peek.held_at Chain_RoutingGate_held_at m.local_metadata__gate48
	shr h.routing.age 0x10
	shr h.routing.age 0x10
	or h.routing.age h.peek.clock
	sub h.routing.age h.peek.held_at
	mov h.routing.is_held 0x0
	jmpeq LABEL_END_138 h.peek.ticket h.peek.opened
	mov h.routing.is_held 0x1
	LABEL_END_138 :	jmplt LABEL_TRUE_139 h.arrival.fragment_age h.routing.age
	jmp LABEL_END_139
	LABEL_TRUE_139 :	mov h.routing.is_held 0x1
	LABEL_END_139 :	jmpneq LABEL_END_131 h.routing.is_held 0x1
	regrd h.routing.opened Chain_RoutingGate_ticket m.local_metadata__gate48
	shr h.routing.ticket 0x10
	shr h.routing.ticket 0x10
	or h.routing.ticket h.routing.opened
	add h.routing.ticket 0x1
	regwr Chain_RoutingGate_ticket m.local_metadata__gate48 h.routing.ticket
	regwr Chain_RoutingGate_opened m.local_metadata__gate48 h.routing.opened
	regwr Chain_RoutingGate_held_at m.local_metadata__gate48 h.peek.clock
	validate h.flow
	mov h.flow.order 0x0
	mov h.flow.cell m.local_metadata__gate48
	mov h.flow.is_loaded 0x1
	mov h.flow.unused 0x0
	mov h.flow.cookie 0x0
	mov h.flow.ticket h.routing.ticket
	mov h.flow.opened h.routing.opened
	mov h.flow.forward_end 0x0
	mov h.flow.forward_ack 0x0
	mov h.flow.forward_edge 0x0
	mov h.flow.forward_window 0x0
	mov h.flow.reply_end 0x0
	mov h.flow.reply_ack 0x0
	mov h.flow.reply_edge 0x0
	mov h.flow.reply_window 0x0
	jmp LABEL_END_131
	jmp LABEL_END_131
	LABEL_TRUE_137 :	regrd h.routing.opened Chain_RoutingGate_ticket m.local_metadata__gate48
	shr h.routing.ticket 0x10
	shr h.routing.ticket 0x10
	or h.routing.ticket h.routing.opened
	add h.routing.ticket 0x10000
	regwr Chain_RoutingGate_ticket m.local_metadata__gate48 h.routing.ticket
	regwr Chain_RoutingGate_opened m.local_metadata__gate48 h.routing.opened
	regwr Chain_RoutingGate_held_at m.local_metadata__gate48 h.peek.clock
	LABEL_END_131 :	jmpeq LABEL_TRUE_141 m.local_metadata__verdict38 0x2
	jmpeq LABEL_TRUE_141 m.local_metadata__is_punted46 0x1
	jmpv LABEL_TRUE_141 h.flow
	jmpneq LABEL_TRUE_142 m.local_metadata__key_port0 0xFE
	jmpeq LABEL_TRUE_142 m.local_metadata__verdict38 0x0
	jmp LABEL_END_142
	LABEL_TRUE_142 :	jmpnv LABEL_FALSE_143 h.translation
	jmp LABEL_END_143
	LABEL_FALSE_143 :	regadd _class_counter_packets m.local_metadata__class_id22 1
	regadd _class_counter_bytes m.local_metadata__class_id22 m.local_metadata__key_length19
	jmpnv LABEL_END_144 h.arrival
	jmpeq LABEL_END_144 h.arrival.tag_size 0x0
	regadd _vlan_counter_0_packets m.local_metadata__class_id22 1
	regadd _vlan_counter_0_bytes m.local_metadata__class_id22 m.local_metadata__key_length19
	LABEL_END_144 :	jmpnv LABEL_END_143 h.hop
	regadd _exit_counter_0_packets m.local_metadata__key_to1 1
	regadd _exit_counter_0_bytes m.local_metadata__key_to1 m.local_metadata__key_length19
	LABEL_END_143 :	jmpnv LABEL_END_142 h.hop
	jmpneq LABEL_END_147 h.arrival.is_plain 0x1
	jmpnv LABEL_END_148 h.translation
	jmpeq LABEL_END_148 h.translation.transport_gain 0x0
	jmpnv LABEL_FALSE_149 h.ipv4
	mov h.ipv4.src h.translation.src
	mov h.ipv4.dst h.translation.dst
	xor h.ipv4.checksum 0xFFFF
	add h.ipv4.checksum h.translation.address_gain
	jmplt LABEL_TRUE_150 h.ipv4.checksum h.translation.address_gain
	jmp LABEL_END_150
	LABEL_TRUE_150 :	add h.ipv4.checksum 0x1
	LABEL_END_150 :	xor h.ipv4.checksum 0xFFFF
	jmp LABEL_END_149
	LABEL_FALSE_149 :	mov h.ipv6.src_high h.translation.src_high
	mov h.ipv6.src_low h.translation.src_low
	mov h.ipv6.dst_high h.translation.dst_high
	mov h.ipv6.dst_low h.translation.dst_low
	LABEL_END_149 :	jmpnv LABEL_FALSE_151 h.tcp
	mov h.tcp.src_port h.translation.src_port
	mov h.tcp.dst_port h.translation.dst_port
	xor h.tcp.checksum 0xFFFF
	add h.tcp.checksum h.translation.transport_gain
	jmplt LABEL_TRUE_152 h.tcp.checksum h.translation.transport_gain
	jmp LABEL_END_152
	LABEL_TRUE_152 :	add h.tcp.checksum 0x1
	LABEL_END_152 :	xor h.tcp.checksum 0xFFFF
	jmp LABEL_END_148
	LABEL_FALSE_151 :	jmpnv LABEL_END_148 h.udp
	mov h.udp.src_port h.translation.src_port
	mov h.udp.dst_port h.translation.dst_port
	jmpeq LABEL_END_148 h.udp.checksum 0x0
	xor h.udp.checksum 0xFFFF
	add h.udp.checksum h.translation.transport_gain
	jmplt LABEL_TRUE_155 h.udp.checksum h.translation.transport_gain
	jmp LABEL_END_155
	LABEL_TRUE_155 :	add h.udp.checksum 0x1
	LABEL_END_155 :	xor h.udp.checksum 0xFFFF
	jmpneq LABEL_END_148 h.udp.checksum 0x0
	mov h.udp.checksum 0xFFFF
	LABEL_END_148 :	jmpeq LABEL_END_147 h.hop.routed 0x0
	mov h.ethernet.src h.hop.src_mac
	mov h.ethernet.dst h.hop.dst_mac
	jmpnv LABEL_FALSE_158 h.ipv4
	add h.ipv4.ttl 0xFF
	xor h.ipv4.checksum 0xFFFF
	add h.ipv4.checksum 0xFEFF
	jmplt LABEL_TRUE_159 h.ipv4.checksum 0xFEFF
	jmp LABEL_END_159
	LABEL_TRUE_159 :	add h.ipv4.checksum 0x1
	LABEL_END_159 :	xor h.ipv4.checksum 0xFFFF
	jmp LABEL_END_147
	LABEL_FALSE_158 :	add h.ipv6.hop_limit 0xFF
	LABEL_END_147 :	jmpeq LABEL_END_160 h.arrival.tag_size 0x0
	mov h.ethernet.ether_type h.vlan.ether_type
	invalidate h.vlan
	LABEL_END_160 :	jmpeq LABEL_END_142 h.hop.vlan 0x0
	validate h.exit_vlan
	mov h.exit_vlan.control_info h.hop.vlan
	mov h.exit_vlan.ether_type h.ethernet.ether_type
	mov h.ethernet.ether_type 0x8100
	LABEL_END_142 :	jmpneq LABEL_END_162 m.local_metadata__verdict38 0x1
	jmpneq LABEL_END_162 m.local_metadata__key_to1 0xFF
	mov m.local_metadata__verdict38 0x0
	mov m.local_metadata__class_id22 0x6
	regadd _class_counter_packets m.local_metadata__class_id22 1
	regadd _class_counter_bytes m.local_metadata__class_id22 m.local_metadata__key_length19
	LABEL_END_162 :	jmpneq LABEL_END_163 m.local_metadata__verdict38 0x0
	mov m.local_metadata__key_to1 0xFF
	LABEL_END_163 :	table _exits_0
	jmpnh LABEL_FALSE_164
	jmpneq LABEL_FALSE_165 m.local_metadata__verdict38 0x0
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
	jmp LABEL_END_165
	LABEL_FALSE_165 :	invalidate h.fields
	LABEL_END_165 :	mov m.local_metadata__verdict38 0x1
	jmp LABEL_END_141
	LABEL_FALSE_164 :	mov m.local_metadata__verdict38 0x0
	jmp LABEL_END_141
	LABEL_TRUE_141 :	validate h.tag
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
	jmpnv LABEL_END_166 h.flow
	mov h.flow.class_id m.local_metadata__class_id22
	mov h.tag.class_id 0xFFFFF9
	LABEL_END_166 :	table _buckets_0
	LABEL_END_141 :	jmpneq LABEL_END_167 m.local_metadata__verdict38 0x0
	drop
	LABEL_END_167 :	emit h.tag
	emit h.fields
	emit h.flow
	emit h.ethernet
	emit h.exit_vlan
	emit h.returned
	emit h.order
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


