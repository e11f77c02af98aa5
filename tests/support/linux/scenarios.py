"""What the hosts do. A scenario has addresses of its own, so many can share a box."""

import copy
import itertools

from tests.support.linux.datagrams import (
    DESTINATION_OPTIONS,
    ESP,
    GRE,
    HOP_BY_HOP,
    ICMP,
    ICMP6,
    ROUTING,
    SCTP,
    TCP,
    UDP,
    End,
)
from tests.support.linux.flows import CLIENT, OTHER, SERVER, Connection, Flow, Step
from tests.support.linux.setups import (
    DENIED,
    DMZ,
    IPV4,
    IPV6,
    LAN,
    OPEN,
    PROHIBITED,
    REJECTED,
    WAN,
    packed,
)

_SIDES = CLIENT, SERVER
# The client's segments are in capitals, and + is a payload.
_OPENINGS = ["S sa A"] * 6 + ["S S sa sa A", "SEC sae A", "S+ sa A", "S s SA sa A", "S s sa SA"]
_CLOSINGS = ["FA a fa A", "fa FA a", "FA a pa+ A fa A", "FA fa A", "R", "ra", "FA r", "FA a", ""]
_FAILURES = ["S", "S S", "S ra", "S sa", "S sa R", "S R"]
_STRAY_FLAGS = ["A", "PA", "FA", "R", "RA", "S", "SA"] * 3 + [
    "",
    "F",
    "SF",
    "SR",
    "FPU",
    "FRA",
    "UA",
]
# Type, code and MTU.
_ERRORS = {
    ICMP: [(3, 3, 0), (3, 1, 0), (3, 4, 1300), (11, 0, 0), (12, 0, 0)],
    ICMP6: [(1, 4, 0), (1, 0, 0), (2, 0, 1300), (3, 0, 0), (4, 0, 0)],
}
_ODD_ADDRESSES = {
    IPV4: "0.0.0.0 0.1.2.3 127.0.0.1 127.9.9.9 169.254.1.1 224.0.0.5 239.1.1.1 240.0.0.1 "
    "255.255.255.255 10.0.0.1 10.0.0.0 10.0.0.255 192.168.1.255 203.0.113.1 100.64.0.1",
    IPV6: ":: ::1 ::ffff:198.18.0.1 ::198.18.0.1 fe80::5 fec0::5 ff02::1 ff0e::5 fd00::5 "
    "2001:db8:1::1 2001:db8:2:: 2001:db8::1 2002:c612:1::1",
}
_OPTIONS = {
    IPV4: {"padding": bytes([1, 1, 1, 0]), "source route": bytes([1, 131, 7, 4, 198, 18, 0, 9])},
    IPV6: {
        "hop-by-hop": bytes([HOP_BY_HOP, 0, 1, 4, 0, 0, 0, 0]),
        "padding": bytes([DESTINATION_OPTIONS, 0, 1, 4, 0, 0, 0, 0]),
        "used-up route": bytes([ROUTING, 2, 0, 0, 0, 0, 0, 0]) + packed("2001:db8:300::9"),
    },
}


def _flow(run, protocol, ports, client, server):
    if protocol == TCP:
        return Connection(run, ports, client, server)
    if protocol not in (UDP, SCTP):
        client, server = (
            End(client.address, client.port * (protocol == run.icmp)),
            End(server.address),
        )
    return Flow(run, protocol, ports, client, server)


def _any_flow(run, *protocols):
    """Most are let through."""
    chance, services = run.chance, run.setup.services
    protocol = chance.choice(protocols or (TCP, UDP, UDP, run.icmp))
    if services and protocol in (TCP, UDP) and chance.random() < 0.5:
        ports = chance.choice([WAN, WAN, LAN, DMZ]), DMZ
        server = End(packed(run.family.services[0]), chance.choice(services))
    else:
        ports = chance.choice([(LAN, WAN)] * 8 + [(WAN, DMZ)] * 2 + [(LAN, DMZ), (WAN, LAN)])
        port = chance.choice([OPEN] * 24 + [DENIED, REJECTED, PROHIBITED, 0])
        server = End(run.host(ports[1], 200), port)
    port = chance.choice([0, 65535, *[chance.randrange(10000, 65535)] * 20])
    return _flow(run, protocol, ports, End(run.host(ports[0]), port), server)


