"""Who may use the API."""

import socket
import ssl
import stat

import httpx
import pytest

from p4chain.api.access import Access
from tests.support.box import wire
from tests.support.certificates import make_certificates
from tests.support.namespaces import eventually
from tests.support.service import Service
from tests.support.shared import p4chain

ADMIN, READER = "admin-token-0123456789", "reader-token-0123456789"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "chains.yaml").write_text(wire("firewall: {rules: [allow tcp]}"))
    return tmp_path / "chains.yaml"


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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--listen 0.0.0.0:0", "needs a token and TLS"),
        ("--listen 0.0.0.0:0 --token-file token", "needs a token and TLS"),
        ("--listen 0.0.0.0:0 --certificate api.pem --key api.key", "needs a token and TLS"),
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
