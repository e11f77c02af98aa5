"""`driver: auto` chooses for all interfaces together."""

import os

import pytest

from p4chain.host import xdp_features
from p4chain.host.drivers import Wish, choose_drivers
from p4chain.host.links import Links
from tests.support.cached_router import Flow
from tests.support.edge_router import SERVER, EdgeRouter, chains
from tests.support.namespaces import Network, eventually
from tests.support.shared import program

# `auto` gives no veth XDP, so this `ip` passes them off as NICs.
IP = """#!/bin/bash
set -o pipefail
{ip} "$@" | sed 's/"info_kind":"veth"/"info_kind":""/g'
"""
SHAPER = "root tbf rate 1gbit burst 64k latency 50ms"
FOR_OTHER = "XDP could not send by other"


@pytest.mark.parametrize(
    ("link", "wish", "expected"),
    [
        ({"mtu": 9000}, Wish(), (FOR_OTHER, "its MTU is above 3400")),
        ({"linkinfo": {"info_kind": "tun"}}, Wish(), (FOR_OTHER, "it is a tun device")),
        ({"has_xdp": False}, Wish(), (FOR_OTHER, "its driver has no XDP")),
        ({}, Wish("packet"), (FOR_OTHER, "the chain file says so")),
        ({}, Wish(obstacle="it was tried"), (FOR_OTHER, "it was tried")),
        ({}, Wish("xdp", obstacle="it takes no frames"), (FOR_OTHER, "")),
        ({"linkinfo": {"info_kind": "veth"}}, Wish("xdp"), ("", "")),
        (None, Wish(), ("", "")),
    ],
)
def test_one_interface_decides_for_the_others(monkeypatch, link, wish, expected):
    monkeypatch.setattr(xdp_features, "runs_programs", lambda link: link.get("has_xdp", True))
    links = Links(nic={"ifname": "nic", "mtu": 1500})
    if link is not None:
        links["other"] = {"ifname": "other", "mtu": 1500} | link
    choices = choose_drivers(links, {"nic": Wish(), "other": wish})
    assert (choices["nic"].why_not_xdp, choices["other"].why_not_xdp) == expected


@pytest.fixture
def router(tmp_path, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    (tools / "ip").write_text(IP.format(ip=program("ip")))
    (tools / "ip").chmod(0o755)
    with Network(tmp_path) as network:
        made = EdgeRouter(network)
        for host in (made.client, made.server):
            host.run("ethtool --features eth0 gro on tx off")
        path = f"PATH={tools}:{os.environ['PATH']}"
        start = made.box.start
        monkeypatch.setattr(made.box, "start", lambda line: start(f"env {path} {line}"))
        yield made


def links(router, key):
    return [link[key] for link in router.get("/v1/status")["links"]]


def await_hook(router, flow, hook):
    eventually(lambda: links(router, "hook") == [hook, hook])
    flow.await_kernel()
    assert links(router, "why_not_in_kernel") == ["", ""]


def test_both_ways_stay_in_the_kernel_while_one_interface_changes(router):
    router.start(chains())
    await_hook(router, flow := Flow(router, SERVER), "xdp")
    router.box.run(f"tc qdisc add dev wan0 {SHAPER}")
    await_hook(router, flow, "tc")
    assert links(router, "why_not_xdp") == ["XDP could not send by wan0", "it has the qdisc tbf"]

    router.box.run("ip link delete wan0")
    eventually(lambda: links(router, "state") == ["up", "missing"])
    assert links(router, "driver") == ["packet", ""]
    router.cable_wan()
    router.server.run("ethtool --features eth0 gro on tx off")
    await_hook(router, flow, "xdp")


@pytest.mark.long
def test_what_only_trying_shows_counts_too(router, tmp_path):
    router.server.run("ethtool --features eth0 gro off")
    router.start(chains())
    await_hook(router, flow := Flow(router, SERVER), "tc")
    assert links(router, "why_not_xdp")[1] == "its driver takes no frames from XDP"
    assert "AF_XDP" not in router.log
    router.server.run("ethtool --features eth0 gro on")
    await_hook(router, flow, "xdp")

    # Another XDP program is in the way.
    router.box.run(f"tc qdisc add dev wan0 {SHAPER}")
    await_hook(router, flow, "tc")
    (tmp_path / "pass.c").write_text('__attribute__((section("xdp"))) int other() { return 2; }')
    router.box.run(f"clang -target bpf -O2 -c {tmp_path}/pass.c -o {tmp_path}/pass.o")
    router.box.run(f"ip link set wan0 xdp object {tmp_path}/pass.o section xdp")
    router.box.run("tc qdisc delete dev wan0 root")
    eventually(lambda: "qdisc" not in links(router, "why_not_xdp")[1])
    await_hook(router, flow, "tc")
    assert links(router, "why_not_xdp")[0] == "XDP could not send by wan0"
