"""Chains with cores of their own."""

import pytest
from scapy.layers.inet import fragment

from p4chain.base.errors import InputError
from tests.support.box import config_of, plan_of, wire
from tests.support.packets import reply_to, tcp, udp, unreachable
from tests.support.shared import p4chain

BY_PORT = """
version: 1
ports: {a_in: {}, a_out: {}, lan: {}, wan: {}}
chains:
  - {name: own, from: a_in, to: a_out, cores: 1, functions: [firewall: {rules: [allow ip]}]}
  - {name: rest, from: lan, to: wan, functions: [firewall: {rules: [allow ip]}]}
"""
BY_ADDRESS = """
version: 1
ports:
  lan: {address: 10.0.0.1/16}
  wan: {address: 203.0.113.1/24, gateway: 203.0.113.254}
chains:
  - name: own
    from: lan
    match: src net 10.0.1.0/24
    cores: 1
    functions: [firewall: {rules: [allow ip]}, OWN]
  - {name: rest, from: lan, functions: [nat: {address: 203.0.113.1}]}
"""
BALANCE = "balance: {service: 'udp 198.51.100.7:53', backends: [198.51.100.8, 198.51.100.9]}"


@pytest.mark.parametrize(
    ("chains", "ports"),
    [
        (BY_PORT, ("a_in", "a_out")),
        *(
            (BY_ADDRESS.replace("OWN", function), ("lan", "wan"))
            for function in (
                "count: {}",
                "nat: {address: 203.0.113.2}",
                "nat: {address: 203.0.113.1}",
                BALANCE,
            )
        ),
    ],
    ids=["ports", "addresses", "own nat", "shared nat", "balancer"],
)
def test_its_sessions_and_their_replies_stay_on_its_core(make_fleet, make_box, chains, ports):
    def talk(target, inside, outside, network, server="198.51.100.7:53"):
        for host in range(2, 18):
            request = udp(f"{network}.{host}:{4000 + host}", server)
            leaving = target.send(inside, request).by(outside)
            assert target.send(outside, reply_to(leaving)).fate == inside

    def cores_of(*traffic):
        talk(fleet, *traffic)
        work = [sum(each) for each in zip(*fleet.heartbeats("work"), strict=True)]
        return {fleet.migrator.owners[bucket] for bucket, done in enumerate(work) if done}

    with make_box(chains) as box:
        talk(box, *ports, "10.0.1")
    fleet = make_fleet(chains)
    own, rest = cores_of(*ports, "10.0.1"), cores_of("lan", "wan", "10.0.2", "198.51.100.70:53")
    assert len(own) == 1 and len(rest) > 1 and not own & rest


def test_fragments_and_errors_find_its_sessions(make_box):
    box = make_box(BY_ADDRESS.replace("OWN", "nat: {address: 203.0.113.2}"))
    leaving = box.send("lan", tcp("10.0.1.5:7", "198.51.100.7:80")).by("wan")
    assert box.send("wan", unreachable("198.51.100.1", leaving)).fate == "lan"
    assert len(box.send("wan", *fragment(reply_to(leaving) / bytes(900), 400)).sent) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BY_ADDRESS.replace("src net 10.0.1.0/24", "tcp"), "cannot be told by port or address"),
        (
            BY_ADDRESS.replace("rest, ", "rest, cores: 1, match: net 10.0.0.0/16, ") + "cores: 1",
            "share addresses",
        ),
        (wire("count: {}", extra="cores: {min: 3, max: 2}"), "min is 3, above max"),
        (wire("count: {}", extra="cores: 0"), "line|chains.yaml:"),
        (wire("count: {}", extra="replicas: 3"), "replicas"),
    ],
)
def test_what_cannot_be_kept_apart_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        plan_of(text.replace("OWN", "count: {}"))


def test_a_chain_takes_the_files_replicas_unless_it_says_otherwise():
    config = config_of(BY_PORT.replace("cores: 1", "replicas: 1") + "replicas: 2")
    assert [chain.replicas for chain in config.chains] == [1, 2]


def test_check_tells_of_its_cores(tmp_path):
    (tmp_path / "chains.yaml").write_text(BY_PORT.replace("cores: 1", "cores: {max: 3}"))
    said = p4chain("check", tmp_path / "chains.yaml").stdout
    assert "1 to 3 cores of its own, with 128 of the buckets" in said
