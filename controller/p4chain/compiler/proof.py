"""Proves that the merged table gives every packet the cases that the chain in sequence gives it.

One side is built from the ternary entries, the other from the expressions as parsed. The proof
walks the functions in order and shows, within each set of packets that have come the same way,
that the entries of each case stand in the cases' order and add up to exactly that case. Its cost
therefore grows with the table, where comparing two sets for the whole would grow much faster.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable

from p4chain.base.collector import without_collections
from p4chain.base.errors import Failure
from p4chain.compiler.block_index import BlockIndex
from p4chain.compiler.merge import fixed_exit
from p4chain.compiler.plan import CORE, DROP, Plan, TrafficClass
from p4chain.compiler.steering_proof import prove_steering
from p4chain.config.service_paths import ServicePath
from p4chain.functions.base import Function
from p4chain.match import blocks
from p4chain.match.boxes import Box
from p4chain.match.fields import OWN_SLOTS, Key, describe
from p4chain.match.packet_sets import PacketSet, PacketSets
from p4chain.match.parser import Expression
from p4chain.match.ternary import Match

_Choice = tuple[PacketSet, PacketSet]  # the packets that surely meet a case, and that may
_Choices = Iterable[tuple[int, _Choice]]  # in order, by the number of the case
_AFTER_THE_LAST = (-1,)  # no class has this path
_TOO_FEW_FOR_AN_INDEX = 3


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


@without_collections()
def prove(plan: Plan) -> None:
    """Raises `ProofFailure` with a packet that shows the difference."""
    _Proof(plan).run()
    prove_steering(plan)


class _Proof:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._memo = memo = plan.memo
        sets = memo.get("packet sets", lambda: [PacketSets()])
        if sets[0].is_crowded:
            sets[0] = PacketSets()
        self._sets, self._era = sets[0], sets[0].serial
        self._entries = [
            memo.get((self._era, id(traffic.matches)), self._of_matches, traffic.matches)[1]
            for traffic in plan.classes
        ]
        self._paths = [traffic.leaf.path for traffic in plan.classes] + [_AFTER_THE_LAST]
        self._next = 0  # the first class not yet accounted for
        self._indexes: dict[Function, BlockIndex] = {}
        self._visits = Counter[Function]()

    def _of_matches(self, matches: tuple[Match, ...]) -> tuple[object, PacketSet]:
        return matches, self._sets.of_matches(matches)

    def run(self) -> None:
        sets = self._sets
        conditions = [
            sets.of_tree(service_path.condition.tree) for service_path in self._plan.service_paths
        ]
        choices = ((number, (condition, condition)) for number, condition in enumerate(conditions))
        self._branch((), sets.everything, sets.nothing, choices, {})
        for stray in self._entries[self._next :]:
            self._require_taken(stray)

    def _branch(
        self,
        path: tuple[int, ...],
        region: PacketSet,
        escaped: PacketSet,
        choices: _Choices,
        known: Box,
    ) -> None:
        """`region` came by `path`; of it, `escaped` has been left to the workers."""
        for number, (sure, possible) in choices:
            while self._paths[self._next] == path:
                traffic, entries = self._plan.classes[self._next], self._entries[self._next]
                self._require_taken(entries if traffic.verdict != CORE else entries - region)
                escaped |= entries
                self._next += 1
                if not self._is_next(path) and region <= escaped:
                    return
            takes_all = region <= sure
            wanted = region if takes_all else region & sure
            if sure is not possible:
                self._require_taken((region & possible) - sure - escaped)
            if self._is_next(onward := (*path, number)):
                self._follow(onward, wanted, escaped, known)
            elif wanted:
                self._require_taken(wanted - escaped)
            if takes_all and not self._is_next(path):
                return

    def _is_next(self, path: tuple[int, ...]) -> bool:
        upcoming = self._paths[self._next]
        return upcoming[: len(path)] == path and upcoming is not _AFTER_THE_LAST

    def _follow(
        self, path: tuple[int, ...], region: PacketSet, escaped: PacketSet, known: Box
    ) -> None:
        service_path, decided = self._plan.service_paths[path[0]], len(path) - 1
        case = service_path.functions[decided - 1].cases[path[-1]] if decided else None
        known = known | case.rewrites if case else fixed_exit(service_path)
        if decided < len(service_path.functions) and not (case and case.drop):
            choices = self._choices(service_path.functions[decided], region, known)
            self._branch(path, region, escaped, choices, known)
            return
        traffic, entries = self._plan.classes[self._next], self._entries[self._next]
        if not _is_allowed(traffic, path, service_path):
            self._require_taken(entries)
        if not entries.equals(region):
            self._require_taken(((entries - region) | (region - entries)) - escaped)
        self._next += 1

    def _choices(self, function: Function, region: PacketSet, known: Box) -> _Choices:
        for number in self._near(function, region, known):
            yield number, self._choice(function.cases[number].expression, known)

    def _near(self, function: Function, region: PacketSet, known: Box) -> Iterable[int]:
        """The cases that a packet of `region` may meet."""
        self._visits[function] += 1
        if min(len(function.cases), self._visits[function]) <= _TOO_FEW_FOR_AN_INDEX:
            return range(len(function.cases))
        if function not in self._indexes:
            sets = (self._packets(case.expression).cover for case in function.cases)
            self._indexes[function] = BlockIndex(sets)
        rewritten = blocks.of_tests(known.items())
        return self._indexes[function].near(
            {field: edges for field, edges in block.items() if field not in known} | new
            for block in region.cover
            for new in rewritten
        )

    def _packets(self, expression: Expression) -> PacketSet:
        return self._memo.get((self._era, expression.key), self._sets.of_tree, expression.tree)

    def _choice(self, expression: Expression, known: Box) -> _Choice:
        packets = self._packets(expression)
        if not (tested := {field: known[field] for field in known if field in expression.fields}):
            return packets, packets
        key = self._era, expression.key, *tested.items()
        return self._memo.get(key, self._sets.after_rewrites, packets, tested)

    def _require_taken(self, packets: PacketSet) -> None:
        """The table gets `packets` wrong unless earlier entries take them all."""
        left = packets
        for earlier in itertools.islice(self._entries, self._next):
            if not left:
                return
            # What is left may have become a diagram, and entries that lie apart need not.
            if earlier & packets:
                left -= earlier
        if left:
            raise ProofFailure(left.example(), self._plan)


def _is_allowed(traffic: TrafficClass, path: tuple[int, ...], service_path: ServicePath) -> bool:
    """A core can finish any packet. The pipeline may only if nothing on the way has an effect."""
    if traffic.leaf.path != path or traffic.verdict == CORE:
        return traffic.leaf.path == path
    cases = [f.cases[n] for f, n in zip(service_path.functions, path[1:], strict=False)]
    if service_path.local or any(case.needs_core for case in cases):
        return False
    if service_path.drop or any(case.drop for case in cases):
        return traffic.verdict == DROP
    return traffic.verdict != DROP and not service_path.stateful and len(service_path.exits) <= 1