def _like(flow, client=None, server=None):
    ends = client or flow.ends[CLIENT][0], server or flow.ends[CLIENT][1]
    return _flow(flow.run, flow.protocol, flow.ports.values(), *ends)


def _tell(connection, words):
    """Stops at a segment that is lost."""
    for word in words.split() if isinstance(words, str) else words:
        size = connection.run.chance.randint(1, 400) * ("+" in word)
        yield from connection.tell(_SIDES[word.islower()], word.upper().rstrip("+"), size)
        if connection.run.outcomes[-1].fate != "forwarded":
            return


def _story(run):
    chance = run.chance
    if chance.random() < 0.15:
        return chance.choice(_FAILURES).split()
    data = ["PA+ pa+"] * run.setup.warm_up
    data += chance.choices(["PA+ a", "pa+ A", "PA+ pa+"], k=chance.randint(0, 2))
    return " ".join([chance.choice(_OPENINGS), *data, chance.choice(_CLOSINGS)]).split()


def _open(flow):
    yield from _tell(flow, "S sa A") if flow.protocol == TCP else _talk(flow)
    yield from _talk(flow, _SIDES * flow.run.setup.warm_up)


def _talk(flow, sides=_SIDES):
    for side in sides:
        yield from flow.say(side)


def stray_segment(run):
    connection, story = _any_flow(run, TCP), _story(run)
    cut = run.chance.randint(0, len(story))
    yield from _tell(connection, story[:cut])
    yield from connection.stray(run.chance.choice(_SIDES), run.chance.choice(_STRAY_FLAGS))
    yield from _tell(connection, story[cut:])
    # Whether it is still there tells what state it was in.
    yield from connection.idle()
    yield from _tell(connection, "a")


def reused_ports(run):
    connection, story = _any_flow(run, TCP), _story(run)
    yield from _tell(connection, story)
    connection.renew()
    yield from _tell(connection, "S sa A PA+ pa+")
    yield from connection.stray(run.chance.choice(_SIDES), "PA")
    yield from connection.idle()
    yield from _tell(connection, "a")


def idle_connection(run):
    connection, story = _any_flow(run, TCP), _story(run)
    cut = run.chance.randint(1, len(story))
    for part in (story[:cut], story[cut:]):
        yield from _tell(connection, part)
        yield from connection.idle()
    yield from _tell(connection, "a")


def missed_handshake(run):
    connection = _any_flow(run, TCP)
    yield from _tell(connection, run.chance.choice(["A", "PA+ a", "PA+ a A", "S A PA+", "sa A"]))
    yield from connection.stray(run.chance.choice(_SIDES), "PA")
    yield from connection.idle()
    yield from _tell(connection, "a")


def idle_flow(run):
    flow = _any_flow(run, UDP, UDP, run.icmp, GRE, ESP, 253)
    yield from flow.say(CLIENT)
    for _ in range(2):
        yield from _talk(flow, run.chance.choices(_SIDES, k=run.chance.randint(0, 2)))
        yield from flow.idle()
    yield from _talk(flow, (SERVER, CLIENT, SERVER))


