"""The table entries that a P4 program lists itself, as `const entries` or `entries`.

BMv2's JSON holds them. p4c-dpdk's spec does not, and the files that it writes beside the spec lose
priorities, whole-field prefixes and entries that match all. So the DPDK switch's device config is
the spec followed by the WriteRequest that p4c writes for --p4runtime-entries-files.
"""

from __future__ import annotations

import itertools
import re
from pathlib import Path

from finsy.proto import p4r
from google.protobuf import text_format

from p4chain.base.errors import InputError, Location
from p4chain.pipeline.p4info import has_initial_entries, read_p4info

_START = re.compile(r"^(# proto-file:|updates \{)", re.MULTILINE)


def split_device_config(text: str) -> tuple[str, list[p4r.TableEntry] | None]:
    """The spec, and the entries if any follow it."""
    if not (start := _START.search(text)):
        return text, None
    try:
        request = text_format.Parse(text[start.start() :], p4r.WriteRequest())
    except (text_format.Error, RecursionError) as error:
        raise InputError(f"the entries after the spec are damaged: {error}"[:200]) from None
    return text[: start.start()], [update.entity.table_entry for update in request.updates]


def append_entries(spec: Path, p4info: Path, entries: Path) -> None:
    """A spec whose program lists none stays as it is."""
    tables = filter(has_initial_entries, read_p4info(p4info).tables)
    if not (names := {table.preamble.id: table.preamble.alias for table in tables}):
        return
    config = spec.read_text() + entries.read_text()
    for earlier, later in itertools.pairwise(split_device_config(config)[1] or ()):
        if earlier.table_id == later.table_id and earlier.priority < later.priority:
            raise InputError(
                f"an entry of the table {names[later.table_id]} outranks one before it, and p4c "
                "gives BMv2 and the FPGA only their order",
                "list the entries in the order in which they win",
                Location(str(spec.parents[1])),
            )
    spec.write_text(config)
