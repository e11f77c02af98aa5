"""`ips` against bare Hyperscan over the same payload, and the cost of one more stream function."""

from __future__ import annotations

import contextlib
import itertools
import random
import string
import struct
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.processes import CPUS
from bench.throughput import WrongResult
from p4chain.base.addresses import Address
from p4chain.base.layout import TCP
from p4chain.base.options import SECOND
from p4chain.compiler.plan import compile_plan
from p4chain.config.loader import parse_config
from p4chain.config.target import describe_target
from p4chain.functions.ips.function import Ips
from p4chain.model.answers import ip_packet
from p4chain.model.packet import ACK, FIN, SYN
from p4chain.pipeline.traffic import Frame
from p4chain.processes.switch_process import SwitchProcess
from p4chain.replay.deployed import DeploymentTarget

RULES, CONNECTIONS, SEGMENTS, SEGMENT_BYTES = 1000, 128, 128, 1448
LOOPS, TURNS = 4, 8  # in a turn, and in a round
PLANTED = b"the planted attack"
FOUND = "http://old.example"
# With the second, one segment in 30 ends in a byte that must be held until the next has come.
SUBSTITUTES = {"replace": "https://new.example", "replace that holds": "ftp://new.example"}
_ETHERNET = bytes.fromhex("02aa00000002 02aa00000001 0800")
_CHAINS = """version: 1
ports: {{lan: {{}}, wan: {{}}}}
chains: [{{from: lan, to: wan, functions: [ips: {{file: rules}}{}]}}]
"""


class _Language:
    """Rules and traffic draw on the same words, so that Hyperscan meets near misses."""

    def __init__(self) -> None:
        self.chance = chance = random.Random(0)
        letters = string.ascii_lowercase
        self.words = ["".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(5000)]

    def text(self, size: int) -> bytes:
        signs = self.chance.choices("      \n/.=<>", k=size // 3)
        words = self.chance.choices(self.words, k=size // 3)
        return "".join(map(str.__add__, words, signs)).encode()[:size]

    def phrase(self) -> str:
        return self.chance.choice(" /.=").join(self.chance.choices(self.words, k=2)).ljust(8, "_")

    def rule(self, sid: int) -> str:
        options = f'content:"{self.phrase()}"; {"nocase; " * (sid % 3 == 0)}'
        options += f'content:"{self.phrase()[:6]}"; within:40; ' * (sid % 2 == 0)
        options += f'pcre:"/{self.chance.choice(self.words)}=[0-9a-f]{{8}}/R"; ' * (sid % 5 == 0)
        return f"ACTION tcp any any <> any any ({options}sid:{sid};)"


def _segment(port: int, side: int, numbers: tuple[int, int], flags: int, data: bytes) -> Frame:
    ends = [Address.parse("10.0.0.5"), Address.parse("198.51.100.7")]
    ports = (port, 8000) if side == 0 else (8000, port)
    options = b"\1\1\x08\x0a" + bytes(8) + b"\2\4\5\xb4\1\3\3\7\1\1\4\2" * bool(flags & SYN)
    head = struct.pack("!HHIIBBH4x", *ports, *numbers, 80 + 4 * len(options), flags, 4096)
    return Frame(
        0, side, _ETHERNET + ip_packet(ends[side], ends[1 - side], TCP, head + options + data)
    )


def _download(port: int, pieces: list[bytes]) -> Iterator[list[Frame]]:
    """The client acknowledges every second segment, four segments later."""
    yield [
        _segment(port, 0, (0, 0), SYN, b""),
        _segment(port, 1, (0, 1), SYN | ACK, b""),
        _segment(port, 0, (1, 1), ACK, b""),
    ]
    for first in range(0, len(pieces), 2):
        numbers = [1 + n * SEGMENT_BYTES for n in (first, first + 1, max(0, first - 2))]
        sent = [_segment(port, 1, (numbers[n], 1), ACK, pieces[first + n]) for n in range(2)]
        yield [*sent, _segment(port, 0, (1, numbers[2]), ACK, b"")]
    end = 1 + len(pieces) * SEGMENT_BYTES
    yield [
        _segment(port, 1, (end, 1), FIN | ACK, b""),
        _segment(port, 0, (1, end + 1), FIN | ACK, b""),
        _segment(port, 1, (end + 1, 2), ACK, b""),
    ]


def _ours(
    stack: contextlib.ExitStack, rules: str, more: str, frames: list[Frame]
) -> Callable[[], float]:
    plan = compile_plan(parse_config(_CHAINS.format(more), Path("bench"), read=lambda _: rules))
    process = stack.enter_context(contextlib.closing(SwitchProcess("tuned", 1)))
    target = DeploymentTarget.on_dpdk(process, plan, describe_target(), record=False)
    stack.enter_context(target)

    def seconds() -> float:
        before, target.seconds = target.statistics().sent.total(), 0
        target.repeat(frames, LOOPS, 0)
        after, alerts = target.statistics(), list(target.worker.alerts())
        if (
            after.dropped
            or after.sent.total() - before < LOOPS * len(frames)
            or len(alerts) != LOOPS
        ):
            raise WrongResult(f"{len(alerts)} alerts, {after.sent} sent, {after.dropped} dropped")
        return target.seconds

    return seconds


def _bare(
    stack: contextlib.ExitStack, folder: Path, rules: str, streams: list[list[bytes]]
) -> Callable[[], float]:
    (function,) = parse_config(_CHAINS.format(""), Path("bench"), read=lambda _: rules).functions
    assert isinstance(function, Ips)
    patterns = [
        (own.filter.expression, own.filter.flags) for own in function.worker_options().rules
    ]
    parts = [f"{len(patterns)}\n".encode(), *(f"{f} {text}\n".encode() for text, f in patterns)]
    for first, number in itertools.product(range(0, SEGMENTS, 2), range(CONNECTIONS)):
        parts += [
            b"%d %d\n%s" % (number, len(piece), piece)
            for piece in streams[number][first : first + 2]
        ]
    (folder / "payload").write_bytes(b"".join(parts))
    source, program = Path(__file__).with_name("bare_hyperscan.cpp"), folder / "bare_hyperscan"
    subprocess.run(["c++", "-std=c++20", "-O2", source, "-lhs", "-o", program], check=True)
    command = ["taskset", "--cpu-list", str(CPUS[-1]), str(program), str(folder / "payload")]
    pipe = subprocess.PIPE
    process = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))

    def seconds() -> float:
        assert process.stdout is not None
        print(LOOPS, file=process.stdin, flush=True)
        taken, matches = process.stdout.readline().split()
        if int(matches) < LOOPS:
            raise WrongResult("Hyperscan missed the planted match")
        return float(taken)

    return seconds


