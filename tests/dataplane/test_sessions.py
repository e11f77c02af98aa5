import pytest
from scapy.layers.l2 import Dot1Q

from tests.support.box import wire
from tests.support.packets import ether, reply_to, tcp, udp, unreachable

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
OPEN = "firewall: {default: allow}"


def talk(box, script, client=CLIENT):
    """'S <SA' is a SYN from the client and then a SYN-ACK to it."""
    return [
        (
            box.send("wan", tcp(SERVER, client, word[1:]))
            if word[0] == "<"
            else box.send("lan", tcp(client, SERVER, word))
        ).fate
        for word in script.split()
    ]


@pytest.mark.parametrize(
    ("script", "timeout"),
    [
        ("S", 240),
        ("S <SA", 240),
        ("S <SA A", 7440),
        ("S <S SA <A", 7440),
        ("S <SA A FA", 7440),
        ("S <SA A FA <FA", 240),
        ("S <SA A <R", 240),
        ("S <SA A <R A", 7440),
    ],
)
def test_tcp_state_sets_the_timeout(make_box, script, timeout):
    box = make_box(wire(OPEN))
    assert set(talk(box, script)) <= {"lan", "wan"}
    for seconds, left in ((timeout, 1), (1, 0)):
        box.wait(seconds)
        box.send("lan", b"")
        assert box.statistics.sessions == left


def test_traffic_keeps_a_session_alive_and_an_error_does_not(make_box):
    box, query = make_box(wire(OPEN, extra="sessions: {timeouts: {udp: 10s}}")), udp(CLIENT, SERVER)
    box.send("lan", query)
    for packet in (reply_to(query), reply_to(query), unreachable("192.0.2.1", query)):
        box.wait(8)
        assert box.send("wan", packet).fate == "lan"
    box.wait(3)
    assert box.send("wan", reply_to(query)).fate == "no_chain"


def test_a_closed_session_does_not_admit_a_new_connection_from_outside(make_box):
    assert talk(make_box(wire(OPEN)), "S <SA A FA <FA <S S <SA")[-3:] == ["no_chain", "wan", "lan"]


def test_a_full_table_sheds_half_open_sessions_and_never_established_ones(make_box):
    box = make_box(wire(OPEN, extra="sessions: {limit: 3}"), cores=1)
    clients = [f"10.0.0.{host}:1000" for host in range(1, 30)]
    talk(box, "S <SA A", clients[0])
    assert len(box.send("lan", *(tcp(client, SERVER) for client in clients[1:])).sent) == 28
    assert [talk(box, "<SA", c)[0] for c in (clients[0], *clients[-3:])] == [
        "lan",
        "no_chain",
        "lan",
        "lan",
    ]
    for client in clients[-2:]:
        talk(box, "A", client)
    assert talk(box, "S") == ["session_limit"]
    talk(box, "R", clients[0])
    assert (talk(box, "S"), box.statistics.sessions) == (["wan"], 3)


def test_a_priority_tag_is_no_other_network_and_a_vlan_is(make_box):
    def tagged(packet, vlan):
        return ether() / Dot1Q(prio=5, vlan=vlan) / packet.payload

    box, request = make_box(wire(OPEN)), udp(CLIENT, SERVER)
    box.send("lan", tagged(request, 0))
    reply = reply_to(request)
    fates = [box.send("wan", own).fate for own in (reply, tagged(reply, 0), tagged(reply, 1))]
    assert fates == ["lan", "lan", "no_chain"]


def test_denied_packets_shed_nothing(make_box):
    box = make_box(
        wire("firewall: {rules: [allow tcp, log deny]}", extra="sessions: {limit: 1}"), cores=1
    )
    talk(box, "S")
    assert box.send("lan", udp(CLIENT, SERVER)).fate == "firewall"
    assert talk(box, "<SA") == ["lan"]
