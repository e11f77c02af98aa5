"""Stream functions between Linux's own TCP, curl and nginx."""

import base64
import gzip
import hashlib
import random
import re
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.certificates import make_certificates
from tests.support.namespaces import Network, eventually
from tests.support.three_hosts import PORTS, SERVER, tcp_counter, three_hosts

pytestmark = pytest.mark.xdist_group("streams")

SHORT, LONG = b"<short>", b"<a good deal longer than that>"
# Port 81 turns SHORT into LONG, and port 82 does the reverse.
CHAINS = f"""
version: 1
ports:
  lan: {{device: lan0, address: [10.0.0.1/24, "2001:db8:1::1/64"]}}
  wan: {{device: wan0, address: [203.0.113.1/24, "2001:db8::1/64"]}}
chains:
  - from: lan
    functions:
      - ips:
          rules:
            - reject http any any -> any 80 (msg:"no"; http.uri; content:"/attack"; sid:1;)
            - alert tcp any any <> any any (msg:"seen"; content:"needle"; sid:2;)
            - reject http any 83:84 -> any any (file.data; content:"forbidden"; sid:3;)
      - http: {{block: blocked.example, response: {{set: {{Server: hidden}}}}, match: port (80 or 443)}}
      - replace: {{find: "{SHORT.decode()}", with: "{LONG.decode()}", in: http, match: port 81}}
      - replace: {{find: "{LONG.decode()}", with: "{SHORT.decode()}", in: http, match: port 82}}
      - nat: {{address: 203.0.113.2}}
      - count: {{per: session}}
streams: {{wait: 60s}}  # so that a slow machine holds as much of a body as a quick one
"""
NGINX = """
listen 80; listen 81; listen [::]:81; listen 82; listen 83; listen 84 http2; listen 443 ssl;
ssl_certificate {folder}/tls.pem; ssl_certificate_key {folder}/tls.key;
dav_methods PUT; gzip on; gzip_types *;
location /sized {{ if ($http_transfer_encoding) {{ return 411; }} }}
location = /offers {{ return 200 "$http_accept_encoding|$http_upgrade"; }}
"""


def text_of(size, seed=0):
    chance = random.Random(seed)
    pieces = [chance.randbytes(chance.randrange(3000)).hex().encode() for _ in range(200)]
    pieces += [SHORT, LONG, SHORT[:-1], LONG[:9]] * 60
    parts = []
    while size > 0:
        parts += chance.choices(pieces, k=50)
        size -= sum(map(len, parts[-50:]))
    return b"".join(parts)


def build(network, loss, options=""):
    client, box, server = three_hosts(network, loss)
    folder = network.folder
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=server"
    server.run(f"openssl {request} -keyout {folder}/tls.key -out {folder}/tls.pem")
    server.serve_nginx(NGINX.format(folder=folder))
    process = box.run_p4chain(CHAINS, f"--state {folder}/state {options}")
    (folder / "small").write_bytes(b"a needle and " + SHORT)
    return SimpleNamespace(client=client, box=box, server=server, folder=folder, process=process)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("clean")) as network:
        yield build(network, 0, "--cores 2")


@pytest.fixture(scope="module")
def lossy(tmp_path_factory):
    """Each of the two cables loses 2% of the frames, and delays as many."""
    with Network(tmp_path_factory.mktemp("lossy")) as network:
        yield build(network, 0.02)


def curl(site, arguments):
    process = site.client.start(f"curl --noproxy * -sSg --max-time 900 {arguments}")
    assert process.wait() == 0, process.log.read_text()
    return process.log.read_text()


@pytest.mark.parametrize("megabytes", [3, pytest.param(100, marks=pytest.mark.long)])
@pytest.mark.parametrize(("port", "find", "substitute"), [(81, SHORT, LONG), (82, LONG, SHORT)])
@pytest.mark.parametrize("way", ["down", "up"])
def test_curl_gets_exactly_the_expected_bytes_over_lossy_cables(
    lossy, way, port, find, substitute, megabytes
):
    given, taken = lossy.folder / "given", lossy.folder / "taken"
    given.write_bytes(text := text_of(megabytes * 10**6))
    taken.unlink(missing_ok=True)
    sender = lossy.server if way == "down" else lossy.client
    before = tcp_counter(sender, "TCPSackRecovery")
    if way == "down":
        curl(lossy, f"http://{SERVER}:{port}/given -o {taken}")
    else:
        curl(lossy, f"--fail http://{SERVER}:{port}/taken -T {given}")
    is_right = taken.read_bytes() == text.replace(find, substitute)
    assert is_right and tcp_counter(sender, "TCPSackRecovery") > before


