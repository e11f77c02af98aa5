"""The small native modules for libbpf and PCRE2."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from p4chain.base.errors import InputError
from p4chain.functions import pcre
from p4chain_xdp import PROGRAMS
from p4chain_xdp._libbpf import Kind
from p4chain_xdp.bpf import Map, load_program


def test_pcre2_counts_groups_under_the_flags_and_says_where_a_pattern_is_wrong():
    assert [pcre.group_count(b"(\0)(?:b) # (c)", f) for f in (0, pcre.FLAGS["x"])] == [2, 1]
    with pytest.raises(InputError, match="missing closing parenthesis") as caught:
        pcre.group_count(b"ab(c", 0)
    assert caught.value.fix == "see byte 4 of it"
    with pytest.raises(InputError, match="UTF"):
        pcre.group_count(b"(*UTF)a", 0)


def test_checking_a_pattern_loads_no_dpdk():
    code = "from p4chain.functions import pcre; pcre.group_count(b'a', 0); print(open('/proc/self/maps').read())"
    mapped = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "libpcre2-8" in mapped and "librte_" not in mapped


@pytest.fixture
def table():
    try:
        return Map(Kind.HASH, 2, entries=2, key_size=1)
    except PermissionError:
        pytest.skip("cannot make BPF maps (run as root)")


def test_a_full_map_refuses_until_an_entry_has_gone(table):
    table.update({b"a": b"11", b"b": b"22"})
    with pytest.raises(OSError) as caught:
        table.update({b"c": b"33"})
    assert caught.value.errno == errno.E2BIG and list(table.held) == [b"a", b"b"]
    table.replace({b"b": b"44", b"c": b"33"})
    table.discard(b"z")


@pytest.mark.parametrize("entry", [{b"": b"11"}, {b"a": b"1"}, {b"a": b"111"}])
def test_a_key_or_value_of_another_size_is_refused(table, entry):
    with pytest.raises(ValueError, match="bytes here"):
        table.update(entry)


def test_a_descriptor_is_closed_once_and_no_child_inherits_it(table):
    other = Map(Kind.ARRAY, 8, 1)
    paths = [Path(f"/proc/self/fd/{own.descriptor}") for own in (table, other)]
    assert all(path.is_symlink() for path in paths) and not os.get_inheritable(table.descriptor)
    table.close()
    table.close()
    del other
    assert table.descriptor == -1 and not any(path.is_symlink() for path in paths)


def test_a_program_needs_its_file_and_all_its_maps(table):
    with pytest.raises(FileNotFoundError, match="without clang"):
        load_program("absent", "guard", {})
    if (PROGRAMS / "guard.o").exists():
        with pytest.raises(ValueError, match="no map is given for"):
            load_program("guard", "guard", {"other": table})
