"""Table entries, written by hand so that the suite does not lean on the compiler."""

from p4chain.base.layout import constant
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