@pytest.mark.parametrize(
    "options",
    [
        f"http://{SERVER}:81/given",
        "http://[2001:db8::7]:81/given",
        f"--http1.0 http://{SERVER}:81/given",
        f"--compressed http://{SERVER}:81/given",
        f"--limit-rate 8M http://{SERVER}:81/given",
    ],
)
def test_bodies_are_mended_for_any_client(clean, options):
    (clean.folder / "given").write_bytes(text := text_of(6 * 10**6))
    head = curl(clean, f"{options} -D - -o {clean.folder}/taken")
    is_right = (clean.folder / "taken").read_bytes() == text.replace(SHORT, LONG)
    assert (
        is_right and "Content-Length" not in head and ("gzip" in head) == ("compressed" in options)
    )


def test_a_connection_serves_many_requests(clean):
    shown = curl(clean, "-w ,%{num_connects};" + f" http://{SERVER}:81/small" * 5)
    body = f"a needle and {LONG.decode()}"
    assert shown == f"{body},1;" + f"{body},0;" * 4
    assert "Content-Length: 20" in curl(clean, f"--head http://{SERVER}:81/small")


def test_a_small_upload_gets_its_100_continue_and_keeps_its_coding(clean):
    (clean.folder / "given").write_bytes(gzip.compress(SHORT * 3))
    fields = "-H 'Expect: 100-continue' -H 'Content-Encoding: gzip' --expect100-timeout 600"
    assert " 100 Continue" in curl(
        clean, f"-i {fields} -T {clean.folder}/given http://{SERVER}:81/put"
    )
    assert gzip.decompress((clean.folder / "put").read_bytes()) == LONG * 3


