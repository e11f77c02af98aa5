"""A wrong chain file names its line, cause and fix; a file as people save it reads like a clean one."""

import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p4chain.base.errors import InputError
from p4chain.compiler.plan import compile_plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.loader import load_config
from p4chain.config.source import Source
from p4chain.config.target import describe_target
from p4chain.service.controller import Controller
from p4chain.service.events import Events
from p4chain.service.store import Store
from p4chain.service.stored_tabs import with_tabs_migrated
from tests.support.box import config_of
from tests.support.shared import ROOT

GOOD = """\
version: 1
ports:
  lan: {address: 10.0.0.1/24}
  wan:
    address: 203.0.113.1/24
    gateway: 203.0.113.254
chains:
  - name: edge
    from: [lan, wan]
    functions:
      - firewall:
          stateful: true
          rules:
            - allow tcp dst port http
            - deny from wan
      - nat: {address: 203.0.113.1, forward: ["tcp 203.0.113.1:25 > 10.0.0.3:25"]}
      - balance:
          service: tcp 203.0.113.10:80
          backends:
            - 10.0.0.10
            - {address: 10.0.0.11, weight: 2}
      - limit: {rate: 10pps, per: [source]}
"""
RULES = "allow tcp dst port 80\nlog deny udp and not port domain\n@10.0.0.0/8\t0.0.0.0/0\t0 : 65535\t22 : 22\t0x06/0xFF\n"


@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        ("version: 1", "version: 2", 1, "reads version 1"),
        ("version: 1", "", 2, "'version' is missing"),
        ("  lan: {", "  tcp: {", 3, "cannot be a port's name"),
        ("  lan: {", "  ../x: {", 3, "cannot be a port's name"),
        ("  lan: {address: 10.0.0.1/24}", "  lan: {}", 9, "one routes and one is a wire"),
        ("10.0.0.1/24}", "10.0.0.1/24", 3, "not valid YAML"),
        ("10.0.0.1/24}", "10.0.0.1/24, vlan: 5000}", 3, "less than or equal to 4094"),
        ("10.0.0.1/24}", "10.0.0.1/24, routes: {10.1.0.0/33: 10.0.0.2}}", 3, "prefix length"),
        ("10.0.0.1/24}", "203.0.113.2/24}", 5, "already has a route"),
        ("  wan:", "  lan:", 4, "given twice"),
        ("gateway: 203.0.113.254", "gateway: 198.51.100.1", 6, "in none of port wan's networks"),
        ("gateway:", "gatway:", 6, "did you mean 'gateway'"),
        ("[lan, wan]", "[lan, wna]", 9, "no port 'wna'"),
        ("    from: [lan, wan]\n", "", 8, "'from' is missing"),
        ("    from: [lan, wan]", "    from: lan\n    match: ! tcp", 10, "write 'not'"),
        ("    from: [lan, wan]", "    from: lan\n    match:", 10, "has no value"),
        ("- firewall:", "- firewal:", 11, "did you mean 'firewall'"),
        ("stateful: true", "stateful: maybe", 12, "write true or false"),
        ("stateful: true", "file: other.rules", 12, "not both"),
        ("allow tcp dst port http", "accept tcp", 14, "write 'allow'"),
        ("deny from wan", "deny port 99999", 15, "not a port"),
        ("deny from wan", "deny host 2001:db8::", 15, "quotes"),
        (
            "{address: 203.0.113.1,",
            "{address: 203.0.113.1/24,",
            16,
            "write 203.0.113.1 for it alone",
        ),
        ("{address: 203.0.113.1,", "{address: 10.0.0.0/8,", 16, "1 to 256 addresses"),
        ("> 10.0.0.3:25", "> [::1]:25", 16, "different families"),
        ("tcp 203.0.113.10:80", "203.0.113.10:80", 18, "not a service"),
        ("address: 10.0.0.11", "address: 10.0.0.10", 21, "listed twice"),
        ("weight: 2", "weight: -1", 21, "greater than or equal to 0"),
        ("rate: 10pps", "rate: fast", 22, "write 100pps"),
        ("[source]", "[sorce]", 22, "did you mean 'source'"),
        ("[source]", "[" * 1000 + "]" * 1000, 22, "nests more than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_names_the_line_the_cause_and_the_fix(right, wrong, line, message):
    assert right in GOOD
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        config_of(GOOD.replace(right, wrong))
    assert str(caught.value).startswith(f"chains.yaml:{line}: ") and caught.value.fix


def test_aliases_work_but_cannot_multiply():
    shared = (
        GOOD.replace("- limit: {", "- limit: &common {")
        + "      - limit: {<<: *common, rate: 20pps}\n"
    )
    assert [(f.allowance.burst, f.level.name) for f in config_of(shared).functions[-2:]] == [
        (10, "source"),
        (20, "source"),
    ]
    bomb = "a0: &a0 [x, x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
    )
    with pytest.raises(InputError, match="aliases included"):
        config_of(bomb)


def meaning(path):
    """Without the keys, which come from the names and rules as they are spelled."""
    plan = worker_plan(compile_plan(load_config(path)), 1).plan
    plan.ClearField("counter_keys")
    for function in plan.functions:
        function.state_key = function.memory_key = 0
    return plan


