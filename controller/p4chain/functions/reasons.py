"""Why packets are dropped. A function lists its own reasons as DROP_REASONS in its `__init__.py`.

The build reads them before the functions' messages exist, and makes the data plane's enum of them.
"""

from p4chain.functions import NAMES, package_of
from p4chain.pipeline.traffic import MAX_FRAME

_COMMON = {
    "truncated": "the frame is shorter than its headers say",
    "vlan_depth": "more than two VLAN tags",
    "bad_ip_header": "a wrong IP version or header length",
    "extension_headers": "IPv6 extension headers beyond what the parser follows",
    "bad_transport_header": "a wrong TCP header length or UDP length",
    "no_route": "no route to the destination",
    "unknown_port": "the switch port is not in the chain file, or not open yet",
    "oversize": f"the frame is longer than {MAX_FRAME} bytes",
    "wrong_vlan": "the VLAN tag is not the port's",
    "bad_checksum": "a wrong IPv4 header checksum on a routed port",
    "bad_fragment": "the fragment overlaps the transport header or ends beyond 65,535 bytes",
    "fragment_timeout": "the datagram's first fragment never came",
    "fragment_limit": "too many fragments are waiting",
    "no_chain": "no chain takes the packet and it belongs to no session",
    "not_routable": "not IP, source-routed or from a link-local address, on a routed port",
    "nat_protocol": "NAT does not translate SCTP, or ICMP that is no query and of no session",
    "nat_exhausted": "live sessions to this destination have all of the NAT's ports",
    "session_limit": "the session table is full of established sessions",
    "session_clash": "its replies could not be told from another session's",
    "ttl_exceeded": "the TTL ran out",
    "too_big": "larger than the MTU of the port that it would leave by",
    "kernel": "addressed to the box, and there is no kernel to take it",
    "other_host": "sent to another host's MAC address, on a routed port",
    "no_neighbour": "the next hop does not answer",
    "queue_full": "a core or a device could not keep up",
    "pipeline": "the P4 program dropped it without giving a class",
    "stream": "a stream function ended its connection, or could not read it",
    "stream_limit": "the memory for streams, or for its session, is used up",
    "stream_checksum": "a wrong TCP or UDP checksum; see 'checksums' under 'streams'",
    "stream_window": "a TCP segment outside the window, or one that its connection does not expect",
    "stream_reset": "its connection has been reset, or is no longer there",
    "unreadable": "a rule could have dropped it, and its contents cannot be read",
    "discard_route": "a blackhole, unreachable or prohibit route of the kernel covers it",
    "link_down": "the port that it would leave by has no link",
    "martian": "its source or destination address must not be forwarded",
    "tcp_invalid": "a TCP segment beyond its connection's window, or with flags that do not fit",
}

# In the order that the data plane numbers them.
DROP_REASONS: dict[str, str] = _COMMON | {
    reason: meaning
    for name in NAMES
    for reason, meaning in getattr(package_of(name), "DROP_REASONS", {}).items()
}
