"""The table nat as `nat` functions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from p4chain.base.addresses import Address, Endpoint, Network, Service
from p4chain.base.errors import InputError, quoted
from p4chain.base.layout import TCP, UDP
from p4chain.functions.nat.function import MAX_FORWARDS
from p4chain.functions.pools import parse_addresses
from p4chain.iptables.dump import Rule
from p4chain.iptables.firewalls import Line
from p4chain.iptables.terms import ALL_IP, Language, Term, Unsupported, joined, none_of, term
from p4chain.iptables.walk import Step
from p4chain.match import boxes, values
from p4chain.match.boxes import WHOLE_FIELD, Box
from p4chain.match.tree import at_service
from p4chain.ports.topology import Topology

_HARMLESS = {"--random", "--random-fully", "--persistent"}
_MOST_ADDRESSES = 256


@dataclass
class Forwards:
    match: str
    lines: dict[Service, Line] = field(default_factory=dict)
    targets: set[Service] = field(default_factory=set)

    def takes(self, service: Service) -> bool:
        return any(_overlap(service, own) for own in self.lines)


def _overlap(one: Service, other: Service) -> bool:
    return one in other.at([one.endpoint.address]) or other in one.at([other.endpoint.address])


@dataclass
class Masking:
    address: str
    ports: str
    matches: list[str]
    steps: list[Step]


class Translation:
    def __init__(self, topology: Topology, language: Language) -> None:
        self._topology, self._language = topology, language
        self.forwards: list[Forwards] = []
        self.maskings: list[Masking] = []

    def add(self, step: Step, earlier: Sequence[Step]) -> None:
        """Changes nothing if it raises `Unsupported`."""
        exempt = (
            s for s in earlier if s.target == "ACCEPT" and boxes.product(s.region, step.region)
        )
        others = (none_of(self._language.shortened(s.terms, step.region)) for s in exempt)
        step = step._replace(terms=(*step.terms, *others))
        own = {"DNAT": "--to-destination", "SNAT": "--to-source", "MASQUERADE": "--to-ports"}
        arguments = {
            own[step.target] if k == "--to" else k: v for k, v in step.rule.arguments.items()
        }
        for name in arguments.keys() - _HARMLESS - {own[step.target]}:
            raise Unsupported(f"-j {step.target} {name}")
        try:
            add = self._forward if step.target == "DNAT" else self._mask
            add(step, arguments.get(own[step.target], ""))
        except InputError as error:
            raise Unsupported(f"-j {step.target}, since {error.cause}") from None

    # Sources

    def _mask(self, step: Step, given: str) -> None:
        family = step.region[0]["family"][0][0]
        if step.target == "SNAT":
            found = re.fullmatch(r"(\[.*\]|[^:]*):([\d-]+)", given)
            addresses, ports = (found[1], found[2]) if found else (given, "")
            ways = [(re.sub(r"[][]", "", addresses), step)]
        else:
            ways, ports = list(self._by_port(step, family)), given
        maskings = [self._masking(address, ports, own) for address, own in ways]
        for masking in maskings:
            last = self.maskings[-1] if self.maskings else None
            if last and (last.address, last.ports) == (masking.address, masking.ports):
                last.matches += masking.matches
                last.steps += masking.steps
            else:
                self.maskings.append(masking)

    def _by_port(self, step: Step, family: int) -> Iterator[tuple[str, Step]]:
        for port in self._topology.ports:
            way = term(f"to {port.name}")
            own = [net.address for net in port.options.address if net.family == family]
            if own and (region := self._language.narrowed(step.region, [way])):
                yield str(own[0]), step._replace(terms=(*step.terms, way), region=region)

    def _masking(self, address: str, ports: str, step: Step) -> Masking:
        """What an earlier one has translated must not be translated again."""
        family, terms = parse_addresses(address)[0].family, list(step.terms)
        for earlier in (masking for masking in self.maskings if masking.address != address):
            pool = parse_addresses(earlier.address)
            source = {"src": values.one_of(*(each.value for each in pool))}
            after = [box | source for own in earlier.steps for box in own.region]
            if boxes.product(after, step.region):
                terms.append(Term(tuple(f"src host {each}" for each in pool), True))
        given = boxes.product(ALL_IP, [{"family": values.one_of(family)}])
        is_negating = any(each.is_negated for each in terms)
        texts = self._language.texts(
            self._language.shortened(terms, ALL_IP if is_negating else given)
        )
        return Masking(address, ports, list(texts), [step])

    # Destinations

    def _forward(self, step: Step, given: str) -> None:
        if "-" in given or given.startswith(":"):
            raise Unsupported(f"--to-destination {quoted(given)}, which is not one address")
        services = dict.fromkeys(s for box in step.region for s in self._services(box))
        if len(services) > MAX_FORWARDS:
            raise Unsupported(f"DNAT of over {MAX_FORWARDS:,} ports")
        for service in services:
            target = Endpoint.parse(given, service.endpoint.port)
            own = boxes.boxes_of(at_service("dst", service))
            if not self._language.narrowed(own, step.terms):
                continue
            terms = self._language.shortened(step.terms, own)
            family = [each for each in step.terms[:1] if any(t.is_negated for t in terms)]
            match = joined([*family, *terms]) if terms else ""
            self._place(service, target, match, step.rule)

    def _place(self, service: Service, target: Endpoint, match: str, rule: Rule) -> None:
        """After those for the same service, and before any that would forward it again."""
        served = Service(service.protocol, target)
        first = max((n for n, own in enumerate(self.forwards) if own.takes(service)), default=-1)
        fitting = (own for own in self.forwards[max(first, 0) :] if own.match == match)
        group = next((own for own in fitting if len(own.lines) < MAX_FORWARDS), None)
        if group is None:
            self.forwards.append(group := Forwards(match))
        onward = self.forwards[self.forwards.index(group) + 1 :]
        earlier = self.forwards[: self.forwards.index(group)]
        leads_here = any(
            _overlap(service, other) and self._may_both_match(own.match, match)
            for own in earlier
            for other in own.targets
        )
        if leads_here or any(
            own.takes(served) and self._may_both_match(own.match, match) for own in onward
        ):
            raise Unsupported("DNAT to an address that another rule forwards")
        group.lines.setdefault(service, Line(f"{service} > {target}", (rule,)))
        group.targets.add(served)

    def _may_both_match(self, *matches: str) -> bool:
        """Even if the destination is translated in between."""
        one, other = (
            [
                boxes.without(box, {"dst", "dst_port", "to"})
                for box in self._topology.parse(text or "all").boxes
            ]
            for text in matches
        )
        return bool(boxes.product(one, other))

    def _services(self, box: Box) -> Iterator[Service]:
        protocols = box.get("protocol", WHOLE_FIELD["protocol"])
        ports = [p for first, last in box.get("dst_port", ()) for p in range(first, last + 1)]
        if (
            not values.includes(values.one_of(TCP, UDP), protocols)
            or not 0 < len(ports) <= MAX_FORWARDS
        ):
            raise Unsupported(f"DNAT of anything but up to {MAX_FORWARDS:,} TCP or UDP ports")
        for address in self._addresses(box):
            for protocol in (own for own in (TCP, UDP) if values.holds(protocols, own)):
                yield from (Service(protocol, Endpoint(address, port)) for port in ports if port)

    def _addresses(self, box: Box) -> list[Address]:
        family, spans = box["family"][0][0], box.get("dst", WHOLE_FIELD["dst"])
        size = Network.host(Address(family, 0)).span[1] + 1
        if sum(last + 1 - first for first, last in spans) <= _MOST_ADDRESSES * size:
            return [
                Address(family, n) for first, last in spans for n in range(first, last + 1, size)
            ]
        return [Address(family, 0)]