SAVED_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "accents": lambda text: f"# café\n{text}".encode(),
    "a tab for two spaces": lambda text: text.replace("  ", "\t").encode(),
    "tabs that line up at any width": lambda text: re.sub("(?m)^  ", "\t", text).encode(),
    "tabs between words": lambda text: re.sub(r"(?<=[\w:]) ", "\t", text).encode(),
    "comments": lambda text: text.replace("\n", "  # why\n\n# more\n").encode(),
    "upper case": lambda text: (
        text.upper().replace("LAN:", "lan:").replace("WAN:", "wan:").encode()
    ),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_like_the_clean_file(tmp_path, form):
    (tmp_path / "uses.yaml").write_text(
        "version: 1\nports: {a: , b: }\nchains: [{from: a, to: b, functions: [firewall: {file: rules}]}]"
    )
    for edited, read, text in (("chains.yaml", "chains.yaml", GOOD), ("rules", "uses.yaml", RULES)):
        (tmp_path / edited).write_text(text)
        clean = meaning(tmp_path / read)
        (tmp_path / edited).write_bytes(SAVED_FORMS[form](text))
        assert meaning(tmp_path / read) == clean


def test_a_long_file_reads_like_a_short_one():
    text = GOOD.replace("10.0.0.1/24}", "2001:db8::1/64, gateway: [2001:db8::]}")
    for padding in ("", "# padding\n" * 2000):
        (gateway,) = config_of(text + padding).topology.ports[0].options.gateway
        assert str(gateway) == "2001:db8::"


def test_another_encoding_is_named_with_its_line(tmp_path):
    text = GOOD.replace("name: edge", "name: edge  # café")
    (tmp_path / "chains.yaml").write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    with pytest.raises(InputError, match=r"chains.yaml:8: byte 0xe9 is not UTF-8 text"):
        load_config(tmp_path / "chains.yaml")


WITH_WIDE_TABS = [
    GOOD.replace(" " * 4, "\t"),
    GOOD.replace(" " * 8, "\t"),
    re.sub("(?m)^ {6}", "\t\t\t", GOOD).replace("\t    ", "\t\t"),  # valid YAML at any width
]


@pytest.mark.parametrize("text", WITH_WIDE_TABS, ids=["four", "eight", "options"])
def test_tabs_that_must_be_wide_are_named_and_a_stored_revision_still_opens(tmp_path, text):
    line = text[: text.index("\t")].count("\n") + 1
    with pytest.raises(InputError, match=f"line {line} is indented with a tab"):
        config_of(text)
    (path := tmp_path / "chains.yaml").write_text(GOOD)
    clean = meaning(path)
    path.write_text(with_tabs_migrated(Source("chains.yaml", text), {}).text)
    assert meaning(path) == clean


def test_a_controller_starts_on_a_stored_revision_with_wide_tabs(tmp_path):
    with contextlib.closing(Store(tmp_path)) as store:
        store.add(Source("chains.yaml", WITH_WIDE_TABS[1]), "before the upgrade", {})
        controller = Controller(store, describe_target(), Events(print), None)
        assert controller.current.source.text == GOOD
        assert controller.going_back(1).edit(controller.current.source).text == GOOD


def test_a_stored_revision_that_reads_as_it_is_stays_as_it_is():
    stored = Source("chains.yaml", GOOD.replace("  ", "\t"))
    assert with_tabs_migrated(stored, {}) == stored


@pytest.mark.parametrize(
    ("content", "place", "message"),
    [
        (b"allow tcp\n\n# note\nallow prot 80\n", "rules:4", "unknown word"),
        (b"@10.0.0.0/8 0.0.0.0/0 9 : 1 0 : 1 0x06/0xFF\n", "rules:1", "not a range"),
        (b"@10.0.0.0/8\n", "rules:1", "not a ClassBench rule"),
        (b"\x7fELF\0\0", "uses.yaml:4", "not a text file"),
        (None, "uses.yaml:4", "No such file"),
    ],
)
def test_a_wrong_rule_file_is_named_with_its_line(tmp_path, content, place, message):
    (tmp_path / "uses.yaml").write_text(
        "version: 1\nports: {a: , b: }\nchains:\n- {from: a, to: b, functions: [firewall: {file: rules}]}"
    )
    if content is not None:
        (tmp_path / "rules").write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        load_config(tmp_path / "uses.yaml")
    assert str(caught.value).startswith(f"{tmp_path}/{place}: ")


WORD = re.compile(r"[\w./]+")


@given(
    st.integers(0, len(WORD.findall(GOOD)) - 1),
    st.sampled_from(
        [
            "",
            "~",
            "[]",
            "{}",
            "[[]]",
            "{a: b}",
            "0",
            "9" * 5000,
            "x",
            "::",
            "*x",
            "'\\0'",
            "\x07",
            "é",
            '"\\ud800"',
        ]
    ),
)
def test_any_one_wrong_word_gives_a_config_or_a_placed_error(position, word):
    spot = list(WORD.finditer(GOOD))[position]
    try:
        assert compile_plan(config_of(GOOD[: spot.start()] + word + GOOD[spot.end() :])).classes
    except InputError as error:
        assert error.where.line and error.fix


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_the_examples_load_without_a_warning(path):
    assert load_config(path).warnings == ()
