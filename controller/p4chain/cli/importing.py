"""`p4chain import`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from p4chain.base.collector import without_collections
from p4chain.base.errors import InputError, Location, Notice
from p4chain.base.output import complain, counted, say
from p4chain.base.textfile import read_text
from p4chain.config.loader import MAX_FILE_BYTES as MAX_CHAIN_FILE_BYTES
from p4chain.config.loader import parse_config
from p4chain.iptables.chain_file import chain_file
from p4chain.iptables.dump import MAX_FILE_BYTES, Dump
from p4chain.iptables.importer import Importer
from p4chain.iptables.ports import ports_for


@without_collections()
def import_dumps(files: Sequence[Path], given_ports: Sequence[str], choice: str | None) -> None:
    dump = Dump()
    for file in files:
        is_input = str(file) == "-"
        text = read_text(Path("/dev/stdin") if is_input else file, MAX_FILE_BYTES)
        dump.read(text, "stdin" if is_input else str(file))
    if not dump.tables:
        fix = "make it as root with: iptables-save > FILE"
        raise InputError("there is no table in the dump", fix, Location(str(files[0])))
    ports = ports_for(dump, given_ports)
    importer = Importer(dump, ports, denies=choice == "deny")
    lost = []
    for where, step in sorted(importer.unsupported.items()):
        fate = "denied" if choice == "deny" and step.decides else "left out"
        what = f"cannot express {'; '.join(step.unknown)}"
        lost.append(Notice(where, f"{fate}: {what}" if choice else what))
        complain("warning" if choice else "error", f"{lost[-1]}\n    {step.rule.text[:300]}")
    if lost and not choice:
        raise InputError(
            f"{counted(len(lost), 'rule')} cannot be expressed",
            "add '--unsupported deny' to drop all they might decide, or 'skip' to leave them out",
        )
    notes = sorted(importer.notes, key=lambda note: note.where)
    text = chain_file(ports, importer.functions, [*notes, *lost])
    _check(text, Location(str(files[0])))
    for note in notes:
        complain("note", note)
    if made_up := [port.interface for port in ports if port.is_made_up]:
        fix = f"give them as --port {made_up[0]}=NAME,ADDRESS/LENGTH"
        complain("warning", f"the addresses of {', '.join(made_up)} are made up; {fix}")
    elif not any(port.gateways for port in ports):
        complain("note", "no port has a gateway; add ,gateway=ADDRESS to its --port")
    say(text)


def _check(text: str, where: Location) -> None:
    try:
        if len(text.encode()) > MAX_CHAIN_FILE_BYTES:
            raise InputError(f"it has over {MAX_CHAIN_FILE_BYTES >> 20} MiB")
        parse_config(text, Path())
    except InputError as error:
        cause = f"the result is beyond what a chain file can hold: {error.cause}"
        raise InputError(cause, "import fewer rules or ports", where) from None
