import pytest
from scapy.layers.inet import ICMP, IP, UDP, IPerror, UDPerror
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest

from p4chain.workers.reports import alert_record
from tests.support.box import ROUTED, chain_file, routed, wire
from tests.support.packets import (
    ends,
    has_right_checksums,
    ip,
    network_of,
    ping,
    reply_to,
    tcp,
    udp,
    unreachable,
)
from tests.support.tcp_talk import talk_through

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
NAT = "nat: {address: [203.0.113.1, '2001:db8::1']}"
EDGE = routed(
    "nat: {forward: ['tcp 203.0.113.1:25 > 10.0.0.3:2525']}",
    "nat: {address: 203.0.113.1, match: to wan}",
)
BOTH_FAMILIES = [
    (CLIENT, SERVER, "203.0.113.1:"),
    ("[2001:db8:1::5]:40000", "[2001:db8:9::7]:80", "[2001:db8::1]:"),
]


def port_of(endpoint):
    return int(endpoint.rpartition(":")[2])


@pytest.mark.parametrize("make", [tcp, udp])
@pytest.mark.parametrize(("client", "server", "outside"), BOTH_FAMILIES)
def test_there_and_back(make_box, make, client, server, outside):
    box = make_box(wire(NAT))
    sent = box.send("lan", make(client, server)).by("wan")
    assert (
        ends(sent)[0].startswith(outside) and ends(sent)[1] == server and has_right_checksums(sent)
    )
    back = box.send("wan", reply_to(sent)).by("lan")
    assert ends(back) == (server, client) and has_right_checksums(back)


def test_a_family_with_no_address_is_left_alone(make_box):
    box, request = make_box(wire("nat: {address: 203.0.113.1}")), udp("[::5]:1", "[::6]:2")
    assert bytes(box.send("lan", request).by("wan")) == bytes(request)
    assert box.send("wan", reply_to(request)).fate == "lan"


@pytest.mark.parametrize("text", [wire(NAT), EDGE])
def test_a_mapping_does_not_depend_on_the_destination_and_admits_no_stranger(make_box, text):
    box = make_box(text)
    servers = [
        f"{network}.{host}:{host}"
        for network in ("198.51.100", "203.0.113")
        for host in range(20, 30)
    ]
    (outside,) = {
        ends(packet)[0] for _, packet in box.send("lan", *(udp(CLIENT, s) for s in servers)).sent
    }
    assert box.send("wan", udp("192.0.2.1:53", outside)).sent == []


def test_no_two_cores_give_out_one_mapping_and_hosts_keep_address_and_parity(make_box):
    clients = [f"10.0.0.{host}:{port}" for host in range(1, 21) for port in range(5000, 5040)]
    sent = (
        make_box(wire("nat: {address: 203.0.113.0/30}"))
        .send("lan", *(udp(c, SERVER) for c in clients))
        .sent
    )
    outside = [ends(packet)[0] for _, packet in sent]
    assert len(set(outside)) == len(clients)
    assert all(
        port_of(o) >= 1024 and port_of(o) % 2 == port_of(c) % 2
        for c, o in zip(clients, outside, strict=True)
    )
    pairs = {(c.split(":")[0], o.split(":")[0]) for c, o in zip(clients, outside, strict=True)}
    assert len(pairs) == 20 and len({address for _, address in pairs}) > 1


def test_exhausted_ports_mean_a_counted_drop_until_a_session_ends(make_box):
    box = make_box(
        wire(
            "nat: {address: 203.0.113.1, ports: 2000-2009, forward: ['udp 203.0.113.1:2005 > 10.0.0.9']}"
        )
    )
    result = box.send("lan", *(udp(f"10.0.0.5:{port}", SERVER) for port in range(100, 124, 2)))
    assert {packet[UDP].sport for _, packet in result.sent} == set(range(2000, 2010)) - {2005}
    assert box.statistics.dropped == {"nat_exhausted": 3}
    (alert,) = (alert_record(box.plan.config, own, box.now)["alert"] for own in result.alerts)
    assert "no port left" in alert["signature"] and alert["action"] == "blocked"
    box.wait(302)
    assert box.send("lan", udp(CLIENT, SERVER)).fate == "wan"


FEW_PORTS = wire("nat: {address: 203.0.113.1, ports: 2000-2007}")


def test_when_ports_run_out_different_destinations_share_them(make_box):
    box, servers = make_box(FEW_PORTS), [f"198.51.100.{host}:53" for host in range(5)]
    requests = [udp(f"10.0.0.{n}:1000", servers[n % 5]) for n in range(40)]
    sent = [packet for _, packet in box.send("lan", *requests).sent]
    assert len({ends(packet)[0] for packet in sent[:8]}) == 8 and len({*map(ends, sent)}) == 40
    answers = box.send("wan", *map(reply_to, sent)).sent
    assert [ends(packet)[::-1] for _, packet in answers] == [*map(ends, requests)]
    assert box.send("lan", udp(CLIENT, servers[0])).fate == "nat_exhausted"


