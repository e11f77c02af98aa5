"""Stream functions from outside the repository, as their manual tells it."""

import os

import pytest

from p4chain.base.errors import InputError
from tests.support.box import config_of, wire
from tests.support.http_messages import GET, OK, sized
from tests.support.packets import udp
from tests.support.shared import p4chain
from tests.support.tcp_ends import CLIENT, SERVER, Connection

GATE = """
#include <stream_function.hpp>
using namespace p4chain::stream;

struct Gate final : Handler {
  explicit Gate(const Options&) {}
  void on_open(const Connection& connection) { port = connection.server.port; }
  void on_data(Stream& stream) override {
    if (stream.shared_with("who") == 3) {
      stream.remove(3);
      stream.reply("cat at " + std::to_string(port));
    } else if (stream.shared_with("bye") == 3) {
      return stream.close();
    } else if (stream.shared_with("oops") == 4) {
      throw 1;
    }
    stream.pass(stream.size());
  }
  int port = 0;
};
P4CHAIN_FUNCTION(Gate, LEVEL);
"""
pytestmark = pytest.mark.xdist_group("plugins")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    assert p4chain("function", "new", "redact", cwd=folder).returncode == 0
    for name, level in (("gate", "resized"), ("reader", "ordered")):
        (folder / f"{name}.cpp").write_text(GATE.replace("LEVEL", level))
    for name in ("redact", "gate", "reader"):
        result = p4chain(
            "function",
            "build",
            f"{name}.cpp",
            cwd=folder,
            env=os.environ | {"P4CHAIN_FUNCTIONS": "."},
        )
        assert (result.returncode, result.stderr) == (0, "")
    return folder


@pytest.fixture(autouse=True)
def findable(folder, monkeypatch):
    monkeypatch.setenv("P4CHAIN_FUNCTIONS", str(folder))


def test_the_template_is_short_and_works_in_every_layer(folder, make_plane):
    assert (folder / "redact.cpp").read_text().count("\n") < 50
    uses = (
        f"plugin: {{load: redact, options: {{label: pw=}}, {more}}}"
        for more in ("match: port 21", "in: http", "in: udp")
    )
    plane = make_plane(wire(*uses))
    assert (
        Connection(plane, 21).open().say(CLIENT, b"\0pw=secret\r\npwd\n", 2)
        == b"\0pw=(hidden)\r\npwd\n"
    )
    web = Connection(plane).open()
    web.say(CLIENT, GET)
    assert web.say(SERVER, sized(OK, b"pw=secret"), 3) == sized(OK, b"pw=(hidden)")
    ends = "10.0.0.5:1", "10.0.0.6:2"
    assert plane.send(CLIENT, udp(*ends, b"pw=1")) == [(SERVER, bytes(udp(*ends, b"pw=(hidden)")))]
    assert [(a["alert"]["category"], a["alert"]["signature"]) for a in plane.alerts] == [
        ("redact", "a secret was hidden")
    ] * 3


def test_a_function_can_reply_and_close(make_plane):
    connection = Connection(
        make_plane(wire("replace: {find: cat, with: tiger}", "plugin: {load: gate}"))
    ).open()
    assert (
        connection.say(CLIENT, b"who is it") == b" is it"
        and connection.client.stream == b"tiger at 80"
    )
    assert connection.say(CLIENT, b"bye now") == b" is it" and all(
        end.has_all for end in connection.ends
    )
    assert (
        connection.say(CLIENT, b"more", closes=True) == b" is it" and connection.client.acked == 21
    )


@pytest.mark.parametrize(("name", "text"), [("gate", b"oops"), ("reader", b"who")])
def test_an_exception_or_an_edit_beyond_its_level_resets_only_that_connection(
    make_plane, name, text
):
    plane = make_plane(wire(f"plugin: {{load: {name}}}"))
    connection = Connection(plane).open()
    assert connection.say(CLIENT, text) == b"" and all(end.is_reset for end in connection.ends)
    assert Connection(plane, 81).open().say(CLIENT, b"fine") == b"fine"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("load: redact", "give it a label"),
        ("load: absent", "no absent.so"),
        ("load: ../gate", "not a function's name"),
        ("load: junk", "cannot load"),
    ],
)
def test_a_fault_is_named_before_anything_runs(folder, options, words):
    (folder / "junk.so").write_text("no library")
    with pytest.raises(InputError, match=words):
        config_of(wire(f"plugin: {{{options}}}"))


def test_the_commands_lose_no_file(folder):
    before = (folder / "gate.so").read_bytes()
    (folder / "gate.cpp").write_text("not C++")
    for arguments in (("new", "gate"), ("build", "gate.cpp")):
        assert p4chain("function", *arguments, cwd=folder).returncode == 2
    assert (folder / "gate.so").read_bytes() == before and (
        folder / "gate.cpp"
    ).read_text() == "not C++"
