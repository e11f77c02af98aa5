"""The chain file's JSON Schema."""

import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from p4chain import functions
from p4chain.base.errors import InputError
from p4chain.compiler.plan import compile_plan
from p4chain.config.loader import parse_config
from p4chain.config.schema import chain_file_schema
from p4chain.model.explanation import explanation
from tests.support.docs import PAGES
from tests.support.random_chains import chain_file
from tests.support.shared import ROOT, p4chain

VALIDATOR = jsonschema.Draft7Validator(chain_file_schema())
PORTS = "{lan: {address: 10.0.0.1/24}, wan: {address: 203.0.113.1/24}}"
BALANCE = "service: 'tcp 203.0.113.10:80'"


def read(text):
    return YAML(typ="safe", pure=True).load(text)


def faults(document):
    return [error.message for error in VALIDATOR.iter_errors(document)]


def file_with(function="count", ports=PORTS, chain="from: lan, to: wan", more=""):
    return f"version: 1\nports: {ports}\nchains: [{{{chain}, functions: [{function}]}}]\n{more}"


def test_the_command_prints_a_valid_schema():
    printed = json.loads(p4chain("schema").stdout)
    assert printed == chain_file_schema()
    jsonschema.validators.validator_for(printed, default=None).check_schema(printed)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert faults(read(path.read_text())) == []


def test_the_manuals_chain_files_and_excerpts_are_valid():
    whole, checked = read(file_with()), 0
    for page in PAGES:
        for where, text in page.blocks("yaml"):
            part = read(text)
            if isinstance(part, list):
                part = {"chains": [{"from": "lan", "functions": part}]}
            if part and part.keys() & {"ports", "chains", "sessions"}:
                assert faults(whole | part) == [], where
                checked += 1
    assert checked >= 7


def test_random_chain_files_are_valid():
    for seed in range(100):
        assert faults(json.loads(chain_file(seed))) == [], seed


@pytest.mark.parametrize(
    "text",
    [
        file_with("{count: }, firewall"),
        file_with("{firewall: {rules: allow tcp}}, {firewall: {rules: }}"),
        file_with("{limit: {rate: 100, burst: 20, name: 7}}"),
        file_with(f"{{balance: {{{BALANCE}, backends: 10.0.0.2, health: true}}}}"),
        file_with(f"{{balance: {{{BALANCE}, backends: {{address: 10.0.0.2}}, health: tcp}}}}"),
        file_with(ports="{lan: , wan: {routes: }}"),
        file_with(more="sessions: {timeouts: {udp: 30}}"),
    ],
)
def test_short_forms_pass_the_schema_and_the_loader(text):
    parse_config(text, Path("chains.yaml"))
    assert faults(read(text)) == []


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (file_with().replace("version: 1\n", ""), "'version' is a required"),
        (file_with().replace("version: 1", "version: 2"), "2 is not one of"),
        (file_with(more="session: {}"), "'session' was unexpected"),
        (file_with(more="sessions: {limit: 0}"), "minimum of 1"),
        (file_with(more="sessions: {timeouts: {tcp: 5s}}"), "'tcp' was unexpected"),
        (file_with(ports="[lan, wan]"), "not of type 'object'"),
        (file_with(ports="{lan: {adress: 10.0.0.1/24}, wan: {}}"), "'adress' was unexpected"),
        (file_with(ports="{lan: {vlan: 4095}, wan: {}}"), "maximum of 4094"),
        (file_with(ports="{lan: {mtu: }, wan: {}}"), "None is not of type"),
        (file_with(chain="to: wan"), "'from' is a required"),
        (file_with(chain="from: lan, match: "), "None is not of type"),
        (file_with("firewal"), "'firewal' is not one of"),
        (file_with("{firewal: {}}"), "'firewal' was unexpected"),
        (file_with("{count: {}, firewall: {}}"), "too many properties"),
        (file_with("limit"), "'limit' is not one of"),
        (file_with("{limit: {per: source}}"), "'rate' is a required"),
        (file_with("{firewall: {default: drop}}"), "'drop' is not one of"),
        (file_with("{firewall: {stateful: maybe}}"), "not of type 'boolean'"),
        (file_with("{firewall: {rules: [{allow: tcp}]}}"), "not of type 'string'"),
        (file_with(f"{{balance: {{{BALANCE}, backends: [{{weight: 2}}]}}}}"), "'address' is a"),
        (
            file_with(f"{{balance: {{{BALANCE}, backends: 10.0.0.2, health: {{path: up}}}}}}"),
            "'up'",
        ),
    ],
)
def test_mistakes_fail_the_schema_and_the_loader(text, named):
    with pytest.raises(InputError):
        parse_config(text, Path("chains.yaml"))
    (fault,) = faults(read(text))
    assert named in fault


SAMPLE = """
from pydantic import Field

from p4chain.functions.base import ALWAYS, Case, FunctionOptions
from p4chain.functions.kinds import PacketFunction


class SampleOptions(FunctionOptions):
    share: float = Field(le=1)


class Sample(PacketFunction):
    kind = "sample"

    def __init__(self, place):
        super().__init__(place)
        self.classify_by(SampleOptions.read(place.node), [Case(ALWAYS, "sample", self.where)])

    def worker_options(self):
        return {}

    def reference(self, visit):
        return ""
"""


def test_a_new_function_needs_only_its_folder_and_its_line_in_the_list(tmp_path, monkeypatch):
    (tmp_path / "sample").mkdir()
    (tmp_path / "sample/function.py").write_text(SAMPLE)
    monkeypatch.setattr(functions, "__path__", [*functions.__path__, str(tmp_path)])
    functions.NAMES.append("sample")
    try:
        validator = jsonschema.Draft7Validator(chain_file_schema())
        config = parse_config(text := file_with("{sample: {share: 0.5}}"), Path("chains.yaml"))
    finally:
        functions.NAMES.remove("sample")
    assert validator.is_valid(read(text))
    assert not validator.is_valid(read(file_with("{sample: {share: 2}}")))
    there, _ = explanation(compile_plan(config), "lan", "udp 10.0.0.5 > 203.0.113.9:53")
    assert there.lines[-1].what == "sample" and there.outcomes[0].startswith("Leaves by wan")