def stranger(run):
    """Others try the way that a flow has opened."""
    flow = _any_flow(run, UDP, UDP, TCP, run.icmp, ESP)
    yield from _open(flow)
    (server, client), port = flow.ends[SERVER], run.chance.choice([LAN, WAN, WAN])
    name, sender = run.chance.choice(
        [
            ("from another host", End(run.host(port, 9), server.port)),
            ("from another port", End(server.address, server.port ^ (flow.protocol in (TCP, UDP)))),
            ("by another way", server),
        ]
    )
    port = flow.ports[SERVER] if name == "from another port" else port
    forger = copy.copy(flow)
    forger.ends = flow.ends | {SERVER: (sender, client)}
    if (sender, port) == (server, flow.ports[SERVER]):
        name = "datagram"
    elif client.address == packed(run.family.pool) and port != WAN and sender != server:
        name = "from inside"
    yield from run.send(Step(name, SERVER), port, [forger.datagram(SERVER, 0)], flow)
    yield from flow.say(SERVER)


def rivals(run):
    """Two flows whose replies may look the same."""
    first = _any_flow(run, TCP, TCP, TCP, UDP, UDP, run.icmp, GRE, ESP)
    client, server = first.ends[CLIENT]
    if server.address == packed(run.family.services[0]):
        second = _like(first, server=server._replace(address=packed(run.family.services[1])))
        # Only a forward is sure to choose the same server on both boxes.
        for flow in (first, second):
            own, service = flow.ends[CLIENT]
            flow.ends[CLIENT] = own, service._replace(port=run.setup.services[0])
    else:
        second = _like(first, client=client._replace(address=run.host(first.ports[CLIENT], 2)))
    yield from _open(first)
    closing = run.chance.choice(["", "FA fa A", "R"]) if first.protocol == TCP else ""
    yield from _tell(first, closing)
    yield from _open(second)
    for flow in (second,) if closing else (first, second):
        yield from _talk(flow)


