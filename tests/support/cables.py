"""A box whose ports `a0` and `b0` are cabled to each other, directly or through a faulty path."""

import json

from tests.support.shared import P4CHAIN

QUEUES = "numrxqueues 2 numtxqueues 2"


def looped_box(network):
    (box,) = network.hosts("box")
    box.run(f"ip link add name a0 {QUEUES} type veth peer name b0 {QUEUES}")
    return box


def box_and_path(network):
    """The path has `x` at the other end of `a0` and `y` at that of `b0`, with one queue each."""
    box, path = network.hosts("box", "path")
    path.set("ipv6/conf/default/disable_ipv6", 1)
    for port, end in (("a0", "x"), ("b0", "y")):
        box.run(
            f"ip link add name {port} {QUEUES} type veth peer name {end} numtxqueues 1 netns {path.name}"
        )
        path.run(f"ip link set dev {end} mtu 9000 up")
    return box, path


def connect(path, fault=""):
    """The nftables rule acts on what goes from A to B."""
    hook = "type filter hook ingress device {} priority 0"
    there = "; ".join(filter(None, [hook.format("x"), fault, "fwd to y"]))
    back = f"{hook.format('y')}; fwd to x"
    path.run(f"nft 'table netdev path {{ chain there {{ {there}; }}; chain back {{ {back}; }}; }}'")


def settings_of(box):
    """All that a test of its interfaces could leave changed. The first `up` chooses a qdisc."""
    links = json.loads(box.run("ip -json -details address"))
    features = [box.run(f"ethtool -k {link['ifname']}") for link in links]
    return [link | {"qdisc": ""} for link in links], features, box.run("nft list ruleset")


def json_of(box, line):
    result = box.attempt(f"{P4CHAIN} {line} --json")
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return report


def problems_in(report):
    return {own["name"]: own for own in report["checks"] if not own["ok"]}


def results_in(report, result):
    """A selftest's details, by check and direction. Those of the two rates are joined."""
    found = {}
    for own in (own for own in report["checks"] if own["result"] == result):
        key = f"{own['name']} {own['direction']}"
        found[key] = f"{found.get(key, '')} {own['detail']}".strip()
    return found
