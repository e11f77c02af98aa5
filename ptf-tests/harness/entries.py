"""Table entries, written by hand so that the suite does not lean on the compiler."""

import random

from p4chain.base.addresses import Address
from p4chain.base.layout import IPV4, constant
from p4chain.compiler.entries import Entry
from p4chain.match.fields import FIELD_BITS

# The chain file's numbers for two ports, unlike any switch's so that a mix-up shows.
LAN, WAN = 41, 42
SEED = 0x0123456789ABCDEF
BUCKETS = 16
SERVICE_PATH = 0x0302FD


def matching(**fields):
    """Each is a value, or a value and a mask."""
    return tuple(
        (name, *(value if isinstance(value, tuple) else (value, (1 << FIELD_BITS[name]) - 1)))
        for name, value in fields.items()
    )


def rule(action, class_id, priority=10, out=WAN, **fields):
    parameters = {"class_id": class_id, "service_path": SERVICE_PATH, "port": out}
    return Entry("classes", matching(**fields), action, parameters, priority)


def admit(switch_port, port, sessions="NONE", routed=0):
    settings = {"port": port, "routed": routed, "sessions": constant(f"SESSIONS_{sessions}")}
    settings |= {"bucket_mask": BUCKETS - 1, "hash_seed": SEED}
    return Entry("ports", (("ingress_port", switch_port, -1),), "admit", settings, 1)


def admit_worker(switch_port):
    return Entry("ports", (("ingress_port", switch_port, -1),), "admit_worker", {}, 1)


def way_out(port, switch_port):
    return Entry("exits", (("to", port, -1),), "send", {"egress_port": switch_port})


def route(port, priority, **fields):
    return Entry("routes", matching(**fields), "route_to", {"port": port}, priority)


def role(side, name, **fields):
    parameters = {"role": constant(f"ROLE_{name}")}
    return Entry(f"{side}_roles", matching(**fields), f"set_{side}_role", parameters, 1)


def block(side, first, mask, **fields):
    parameters = {"role": constant("ROLE_PLAIN"), "first": first, "mask": mask}
    return Entry(f"{side}_roles", matching(**fields), f"set_{side}_block", parameters, 1)


def core_mac(bucket):
    return 0x02C04E000000 + bucket


def owner(bucket, switch_port):
    parameters = {"egress_port": switch_port, "core_mac": core_mac(bucket)}
    return Entry("buckets", (("bucket", bucket, -1),), "set_core", parameters)


def _exactly(**fields):
    return tuple((name, value, -1) for name, value in fields.items())


def _halves(side, address):
    high, low = divmod(Address.parse(address).value, 1 << 64)
    return {f"{side}_high": high, f"{side}_low": low}


def interface(port, vlan=0, mac=0, epoch=0):
    parameters = {"vlan": vlan, "mac": mac, "epoch": epoch}
    return Entry("interfaces", _exactly(port=port), "set_interface", parameters)


def next_hop(action, priority=1, to=WAN, match=(), vlan=0, mtu=9000, **macs):
    parameters = {"vlan": vlan, "mtu": mtu} | macs
    return Entry("next_hops", (*_exactly(to=to), *match), action, parameters, priority)


def neighbour(address, mac, to=WAN):
    match = _exactly(to=to, family=Address.parse(address).family, **_halves("dst", address))
    return Entry("neighbours", match, "set_neighbour", {"mac": mac})


def flow(protocol, arriving, leaving, port=LAN, **settings):
    """The ends are a source and a destination address, and then their ports. Unless it is given,
    the cookie is new, since a switch's registers outlast its entries."""
    family = Address.parse(arriving[0]).family
    match = {"port": port, "family": family, "protocol": protocol}
    match |= _halves("src", arriving[0]) | _halves("dst", arriving[1])
    match |= {"src_port": arriving[2], "dst_port": arriving[3]}
    # A sum of 16-bit words is the whole number, modulo 0xFFFF.
    addresses = sum(
        Address.parse(leaving[n]).value - Address.parse(arriving[n]).value for n in (0, 1)
    )
    ports = sum(leaving[2:]) - sum(arriving[2:])
    parameters = {"cell": 0, "cookie": random.SystemRandom().randrange(1, 1 << 32), "generation": 0}
    parameters |= {"tracking": constant("TRACKING_NONE"), "scale": 0, "to": WAN, "vlan": 0}
    parameters |= {"mtu": 1500, "routed": 0, "src_mac": 0, "dst_mac": 0}
    parameters |= {"src_port": leaving[2], "dst_port": leaving[3]}
    for name, gain in (("address_gain", addresses), ("transport_gain", addresses + ports)):
        parameters[name] = (gain % 0xFFFF or 0xFFFF) * (leaving != arriving)
    parameters |= _halves("src", leaving[0]) | _halves("dst", leaving[1])
    parameters |= {side: parameters[f"{side}_high"] >> 32 for side in ("src", "dst")}
    action = "run_ipv4_flow" if family == IPV4 else "run_ipv6_flow"
    return Entry("flows", _exactly(**match), action, parameters | settings)
