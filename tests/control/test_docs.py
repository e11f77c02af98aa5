"""The docs' YAML files load, their commands parse or run, and their links lead somewhere."""

import itertools
import json
import os
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from ruamel.yaml import YAML

from p4chain.cli.main import app
from p4chain.compiler.fit import proved_plan
from p4chain.config.fabric_topology import read_layout
from p4chain.config.hardware import HardwareSizes
from p4chain.config.loader import load_config
from p4chain.config.target import describe_target
from tests.support.certificates import make_certificates
from tests.support.docs import PAGES, Page
from tests.support.shared import ROOT, p4chain

# Those that need no root, controller or NIC.
LOCAL = ("check", "replay", "import", "schema", "doctor", "function", "fabric plan", "pipeline new")
LOCAL += ("hls elements", "hls check", "hls run", "fpga build")
SLOW = re.compile(r"^(hls run|fpga build|replay .*--target.fpga)")
# Its example needs a pipeline that was edited as the page says, which test_own_fields.py does.
EDITS_THE_PIPELINE = "pipeline.md"
IPTABLES_SAVE = "*filter\n:FORWARD DROP [0:0]\n-A FORWARD -i eth0 -o eth1 -j ACCEPT\nCOMMIT\n"
COMMAND_LINE = typer.main.get_command(app)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_in(script):
    """The arguments of each `p4chain` among the shell's words, up to an operator."""
    for line in script.replace("\\\n", " ").splitlines():
        if "p4chain" not in line:
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for is_operator, group in itertools.groupby(lexer, lambda w: set(w) <= set("();<>|&")):
            words = list(itertools.dropwhile(re.compile(r"sudo$|[A-Z0-9_]+=").match, group))
            if not is_operator and words and re.fullmatch(r"(.*bin/)?p4chain", words[0]):
                yield words[1:]


def commands_of(page):
    prompted = re.compile(r"(?m)^(?:\$|p4chain> \w+) ((?:.*\\\n)*.*)")
    scripts = page.blocks("sh")
    scripts += [
        (at, line) for at, text in page.blocks("console") for line in prompted.findall(text)
    ]
    return [(where, words) for where, script in scripts for words in commands_in(script)]


def find_command(words):
    command, words = COMMAND_LINE, list(words)
    while hasattr(command, "commands") and words and re.match("[a-z]", words[0]):
        assert words[0] in command.commands, f"there is no command {words[0]}"
        command = command.commands[words.pop(0)]
    return command, words


def parse(words):
    command, arguments = find_command(words)
    if not {"--help", "-h", "--version", "--install-completion", "--show-completion"} & {*words}:
        assert "..." not in words, "it has a placeholder"
        command.make_context("p4chain", arguments)
    check_options(words)


def check_options(words):
    command, arguments = find_command(words)
    known = {name for own in command.params for name in (*own.opts, *own.secondary_opts)}
    given = {word.partition("=")[0] for word in arguments if word.startswith("--")}
    assert not (unknown := given - known - {"--help"}), f"there is no option {unknown}"


def check_each(check, pieces):
    """Names all the faults of a page at once."""
    found = []
    for where, piece in pieces:
        try:
            check(piece)
        except Exception as error:
            found.append(f"{where}: {error}")
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def test_commands_are_found_and_wrong_ones_refused():
    script = "(a; b) | sudo X=1 p4chain import - \\\n --port a=b > c  # p4chain d\nsystemctl stop p4chain"
    assert list(commands_in(script)) == [["import", "-", "--port", "a=b"]]
    wrong = ["chek a", "check", "check a --cores 2", "fabric pln", "replay a --in b --cores none"]
    for line in wrong:
        with pytest.raises(pytest.fail.Exception):
            check_each(parse, [("", line.split())])
    assert sum(len(commands_of(page)) for page in PAGES) > 60
    assert sum(len(page.blocks("yaml")) for page in PAGES) > 30


@each_page
def test_the_command_line_takes_every_command(page):
    spans = [(at, text.split()) for at, text in page.code_spans() if text.startswith("p4chain ")]
    check_each(parse, commands_of(page))
    check_each(lambda words: check_options(words[1:]), spans)


@each_page
def test_links_lead_to_files_and_headings(page):
    def follow(link):
        if not (parts := urlsplit(link)).scheme:
            path = (page.path.parent / unquote(parts.path)).resolve() if parts.path else page.path
            assert path.exists() and path.is_relative_to(ROOT), f"there is no {parts.path}"
            assert not parts.fragment or parts.fragment in Page(path).anchors(), f"no {link}"

    check_each(follow, page.links())


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """What the pages take their reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples")
    make_certificates(folder, "site", "controller")
    (folder / "sizes.yaml").write_text("tables: {routes: 512}")
    for name, source in {
        "chains.yaml": "examples/edge.yaml",
        "fabric.yaml": "examples/fabrics/hypercube.yaml",
        "tunnel.keys": "examples/tunnel.keys",
        "router.json": "tests/p4/compiled/router.json",
        "router.p4info.txtpb": "tests/p4/compiled/router.p4info.txtpb",
    }.items():
        shutil.copy(ROOT / source, folder / name)
    return folder


def load(text, folder):
    """An excerpt of a chain file is completed first, with the ports of examples/edge.yaml."""
    part = YAML(typ="safe").load(text) or {}
    if isinstance(part, list):
        part = {"chains": [{"from": "lan", "functions": part}]}
    (path := folder / "block.yaml").write_text(text)
    if "nodes" in part:
        read_layout(path)
    elif "tables" in part:
        HardwareSizes(path)
    elif "address" in part:
        describe_target(str(path))
    else:
        if "version" not in part:
            ports = YAML(typ="safe").load(folder / "examples/edge.yaml")["ports"]
            whole = {"version": 1, "ports": ports} | part
            first, second, *_ = *whole["ports"], None
            ends = {"from": first, "to": second} if "ports" in part and second else {"from": first}
            path.write_text(json.dumps({"chains": [ends | {"functions": ["count"]}]} | whole))
        proved_plan(load_config(path), describe_target())


def local_commands(page):
    def is_local(words):
        is_offline = words[:1] == ["explain"] and any(word.endswith(".yaml") for word in words)
        return is_offline or (" ".join(words).startswith(LOCAL) and "--device" not in words)

    return [(where, words) for where, words in commands_of(page) if is_local(words)]


def examples():
    for page in PAGES:
        if page.path.name != EDITS_THE_PIPELINE and (page.blocks("yaml") or local_commands(page)):
            is_slow = any(SLOW.match(" ".join(words)) for _, words in local_commands(page))
            yield pytest.param(page, id=page.name, marks=[pytest.mark.long] * is_slow)


@pytest.mark.parametrize("page", list(examples()))
def test_the_examples_work(page, readers_files, tmp_path, monkeypatch):
    folder = shutil.copytree(readers_files, tmp_path / "reader")
    for name, text in page.files().items():
        (folder / name).write_text(text)
    # `function build` writes under the home folder. The simulators stay cached where they are.
    monkeypatch.setenv("XDG_CACHE_HOME", os.getenv("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("P4CHAIN_FUNCTIONS", raising=False)

    def run(words):
        result = p4chain(*words, cwd=folder, input=IPTABLES_SAVE, timeout=1800)
        assert result.returncode == 0, f"{shlex.join(words)}: {result.stderr}"

    check_each(run, local_commands(page))
    check_each(lambda text: load(text, folder), page.blocks("yaml"))