def test_a_mapping_on_a_shared_port_still_does_not_depend_on_the_destination(make_box):
    box = make_box(FEW_PORTS)
    box.send("lan", *(udp(f"10.0.0.{n}:1000", SERVER) for n in range(8)))
    sent = box.send("lan", *(udp(CLIENT, f"192.0.2.{host}:1") for host in range(9))).sent
    assert len(sent) == 9 and len({ends(packet)[0] for _, packet in sent}) == 1


def test_closed_and_then_half_open_sessions_give_their_ports_up(make_box):
    box, clients = make_box(FEW_PORTS), (f"10.0.0.{host}:1000" for host in range(1, 99))
    scripts = ["S", "S <SA", *["S <SA A"] * 4, "S <SA A FA <FA A", "S <SA A R"]
    old = []
    for script in scripts:
        old.append(talk_through(box, next(clients)).run(script))
        box.wait(1)
    new = [talk_through(box, next(clients)).run("S <SA A") for _ in range(4)]
    assert [talk.far_ends for talk in new] == [old[n].far_ends for n in (6, 7, 0, 1)]
    assert not talk_through(box, next(clients)).say("S")
    for talk in (*old[2:6], *new):
        talk.run("<A A")


def test_short_connections_and_a_syn_flood_never_use_the_ports_up(make_box):
    box = make_box(wire("nat: {address: 203.0.113.1, ports: 2000-2019}"))
    for number in range(24):
        talk = talk_through(box, f"10.0.0.5:{1000 + number}").run("S")
        box.wait(1)
        box.send("lan", *(tcp(f"10.9.{number}.{host}:1", SERVER) for host in range(4)))
        talk.run("<SA A FA <FA A")
    assert box.statistics.dropped == {}


@pytest.mark.parametrize("text", [wire(NAT), routed(NAT)], ids=["wire", "routed"])
@pytest.mark.parametrize("protocol", [4, 47, 50])
def test_protocols_without_ports_pass_by_address(make_box, text, protocol):
    box = make_box(text)
    for inside, other, far, outside, field in (
        ("10.0.0.5", "10.0.0.6", "198.51.100.7", "203.0.113.1", "proto"),
        ("2001:db8:1::5", "2001:db8:1::6", "2001:db8:9::7", "2001:db8::1", "nh"),
    ):

        def packet(source, destination, field=field):
            return ip(source, destination, **{field: protocol}) / bytes(range(1, 41))

        for _ in range(2):
            sent = box.send("lan", packet(inside, far)).by("wan")
            assert sent[1].src == outside and bytes(sent).endswith(bytes(range(1, 41)))
            assert box.send("wan", packet(far, outside)).by("lan")[1].dst == inside
        assert box.send("lan", packet(other, far)).fate == "session_clash"
        assert box.send("lan", packet(other, far[:-1] + "8")).fate == "wan"


def test_a_nat_with_an_address_and_a_forward_lets_the_servers_replies_out(make_box):
    both = "nat: {address: 203.0.113.1, forward: ['tcp 203.0.113.1:25 > 10.0.0.6:25']}"
    box = make_box(chain_file(ROUTED, "from: wan", [both], ""))
    talk_through(box, SERVER, "203.0.113.1:25", ports=("wan", "lan")).run("S <SA A <A")


def test_udp_checksum_zero_stays_zero_and_a_computed_zero_is_all_ones(make_box):
    box, unchecked = make_box(wire(NAT)), udp(CLIENT, SERVER)
    unchecked[UDP].chksum = 0
    assert box.send("lan", unchecked).by("wan")[UDP].chksum == 0
    balance = box.send("lan", udp(CLIENT, SERVER, b"\0\0")).by("wan")[UDP].chksum
    assert box.send("lan", udp(CLIENT, SERVER, balance.to_bytes(2))).by("wan")[UDP].chksum == 0xFFFF


def test_icmp_queries_get_ids_of_their_own(make_box):
    box = make_box(wire(NAT))
    first, second = (
        box.send("lan", ping(host, "192.0.2.1")).by("wan") for host in ("10.0.0.5", "10.0.0.6")
    )
    assert first[ICMP].id != second[ICMP].id and has_right_checksums(second)
    back = box.send("wan", ip("192.0.2.1", "203.0.113.1") / ICMP(type=0, id=second[ICMP].id)).by(
        "lan"
    )
    assert (back[IP].dst, back[ICMP].id, has_right_checksums(back)) == ("10.0.0.6", 7, True)
    sent = box.send("lan", ping("2001:db8:1::5", "2001:db8:9::7")).by("wan")
    answer = ip("2001:db8:9::7", "2001:db8::1") / ICMPv6EchoReply(id=sent[ICMPv6EchoRequest].id)
    assert has_right_checksums(box.send("wan", answer).by("lan"))