def stream_rates(folder: Path, rounds: int) -> dict[str, list[float]]:
    """Bytes of payload a second, in each turn."""
    language, size = _Language(), SEGMENTS * SEGMENT_BYTES
    texts = [language.text(size) for _ in range(CONNECTIONS)]
    texts[0] = (
        texts[0][: SEGMENT_BYTES - 5] + PLANTED + texts[0][SEGMENT_BYTES - 5 + len(PLANTED) :]
    )
    lines = [f'alert tcp any any <> any any (content:"{PLANTED.decode()}"; sid:1;)']
    everything = b"".join(texts)
    while len(lines) < RULES:
        rule = language.rule(len(lines) + 1)
        lines += [rule] * (rule.split('"')[1].encode() not in everything)
    streams = [[t[at : at + SEGMENT_BYTES] for at in range(0, size, SEGMENT_BYTES)] for t in texts]
    turns = zip(*(_download(1024 + n, pieces) for n, pieces in enumerate(streams)), strict=True)
    frames = [f._replace(time=SECOND) for turn in turns for own in turn for f in own]
    alerting, dropping = ("\n".join(lines).replace("ACTION", name) for name in ("alert", "drop"))
    with contextlib.ExitStack() as stack:
        contenders = {
            "Hyperscan": _bare(stack, folder, alerting, streams),
            "alert rules": _ours(stack, alerting, "", frames),
            "drop rules": _ours(stack, dropping, "", frames),
            **{
                name: _ours(
                    stack, dropping, f", replace: {{find: '{FOUND}', with: '{put}'}}", frames
                )
                for name, put in SUBSTITUTES.items()
            },
        }
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for _, (name, seconds) in itertools.product(range(rounds * TURNS), contenders.items()):
            rates[name].append(LOOPS * len(everything) / seconds())
    return rates
