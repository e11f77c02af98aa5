"""Proves that the merged table gives every packet the cases that the chain in sequence gives it.

One side is built from the ternary entries, the other from the expressions as parsed. The proof
walks the functions in order and shows, within each set of packets that have come the same way,
that the entries of each case stand in the cases' order and add up to exactly that case. Its cost
therefore grows with the table, where comparing two diagrams of the whole would grow much faster.
"""

from __future__ import annotations

from collections.abc import Sequence

from p4chain.compiler.diagrams import Diagrams, Packets
from p4chain.compiler.merge import fixed_exit
from p4chain.compiler.plan import CORE, DROP, Plan, TrafficClass
from p4chain.compiler.ternary import Match
from p4chain.config.lanes import Lane
from p4chain.errors import Failure
from p4chain.functions.base import Case
from p4chain.match.boxes import Box
from p4chain.match.fields import OWN_SLOTS, Key, describe
from p4chain.match.tree import Tree, tests_in


class ProofFailure(Failure):
    def __init__(self, packet: Key, plan: Plan) -> None:
        self.packet = packet
        met = (
            c for c in plan.classes for m in c.matches if all(packet[f] & k == v for f, v, k in m)
        )
        traffic = next(met, None)
        way = "no class"
        if traffic is not None:
            way = ", ".join([traffic.verdict, *(f"{c.where} {c.text}" for c in traffic.cases)])
        shown = ("port", "family", "protocol", "src", "dst", "src_port", "dst_port")
        own = plan.config.topology.fields.values()
        values = {f: value for f, value in packet.items() if f not in (*shown, *OWN_SLOTS)}
        values |= {f"field {field.name}": packet[field.slot] >> field.shift for field in own}
        rest = "".join(f", {name} {value:#x}" for name, value in values.items() if value)
        super().__init__(
            f"the merged table differs from the chains for '{describe(packet)}' from "
            f"{plan.config.topology.name_of(packet['port'])}{rest}: the table gives {way}",
            "this is a fault in p4chain; please report it with the chain file",
        )


def prove(plan: Plan) -> None:
    """Raises `ProofFailure` with a packet that shows the difference."""
    _Proof(plan).run()


class _Proof:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._memo = memo = plan.memo
        sets = memo.get("diagrams", lambda: [Diagrams()])
        if sets[0].is_crowded:
            sets[0] = Diagrams()
        self._sets, self._era = sets[0], sets[0].serial
        self._entries = [
            memo.get((self._era, id(traffic.matches)), self._of_matches, traffic.matches)[1]
            for traffic in plan.classes
        ]
        self._next = 0  # the first class not yet accounted for
        self._carried: dict[tuple[int, object], list[tuple[Packets, Packets]]] = {}

    def _of_matches(self, matches: tuple[Match, ...]) -> tuple[object, Packets]:
        return matches, self._sets.of_matches(matches)

    def run(self) -> None:
        sets = self._sets
        guards = [sets.of_tree(lane.guard.tree) for lane in self._plan.lanes]
        self._branch((), sets.everything, sets.nothing, [(g, g) for g in guards], {})
        for stray in self._entries[self._next :]:
            self._require_taken(stray)

    def _upcoming(self) -> TrafficClass | None:
        classes = self._plan.classes
        return classes[self._next] if self._next < len(classes) else None

    def _branch(
        self,
        path: tuple[int, ...],
        region: Packets,
        escaped: Packets,
        choices: Sequence[tuple[Packets, Packets]],
        known: Box,
    ) -> None:
        """`region` came by `path`; of it, `escaped` has been left to the workers."""
        for number, (sure, possible) in enumerate(choices):
            while (traffic := self._upcoming()) and traffic.leaf.path == path:
                entries = self._entries[self._next]
                self._require_taken(entries if traffic.verdict != CORE else entries & ~region)
                escaped |= entries
                self._next += 1
                if region.imp(escaped).valid() and not self._is_next(path):
                    return
            wanted = region & sure
            if sure != possible:
                self._require_taken(region & possible & ~sure & ~escaped)
            if self._is_next((*path, number)):
                self._follow((*path, number), wanted, escaped, known)
            elif wanted.satisfiable():
                self._require_taken(wanted & ~escaped)
            if wanted == region and not self._is_next(path):
                return

    def _is_next(self, path: tuple[int, ...]) -> bool:
        traffic = self._upcoming()
        return traffic is not None and traffic.leaf.path[: len(path)] == path

    def _follow(self, path: tuple[int, ...], region: Packets, escaped: Packets, known: Box) -> None:
        lane = self._plan.lanes[path[0]]
        cases = [f.cases[n] for f, n in zip(lane.functions, path[1:], strict=False)]
        known = known | cases[-1].rewrites if cases else fixed_exit(lane)
        if len(cases) < len(lane.functions) and not (cases and cases[-1].drop):
            function = lane.functions[len(cases)]
            key = (function.index, frozenset(known.items()))
            if key not in self._carried:
                place = self._era, repr(known)
                self._carried[key] = [
                    self._memo.get(
                        (place, c.expression.key), self._carried_back, c.expression.tree, known
                    )
                    for c in function.cases
                ]
            self._branch(path, region, escaped, self._carried[key], known)
            return
        traffic, entries = self._plan.classes[self._next], self._entries[self._next]
        if not _is_allowed(traffic, path, lane, cases):
            self._require_taken(entries)
        if entries != region:
            self._require_taken((entries ^ region) & ~escaped)
        self._next += 1

    def _carried_back(self, tree: Tree, known: Box) -> tuple[Packets, Packets]:
        packets = self._sets.of_tree(tree)
        tested = {test.field: known[test.field] for test in tests_in(tree) if test.field in known}
        return self._sets.after_rewrites(packets, tested) if tested else (packets, packets)

    def _require_taken(self, packets: Packets) -> None:
        """The table gets `packets` wrong unless earlier entries take them all."""
        for earlier in range(self._next):
            if not packets.satisfiable():
                return
            packets = self._entries[earlier].imp_strict(packets)
        if packets.satisfiable():
            raise ProofFailure(self._sets.example(packets), self._plan)


def _is_allowed(
    traffic: TrafficClass, path: tuple[int, ...], lane: Lane, cases: list[Case]
) -> bool:
    """A core can finish any packet. The pipeline may only if nothing on the way has an effect."""
    if traffic.leaf.path != path or traffic.verdict == CORE:
        return traffic.leaf.path == path
    if lane.local or any(case.needs_core for case in cases):
        return False
    if lane.drop or any(case.drop for case in cases):
        return traffic.verdict == DROP
    return traffic.verdict != DROP and not lane.stateful and len(lane.exits) <= 1
