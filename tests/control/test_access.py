"""Who may use the API."""

import json
import socket
import ssl
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from p4chain.api.access import Access, find_group
from p4chain.api.peers import Peer
from tests.support.box import wire
from tests.support.certificates import make_certificates
from tests.support.namespaces import eventually
from tests.support.service import NOBODY, Service, needs_root, sockets_of
from tests.support.shared import p4chain, program

ADMIN, READER = "admin-token-0123456789", "reader-token-0123456789"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "chains.yaml").write_text(wire("firewall: {rules: [allow tcp]}"))
    return tmp_path / "chains.yaml"


def curl(uid, *arguments):
    """Gives the status and the body."""
    needs_root()
    user = [program("setpriv"), f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    command = [*user, program("curl"), "-qsg", "--noproxy", "*", "-w%{http_code}", *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    return int(printed[-3:]), printed[:-3]


def add_rule(uid, service, *options, url=None):
    rules = f"/v1/chains/{service.controller.current.plan.config.chains[0].name}/functions/1/rules"
    return curl(uid, *options, "--json", '{"rule": "allow all"}', (url or service.url) + rules)


DAEMON, BIN = 1, 2  # users that every Debian has


@pytest.mark.parametrize("address", ["127.0.0.1:0", "[::1]:0"])
def test_without_a_token_only_root_the_starter_and_the_group_get_in(
    file, switches, monkeypatch, address
):
    monkeypatch.setenv("SUDO_UID", str(DAEMON))
    with Service(file, switches(), Access(address, group=find_group("bin"))) as service:
        for uid in (NOBODY, 54321):
            status, body = add_rule(uid, service)
            assert status == 403 and "add you to the group bin" in json.loads(body)["fix"]
        for path in ("v1/config", "v1/status", "v1/events", "static/../v1/config"):
            assert curl(NOBODY, "--path-as-is", f"{service.url}/{path}")[0] in (403, 404)
        for path in ("healthz", "readyz", "metrics", "", "static/main.js"):
            assert curl(NOBODY, f"{service.url}/{path}")[0] == 200
        assert [add_rule(uid, service)[0] for uid in (DAEMON, BIN)] == [200, 200]
        assert add_rule(0, service, "--interface", "lo")[0] == 200
        assert service.http.post("/v1/rollback").is_success
        authors = [revision["author"] for revision in service.get("/v1/history")]
        assert authors[:4] == ["root", "root", "bin", "daemon"]
        assert " bin  " in service.command("history").stdout.splitlines()[2]


def test_by_default_another_user_is_told_what_to_do(file, switches):
    with Service(file, switches()) as service:
        status, body = add_rule(NOBODY, service)
        assert (status, json.loads(body)["detail"]) == (403, "nobody may not use this controller")
        assert "use sudo, or start the controller with --group" in body
        assert service.get("/v1/status")["revision"] == 1


@pytest.mark.parametrize(
    ("served", "dialled"),
    [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")],
)
def test_a_socket_that_is_gone_does_not_pass_for_roots(served, dialled):
    def family(host):
        return socket.AF_INET6 if ":" in host else socket.AF_INET

    def connection():
        with sockets_of(NOBODY):
            client = socket.create_connection((dialled, listener.getsockname()[1]))
        return client, listener.accept()[0]

    with socket.create_server((served, 0), family=family(served)) as listener:
        client, accepted = connection()
        with accepted:
            assert Peer.of(accepted).uid == NOBODY
            client.shutdown(socket.SHUT_WR)
            assert accepted.recv(1) == b"" and Peer.of(accepted).uid == NOBODY
            client.close()  # the kernel keeps it, as in TIME_WAIT
            assert Peer.of(accepted).uid is None
        client, accepted = connection()
        with accepted, socket.socket(family(dialled)) as roots:
            ends = client.getsockname(), client.getpeername()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
            roots.bind(ends[0])
            roots.connect(ends[1])
            with pytest.raises(OSError, match="not connected"):
                Peer.of(accepted)


def test_other_sites_pages_cannot_drive_it(file, switches):
    with Service(file, switches()) as service:
        for headers, status in (
            ({}, 409),
            ({"Origin": service.url, "Sec-Fetch-Site": "same-origin"}, 409),
            ({"Origin": "https://example.com"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
            ({"Host": "example.com", "Origin": "http://example.com"}, 403),
        ):
            response = service.http.post("/v1/confirm", headers=headers)
            assert (
                response.status_code == status
                and "access-control-allow-origin" not in response.headers
            )
        page = service.http.get("/", headers={"Sec-Fetch-Site": "cross-site"})
        assert (
            page.is_success and "frame-ancestors 'none'" in page.headers["content-security-policy"]
        )


def test_a_body_that_is_cut_off_changes_nothing(file, switches):
    with Service(file, switches()) as service:
        shorter = wire().encode()
        with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port)) as link:
            link.sendall(
                b"PUT /v1/config HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n"
                + shorter
            )
        assert service.http.put("/v1/config", content=shorter).json()["changed"]
        assert eventually(lambda: service.get("/v1/history"))[0]["revision"] == 2


def test_tokens_and_tls(file, switches, tmp_path):
    make_certificates(tmp_path, "api")
    access = Access("127.0.0.1:0", ADMIN, READER, tmp_path / "api.pem", tmp_path / "api.key")
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with (
        Service(file, switches(), access) as service,
        httpx.Client(base_url=service.url, verify=context, trust_env=False) as http,
    ):
        for method, path, statuses in (
            ("GET", "/healthz", [200, 200, 200, 200]),
            ("GET", "/v1/config", [401, 401, 200, 200]),
            ("GET", "/metrics", [401, 401, 200, 200]),
            ("GET", "/static/%2e%2e/store.py", [404, 404, 404, 404]),
            ("POST", "/v1/capture?seconds=0.1", [401, 401, 403, 200]),
            ("DELETE", "/v1/sessions?filter=all", [401, 401, 403, 200]),
        ):
            given = [{}, *({"Authorization": f"Bearer {t}"} for t in (ADMIN[:-1], READER, ADMIN))]
            assert [http.request(method, path, headers=h).status_code for h in given] == statuses
        admin = {"Authorization": f"Bearer {ADMIN}"}
        assert http.put("/v1/config", content=wire(), headers=admin).is_success
        assert (
            http.get("/v1/status", headers=admin).json()["author"] == "admin token from 127.0.0.1"
        )
        (tmp_path / "token").write_text(ADMIN[:-1])
        refused = service.command("status", "--token-file=token", "--ca=ca.pem").stderr
        assert "refused that token" in refused and "--token-file or --read-token-file" in refused
        (tmp_path / "token").write_bytes(f"{READER}\r\n".encode("utf-8-sig"))
        assert service.command("status", "--token-file=token", "--ca=ca.pem").stdout.startswith(
            "Ready"
        )
        assert "CERTIFICATE_VERIFY_FAILED" in service.command("status", "--token-file=token").stderr
        assert (
            "only read" in service.command("rollback", "--token-file=token", "--ca=ca.pem").stderr
        )


def test_a_socket_is_its_owners_alone(file, switches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):  # the second finds the first one's file
        with Service(file, switches(), Access("unix:api")) as service:
            assert stat.S_IMODE((tmp_path / "api").stat().st_mode) == 0o600
            assert service.command("status").stdout.startswith("Ready")


def test_a_socket_opens_to_the_starter_and_the_group(file, switches, monkeypatch):
    needs_root()
    monkeypatch.setenv("SUDO_UID", str(DAEMON))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        access = Access(f"unix:{folder}/api", group=find_group("bin"))
        with Service(file, switches(), access) as service:
            way = "--unix-socket", f"{folder}/api"
            statuses = [
                add_rule(uid, service, *way, url="http://localhost")[0]
                for uid in (NOBODY, DAEMON, BIN)
            ]
            assert statuses == [0, 200, 200]
            assert service.controller.current.revision.author == "bin"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--listen 0.0.0.0:0", "needs a token and TLS"),
        ("--listen 0.0.0.0:0 --token-file token", "needs a token and TLS"),
        ("--listen 0.0.0.0:0 --certificate api.pem --key api.key", "needs a token and TLS"),
        ("--group no-such-group", "there is no group"),
        ("--group root --token-file token", "lets nobody in"),
        ("--token-file chains.yaml", "a token is one word"),
        ("--token-file token --read-token-file token", "the same"),
        ("--certificate api.pem --key ca.key", "cannot use the TLS files"),
    ],
)
@pytest.mark.long
def test_unsafe_settings_are_refused(file, tmp_path, options, message):
    make_certificates(tmp_path, "api")
    (tmp_path / "token").write_text(ADMIN)
    result = p4chain("run", file, *options.split(), cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
