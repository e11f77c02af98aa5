"""Packets made and checked by Scapy, which shares no code with p4chain."""

from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import Ether

from p4chain.base.addresses import Endpoint

SENDER_MAC, RECEIVER_MAC = "02:aa:00:00:00:01", "02:aa:00:00:00:02"


def ether(**fields):
    return Ether(**{"src": SENDER_MAC, "dst": RECEIVER_MAC} | fields)


def ip(source, destination, **fields):
    return ether() / (IPv6 if ":" in source else IP)(src=source, dst=destination, **fields)


def _between(layer, source, destination, ip_fields, **fields):
    sender, receiver = Endpoint.parse(source), Endpoint.parse(destination)
    network = ip(str(sender.address), str(receiver.address), **ip_fields)
    return network / layer(sport=sender.port, dport=receiver.port, **fields)


def tcp(source, destination, flags="S", **ip_fields):
    return _between(TCP, source, destination, ip_fields, flags=flags)


def udp(source, destination, payload=b"hello", **ip_fields):
    return _between(UDP, source, destination, ip_fields) / payload


def ping(source, destination, query_id=7, **ip_fields):
    return ip(source, destination, **ip_fields) / (ICMPv6EchoRequest if ":" in source else ICMP)(
        id=query_id
    )


def network_of(packet):
    return packet[IP] if IP in packet else packet[IPv6]


def ends(packet):
    network, transport = network_of(packet), packet[TCP] if TCP in packet else packet[UDP]
    form = "[{}]:{}" if IPv6 in packet else "{}:{}"
    return form.format(network.src, transport.sport), form.format(network.dst, transport.dport)


def reply_to(packet, flags="SA"):
    source, destination = ends(packet)
    return tcp(destination, source, flags) if TCP in packet else udp(destination, source)


def unreachable(reporter, packet, quoted=None):
    error = ICMPv6DestUnreach(code=4) if ":" in reporter else ICMP(type=3, code=3)
    return ip(reporter, network_of(packet).src) / error / bytes(network_of(packet))[:quoted]


def has_right_checksums(packet):
    fresh = packet.copy()
    for layer in fresh.iterpayloads():
        for field in {"chksum", "cksum"} & layer.fields.keys():
            delattr(layer, field)
    return bytes(fresh) == bytes(packet)
