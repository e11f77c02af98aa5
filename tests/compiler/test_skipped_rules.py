"""A skipped rule that would change verdicts is an error, unless it is accepted or was stored."""

import pytest

from p4chain.base.errors import InputError
from p4chain.functions.ips.function import Ips
from tests.support.box import config_of, wire
from tests.support.ips import ANY, ips
from tests.support.service import Service

KEPT = f'alert {ANY} (content:"a";)'
LACKING = f"{ANY} (byte_test:1,>,2,0;)"


@pytest.mark.parametrize(
    "rule",
    [
        *(f"{action} {LACKING}" for action in ("drop", "block", "rejectsrc", "PASS")),
        f"sdrop {ANY} ()",
        f"drp {ANY} ()",
        f"drop {ANY} (content:a;)",
        "drop tcp $NOWHERE any -> any any ()",
    ],
)
def test_it_is_an_error_unless_the_chain_file_accepts_it(tmp_path, rule):
    (tmp_path / "r").write_text(f"alert {LACKING[:-1]} sid:1;)\n{rule[:-1]} sid:2;)\n")
    for options in ("", ", accept_skipped: [1, 3]"):
        with pytest.raises(InputError, match="accept_skipped: 2") as caught:
            config_of(wire(f"ips: {{file: {tmp_path}/r{options}}}"))
        assert caught.value.where == (f"{tmp_path}/r", 2)
    for accepted in ("2", "all"):
        config = config_of(wire(f"ips: {{file: {tmp_path}/r, accept_skipped: {accepted}}}"))
        assert sum("is skipped" in warning.text for warning in config.warnings) == 2


def test_a_second_rule_of_one_sid_is_an_error_only_if_it_differs():
    def load(text):
        rules = [f'drop {ANY} (content:"{own}"; sid:1;)' for own in ("a", text)]
        return config_of(wire(f"ips: {{rules: {rules}}}"))

    assert len(load("a").warnings) == 1
    with pytest.raises(InputError, match="has it too"):
        load("b")


def test_a_stored_revision_starts_shows_its_skips_and_is_gone_back_to(
    switches, tmp_path, monkeypatch
):
    skipping = wire(ips(KEPT, f"drop {LACKING}", f"alert {LACKING}", f"log {LACKING}"))
    (chains := tmp_path / "chains.yaml").write_text(skipping)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Ips, "check_new", lambda _: None)
        Service(chains, switches()).close()
    with Service(chains, switches()) as service:
        assert "ips in chain1 skips 1 drop rule" in service.command("status").stdout
        metric = 'p4chain_ips_skipped_rules{action="alert",chain="chain1",function="ips"} 2.0'
        assert metric in service.http.get("/metrics").text
        assert service.http.put("/v1/bundle", json={"text": wire(ips(KEPT))}).is_success
        assert service.get("/v1/status")["skipped_rules"] == []
        assert "accept_skipped" in service.http.put("/v1/bundle", json={"text": skipping}).text
        assert service.http.post("/v1/rollback", json={}).is_success
        assert len(service.get("/v1/status")["skipped_rules"]) == 2
        chain = {
            "from": "wan",
            "to": "lan",
            "functions": [{"ips": {"rules": f"drop {LACKING[:-1]} sid:9;)"}}],
        }
        assert "accept_skipped" in service.http.put("/v1/chains/new", json=chain).text
