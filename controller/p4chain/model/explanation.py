"""Runs one packet and its reply through the model, and tells their way."""

from __future__ import annotations

import difflib
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from p4chain.base.addresses import Address, Endpoint
from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.layout import ICMP, ICMP6, IPV4, TCP, UDP
from p4chain.compiler.plan import Plan
from p4chain.config.chains import Config
from p4chain.functions.base import Function, Json
from p4chain.functions.kinds import (
    is_server,
    sees_every_packet,
)
from p4chain.functions.reasons import DROP_REASONS
from p4chain.functions.streaming import Proxy
from p4chain.match import names
from p4chain.match.fields import OWN_SLOTS, Key, OwnFields, blank_key, describe
from p4chain.match.own_fields import field_named, field_value
from p4chain.model.answers import ip_packet
from p4chain.model.box import Model, Step
from p4chain.model.packet import ACK, ICMP_OF, SYN, parse_frame
from p4chain.model.rewrite import ends_of, reversed_key
from p4chain.model.sessions import REPLY
from p4chain.pipeline.traffic import NO_FUNCTION, Event, Frame, Kind

_FORM = "write it like 'tcp 10.0.0.5:40000 > 198.51.100.7:80' or 'icmp 10.0.0.5 > 198.51.100.7'"
_SOME_CLIENT_PORT = 40000


def _own_part(key: Key) -> Key:
    return {slot: key[slot] for slot in OWN_SLOTS}


def parse_packet(text: str, fields: OwnFields) -> Key:
    plain, *own = re.split(r"\s+field\s+(\S+)\s+(\S+)", text.lower())
    if "".join(own[2::3]).strip():
        raise InputError(f"{quoted(text)} is not a packet", "put each 'field NAME VALUE' last")
    key = _parse_plain_packet(plain)
    for name, word in zip(own[::3], own[1::3], strict=True):
        field = field_named(name, fields)
        key[field.slot] = field_value(field, word) << field.shift
    return key


def _parse_plain_packet(text: str) -> Key:
    found = re.fullmatch(
        r"(?:proto\s+)?(\S+)\s+(\S+?)\s*-?>\s*(\S+)(?:\s+([a-z][a-z, ]*))?", text.strip().lower()
    )
    if not found:
        raise InputError(f"{quoted(text)} is not a packet", _FORM)
    protocol = _named(found[1], "an IP protocol", names.PROTOCOLS)
    has_ports = protocol in (TCP, UDP, names.PROTOCOLS["sctp"])
    source = Endpoint.parse(found[2], _SOME_CLIENT_PORT if has_ports else 0)
    destination = Endpoint.parse(found[3], None if has_ports else 0)
    family = source.address.family
    if destination.address.family != family:
        raise InputError("the two addresses are of different families", _FORM)
    key = blank_key() | {"family": family, "protocol": protocol}
    key |= {"src": source.address.value, "src_port": source.port}
    key |= {"dst": destination.address.value, "dst_port": destination.port}
    if protocol in (ICMP, ICMP6):
        key |= {"protocol": ICMP_OF[family], "icmp_type": 8 if family == IPV4 else 128}
        key |= {"src_port": 1, "dst_port": 0}
    for flag in (found[4] or "syn").replace(",", " ").split():
        key["tcp_flags"] |= _named(flag, "a TCP flag", names.TCP_FLAGS)
    return key


def _named(word: str, what: str, known: dict[str, int]) -> int:
    """These names are so short that one slip leaves little of them, and can fit two."""
    if word in known or word[0].isdigit():
        return names.number_or_name(word, what, 255, known)
    close = sorted(difflib.get_close_matches(word[:60], known, n=2, cutoff=0.65))
    guess = f"did you mean {' or '.join(map(repr, close))}?"
    raise InputError(f"{quoted(word)} is not {what}", guess if close else suggest(word, known))


def _frame(key: Key) -> bytes:
    ports = key["src_port"], key["dst_port"]
    if key["protocol"] == TCP:
        payload = struct.pack("!HH8xBBH4x", *ports, 0x50, key["tcp_flags"], 65535)
    elif key["protocol"] in (ICMP, ICMP6):
        payload = struct.pack("!B3xHH", key["icmp_type"], sum(ports), 1)
    else:
        payload = struct.pack("!HHH6x", *ports, 12)
    ends = (Address(key["family"], key[side]) for side in ("src", "dst"))
    ethernet = bytes.fromhex(
        "020000000002 020000000001" + ("0800" if key["family"] == IPV4 else "86dd")
    )
    return ethernet + ip_packet(next(ends), next(ends), key["protocol"], payload)


class Line(NamedTuple):
    where: str
    what: str
    text: str