@pytest.mark.parametrize(("size", "status"), [(10**5, 0), (10**6, 0), (9 * 10**6, 33)])
def test_a_resumed_download_is_right_or_is_told_to_start_again(clean, size, status):
    (clean.folder / "given").write_bytes(text := text_of(size))
    edited, taken = text.replace(SHORT, LONG), clean.folder / "taken"
    taken.write_bytes(start := edited[: size // 2])
    result = clean.client.fetch(f"http://{SERVER}:81/given", f"--max-time 50 -C - -o {taken}")
    is_right = taken.read_bytes() == (start if status else edited)
    assert result.returncode == status and is_right


def test_a_range_from_the_start_is_edited(clean):
    assert curl(clean, f"--range 0- http://{SERVER}:81/small") == f"a needle and {LONG.decode()}"


@pytest.mark.parametrize(("size", "end"), [(10**6, SHORT), (12 * 10**6, b"")], ids=["held", "long"])
def test_an_upload_reaches_a_server_that_takes_no_chunks(clean, size, end):
    (clean.folder / "given").write_bytes(text := random.Random(1).randbytes(size) + end)
    curl(clean, f"--fail http://{SERVER}:81/sized -T {clean.folder}/given")
    is_right = (clean.folder / "sized").read_bytes() == text.replace(SHORT, LONG)
    assert is_right


def test_curl_is_kept_to_what_a_rule_can_read(clean):
    (clean.folder / "given").write_text("some forbidden words " * 9)
    offers = f"--compressed --http2 http://{SERVER}:{{}}/offers"
    assert curl(clean, offers.format(83)) == "deflate, gzip|"
    assert "reset" in clean.client.fetch(f"http://{SERVER}:83/given", "--compressed").stderr
    result = clean.client.fetch(f"http://{SERVER}:84/given", "--http2-prior-knowledge")
    assert result.returncode != 0 and not result.stdout
    assert clean.box.counters()["dropped"]["unreadable"] > 0


BROWSED = f"""
version: 1
{PORTS}
chains:
  - from: lan
    functions:
      - tls: {{file: [read.test.pem, read.test.key], others: pass, encrypt: true, ca: ca.pem}}
      - ips: {{rules: 'drop http any $HTTP_PORTS -> any any (file.data; content:"forbidden"; sid:1;)'}}
      - http: {{block: blocked.test}}
      - nat: {{address: 203.0.113.2}}
"""
BROWSED_NGINX = """
listen 80; listen 443 ssl http2; ssl_certificate {folder}/$ssl_server_name.pem;
ssl_certificate_key {folder}/$ssl_server_name.key; default_type text/html;
keepalive_requests 1; add_header Alt-Svc 'h3=":443"';
location = / {{ return 200 "<script src=/more></script>[$server_protocol $http_accept_encoding]"; }}
location = /more {{ return 200 "document.write('<img src=/small>')"; }}
"""


@pytest.mark.long
def test_chromium_goes_on_with_what_can_be_read(tmp_path):
    def visit(name):
        certificate = x509.load_pem_x509_certificate((tmp_path / f"{name}.pem").read_bytes())
        key = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        process = client.start(
            f"chromium --headless --no-sandbox --no-proxy-server --user-data-dir={tmp_path}/{name} "
            f"--ignore-certificate-errors-spki-list={base64.b64encode(hashlib.sha256(key).digest()).decode()} "
            f"'--host-resolver-rules=MAP *.test {SERVER}, MAP * ~NOTFOUND' --dump-dom https://{name}/"
        )
        process.wait(300)
        return process.log.read_text(), box.counters()["dropped"].get("unreadable", 0)

    with Network(tmp_path) as network:
        client, box, server = three_hosts(network)
        make_certificates(tmp_path, "read.test", "other.test", "blocked.test")
        server.serve_nginx(BROWSED_NGINX.format(folder=tmp_path))
        box.run_p4chain(BROWSED, f"--state {tmp_path}/state")
        page, refused = visit("read.test")
        assert "[HTTP/1.1 gzip, deflate]" in page and refused == 0
        # Its TLS is only relayed, so it learns of QUIC, and tries it.
        page, refused = visit("other.test")
        assert "[HTTP/2.0 gzip, deflate, br" in page and refused > 0
        assert "[HTTP/" not in visit("blocked.test")[0]


def test_hosts_are_blocked_in_http_and_tls(clean):
    def fetch(url):
        names = " ".join(
            f"--connect-to {host}.example::{SERVER}:" for host in ("www.blocked", "fine")
        )
        return clean.client.fetch(url, f"-ik {names}")

    assert re.match(
        r"HTTP/1.1 403 Forbidden\n(?s:.*)\n\nBlocked\n", fetch("http://www.blocked.example/").stdout
    )
    assert "Server: hidden\n" in fetch("http://fine.example/small").stdout
    assert "access denied" in fetch("https://www.blocked.example/small").stderr
    assert "a needle" in fetch("https://fine.example/small").stdout


def test_ips_resets_an_attack_and_tells_of_it(clean):
    result = clean.client.fetch(f"http://{SERVER}/a/../%61ttack", "--path-as-is")
    assert "reset by peer" in result.stderr
    eventually(lambda: '"signature_id": 1,' in clean.process.log.read_text())
    eventually(lambda: not clean.server.run("ss -Htn state established"))


@pytest.mark.long
def test_a_smaller_mtu_further_on_is_found(tmp_path):
    with Network(tmp_path) as network:
        site = build(network, 0)
        (far,) = network.hosts("far")
        network.join(site.server, "eth1", far, "eth0")
        site.server.run("ip link set eth1 mtu 1000")
        site.server.configure("eth1", "198.51.100.1/24")
        far.configure("eth0", "203.0.113.9/32", "198.51.100.2/24", gateways=["198.51.100.1"])
        site.server.run("ip route add 203.0.113.9 via 198.51.100.2")
        site.server.set("ipv4/ip_forward", 1)
        site.server.set("ipv4/conf/eth0/proxy_arp", 1)
        far.serve_nginx(NGINX.format(folder=tmp_path))
        (tmp_path / "given").write_bytes(text := text_of(10**6))
        curl(site, f"--fail --max-time 20 http://203.0.113.9:81/taken -T {tmp_path}/given")
        is_right = (tmp_path / "taken").read_bytes() == text.replace(SHORT, LONG)
        assert is_right and re.search(r"IcmpOutDestUnreachs +[1-9]", site.server.run("nstat -asz"))