def many_flows(run):
    model = _any_flow(run, TCP, UDP, run.icmp)
    flows = [
        _like(model, client=End(run.host(model.ports[CLIENT], 1 + n % 3), 20000 + n // 3))
        for n in range(run.chance.randint(6, 12))
    ]
    is_answered = run.chance.random() < 0.8
    for flow in flows:
        if is_answered:
            yield from _open(flow)
        else:
            yield from flow.tell(CLIENT, "S") if flow.protocol == TCP else flow.say(CLIENT)
    for flow in flows if is_answered else ():
        yield from flow.say(SERVER)


def icmp_error(run):
    chance, flow = run.chance, _any_flow(run, TCP, UDP, UDP, run.icmp, GRE)
    yield from _open(flow)
    side = chance.choice([CLIENT, SERVER, SERVER])
    if side not in flow.received:
        return
    quoted = flow.received[side]
    name = chance.choice(["error"] * 5 + ["late error", "error about another", "misdirected error"])
    if name == "late error":
        yield from flow.idle()
    elif name == "error about another":
        quoted = quoted._replace(destination=run.host(flow.ports[side], 9))
    sender = chance.choice([flow.ends[side][0].address, run.host(flow.ports[side], 254)])
    size = chance.choice([None, len(bytes(quoted)) - len(quoted.payload) + 8])
    to = run.host(flow.ports[OTHER[side]], 9) if name == "misdirected error" else quoted.source
    error = flow.error(sender, to, chance.choice(_ERRORS[run.icmp]), bytes(quoted)[:size])
    yield from flow.send(Step(name, side), error)
    yield from flow.idle()
    yield from flow.say(SERVER)


def fragments(run):
    chance, flow = run.chance, _any_flow(run, UDP, UDP, UDP, TCP, run.icmp, ESP)
    side = chance.choice(_SIDES)
    if side == SERVER or flow.protocol == TCP:
        yield from _open(flow)
    whole, number = flow.datagram(side, chance.randrange(1300, 1900)), chance.getrandbits(16)
    cuts = [0, *chance.choice([[1232], [1232], [600, 1200], [24, 1200]]), 2000]
    name = chance.choice(
        ["in order", "shuffled"] * 3 + ["repeated", "one lost", "overlapping", "tiny"]
    )
    cuts = [0, 8, 1200, 2000] if name == "tiny" else cuts
    pieces = [whole.fragment(number, *span) for span in itertools.pairwise(cuts)]
    if name == "shuffled":
        chance.shuffle(pieces)
    elif name == "repeated":
        pieces.insert(1, pieces[0])
    elif name == "one lost":
        pieces.pop(chance.randrange(len(pieces)))
    elif name == "overlapping":
        pieces.insert(1, whole.fragment(number, cuts[1] - 8, cuts[1] + 8))
    yield from flow.send(Step("fragments", side, detail=name), *pieces)
    yield from _talk(flow, (SERVER, CLIENT))


def same_identification(run):
    """Two hosts' fragments, in turns."""
    first = _any_flow(run, UDP, run.icmp)
    second = _like(
        first, client=first.ends[CLIENT][0]._replace(address=run.host(first.ports[CLIENT], 2))
    )
    wholes, number = (
        [flow.datagram(CLIENT, 1500) for flow in (first, second)],
        run.chance.getrandbits(16),
    )
    pieces = [
        whole.fragment(number, *span) for span in ((0, 1232), (1232, 2000)) for whole in wholes
    ]
    yield from run.send(Step("two hosts' fragments", CLIENT), first.ports[CLIENT], pieces, first)


def odd_datagram(run):
    chance, flow = run.chance, _any_flow(run)
    side = chance.choice(_SIDES)
    if side == SERVER or flow.protocol == TCP:
        yield from _open(flow)
    large = chance.randrange(1330, 1430) if flow.ports[side] != WAN else 1300
    oddities = {
        "last hop": {"ttl": 1},
        "last hop but one": {"ttl": 2},
        "marked": {"tos": chance.getrandbits(8)},
        "large": {"size": large},
        "large, may be cut": {"size": large, "may_be_cut": True},
        "empty": {"size": 0},
        "wrong checksum": {},
        "no checksum": {},
    } | {name: {"options": options} for name, options in _OPTIONS[run.family].items()}
    name = chance.choice(list(oddities))
    datagram = flow.datagram(side, **oddities[name])
    if name == "wrong checksum":
        datagram = datagram.with_wrong_checksum()
    elif name == "no checksum" and flow.protocol == UDP:
        datagram = datagram.with_bytes(6, bytes(2))
    yield from flow.send(Step(name, side), datagram)
    yield from _talk(flow, (SERVER, CLIENT))


def odd_address(run):
    chance, flow = run.chance, _any_flow(run, TCP, UDP)
    name = chance.choice(["odd source", "odd destination"] * 4 + ["link broadcast", "to itself"])
    (client, server), odd, mac = flow.ends[CLIENT], "", None
    if name == "link broadcast":
        mac = bytes.fromhex(chance.choice(["ffffffffffff", "01005e000001", "333300000001"]))
    elif name == "to itself":
        server = server._replace(address=client.address)
    else:
        odd = chance.choice(_ODD_ADDRESSES[run.family].split())
        client = client._replace(address=packed(odd)) if name == "odd source" else client
        server = server if name == "odd source" else server._replace(address=packed(odd))
    flow = _like(flow, client, server)
    first = flow.segment(CLIENT, "S") if flow.protocol == TCP else flow.datagram(CLIENT)
    yield from flow.send(Step(name, CLIENT, detail=odd), first, mac=mac)


def association(run):
    flow = _any_flow(run, SCTP)
    yield from flow.say(CLIENT, "SCTP")
    if SERVER in flow.received:
        yield from flow.say(SERVER, "SCTP")


# How often each comes.
SCENARIOS = {
    stray_segment: 30,
    reused_ports: 8,
    idle_connection: 6,
    missed_handshake: 3,
    idle_flow: 7,
    stranger: 4,
    rivals: 6,
    many_flows: 2,
    icmp_error: 8,
    fragments: 8,
    same_identification: 1,
    odd_datagram: 8,
    odd_address: 8,
    association: 1,
}