class Journey(NamedTuple):
    title: str
    lines: list[Line]
    outcomes: list[str]

    def record(self) -> Json:
        steps = [line._asdict() for line in self.lines]
        return {"title": self.title, "steps": steps, "outcomes": self.outcomes}


# What there is to add about a function's work on a packet, or "".
Remark = Callable[[Function, Key], str]


def explanation(
    plan: Plan,
    port_name: str,
    packet_text: str,
    running: Config | None = None,
    remark: Remark = lambda *_: "",
) -> list[Journey]:
    """`running` is the plan's configuration with functions that know their state."""
    topology = plan.config.topology
    if port_name.lower() not in topology.ids:
        raise InputError(f"there is no port {quoted(port_name)}", suggest(port_name, topology.ids))
    key = parse_packet(packet_text, topology.fields)
    model = Model(running or plan.config, plan.steering.seed, encrypts=False)
    there, sent = _journey("Packet", plan, model, topology.ids[port_name.lower()], key, remark)
    if sent is None:
        return [there]
    reply = reversed_key(parse_frame(sent.data).key) | _own_part(key)
    reply |= {"tcp_flags": ACK | key["tcp_flags"] & SYN}
    return [there, _journey("Reply", plan, model, sent.port, reply, remark)[0]]


def _journey(
    title: str, plan: Plan, model: Model, port: int, key: Key, remark: Remark
) -> tuple[Journey, Event | None]:
    name_of = plan.config.topology.name_of
    own = "".join(
        f" field {field.name} {key[field.slot] >> field.shift}"
        for field in plan.config.topology.fields.values()
    )
    events = model.receive(Frame(0, port, _frame(key)), _own_part(key))
    outcomes = [
        f"{step.function.name} answers it"
        + ("" if is_server(step.function) else "; what follows is its connection to the server")
        for step in model.steps
        if isinstance(step.function, Proxy)
        and not step.function.cases[step.case].skips
        and not any(event.kind == Kind.DROPPED for event in events)
    ]
    for event in events:
        if event.kind == Kind.SENT:
            outcomes.append(
                f"Leaves by {name_of(event.port)} as {describe(parse_frame(event.data).key)}"
            )
        elif event.kind == Kind.MADE:
            outcomes.append(f"The box answers with {describe(parse_frame(event.data).key)}")
        elif event.kind == Kind.ALERT:
            outcomes.append("Logged")
        elif event.reason == "kernel":
            outcomes.append("Goes to the kernel: no session, forward or service claims it")
        elif event.kind == Kind.DROPPED:
            outcomes.append(f"Dropped ({event.reason}): {DROP_REASONS[event.reason]}")
    title = f"{title}: {describe(key)}{own}, in by {name_of(port)}"
    sent = next((event for event in events if event.kind == Kind.SENT), None)
    is_stopped = any(e.kind == Kind.DROPPED and e.function != NO_FUNCTION for e in events)
    lines = [Line(*line) for line in _way(plan, model, remark, is_stopped=is_stopped)]
    return Journey(title, lines, outcomes), sent


def _way(
    plan: Plan, model: Model, remark: Remark, *, is_stopped: bool
) -> Iterator[tuple[str, str, str]]:
    """If it `is_stopped`, the last function that it met has dropped it."""
    packet, service_path = model.arrived, model.service_path
    if packet is None or service_path is None:
        return
    if plan.needs_core(packet.key, is_icmp_error=False):
        yield "", "pipeline", "tags it for the core that owns its session"
    else:
        yield "", "pipeline", "decides alone, by what follows"
    if service_path.chain is None:
        return
    if model.direction != REPLY:
        yield (
            str(service_path.chain.where),
            "chain",
            service_path.name + (", as a new session" if service_path.stateful else ""),
        )
        yield from (_step_line(step, remark) for step in model.steps)
        return
    yield (
        str(service_path.chain.where),
        "chain",
        f"{service_path.name}, in reverse, as part of the session",
    )
    ((session, _), *_) = model.sessions.by_name.values()
    visited = {step.function: step for step in model.steps}
    for position, function in reversed(list(enumerate(service_path.functions))):
        before, after = session.views[position : position + 2]
        if function in visited:
            yield _step_line(visited[function], remark)
        elif sees_every_packet(function):
            return
        elif ends_of(before) != ends_of(after):
            yield (
                str(function.where),
                function.name,
                f"undoes its rewrite: {describe(reversed_key(before))}",
            )
        else:
            yield str(function.where), function.name, "passes it"
        if is_stopped and function is model.steps[-1].function:
            return


def _step_line(step: Step, remark: Remark) -> tuple[str, str, str]:
    case = step.function.cases[step.case]
    change = f": now {describe(step.after)}" if ends_of(step.after) != ends_of(step.before) else ""
    more = "" if case.skips else remark(step.function, step.before)
    return str(case.where), step.function.name, case.text + change + f"; {more}" * bool(more)