@pytest.mark.parametrize("make", [tcp, udp])
@pytest.mark.parametrize(
    ("client", "server", "router"),
    [
        (CLIENT, SERVER, "192.0.2.9"),
        ("[2001:db8:1::5]:40000", "[2001:db8:9::7]:80", "2001:db8:5::9"),
    ],
)
def test_an_error_from_outside_quotes_what_the_client_sent(make_box, make, client, server, router):
    box, request = make_box(wire(NAT)), make(client, server)
    sent = box.send("lan", request).by("wan")
    assert bytes(box.send("wan", unreachable(router, sent)).by("lan")) == bytes(
        unreachable(router, request)
    )


def test_an_error_from_inside_hides_the_inside(make_box):
    box = make_box(wire(NAT))
    answer = reply_to(box.send("lan", udp(CLIENT, SERVER)).by("wan"))
    delivered = box.send("wan", answer).by("lan")
    error = box.send("lan", unreachable("10.0.0.254", delivered, 28)).by("wan")
    assert (error[IP].src, error[IPerror].dst, error[UDPerror].dport) == (
        "203.0.113.1",
        "203.0.113.1",
        answer[UDP].dport,
    )
    assert bytes(error) == bytes(unreachable("203.0.113.1", answer, 28))


def test_what_cannot_be_translated_does_not_leak(make_box):
    sctp = ip("10.0.0.5", "192.0.2.1", proto=132) / bytes(12)
    strays = sctp, unreachable("10.0.0.5", udp(SERVER, CLIENT))
    assert make_box(wire(NAT)).send("lan", *strays).dropped == ["nat_protocol"] * 2


def test_a_forward_rewrites_only_the_destination(make_box):
    box = make_box(EDGE)
    sent = box.send("wan", tcp(SERVER, "203.0.113.1:25")).by("lan")
    assert ends(sent) == (SERVER, "10.0.0.3:2525")
    assert ends(box.send("lan", reply_to(sent)).by("wan")) == ("203.0.113.1:25", SERVER)
    assert box.send("wan", tcp(SERVER, "203.0.113.1:26")).fate == "kernel"


def test_a_forward_hairpins(make_box):
    box = make_box(EDGE)
    sent = box.send("lan", tcp(CLIENT, "203.0.113.1:25")).by("lan")
    assert (network_of(sent).src, ends(sent)[1]) == ("203.0.113.1", "10.0.0.3:2525")
    assert ends(box.send("lan", reply_to(sent)).by("lan")) == ("203.0.113.1:25", CLIENT)


def test_two_inside_hosts_meet_at_their_outside_endpoints(make_box):
    box, other = make_box(EDGE), "10.0.0.6:50000"
    mine, theirs = (
        ends(box.send("lan", udp(host, SERVER)).by("wan"))[0] for host in (CLIENT, other)
    )
    for _ in range(2):
        assert ends(box.send("lan", udp(CLIENT, theirs)).by("lan")) == (mine, other)
        assert ends(box.send("lan", udp(other, mine)).by("lan")) == (theirs, CLIENT)


def test_a_firewall_after_a_forward_sees_the_new_destination_and_drops_in_the_pipeline(make_box):
    forwards = (
        "nat: {forward: ['tcp 192.0.2.1:25 > 192.168.1.3:25', 'tcp 192.0.2.1:22 > 192.168.1.3:22']}"
    )
    box = make_box(
        wire(forwards, "firewall: {rules: [allow dst host 192.168.1.3 and dst port 25]}")
    )
    assert box.send("lan", tcp(CLIENT, "192.0.2.1:22")).fate == "firewall"
    assert box.statistics.to_cores == 0
    assert box.send("lan", tcp(CLIENT, "192.0.2.1:25")).fate == "wan"


def test_a_rule_on_the_chosen_port_is_decided_by_the_core(make_box):
    box = make_box(wire(NAT, "firewall: {rules: [allow src portrange 1024-32767]}"))
    result = box.send("lan", *(udp(f"10.0.0.5:{port}", SERVER) for port in range(1, 41)))
    assert (
        result.sent
        and result.dropped
        and all(packet[UDP].sport < 32768 for _, packet in result.sent)
    )


def test_a_forward_from_anywhere_takes_every_destination(make_box):
    box = make_box("""
version: 1
ports:
  lan: {address: 10.0.0.1/24}
  wan: {address: 203.0.113.1/24, gateway: 203.0.113.254}
chains:
  - from: [lan, wan]
    name: edge
    functions:
      - nat: {forward: "tcp 0.0.0.0:2525 > 10.0.0.3:25", match: from wan}
      - nat: {address: 203.0.113.1, match: to wan}
""")
    for number, address in enumerate(("203.0.113.1", "10.0.0.77", "192.0.2.9")):
        request = box.send("wan", tcp(f"198.51.100.7:4000{number}", f"{address}:2525")).by("lan")
        assert (request["IP"].dst, request.dport) == ("10.0.0.3", 25)
        reply = box.send("lan", reply_to(request)).by("wan")
        assert (reply["IP"].src, reply.sport) == (address, 2525)
    outward = box.send("lan", tcp("10.0.0.5:40000", "198.51.100.7:2525")).by("wan")
    assert box.send("wan", reply_to(outward)).by("lan")["IP"].dst == "10.0.0.5"
